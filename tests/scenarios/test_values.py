"""The values of flags. The verdicts are those of the releases' own parsers and configuration code."""

import shlex

import pytest

import preflight
from tests.scenarios.given import LIVE, MODEL, OLDER_STACK, PASTED, QWEN
from tests.scenarios.table import Table

table = Table()

OLDER = LIVE.pip(OLDER_STACK)
NEWER = LIVE.without("torch").pip("vllm==0.35.0")
NIGHTLY = LIVE.without("torch").pip("vllm==0.21.1.dev7+g1a2b3c4")
CC, SPEC = "--compilation-config", "--speculative-config"
NGRAM = '"method": "ngram", "prompt_lookup_max": 4'


def typed(flags, on=LIVE):
    return on.command(f"vllm serve {MODEL} {flags}")


value = table.about("flag-value-invalid")
for name, good, bad in [
    ("--tensor-parallel-size", ["1", "$TP"], ["two", "''"]),
    ("--port", ["8080"], ["http", "None"]),
    ("--seed", ["0", "-1"], ["abc"]),
    ("--max-num-seqs", ["8"], ["0"]),
    ("--max-model-len", ["8192", "8K", "25.6k", "AUTO", "-1"], ["1.5"]),
    ("--gpu-memory-utilization", ["0.5", "1"], ["0", "1.01", "-0.1", "None"]),
    ("--max-log-len", ["None", "''"], ["none"]),
    ("--attention-backend", ["FLASH_ATTN", "flash_attn", "auto"], ["fastest"]),
    ("--moe-backend", ["deep_gemm", "Deep-Gemm"], ["fastest"]),
    ("--hf-overrides", ["'{\"any key\": [1]}'"], ["nothing"]),
]:
    for one in good:
        value.quiet(f"{name} {one}", LIVE.serve(f"{name} {one}"))
    for one in bad:
        shows = one.strip("'")
        value.fails(f"{name} {one}", LIVE.serve(f"{name} {one}"), subjects=name, shows=shows, plan=[f"manual {name}"])
for name, wrong, meant in [
    ("--dtype", "fp16", "float16"),
    ("--kv-cache-dtype", "FP8", "fp8"),
    ("--attention-backend", "FLASH_ATN", "FLASH_ATTN"),
    ("--max-num-seqs", "8k", "8000"),
    ("--max-model-len", "8KB", "8192"),
    ("--max-model-len", "8,192", "8192"),
    ("--tensor-parallel-size", "1.0", "1"),
    ("--gpu-memory-utilization", "90%", "0.9"),
    ("--gpu-memory-utilization", "85", "0.85"),
    ("--limit-mm-per-prompt", "image=2,video=0", '{"image": 2, "video": 0}'),
    (CC, '{"cudagraph_mode": "PIECEWISE",}', '{"cudagraph_mode": "PIECEWISE"}'),
    (CC, "{'cudagraph_mm_encoder': True}", '{"cudagraph_mm_encoder": true}'),
    (CC, "{cudagraph_mode: FULL}", '{"cudagraph_mode": "FULL"}'),
    (CC, '{"cudagraph_mode": "PIECWISE"}', '{"cudagraph_mode": "PIECEWISE"}'),
]:
    given = LIVE.serve(f"{name} {shlex.quote(wrong)}")
    value.fails(f"{name} {wrong} is corrected", given, subjects=name, plan=[f"set {name} {meant}"])
value.fails("the value is missing", typed("--max-model-len --enforce-eager"), subjects="--max-model-len")
value.fails("a list has a wrong item", LIVE.serve("--cudagraph-capture-sizes 1 2 x"), shows="x")
value.fails("the parser converts an earlier value too", LIVE.serve("--seed abc --seed 1"))
value.quiet("only the last value must be in range", LIVE.serve("--max-num-seqs 0 --max-num-seqs 8"))
value.quiet("only the last backend is looked up", LIVE.serve("--attention-backend x --attention-backend FLASHINFER"))
value.fails("a key has the wrong type", typed(f"{CC}.cudagraph_capture_sizes 8"), shows="list")
value.fails("an item has the wrong type", typed(f"{CC}.cudagraph_capture_sizes+ 1,two"), shows="two")
value.fails("the JSON is no object", LIVE.serve(f"{CC} 3"), shows="object")
value.quiet("numbers may be strings inside JSON", typed(f"""{SPEC} '{{{NGRAM}, "num_speculative_tokens": "3"}}'"""))
value.quiet("some names may be in lower case", typed(f"{CC}.cudagraph_mode piecewise"))
value.quiet("a record takes sizes", typed("""--kv-transfer-config '{"kv_buffer_size": 80m}'"""))
value.quiet("an older release takes pairs", LIVE.without("torch").pip("vllm==0.9.2").serve("--limit-mm-per-prompt a=2"))
value.quiet("later releases take None", NEWER.serve("--gpu-memory-utilization None"))
value.fails("a registry has the choices", NEWER.serve("--kv-cache-dtype fp16"), offers="set --kv-cache-dtype float16")
value.warns("a text model never looks at the value", LIVE.serve("--mm-encoder-attn-backend fastest"))
value.warns("a plugin may add a choice", LIVE.plugin().serve("--kv-cache-dtype int3"))
value.fails("a plugin does not change a type", LIVE.plugin().serve("--seed abc"))
value.warns("another build may add a choice", LIVE.pip("vllm==0.21.0+site").serve("--dtype fp16"))
value.fails("any build wants a number for a port", NIGHTLY.serve("--port http"), plan=["manual --port"])
value.fails("any build wants a fraction", NIGHTLY.serve("--gpu-memory-utilization 90"))
value.quiet("nothing is known of a nightly's choices", NIGHTLY.serve("--dtype fp4"))
OWN = NIGHTLY.catalog(flags=["--dtype"], values={"--dtype": "=fp4 =auto"})
value.quiet("its own files have the choice", OWN.serve("--dtype fp4"))
value.fails("its own files lack the choice", OWN.serve("--dtype float16"), shows="fp4")
value.fails("a pasted choice is wrong", PASTED.serve("--dtype fp16"))
value.warns("a pasted value may be a placeholder", PASTED.serve("--port PORT"))
value.warns("a log shows JSON without its quotes", PASTED.serve("--limit-mm-per-prompt {image:2}"))
value.fails(
    "the error shows that it was passed",
    PASTED.serve("--port PORT").errors("error: argument --port: invalid int value"),
    confirmed=True,
)

