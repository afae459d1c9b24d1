"""Memory at the edges of its rules: the lower bounds that decide a block, and the ways out that are offered."""

from tests.scenarios.given import GIB, H100, LIVE, QWEN
from tests.scenarios.table import Table

table = Table()

TP, SHARE, LENGTH = "--tensor-parallel-size", "--gpu-memory-utilization", "--max-model-len"
fits, exceeded, in_use = table.about("memory-fits"), table.about("memory-exceeded"), table.about("memory-in-use")

# 15.3 GiB of weights, 4.5 GiB of cache, and 1.75 GiB of overhead make 21.5 GiB.
SMALL = LIVE.config(QWEN).serve()


def cards(gib, count=1, on=SMALL, **fields):
    return on.gpus(*[H100] * count, memory=int(gib * GIB), **fields)


# Every other layer keeps all 131072 tokens, which is 9 GiB. The window is 4096 tokens, or 0.6 GiB in all the layers.
WINDOWED = cards(20).config(sliding_window=4096, sliding_window_pattern=2, max_position_embeddings=131072)
NO_WINDOW = "--disable-sliding-window"
exceeded.fails("the full layers of a windowed model keep the whole context", WINDOWED, shows="131072")
fits.notes("a launch without the window serves only its length", WINDOWED.serve(NO_WINDOW), shows="4096 0.6")
fits.notes("it may ask for less than that", WINDOWED.serve(f"{NO_WINDOW} {LENGTH} 1024"), shows="1024")
fits.notes("a window beyond the context", cards(24).config(sliding_window=65536).serve(NO_WINDOW), shows="32768")
fits.notes("there is no window to disable", cards(24).serve(NO_WINDOW), shows="32768")
fits.notes(
    "the config has switched the window off",
    cards(24).config(sliding_window=4096, use_sliding_window=False).serve(NO_WINDOW),
    shows="32768",
)

exceeded.fails("the flag for quantization says None", cards(16).serve("--quantization None"), shows="15.3")
fits.notes("the method is in capitals", cards(24).serve("--quantization FP8"), shows="8.8")
fits.notes("the share says None", cards(24).serve(f"{SHARE} None"), shows="0.92", beside="flag-value-invalid")
fits.notes("a size for the cache", cards(23).serve("--kv-cache-memory-bytes 5G"), shows="23.0", hides="46.0")
fits.notes("no unseen flag is taken to leave the context whole", cards(24).serve(complete=False), hides="4.5 32768")
fits.notes("the engine chooses the context", cards(24).serve(f"{LENGTH} auto"), shows="17.0", hides="32768")
fits.notes("FastDeploy's share", cards(50).pip("fastdeploy==2.3.0").serve(engine="fastdeploy"), shows="0.9 45.0")
exceeded.warns("without a launch an unseen flag may shrink it", cards(4).having(launch=None))

WHOLE = SMALL.serve(f"{SHARE} 1")
exceeded.fails("the weights just fit alone", cards(20, on=WHOLE).logged(weights=20), shows="ValueError")
exceeded.fails("the weights just do not", cards(20, on=WHOLE).logged(weights=20.01), shows="torch.OutOfMemoryError")
UNVERSIONED = SMALL.pip("vllm==")
exceeded.warns("the largest default share would hold the weights", cards(20, on=UNVERSIONED).logged(weights=20))
exceeded.fails("not even that share would", cards(20, on=UNVERSIONED).logged(weights=20.01))

# An L40S reports 45 GiB, of which 44.4 are usable, and has 48 GiB without ECC.
ECC = WHOLE.gpus("NVIDIA L40S", memory=46068 << 20)
exceeded.warns("turning ECC off would make room", ECC.logged(weights=43))
exceeded.fails("the log shows that it was on", ECC.logged(weights=40, kv_available=4))

# A name that is in the table of shapes gives a bound only by its own figure: 85% of 8 billion weights is 12.67 GiB.
LISTED = LIVE.serve(f"{SHARE} 1", model="Qwen/Qwen3-8B")
exceeded.warns("just room for the least of a listed name", cards(12.7, on=LISTED), shows="15.3 Qwen/Qwen3-8B")
exceeded.warns("just room for its layers, which are less", cards(11.7, on=LISTED))
exceeded.fails("no room for either", cards(11.6, on=LISTED))
exceeded.warns("a listed name without a size", cards(4, on=LIVE.serve(model="microsoft/phi-4")))

