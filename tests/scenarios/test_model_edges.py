"""The model at the edges of its checks: a bare name, odd configs, and what a finding says about releases."""

from tests.scenarios.given import H100, LIVE, OLDER_STACK, PASTED, QWEN
from tests.scenarios.table import Table

table = Table()

TRUST, FLAG, LENGTH = "--trust-remote-code", "--quantization", "--max-model-len"
FOLDER = LIVE.serve().config(QWEN).model(source="folder")

context, split = table.about("context-too-long"), table.about("model-does-not-split")
architecture, kind = table.about("model-architecture-unknown"), table.about("model-type-unknown")


def by_name(flags="", name="Qwen/Qwen3-8B", on=LIVE):
    return on.serve(f"{LENGTH} 40961 {flags}", model=name).model(name=name)


context.warns("a listed name", by_name(), shows="40960 Qwen/Qwen3-8B --hub", plan=[f"set {LENGTH} 40960"])
context.warns("a listed name in other letters", by_name(name="qwen/qwen3-8b"))
context.warns("a listed name that has yet to be downloaded", by_name().model(problem="not-cached"))
context.quiet("another owner's copy", by_name(name="site/Qwen3-8B"))
context.quiet("a quantized copy", by_name(name="Qwen/Qwen3-8B-AWQ"))
context.quiet("another revision", by_name("--revision v2"))
context.quiet("another config", by_name("--hf-config-path /srv/config"))
context.quiet("the name is redirected", by_name().env(VLLM_MODEL_REDIRECT_PATH="/srv/names.json"))
context.quiet("a folder of that name", by_name().model(source="folder"))
context.quiet("files of that name", by_name().model(weight_bytes=1 << 30))
context.quiet("a config that was read", by_name().config(QWEN, max_position_embeddings=65536))
context.quiet("a listed name without a launch", by_name().having(launch=None))
split.warns("a listed shape", by_name("-tp 3", on=LIVE.gpus(*[H100] * 3)), shows="32 Qwen/Qwen3-8B")
table.not_checked("config").not_listed("a listed name with overrides", by_name("--hf-overrides {}"))

for what, rope, longest in [
    ("LongRoPE", {"rope_type": "longrope", "factor": 4}, 32768),
    ("LongRoPE's older name", {"type": "su", "factor": 4}, 32768),
    ("a factor in quotes", {"type": "linear", "factor": "4"}, 32768),
    ("a factor of a million", {"type": "linear", "factor": 1_000_000}, 32768_000_000),
    ("a factor that no model has", {"type": "linear", "factor": 1 << 20}, 32768),
    ("YaRN from nothing", {"type": "yarn", "factor": 2, "original_max_position_embeddings": 0}, 65536),
    ("YaRN from a text", {"type": "yarn", "factor": 2, "original_max_position_embeddings": "99"}, 65536),
    ("YaRN from too far", {"type": "yarn", "factor": 2, "original_max_position_embeddings": 1 << 40}, 65536),
    ("YaRN by one", {"type": "yarn", "factor": 1, "original_max_position_embeddings": 65536}, 32768),
    ("the second kind of layer", {"a": {"factor": 0}, "b": {"type": "linear", "factor": 2}}, 65536),
]:
    context.fails(
        f"beyond {what}",
        FOLDER.config(rope_scaling=rope).serve(f"{LENGTH} {longest + 1}").gpus(),
        shows=str(longest),
    )
TOO_LONG = FOLDER.serve(f"{LENGTH} 32769")
context.quiet(
    "scaling starts from the longest stated length",
    FOLDER.config(seq_length=8192, rope_scaling={"type": "linear", "factor": 2}).serve(f"{LENGTH} 65536"),
)
context.quiet("a length that no model has", TOO_LONG.config(max_position_embeddings=None, seq_length=1 << 40))
context.fails("such a length beside a real one", TOO_LONG.config(seq_length=1 << 40), shows="32768")
context.fails("the outer length is a text", TOO_LONG.config({**QWEN, "text_config": QWEN}, model_max_length="99999"))
context.fails("the error names the setting", TOO_LONG, shows="max_model_len --hf-overrides")
context.fails("a model of one token", FOLDER.config(max_position_embeddings=1).serve(f"{LENGTH} 2"))

SGLANG = (
    FOLDER.without("vllm").having(packages_complete=False).pip(f"sglang==0.5.5.post3 {OLDER_STACK.split(' ', 1)[1]}")
)
OVER = SGLANG.serve(
    "--model-path /models/one --context-length 32769", engine="sglang", entry="api_server", positionals=[]
)
context.fails("SGLang's error names its own setting", OVER, shows="context_length")
context.quiet("SGLang does not read this length", OVER.config(max_position_embeddings=None, n_positions=32768))

