"""When SGLang asserts the versions of its kernels and of FlashInfer."""

from tests.scenarios.given import QWEN
from tests.scenarios.table import Table
from tests.scenarios.test_sglang import BEHIND, NEW, OLD, SKIP, launch, release

table = Table()

floor = table.about("version-floor-unmet")

BACKEND, PREFILL, DECODE = "--attention-backend", "--prefill-attention-backend", "--decode-attention-backend"
OLD_KERNEL = OLD.pip("sgl-kernel==0.3.17")
SITE = OLD_KERNEL.pip("sglang==0.5.5.post3+site")
ABSENT = OLD.without("flashinfer-python")


def on_ampere(flags="", on=BEHIND, **keys):
    return launch(flags, on).gpus("A100").config(QWEN, **keys)


floor.fails(
    "the kernel is upgraded to the floor",
    OLD_KERNEL.keeping("sglang torch"),
    shows="0.3.17 less",
    plan=["upgrade sgl-kernel 0.3.17.post1"],
)
floor.fails(
    "a missing kernel is installed",
    OLD.without("sgl-kernel").keeping("sglang torch"),
    hides="less",
    plan=["install sgl-kernel 0.3.17.post1"],
)
floor.quiet("a later kernel", OLD.pip("sgl-kernel==0.3.18"))
floor.quiet("a kernel of unknown version", OLD.pip("sgl-kernel=="))
floor.quiet("another vendor has its own kernels", OLD_KERNEL.hardware(vendor="amd"))
floor.quiet("the release is not known", OLD_KERNEL.pip("sglang==99.0"))
floor.warns("another build may assert less", SITE)
floor.fails("the error names the version", SITE.errors("sgl-kernel is installed with version 0.3.17"), confirmed=True)
floor.fails(
    "the error says that it is missing",
    SITE.without("sgl-kernel").errors("sgl-kernel with minimum required version 0.3.17.post1 is not installed"),
    confirmed=True,
)
floor.fails("a paste shows an older kernel", release("0.5.9").pip("sgl-kernel==0.3.20"))
floor.warns("a whole pasted list may leave out an inherited one", OLD.without("sgl-kernel").having(origin="text"))
floor.fails("the switch came later", release("0.4.10").pip("sgl-kernel==0.2.7").env(**SKIP))
floor.fails("the switch is off", OLD_KERNEL.env(SGLANG_SKIP_SGL_KERNEL_VERSION_CHECK="0"))
floor.fails("both are older", launch(f"{BACKEND} flashinfer", BEHIND.pip("sgl-kernel==0.3.17")), count=2)

for name, requires in [
    ("pins both", ["sgl-kernel==0.3.17.post1", "flashinfer-python==0.5.2", "torch==2.8.0"]),
    ("allows the older kernel", ["sgl-kernel>=0.3", "flashinfer-python==0.5.2"]),
    ("pins only FlashInfer", ["flashinfer-python==0.5.2", "torch==2.8.0"]),
]:
    floor.fails(f"the metadata {name}", OLD_KERNEL.package("sglang", requires=requires))

floor.fails(
    "the error spells FlashInfer its own way", launch(f"{BACKEND} flashinfer", BEHIND), shows="flashinfer_python"
)
floor.fails("FlashInfer is asked for and missing", launch(f"{BACKEND} flashinfer", ABSENT), shows="flashinfer_python")
floor.quiet("a missing FlashInfer is not the default", on_ampere(on=ABSENT))
for value, expect in [("false", floor.quiet), ("0", floor.quiet), ("1", floor.fails), ("True", floor.fails)]:
    expect(f"SGLANG_IS_FLASHINFER_AVAILABLE={value}", on_ampere().env(SGLANG_IS_FLASHINFER_AVAILABLE=value))

LATER = release("0.5.18").pip("flashinfer-python==0.6.16")
floor.fails("the prefill uses FlashInfer", launch(f"{PREFILL} flashinfer", LATER), shows="prefill")
floor.fails("the decode uses it", launch(f"{BACKEND} triton {DECODE} flashinfer", LATER))
floor.fails("the other phase falls back on it", launch(f"{BACKEND} flashinfer {DECODE} triton", LATER))
floor.quiet("both phases override it", launch(f"{BACKEND} flashinfer {PREFILL} fa3 {DECODE} triton", LATER))
floor.warns("an earlier release may not look at the phases", launch(f"{PREFILL} flashinfer", BEHIND))

floor.quiet("the default was chosen after the assert", on_ampere(on=release("0.5.2").pip("flashinfer-python==0.3.0")))
floor.fails("it was the default on Blackwell", on_ampere().gpus("B200"), shows="B200")
floor.quiet("it no longer is", on_ampere(on=NEW.pip("flashinfer-python==0.6.10")).gpus("B200"))
floor.fails("the GPU has no name", on_ampere().gpus({"capability": "8.0"}), shows="GPU")
floor.warns("the GPU is not known", on_ampere().gpus("Unheard-of"), shows="GPUs")
floor.warns("no GPU is listed", on_ampere(on=release("0.5.9").pip("flashinfer-python==0.6.2")).gpus(), shows="GPUs")
floor.warns("the model may choose another", on_ampere(architectures=["Gemma2ForCausalLM"]), shows="models")
floor.warns("the command is not known", on_ampere().having(launch=None))
NEWER = NEW.pip("flashinfer-python==0.6.10")
for flags in (
    "--enable-deterministic-inference",
    "--rl-on-policy-target fsdp",
    "--dllm-algorithm LowConfidence",
    "--kv-cache-dtype fp8_e5m2",
):
    floor.warns(f"{flags} may choose another", on_ampere(flags, NEWER))


@table.parametrize
def test_sglang_floors(scenario, request):
    scenario.verify(request)
