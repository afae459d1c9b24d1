"""What SGLang's pool holds, and on which devices. The weights come from a log, so that every figure is exact."""

import pytest

from tests.scenarios.given import CPU, GIB, H100, LIVE, MIB, QWEN
from tests.scenarios.table import Table
from tests.scenarios.test_sglang_memory import SHARE, STACK, TP, launched

table = Table()

fits, unchecked = table.about("memory-fits"), table.not_checked("^memory$")

PP, DP = "--pipeline-parallel-size", "--data-parallel-size"
IN_GROUPS = f"{TP} 2 {DP} 2 --enable-dp-attention"
NODES = "--nnodes 2 --dist-init-addr head:5000"
LAYER = 4096  # bytes of one token in one layer
SLIDING = {"layer_types": ["sliding_attention"] * 24 + ["full_attention"] * 12, "sliding_window": 128}
APART = {**SLIDING, "architectures": ["GptOssForCausalLM"]}
# A request's state takes 2 MiB in each of 32 layers.
RECURRENT = {
    "layer_types": ["linear_attention"] * 32 + ["full_attention"] * 4,
    "linear_num_value_heads": 32,
    "linear_value_head_dim": 128,
    "linear_key_head_dim": 128,
}


def pooled(flags="", pool=9, workers=1, **keys):
    """Each device has 80 GiB free once its worker is up, and the weights leave ``pool`` GiB of half of that."""
    cards = [80.5 + (workers - 1) / 8] * max(2, workers)
    return launched(f"{SHARE} 0.5 {flags}", *cards, **keys).logged(weights=40 - pool)


@pytest.fixture
def capacity(request):
    return lambda given: given.judge(request)["capacity"]


@pytest.mark.parametrize(
    ("flags", "workers", "tokens", "requests"),
    [
        ("", 1, 65536, 2),
        ("--context-length 1024", 1, 65536, 64),
        ("--context-length 8", 1, 65536, 4096),
        ("--context-length 8 --max-running-requests 5000", 1, 65536, 4096),
        ("--context-length 8 --max-running-requests 1", 1, 65536, 1),
        ("--context-length 8 --max-running-requests $MOST", 1, 65536, 4096),
        ("--max-total-tokens 1", 1, 1, 1),
        ("--max-total-tokens 40000", 1, 40000, 1),
        ("--max-total-tokens 100000", 1, 65536, 2),
        (f"{TP} 2", 2, 131072, 4),
        (f"{PP} 2", 2, 131072, 4),
        (f"{DP} 2", 1, 131072, 4),
        (f"{IN_GROUPS} --context-length 8", 2, 131072, 8192),
        (f"{IN_GROUPS} --context-length 8 --max-running-requests 7", 2, 131072, 6),
        (f"{IN_GROUPS} --context-length 8 --max-running-requests 1", 2, 131072, 2),
        (f"{TP} 2 --context-length 8 --max-running-requests 7", 2, 131072, 7),
    ],
)
def test_a_pool_of_9_gib_holds(capacity, flags, workers, tokens, requests):
    found = capacity(pooled(flags, workers=workers))
    assert (found["cache_tokens"], found["concurrent_requests"]) == (tokens, requests)


@pytest.mark.parametrize(
    ("flags", "keys", "layers"),
    [
        ("", SLIDING, 36),
        ("", APART, 12 + 24 * 0.8),
        ("--disable-hybrid-swa-memory", APART, 36),
        ("--swa-full-tokens-ratio 0.25", APART, 12 + 24 * 0.25),
        ("--swa-full-tokens-ratio 0.25", SLIDING, 36),
        ("--swa-full-tokens-ratio 0", APART, 12 + 24 * 0.8),
        ("--swa-full-tokens-ratio 1000", APART, 12 + 24 * 0.8),
        ("--swa-full-tokens-ratio $RATIO", APART, 12 + 24 * 0.8),
        ("", {**APART, "layer_types": ["sliding_attention"] * 36}, 36),
        ("", {**APART, "global_head_dim": 256}, 12 * 2 + 24 * 0.8),
    ],
)
def test_a_token_takes_room_in_so_many_layers(capacity, flags, keys, layers):
    assert capacity(pooled(flags, **keys))["cache_tokens"] == pytest.approx(9 * GIB / (layers * LAYER), abs=1)


@pytest.mark.parametrize(
    ("flags", "states", "requests"),
    [
        ("", 75, 25),  # 0.9 / 1.9 of 10 GiB holds 75.8 states
        ("--disable-radix-cache", 75, 75),
        ("--max-running-requests 5", 75, 5),
        ("--mamba-full-memory-ratio 3", 120, 40),
        ("--max-mamba-cache-size 32", 32, 10),
        ("--max-mamba-cache-size -1", 75, 25),
    ],
)
def test_recurrent_states_take_their_part_of_the_pool(capacity, flags, states, requests):
    found = capacity(pooled(f"--context-length 8 {flags}", pool=10, **RECURRENT))
    assert found["cache_tokens"] == (10 * GIB - states * 64 * MIB) // (4 * LAYER)
    assert found["concurrent_requests"] == requests


