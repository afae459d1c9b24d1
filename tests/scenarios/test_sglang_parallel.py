"""SGLang's workers among nodes, devices and groups of experts."""

import pytest

from tests.scenarios.table import Table
from tests.scenarios.test_sglang import EP, EXPERTS, NEW, NODES, OLD, TP, launch, release

table = Table()

conflict, devices = table.about("flags-conflict"), table.about("too-few-devices")
split = table.about("model-does-not-split")

BASE, STEP, ADDRESS = "--base-gpu-id", "--gpu-id-step", "--dist-init-addr"
SITE = OLD.pip("sglang==0.5.5.post3+site")
PASTE = release("0.5.5.post3")
LOST = "--tp 2 --nnodes 2"


def sixty(flags="", on=OLD, **keys):
    """Sixty experts for eight workers."""
    return launch(f"--tp 8 {flags}", on).config(EXPERTS, num_experts=60, **keys)


conflict.warns("a rank on a single node", launch("--node-rank 1"), shows="node 0", plan=["manual --node-rank"])
conflict.warns(
    "a rank past three nodes", launch(f"--pp-size 3 --nnodes 3 {ADDRESS} head:1 --node-rank 7"), shows="nodes 2"
)
conflict.quiet("the rank is not known", launch(f"--tp 2 {NODES} --node-rank $RANK"))
conflict.quiet("the number of nodes is not known", launch("--tp 2 --nnodes $NODES --node-rank 1"))
conflict.fails("the plan asks for an address", launch(LOST), plan=[f"manual {ADDRESS}"])
conflict.quiet("the nodes agree on a port", launch(f"{LOST} --nccl-port 5000"))
conflict.quiet("a variable has the address", launch(LOST, NEW.env(SGLANG_DISTRIBUTED_INIT_METHOD_OVERRIDE="env://")))
conflict.quiet("Ray brings the nodes together", launch(f"{LOST} --use-ray", NEW))
conflict.quiet("nodes may join later", launch(f"{LOST} --elastic-ep-backend mooncake"))
conflict.warns("a paste may have lost the address", launch(LOST, PASTE))
conflict.warns("another build may find its nodes", launch(LOST, SITE))
CUT = launch(LOST)
conflict.quiet("an unseen flag may give it", CUT.having(launch={**CUT.snapshot["launch"], "complete": False}))

PAST = f"--tp 2 {BASE} 3"
devices.fails("the first device is too late", launch(PAST, gpus=4), shows="this are 3 4", plan=[f"manual {BASE}"])
devices.fails("there is one device", launch(f"{BASE} 1", gpus=1), shows="is", hides="0 2 are")
devices.fails("the step is too wide", launch(f"--tp 4 {STEP} 2", gpus=6), subjects=f"{STEP} gpu", hides="5 7 8")
devices.quiet("the step just fits", launch(f"--tp 4 {STEP} 2", gpus=7))
devices.fails("both are given", launch(f"--tp 2 {BASE} 1 {STEP} 2", gpus=3), subjects=f"{BASE} {STEP} gpu")
devices.fails("every device is needed", launch(f"--tp 4 {BASE} 1", gpus=4), subjects=f"{BASE} gpu")
devices.quiet("stages do not keep the step", launch(f"--pp-size 2 {STEP} 2", gpus=2))
devices.fails("stages do keep the first device", launch(f"--pp-size 2 {BASE} 1", gpus=2), subjects=f"{BASE} gpu")
devices.fails("too many workers are reported once", launch(f"--tp 4 {BASE} 1", gpus=2), hides="ordinal")
devices.fails(
    "a first device of 0 is not to blame",
    launch(f"--tp 16 {NODES} {BASE} 0", gpus=4),
    subjects=f"{TP} --nnodes gpu",
    shows="each 7 8 16",
    plan=[f"manual {TP}"],
)
devices.quiet("the first device is not known", launch(f"--tp 2 {BASE} $FIRST", gpus=2))
devices.quiet("the step is not known", launch(f"--tp 2 {STEP} $STEP", gpus=2))
devices.quiet("the nodes get unequal parts", launch(f"--tp 5 {NODES}", gpus=1), beside="flags-conflict")
devices.quiet("a CPU has no devices to count", launch(PAST, gpus=4).hardware(vendor="cpu"))
devices.warns("a paste may show another machine", launch(PAST, PASTE, gpus=4))
devices.fails("the devices are assumed", launch(PAST, PASTE).options(gpu="H100:4"))
devices.fails("the error shows it", launch(PAST, PASTE, 4).errors("CUDA error: invalid device ordinal"), confirmed=True)

conflict.fails(
    "no worker is left for a group", launch("--tp 4 --ep 8"), subjects=f"{EP} {TP}", shows="ZeroDivisionError"
)
conflict.warns(
    "the groups are unequal", launch("--tp 8 --ep 3"), shows="1, 2, 4,", hides="ZeroDivisionError", plan=[f"set {EP} 8"]
)
conflict.warns("a kernel may set the groups", launch("--tp 2 --ep 4 --moe-runner-backend triton"))
conflict.warns("another build may set the groups", launch("--tp 2 --ep 4", SITE))
conflict.warns("another vendor may set the groups", launch("--tp 2 --ep 4").hardware(vendor="amd"))
conflict.quiet("an earlier release sets the groups", launch("--tp 2 --ep-size 4", release("0.4.9")))
conflict.quiet("the number of groups is not known", launch("--tp 2 --ep $GROUPS"))
conflict.quiet("the number of workers is not known", launch("--tp $TP --ep 4"))

SPARE = "--ep-num-redundant-experts"
split.fails("sixty experts in eight groups", sixty("--ep 8"), subjects=f"{EP} {TP}", shows="60 AssertionError")
split.quiet("sixty experts in four groups", sixty("--ep 4"))
split.fails("two groups for an odd number", sixty(f"--ep 2 {SPARE} 1"), shows="61", plan=[f"set {EP} 1"])
split.fails("spare experts count", sixty(f"--ep 8 {SPARE} 2"), shows="62", plan=[f"set {EP} 2"])
split.quiet("they make up the number", launch(f"--tp 8 --ep 8 {SPARE} 2").config(EXPERTS, num_experts=62))
split.quiet("their number is not known", sixty(f"--ep 8 {SPARE} $SPARE"))
split.quiet("a flag overrides the config", sixty("--ep 8 --json-model-override-args {}"))
split.quiet("spare experts of an unknown model", launch(f"--tp 8 --ep 8 {SPARE} 2"))
split.fails("no backend is named", sixty("--ep 8 --moe-a2a-backend none"))
split.fails("DeepEP sets the groups, so the flag cannot", sixty("--moe-a2a-backend deepep"), plan=[])
split.warns("another backend may not mind", sixty("--moe-a2a-backend mooncake"))


@table.parametrize
def test_sglang_parallel(scenario, request):
    scenario.verify(request)


@pytest.mark.parametrize(
    ("flags", "words"), [(f"--tp 2 {BASE} 2 {STEP} 3", f"{BASE} or {STEP}"), (f"--tp 2 {BASE} 4", " 6 devices")]
)
def test_the_plan_says_what_would_give_the_workers_their_devices(request, flags, words):
    (step,) = launch(flags, gpus=4).judge(request)["plan"]["steps"]
    assert words in step["note"]