key = table.about("flag-key-unknown")
key.fails(
    "it is misspelt",
    typed(f"""{SPEC} '{{{NGRAM}, "num_speculative_token": 3}}'"""),
    subjects=SPEC,
    plan=[f'set {SPEC} {{{NGRAM}, "num_speculative_tokens": 3}}'],
)
key.fails(
    "it is dotted and nested", typed("-cc.pass_config.fuse_everything true"), subjects=CC, shows="fuse_everything"
)
key.quiet("the release has it", typed("-cc.pass_config.fuse_norm_quant true"))
key.quiet("the draft is ngram", typed(f"""{SPEC} '{{"model": "ngram", "num_speculative_tokens": 3}}'"""))
key.quiet("any key may be overridden", typed("--override-generation-config.made_up 1 --hf-overrides.made_up 1"))
key.fails("a dash is no underscore", typed(f"{SPEC}.method ngram {SPEC}.num-speculative-tokens 3"))
key.quiet("later it is one", typed(f"{SPEC}.method ngram {SPEC}.num-speculative-tokens 3", NEWER))

ignored = table.about("flag-key-ignored")
ignored.warns(
    "an older release ignores a typo", typed(f"{CC}.cudagraph_mod FULL", OLDER), subjects=CC, shows="cudagraph_mod"
)
ignored.quiet("it is like no key", typed(f"{CC}.comment mine", OLDER))

conflict = table.about("flags-conflict")
conflict.fails(
    "fewer tokens than sequences",
    LIVE.serve("--max-num-batched-tokens 128 --max-num-seqs 256"),
    subjects="--max-num-batched-tokens --max-num-seqs",
    shows="128 256",
    plan=["set --max-num-batched-tokens 256"],
)
conflict.quiet("as many tokens as sequences", LIVE.serve("--max-num-batched-tokens 256 --max-num-seqs 256"))
conflict.quiet("the default number of sequences shrinks", LIVE.serve("--max-num-batched-tokens 16"))
WHOLE = "--no-enable-chunked-prefill --max-num-batched-tokens 2048"
conflict.fails("a whole prompt does not fit a batch", LIVE.serve(f"{WHOLE} --max-model-len 4096"), shows="2048 4096")
conflict.fails("the model's own context does not", LIVE.config(QWEN).serve(WHOLE), shows="32768")
conflict.quiet("the context is not known", LIVE.serve(WHOLE))
conflict.quiet("the context is overridden", LIVE.config(QWEN).serve(f"{WHOLE} --hf-overrides {{}}"))
conflict.quiet("an older release chunks all the same", OLDER.serve(f"{WHOLE} --max-model-len 4096"))
# A rule knows this conflict too, and the two are one finding.
ruled = table.about("log-outputs-needs-log-requests")
ruled.fails(
    "a switch needs another", LIVE.serve("--enable-log-outputs"), shows="Also", plan=["set --enable-log-requests"]
)
conflict.quiet("the other is on", LIVE.serve("--enable-log-outputs --enable-log-requests"))
ruled.quiet("the other is on", LIVE.serve("--enable-log-outputs --enable-log-requests"))
conflict.quiet("the first is taken back", LIVE.serve("--enable-log-outputs --no-enable-log-outputs"))
ruled.quiet("the first is taken back", LIVE.serve("--enable-log-outputs --no-enable-log-outputs"))
conflict.quiet("its opposite takes it back", NEWER.serve("--enable-log-outputs --disable-log-outputs"))
ruled.quiet("its opposite takes it back", NEWER.serve("--enable-log-outputs --disable-log-outputs"))
ruled.fails("the other is taken back", NEWER.serve("--enable-log-outputs --disable-log-requests"), shows="Also")
conflict.quiet("the other may be in the unseen part", LIVE.serve("--enable-log-outputs", complete=False))
ruled.quiet("the other may be in the unseen part", LIVE.serve("--enable-log-outputs", complete=False))
conflict.warns("a plugin may change the settings", LIVE.plugin().serve("--decode-context-parallel-size 2"))
conflict.fails("a size does not divide another", LIVE.serve("--decode-context-parallel-size 2"), shows="2 default")
conflict.fails("a size is zero", LIVE.serve("--tensor-parallel-size 0"), subjects="--tensor-parallel-size")
EXPERTS = "--enable-expert-parallel"
conflict.fails("the model has no experts", LIVE.config(QWEN).serve(EXPERTS), subjects=f"{EXPERTS} model")
conflict.quiet("it has some", LIVE.config(QWEN, num_experts=2).serve(EXPERTS))
conflict.quiet("it may have some", LIVE.config(QWEN, moe_layers=[1]).serve(EXPERTS))
LOOKUP = f"""{SPEC} '{{{NGRAM}, "prompt_lookup_min": 5, "num_speculative_tokens": 3}}'"""
conflict.fails("two keys disagree", typed(LOOKUP), subjects=SPEC, shows="4 5")
conflict.warns("the checkpoint may bring its own", LIVE.config(QWEN, speculators_config={}).serve(LOOKUP))
conflict.fails(
    "a key needs another",
    typed("--kv-transfer-config.kv_connector NixlConnector"),
    shows="--kv-transfer-config.kv_role",
)