# The ways out. A log's overhead needs no margin, and an estimated one gets 0.75 GiB.
LOGGED = cards(100, on=SMALL.serve(f"{SHARE} 0.25"))
exceeded.fails(
    "a share is rounded up to a hundredth",
    LOGGED.logged(weights=20, kv_available=0.6),
    subjects=f"memory {LENGTH} {SHARE}",
    shows="0.29",
)
exceeded.fails(
    "a context is rounded down to 1024 tokens",
    LOGGED.logged(weights=20, kv_available=2.25),
    plan=[f"set {LENGTH} 16384"],
)
exceeded.fails(
    "a share above the largest is not offered", cards(23.3).serve(f"{SHARE} 0.3"), subjects="memory", hides="0.96"
)
exceeded.fails(
    "three devices would do, but only a power of two is offered",
    cards(12, 4).config(num_attention_heads=48, num_key_value_heads=12, head_dim=96, intermediate_size=13824),
    plan=[f"set {TP} 4"],
)
HEAVY = cards(24, on=LIVE.serve(f"{SHARE} 1"))
exceeded.fails("sixty-four devices would do", HEAVY.model(source="folder", weight_bytes=1000 * GIB), shows="64")
exceeded.fails("no split would do", HEAVY.model(source="folder", weight_bytes=2000 * GIB), hides="devices")
exceeded.fails("each stage needs more devices", cards(8, 2).serve("-pp 2"), shows="8", plan=["manual memory"])
exceeded.warns(
    "without a launch no flag is offered", cards(16.5).having(launch=None), shows="2", plan=["manual memory"]
)
# Two workers have 15 GiB of weights, 2.25 of cache and 1.75 of overhead each, and the margin makes 19.75 GiB.
SPLIT = WHOLE.logged(weights=30)
exceeded.fails("half of the log's weights just fit", cards(19.8, 4, on=SPLIT), shows=f"{TP} 2", hides="4")
exceeded.fails("half of the log's weights just do not", cards(19.7, 4, on=SPLIT), shows=f"{TP} 4", hides="2")
# Each of them has 7.6 GiB of weights, and 0.4 GiB more of overhead. That makes 12.8 GiB with the margin.
exceeded.fails("two workers just fit", cards(12.85, 4, on=WHOLE), plan=[f"set {TP} 2"])
exceeded.fails("two workers just do not", cards(12.7, 4, on=WHOLE), plan=[f"set {TP} 4"])

# From 0.34.0 the engine keeps 75% of the peak activations free, where that is more than 1 GiB.
NEWEST = cards(69).without("torch").pip("vllm==0.34.0").config(audio_config={}).logged(weights=30)
fits.notes("an encoder's peak is kept free in part", NEWEST, shows=f"{0.25 + 3 + 0.5 + 2.25 + 0.9:.1f}")
fits.notes("some of that fits outside the budget", NEWEST.serve(f"{SHARE} 0.98"), shows=f"{6.9 - 69 * 0.02:.1f}")

HALF = LIVE.serve(f"{SHARE} 0.5")
in_use.fails(
    "a share that is free is rounded down", cards(100, on=HALF, free=int(41.99 * GIB)), offers=f"set {SHARE} 0.4"
)
in_use.fails(
    "a device that says nothing does not hide the next",
    LIVE.gpus({"name": H100}, {"name": H100, "free": GIB}).serve("-tp 2"),
    shows="1 1.0",
)
in_use.quiet("a device of unknown size", LIVE.gpus("NVIDIA Z9000", free=GIB).serve())
SECOND_BUSY = LIVE.gpus({"name": H100, "free": 79 * GIB}, {"name": H100, "free": GIB})
in_use.quiet("a split that is not known may leave the second device idle", SECOND_BUSY.serve("-tp $TP"))


@table.parametrize
def test_memory_edges(scenario, request):
    scenario.verify(request)
