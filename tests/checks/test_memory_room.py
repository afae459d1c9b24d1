"""The requests that a launch has room for, and the settings that a recommendation takes to make room."""

import pytest

from preflight.judging.complete import completed
from preflight.judging.room import room_in
from preflight.model import codec
from preflight.plan.sizing import best_layout
from tests.scenarios.given import GIB, H100, LIVE, QWEN

SHARE, LENGTH = "--gpu-memory-utilization", "--max-model-len"
TOKEN = 144 * 1024  # bytes of QWEN's cache
SMALL = LIVE.config(QWEN).serve()


def cards(gib, count=1, on=SMALL, **fields):
    return on.gpus(*[H100] * count, memory=int(gib * GIB), **fields)


def holding(tokens, flags="", on=SMALL):
    return on.serve(f"--kv-cache-memory-bytes {tokens * TOKEN} {flags}")


@pytest.fixture(scope="module")
def context(matrix):
    def make(machine):
        return completed(codec.from_data({"kind": "preflight-snapshot", "schema": 1, **machine.snapshot}), matrix)

    return make


LONGER = {"VLLM_ALLOW_LONG_MAX_MODEL_LEN": "1"}
SCALED = SMALL.config(rope_scaling={"type": "linear", "factor": 2})
ENDLESS = SMALL.config(max_position_embeddings=None)


@pytest.mark.parametrize(
    ("machine", "capacity"),
    [
        (holding(100000), (32768, 32768, 3, 100000)),
        (holding(4000), (4000, 4000, 1, 4000)),
        (holding(4000, f"{LENGTH} 1024"), (4000, 1024, 3, 4000)),
        (holding(4000, f"{LENGTH} 1024 -dp 3", cards(80, 3)), (4000, 1024, 9, 12000)),
        (holding(4000, f"{LENGTH} auto"), (4000, 4000, 1, 4000)),
        (holding(4800, f"{LENGTH} 17"), (4800, 17, 150, 2550)),  # each request takes two blocks of 16
        (holding(15), (0, 0, 0, 0)),
        (holding(32000, f"{LENGTH} 16", cards(69)), (32000, 16, 256, 32000)),
        (holding(32000, f"{LENGTH} 16", cards(70)), (32000, 16, 1024, 32000)),
        (holding(32000, f"{LENGTH} 16 --max-num-seqs 1"), (32000, 16, 1, 32000)),
        (holding(100000, on=ENDLESS), (100000, 100000, 1, 100000)),
        # A scaled context counts only as far as it is asked for, and a longer one only where it is allowed.
        (holding(100000, on=SCALED), (32768, 32768, 3, 100000)),
        (holding(100000, f"{LENGTH} 40000", SCALED), (40000, 40000, 2, 100000)),
        (holding(100000, f"{LENGTH} 80000", SCALED), (65536, 65536, 1, 100000)),
        (holding(100000, f"{LENGTH} 80000", SCALED.env(**LONGER)), (80000, 80000, 1, 100000)),
    ],
)
def test_the_capacity_of_a_cache_of_a_given_size(context, machine, capacity):
    assert room_in(context(machine)).capacity() == capacity


@pytest.mark.parametrize(("gib", "batch"), [(69, 2048), (70, 8192)])
def test_a_window_keeps_one_batch_more(context, gib, batch):
    machine = holding(1000 * (1024 + batch) // 100, "--max-num-seqs 64", cards(gib).config(sliding_window=1024))
    assert room_in(context(machine)).capacity().concurrent_requests == 10


# The log's 20 GiB of weights and 1.75 GiB of overhead leave 18.25 GiB of a budget of 40.
HALF = cards(64).serve(f"{SHARE} 0.625").logged(weights=20)
BUSY = cards(64, on=HALF, free=30 * GIB)
SECOND_BUSY = HALF.gpus({"name": H100, "free": 60 * GIB}, {"name": H100, "free": 30 * GIB}, memory=64 * GIB)


@pytest.mark.parametrize(
    ("machine", "gib"),
    [
        (HALF, 18.25),
        (BUSY, 8.25),
        (BUSY.serve("--kv-cache-memory-bytes 20G"), 8.25),
        (BUSY.fact("serving"), 18.25),
        (BUSY.having(origin="text"), 18.25),
        (cards(64, on=HALF, free=30 * GIB, unified=True), 18.25),
        (SECOND_BUSY, 18.25),
        (SECOND_BUSY.serve(f"{SHARE} 0.625 -dp 2"), 2 * 8.25),
    ],
)
def test_the_cache_gets_only_what_is_free_for_it(context, machine, gib):
    assert room_in(context(machine)).capacity().cache_tokens == pytest.approx(gib * GIB / TOKEN, abs=2)


@pytest.mark.parametrize(
    ("machine", "longest"),
    [
        (SMALL.config(rope_scaling={"rope_type": "yarn", "factor": 2}), 65536),
        (SMALL.config(rope_scaling={"rope_type": "yarn", "factor": 2, "original_max_position_embeddings": 99}), 32768),
    ],
)
def test_sglang_has_its_own_rule_for_the_longest_context(context, machine, longest):
    launched = machine.without("vllm").pip("sglang==0.5.5.post3").serve(engine="sglang")
    assert room_in(context(launched)).capacity().longest_context == longest


def leaving(tokens):
    """A device whose budget leaves this much after 50 GiB of weights, the overhead, and a margin of 0.75 GiB and 2%."""
    return cards(50 + 1.75 + 0.75 + 1 + tokens * TOKEN / GIB).serve(f"{SHARE} 1").logged(weights=50)


@pytest.mark.parametrize(
    ("machine", "settings"),
    [
        (leaving(32768.5), {}),
        (leaving(32767.5), {LENGTH: "31744"}),
        (leaving(9216.5), {LENGTH: "9216"}),
        (leaving(9215.5), {LENGTH: "8192"}),
        (leaving(20000.5).config(max_position_embeddings=20000), {}),
        # 8192 tokens need 15.26 GiB of weights, 1.13 of cache, a margin of 1.06 and 1.75 of overhead: 19.2 GiB.
        (cards(20.9), {LENGTH: "8192"}),
        (cards(20.3), {SHARE: "0.95", LENGTH: "8192"}),
        (cards(19.3), {SHARE: "0.95", "--max-num-seqs": "64", "--enforce-eager": "", LENGTH: "8192"}),
        (cards(19.3).serve(f"{SHARE} 0.95"), {"--max-num-seqs": "64", "--enforce-eager": "", LENGTH: "8192"}),
        # On a large device, 1024 sequences take 1.6 GiB more than 64 do.
        (cards(70).logged(weights=60.95), {SHARE: "0.95", "--max-num-seqs": "64", LENGTH: "13312"}),
    ],
)
def test_a_recommendation_gives_up_as_little_as_it_can(context, machine, settings):
    steps = best_layout(context(machine)).steps
    assert {(step.action, step.subject, step.after) for step in steps} == {("set", *one) for one in settings.items()}
