"""Where a shortage of memory begins under SGLang, when it blocks, and the ways out that are offered."""

import pytest

from tests.scenarios.given import GIB, H100, PASTED
from tests.scenarios.table import Table
from tests.scenarios.test_sglang_memory import NO_POOL, SHARE, TP, launched

table = Table()

exceeded, in_use = table.about("memory-exceeded"), table.about("memory-in-use")
unbalanced = table.about("memory-unbalanced")

OOM, RAISE = "torch.OutOfMemoryError", f"set {SHARE} 0.9"
NODES = "--nnodes 2 --dist-init-addr head:5000"
ENCODER = {"architectures": ["Qwen3Model"]}


def halved(weights, flags="", cards=(40.5,), **keys):
    """A single worker has 40 GiB free, and takes half of that."""
    return launched(f"{SHARE} 0.5 {flags}", *cards, **keys).logged(weights=weights)


def cut_short(machine):
    return machine.having(launch={**machine.snapshot["launch"], "complete": False})


exceeded.warns("the weights take the whole share", halved(20), shows="may given 20.0 40.0", hides="does default")
exceeded.warns("they take that share of the whole card", halved(20.25))
exceeded.fails("they take more", halved(20.3), shows="does", plan=[RAISE])
exceeded.warns("an unseen flag may offload them", cut_short(halved(30)))
exceeded.fails("the weights just load", halved(40), shows="increase", hides=OOM)
exceeded.fails("they do not load", halved(40.1), shows=OOM, hides="increase")
exceeded.fails("the bar ends at the share", halved(40), shows=f"[{'W' * 20}|{'W' * 20}]")