absent = table.about("model-not-found")
LOOKED = {"subject": "model", "path": "site/one", "kind": "model", "fault": "not-cached"}
UNCACHED = LIVE.serve(model="site/one").model(name="site/one", problem="not-cached").env(HF_HUB_OFFLINE="1")
SURE = UNCACHED.having(opened=[LOOKED])
absent.fails("this machine's cache lacks it", SURE, shows="LocalEntryNotFoundError", hides="--model")
absent.fails("the launch may run on another machine", SURE.hardware(assumed=True), shows="--model")
absent.warns("the cache is mounted after the image is built", SURE.hardware(status="skipped"), hides="--model")
absent.warns("a plugin may have a cache of its own", SURE.plugin())
absent.warns("the cache could not be examined", UNCACHED.having(opened=[{**LOOKED, "fault": "unseen"}]))
absent.fails(
    "the error shows that it is not cached",
    SURE.errors("LocalEntryNotFoundError: Cannot find an appropriate cached snapshot folder"),
    confirmed=True,
)
absent.fails("no path, and no launch", LIVE.model(problem="no-path"))

incomplete = table.about("model-files-incomplete")
incomplete.fails(
    "six shards are missing", FOLDER.model(missing_shards=list("uvwxyz")), shows="u v w x 2", hides="y z 10"
)
incomplete.fails(
    "nothing will complete the cached copy", FOLDER.model(source="cache", missing_shards=["a"]).env(HF_HUB_OFFLINE="1")
)

NOVEL = FOLDER.config(architectures=["NovelForCausalLM", "OtherForCausalLM"])
architecture.warns("the first name is reported", NOVEL, shows="NovelForCausalLM", hides="OtherForCausalLM plugin")
for error in ("Model architectures ['Novel'] are not supported for now", "Novel is not compatible with vLLM"):
    architecture.fails(f"the log says: {error}", NOVEL.errors(f"ValueError: {error}"), confirmed=True)
architecture.warns("a model that is no encoder-decoder", NOVEL.config(is_encoder_decoder=False))
architecture.fails(
    "a longer stem is another family",
    FOLDER.config(architectures=["Qwen3Model"]).catalog(architectures=["Qwen3MoeForCausalLM"]),
)
table.not_checked("architecture").listed(
    "a flag may supply it",
    NOVEL.catalog(flags=["--model-class-overrides"], architectures=[]).serve("--model-class-overrides {}"),
    shows="--model-class-overrides",
)

ODD = FOLDER.config(model_type="novel")
kind.fails("the error names the type", ODD, shows="ValueError `novel`", hides="first")
kind.fails("trust does not help a folder without code", ODD.serve(TRUST))
kind.fails("the map of its code is malformed", ODD.config(auto_map=["AutoConfig"]).serve(TRUST))
kind.fails("an unknown type without a launch", ODD.having(launch=None))
kind.quiet("the config gives no type", FOLDER.config(model_type=None))
NO_TRANSFORMERS = PASTED.without("transformers").serve().config(QWEN, model_type="novel")
kind.quiet("no listed transformers knows it, but a later one may", NO_TRANSFORMERS)
table.not_checked("type").listed("no listed transformers knows it", NO_TRANSFORMERS)


def quantized(method, on=FOLDER):
    return on.config(quantization_config={"quant_method": method})


unknown, contradicts = table.about("quantization-unknown"), table.about("quantization-contradicts-model")
unknown.quiet("the flag is in capitals", FOLDER.serve(f"{FLAG} FP8"))
unknown.quiet("a checkpoint without a launch", quantized("awq").having(launch=None))
unknown.fails("no release has it", FOLDER.serve(f"{FLAG} novel"), hides="vllm.")
unknown.warns("a later release has it", quantized("mxfp8").pip(OLDER_STACK), shows="0.19.0")
unknown.warns("a partial config may name another method", FOLDER.model(config_complete=False).serve(f"{FLAG} novel"))
unknown.warns(
    "this build lacks the method that serves the format",
    quantized("auto-round").catalog(architectures=QWEN["architectures"], quantization={"fp8": 0}),
)
unknown.fails(
    "the parser's error shows it",
    FOLDER.plugin().serve(f"{FLAG} novel").errors("error: argument --quantization/-q: invalid choice: 'novel'"),
    confirmed=True,
)
table.not_checked(FLAG).not_listed("the checkpoint is known", FOLDER.plugin().serve(f"{FLAG} auto_round"))
contradicts.fails("the flag is in capitals", quantized("gptq").serve(f"{FLAG} AWQ"), shows="awq gptq")
contradicts.fails(
    "the error shows it",
    quantized("awq").serve(f"{FLAG} gptq").errors("config (awq) does not match the quantization method specified in"),
    confirmed=True,
)

newer = table.about("quantization-needs-newer-gpu")
FLOORS = FOLDER.catalog(architectures=QWEN["architectures"], quantization={"lone": 89, "modelopt": 89, "late": 100})
FLOORS = FLOORS.having(model_types=["qwen3"])
newer.fails("a floor of two digits", quantized("late", FLOORS), shows="10.0 9.0")
newer.quiet("one device is new enough", quantized("lone", FLOORS.gpus("NVIDIA A10", "NVIDIA L4")).serve("-tp 2"))
newer.fails(
    "a kernel's error shows it",
    quantized("modelopt", FLOORS.gpus("NVIDIA A10")).errors("Min capability: 89"),
    confirmed=True,
)


@table.parametrize
def test_model_edges(scenario, request):
    scenario.verify(request)
