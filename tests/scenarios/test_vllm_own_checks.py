"""Checks of vLLM alone: the errors that confirm them, and the values that any build refuses."""

from tests.scenarios.given import H100, LIVE, MIB, OLDER_STACK, PASTED, QWEN
from tests.scenarios.table import Table

table = Table()

SHARE = "--gpu-memory-utilization"
NIGHTLY = "vllm==0.21.1.dev7+g1a2b3c4"


def built(pin=NIGHTLY, on=LIVE):
    """A build of which no table says what its flags take."""
    return on.without("torch").pip(pin)


value = table.about("flag-value-invalid")
for name, good, bad, wanted in [
    ("--tensor-parallel-size", ["1", "$TP"], ["two"], "whole"),
    ("--pipeline-parallel-size", ["1"], ["1.0"], "whole"),
    ("--data-parallel-size", ["1"], ["all"], "whole"),
    ("--port", ["8080"], ["None", "''"], "whole"),
    ("--max-num-seqs", ["8"], ["0.5"], "whole"),
    ("--max-model-len", ["8K", "-1", "Auto"], ["long"], "8192"),
    (SHARE, ["0", "0.5", "1"], ["-0.1", "1.01", "most", "None", "''"], "fraction"),
]:
    for one in good:
        value.quiet(f"a nightly takes {name} {one}", built().serve(f"{name} {one}"))
    for one in bad:
        shows = f"{wanted} {one.replace(chr(39) * 2, 'empty')}"
        value.fails(f"a nightly refuses {name} {one}", built().serve(f"{name} {one}"), subjects=name, shows=shows)
LATER = built("vllm==0.35.1.dev7+g1a2b3c4")
value.quiet("a later nightly takes None", LATER.serve(f"{SHARE} None"))
value.quiet("a later nightly takes an empty share", LATER.serve(f"{SHARE} ''"))
value.quiet("an unknown release may take None", built("vllm==").serve(f"{SHARE} None"))
value.fails("a later nightly still wants a fraction", LATER.serve(f"{SHARE} 90"))
value.fails("a later nightly still wants a port", LATER.serve("--port None"), shows="None")
value.quiet("settings from a log were not typed", built().serve("--port http", argv=[], entry="settings"))
PLACEHOLDER = built(on=PASTED).serve("--port PORT")
value.warns("a pasted value may be a placeholder", PLACEHOLDER)
value.fails("the error shows that it was passed", PLACEHOLDER.errors("argument --port: invalid int"), confirmed=True)
value.warns("the error is of another flag", PLACEHOLDER.errors("argument --seed: invalid int"))

choice = table.about("flag-choice-unknown")
SITE = LIVE.pip("vllm==0.21.0+site")
MINE = "--reasoning-parser mine"
choice.quiet("a file adds reasoning parsers", LIVE.serve(f"{MINE} --reasoning-parser-plugin mine.py"))
choice.fails(
    "the finding names the kind of parser",
    LIVE.serve("--enable-auto-tool-choice --tool-call-parser mine"),
    shows="tool call parser parser: KeyError",
    hides="ool -tool",
)
choice.fails("tools are off, and reasoning is not", LIVE.serve(f"--tool-call-parser mine {MINE}"), shows="vllm 0.21.0")
choice.fails(
    "the parser's own error shows it",
    SITE.serve(MINE).errors("error: argument --reasoning-parser: invalid choice: 'mine'"),
    confirmed=True,
)
choice.warns("the error is of another parser", SITE.serve(MINE).errors("KeyError: invalid tool call parser: mine"))

metadata = table.about("engine-metadata-missing")
FORK = LIVE.without("vllm").pip("vllm-fork==0.21.0", provides="vllm").fact("vllm-wants-metadata")
metadata.fails("the error shows it", FORK.errors("No package metadata was found for vllm"), confirmed=True)

imports = table.about("model-import-missing")
AYA = (
    LIVE.without("torch")
    .pip("vllm==0.8.5 transformers==4.49.0")
    .config(QWEN, model_type="llama", architectures=["AyaVisionForConditionalGeneration", "Qwen3ForCausalLM"])
)
imports.fails("of two missing names, the first is reported", AYA, shows="'AyaVisionConfig'")
imports.fails(
    "the error is of the whole module",
    AYA.plugin().errors("ModuleNotFoundError: No module named 'transformers.models.aya_vision'"),
    confirmed=True,
)
imports.warns("the error is of another name", AYA.plugin().errors("ImportError: cannot import name 'Other'"))
imports.warns("the error is of another module", AYA.plugin().errors("No module named 'transformers.other'"))
imports.quiet("the config names no architecture", AYA.config(architectures=None))
LLAMA_4 = AYA.pip("transformers==4.48.0").config(architectures=["Llama4ForConditionalGeneration"])
imports.fails("every release since needs the name", LLAMA_4, shows="'SizeDict'")
imports.quiet("a release beyond the matrix may not", LLAMA_4.pip("vllm==99.0"))

uuid = table.about("device-uuid-refused")
CARDS = LIVE.gpus({"name": H100, "uuid": "GPU-aa11"}, {"name": H100, "uuid": "GPU-bb22"}).keeping()
BOTH = CARDS.env(CUDA_VISIBLE_DEVICES="GPU-bb22,GPU-aa11")
uuid.fails(
    "the numbers keep the order",
    BOTH.serve("-tp 2"),
    shows="vllm 0.21.0 'GPU-bb22'",
    plan=["set CUDA_VISIBLE_DEVICES 1,0"],
)
uuid.warns("the engine may do without NVML", BOTH.hardware(detail="NVML is missing"))
uuid.warns("the error is of another number", BOTH.pip("vllm==0.21.0+site").errors("int() with base 10: 'GPUs'"))
uuid.fails(
    "the error is of the other card",
    BOTH.pip("vllm==0.21.0+site").errors("ValueError: invalid literal for int() with base 10: 'GPU-aa11'"),
    confirmed=True,
)

shm = table.about("shm-too-small")
SMALL = LIVE.gpus(H100, H100).host(shm=64 * MIB).serve("-tp 2")
shm.warns("this release dies later", SMALL, shows="bus")
shm.fails("this release says so at start", SMALL.without("torch").pip("vllm==0.27.0"), hides="bus")
shm.fails("the error names the folder", SMALL.errors("RuntimeError: Insufficient space in /dev/shm"), confirmed=True)

ptx = table.about("gpu-only-ptx")
FLASH = (
    LIVE.pip(OLDER_STACK)
    .driver("570.86.10")
    .binary("vllm/vllm_flash_attn/_vllm_fa2_C.abi3.so", cubin=["80"], ptx=["80"], ptx_version="8.8")
)
ptx.fails("the finding names the card and the release", FLASH.gpus("RTX 5090"), shows="5090 vllm 0.11.0")
ptx.fails("the card has no name", FLASH.gpus({"capability": "12.0"}), shows="GPU")
ptx.fails("a model without a config is taken as usual", FLASH.gpus("RTX 5090").model())
ptx.quiet("a patch of the driver's CUDA makes no difference", FLASH.gpus("RTX 5090").hardware(cuda="12.9.1"))
ptx.quiet("only the major of the driver's CUDA is known", FLASH.gpus("RTX 5090").hardware(cuda="12"))


@table.parametrize
def test_vllm_own_checks(scenario, request):
    scenario.verify(request)