stray = table.about("launch-stray-argument")
STRAYS = {"positionals": [MODEL, "first", "second"]}
stray.fails("a word follows the model", LIVE.serve(**STRAYS), subjects="first", shows="first")
stray.quiet("only the model is a bare word", LIVE.serve())
stray.quiet("a pasted command may have run into prose", PASTED.serve(**STRAYS))
stray.quiet("the command is not whole", LIVE.serve(**STRAYS, complete=False))
CACHING = "--enable-prefix-caching"
stray.fails("a switch is given a value", typed(f"{CACHING} true"), subjects=CACHING, plan=[f"set {CACHING}"])
stray.fails("it is given with =", typed(f"{CACHING}=false"), plan=[f"unset {CACHING}", f"set --no-{CACHING[2:]}"])
stray.fails("a flag is given two values", typed("--dtype half auto"), subjects="--dtype", shows="auto")
stray.quiet("a flag takes that value", LIVE.serve("--served-model-name true"))
stray.quiet("the value may be taken for the model", LIVE.serve("--enforce-eager true", positionals=[]))

table.about("quantization-unknown").quiet("the name is in upper case", LIVE.config(QWEN).serve("--quantization FP8"))

unexamined = table.not_checked("the values? of")
unexamined.listed(
    "the engine takes any text", LIVE.serve("--worker-cls a.B --revision main"), shows="--worker-cls --revision"
)
unexamined.listed("a variable stands for it", PASTED.serve("--max-num-seqs $SEQS"), shows="--max-num-seqs")
unexamined.listed("nothing is known of the build", NIGHTLY.catalog(flags=["--dtype"]).serve("--dtype half"))
unexamined.not_listed("each was examined", LIVE.serve("--dtype half --seed 1 --served-model-name a --enforce-eager"))


@table.parametrize
def test_values(scenario, request):
    scenario.verify(request)


@pytest.mark.parametrize(
    ("version", "text", "wrong"),
    [
        ("0.21.0", "dtype: fp16", "--dtype"),
        ("0.21.0", "enforce-eager: 'yes'", "--enforce-eager"),
        ("0.21.0", "compilation-config: {cudagraph_mod: FULL}", CC),
        ("0.21.0", "compilation-config: {cudagraph_mode: FULL}\nenforce-eager: true", None),
        ("0.11.0", "compilation-config: {cudagraph_mode: FULL}", CC),
        ("0.11.0", """compilation-config: '{"cudagraph_mode": "FULL"}'""", None),
    ],
)
def test_values_in_a_config_file_are_judged_as_that_release_reads_them(env, tmp_path, version, text, wrong):
    env.add("vllm", version, files={"vllm/__init__.py": ""})
    (tmp_path / "serve.yaml").write_text(text)
    command = ["vllm", "serve", "org/model", "--config", str(tmp_path / "serve.yaml")]
    report = preflight.check(command, python=env.folder, no_hardware=True, env={})
    found = [one for one in report.findings if one.id.startswith(("flag", "launch-stray"))]
    assert [(one.severity, one.subjects) for one in found] == [("fail", [wrong])] * bool(wrong)
    assert all("serve.yaml" in one.remedies[0][0].note for one in found)