# Beside the weights there must be a margin of 0.75 GiB and 2048 tokens, which take 0.28125.
exceeded.fails("the largest share is just enough", halved(36 - 1.03125), subjects=f"memory {SHARE}", plan=[RAISE])
exceeded.fails("the largest share is not", halved(36 - 1.02), subjects="memory", plan=["manual memory"], shows="2")
exceeded.fails("an unknown cache gets 1 GiB", halved(36 - 1.75, **ENCODER), subjects=f"memory {SHARE}")
exceeded.fails("an unknown cache has less", halved(36 - 1.7, **ENCODER), subjects="memory")
FOUR = [40.625] * 4
exceeded.fails("two devices are just enough", halved(2 * (20 - 1.03125), cards=FOUR), plan=[f"set {TP} 2"])
exceeded.fails("it takes four", halved(38, cards=FOUR), plan=[f"set {TP} 4"], subjects=f"memory {TP}")
exceeded.fails("the log is of two workers", halved(37, f"{TP} 2", FOUR), plan=[f"set {TP} 4"])
exceeded.fails("there are two ways out", halved(30, cards=FOUR), subjects=f"memory {SHARE} {TP}", shows="0.9 2")
exceeded.fails("the next device's size is not known", halved(37).gpus({"memory": 81 * GIB // 2}, {}), subjects="memory")

UNLAUNCHED = launched("", 20.5).logged(weights=16.8).having(launch=None)
exceeded.warns("no command is there to change", UNLAUNCHED, shows=f"{SHARE} 0.9", plan=["manual memory"])

for error in (
    "ValueError: Loaded weights leave no GPU memory for the KV cache",
    "RuntimeError: Not enough GPU memory for hybrid (mamba/linear-attention) state cache",
    "torch.OutOfMemoryError: CUDA out of memory",
):
    exceeded.fails(f"the log has {error}", halved(20).errors(error), confirmed=True)

BUSY = [(80, 40.5)]
in_use.quiet("a byte is left", halved(20 - 1 / GIB, cards=BUSY))
in_use.warns("nothing is left", halved(20, cards=BUSY))
in_use.warns("only the worker's own context is in the way", halved(20.25, cards=BUSY))
in_use.fails("the weights take more than the share", halved(20.3, cards=BUSY), shows="40.5 0.5 20.3 increase")
in_use.warns("the error does not show who holds it", halved(20, cards=BUSY).errors(NO_POOL), confirmed=True)
in_use.warns("another vendor's figure may mislead", halved(30, cards=BUSY).hardware(vendor="amd"))
in_use.warns("the workers may run elsewhere", halved(30, f"{TP} 2 {NODES}", BUSY))
in_use.warns("an unseen flag may choose another device", cut_short(halved(30, cards=BUSY)))
in_use.fails("one of three is busy", halved(30, "--data-parallel-size 3", [80, (80, 79), (80, 9)]), shows="2 9.0")
in_use.fails("a device is full", halved(30).gpus(H100, memory=80 * GIB, free=0), shows="0.0")
in_use.quiet("there is no command", halved(30, cards=[(80, 9)]).having(launch=None))


def pair(free, flags=f"{TP} 2", **keys):
    return launched(flags, (80, 75), (80, free), **keys)


unbalanced.quiet("one has exactly 90%", pair(67.5))
# It blocks below 88% of 75 GiB, less a quarter of a GiB.
unbalanced.warns("the workers' contexts may even it out", pair(65.75))
unbalanced.fails("they cannot", pair(65.74), shows="65.7 75.0")
unbalanced.warns("another build may not mind", pair(50, stack="sglang==0.5.5.post3+site"))
unbalanced.warns("another vendor's figures may mislead", pair(50).hardware(vendor="amd"))
unbalanced.warns("an unseen flag may choose other devices", cut_short(pair(50)))
unbalanced.fails(
    "the error shows it", pair(67).errors("RuntimeError: The memory capacity is unbalanced."), confirmed=True
)
unbalanced.quiet("a pipeline is not compared", pair(50, "--pipeline-parallel-size 2"))
unbalanced.quiet("Ray places the workers", pair(50, f"{TP} 2 --use-ray", stack="sglang==0.5.12.post1"))
unbalanced.quiet("the number of workers is not known", pair(50, f"{TP} $TP"))
unbalanced.quiet("an unseen variable may switch it off", pair(50).fact("unseen-variables"))
unbalanced.quiet("the newer switch is set", pair(50).env(SGLANG_ENABLE_TP_MEMORY_INBALANCE_CHECK="0"))
unbalanced.fails("another variable is set", pair(50).env(NCCL_DEBUG="INFO"))
unbalanced.quiet("there is no command", pair(50).having(launch=None))
unbalanced.quiet("a paste may show this very server", pair(50, on=PASTED))
unbalanced.quiet("only one's free memory is known", launched(f"{TP} 2", (80, 75), 80))
SIZES = [{"name": H100, "memory": size * GIB} for size in (80, 40)]
unbalanced.quiet("the memory is the host's", pair(50).gpus(*SIZES, unified=True))
unbalanced.quiet("one's size is not known", pair(50).gpus(SIZES[0], {"name": "Unheard-of"}))
COPIES = f"{TP} 2 --data-parallel-size 2"
unbalanced.quiet("each copy is even", launched(COPIES, (80, 79), (80, 79), (80, 50), (80, 50)))
unbalanced.fails("the second copy is not", launched(COPIES, (80, 79), (80, 79), (80, 75), (80, 50)), shows="3 2")
unbalanced.fails("neither is", launched(COPIES, (80, 79), (80, 60), (80, 75), (80, 50)), shows="60.0", hides="50.0")
unbalanced.fails("the busy device has no pool either", pair(2), shows="Also")


@table.parametrize
def test_sglang_shortage(scenario, request):
    scenario.verify(request)


@pytest.mark.parametrize(
    ("size", "advice"), [(80, "using device 1"), (72, "using device 1"), (71, "CUDA_VISIBLE_DEVICES")]
)
def test_a_device_is_to_be_freed_unless_it_is_too_small_when_idle(request, size, advice):
    (step,) = launched(f"{TP} 2", (80, 79), (size, 50)).judge(request)["plan"]["steps"]
    assert advice in step["note"]


@pytest.mark.parametrize(("free", "is_said"), [(40, True), (None, False)])
def test_sizes_are_called_free_only_when_they_were_measured(request, free, is_said):
    findings = launched(f"{TP} 2", (80, 79), (48, free)).judge(request)["findings"]
    (summary,) = [one["summary"] for one in findings if one["id"] == "memory-unbalanced"]
    assert ("GiB free," in summary) == is_said