@pytest.mark.parametrize("flags", [IN_GROUPS, f"{PP} 2"])
def test_two_workers_share_out_the_states(capacity, flags):
    found = capacity(pooled(f"{flags} --context-length 8 --max-mamba-cache-size 30", 10, 2, **RECURRENT))
    assert found["cache_tokens"] == (2 * 10 * GIB - 30 * 64 * MIB) // (4 * LAYER)
    assert found["concurrent_requests"] == 10


def test_a_pool_too_small_for_one_state_serves_nobody(capacity):
    assert capacity(pooled("--disable-radix-cache", pool=0.125, **RECURRENT))["concurrent_requests"] == 0


def test_an_overridden_config_gives_no_capacity(capacity):
    assert capacity(pooled("--json-model-override-args {}")) is None


def test_a_busy_device_has_less_capacity(capacity):
    assert capacity(launched(f"{SHARE} 0.5", (160, 80.5)).logged(weights=31))["cache_tokens"] == 65536


@pytest.mark.parametrize(("model", "share"), [("Qwen/Qwen3-14B", None), ("Qwen/Qwen3-32B", "0.9")])
def test_a_larger_share_is_recommended_only_when_it_takes_that(json_of, model, share):
    report = json_of("recommend", "--engine", "sglang", "--model", model, "--gpu", "L4:4", "--driver", "580.95.05")
    assert {step["subject"]: step["to"] for step in report["plan"]["steps"]}.get(SHARE) == share


for workers, free in [(4, "79.1"), (8, "78.6"), (16, "78.5")]:
    fits.notes(f"each of {workers} workers holds buffers", launched(f"{TP} {workers}", *[80] * workers), shows=free)
fits.notes("the smallest device decides", launched(f"{DP} 2", 80.5, 40.5), shows="40.0")
fits.notes("the busiest device decides", launched(f"{DP} 2", (80, 79), (80, 40.5)), shows="40.0")
fits.notes("a device without a worker does not count", launched("", 80.5, 4), shows="80.0")
fits.notes("the step skips a device", launched(f"{TP} 2 --gpu-id-step 2", 80.625, 4, 80.625), shows="80.0")
fits.notes("a node runs its part of the workers", launched(f"{TP} 2 {NODES}", 80.625, 4), shows="80.0")
fits.notes("a node runs at least one", launched(NODES, 80.5, 4), shows="80.0", beside="flags-conflict")
fits.notes("the pool holds just the context", pooled(pool=4.5), hides="cap")
fits.notes("the pool is a little short", pooled(pool=4.4), shows="cap 32039 32768", subjects="memory")
fits.notes("the bar has the weights and the pool", pooled(pool=10), shows=f"[{'W' * 30}{'K' * 10}|] 40.0")
fits.notes("a single byte is a pool", pooled(pool=1 / GIB), shows="0.0")
fits.notes("a paste does not say how the driver is", pooled().hardware(status="unknown"))
fits.quiet("the hardware was skipped", pooled().hardware(status="skipped"))
fits.quiet("there is no command", pooled().having(launch=None))

for flags in ("--base-gpu-id $FIRST", "--gpu-id-step $STEP", f"{TP} $TP"):
    unchecked.listed(f"the devices of {flags} are not known", launched(flags, 80, 80))
unchecked.listed("the first device is below 0", launched("--base-gpu-id -1", 80, 80), beside="flag-value-invalid")
for flags in (
    "--offload-group-size 4",
    "--kt-weight-path /models/cpu",
    "--json-model-override-args {}",
    "--decrypted-config-file config.json",
    "--torchao-config int8wo",
    "--modelopt-quant fp8",
    "--quantize-and-serve",
    "--encoder-only",
    "--weight-cache-mode client",
    "--elastic-ep-backend mooncake",
    "--decode-context-parallel-size 1",
    "--enable-prefill-cp",
    "--dwdp-size 1",
):
    unchecked.listed(f"{flags} changes the weights", launched(flags, 80, stack="sglang==99.0"), shows="offloads")
for flags in ("--enable-weights-cpu-backup", "--lmcache-config-file cache.yaml"):
    unchecked.not_listed(f"{flags} leaves the weights alone", launched(flags, 80, stack="sglang==99.0"))

NO_MODEL = LIVE.having(packages_complete=False).without("vllm").pip(STACK).gpus(H100, memory=80 * GIB)
unchecked.not_listed("there is neither a model nor a command", NO_MODEL)
unchecked.listed("there is only a command", launched("", 80).having(model=None), shows="--model")
unchecked.not_listed("there is only a model", NO_MODEL.config(QWEN))
unchecked.not_listed("a CPU has no devices", launched("", on=CPU, stack="sglang==99.0").hardware(vendor="cpu"))


@table.parametrize
def test_sglang_pool(scenario, request):
    scenario.verify(request)
