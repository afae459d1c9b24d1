"""SGLang's default --mem-fraction-static. The reserves, in MiB, follow the sums in its server_args.py."""

from tests.scenarios.table import Table
from tests.scenarios.test_sglang_memory import SHARE, TP, launched

table = Table()

fits, exceeded, unchecked = table.about("memory-fits"), table.about("memory-exceeded"), table.not_checked("^memory$")

PP = "--pipeline-parallel-size"
IN_GROUPS = f"{TP} 2 --data-parallel-size 2 --enable-dp-attention"
UNCUT = "--chunked-prefill-size -1"


def released(version, flags, *cards, **keys):
    """The weights are small, so that every card holds them."""
    return launched(flags, *cards, stack=f"sglang=={version}", **keys).without("torch").logged(weights=1)


def share(name, given, expected):
    fits.notes(f"the default share {name}", given, shows=f"{round(expected, 3):g}")


for version, flags, size, workers, expected in [
    ("0.4.6", "", 80, 1, 0.88),
    ("0.4.6", f"{TP} 2", 80, 2, 0.87),
    ("0.4.6", f"{TP} 8", 80, 8, 0.81),
    ("0.4.6", f"{TP} 16", 80, 16, 0.79),
    ("0.4.6", f"{TP} 32", 80, 32, 0.79),
    ("0.4.6", f"{TP} 8", 96, 8, 1 - 13 / 96),
    ("0.4.6.post2", f"{TP} 8", 94, 8, 0.88),
    ("0.4.8", f"{TP} 4", 80, 4, 1 - (9.5 + 4 / 2) / 80),
]:
    share(f"of {version} on {workers} x {size} GiB", released(version, flags, *[size] * workers), expected)

for version, flags, size, workers, reserve in [
    ("0.5.5.post3", "", 19.9, 1, 1.5 * 2048 + 2 * 8),
    ("0.5.5.post3", "", 20, 1, 1.5 * 2048 + 2 * 24),
    ("0.5.5.post3", "", 35, 1, 1.5 * 4096 + 2 * 32),
    ("0.5.5.post3", "", 180, 1, 1.5 * 16384 + 2 * 512),
    ("0.5.5.post3", f"{TP} 2 {PP} 2", 24, 4, 1.5 * 2048 + 2 * 24),
    ("0.5.5.post3", f"{TP} 4", 24, 4, 1.5 * 2048 + 2 * 80),
    ("0.5.5.post3", "--data-parallel-size 2", 24, 1, 1.5 * 2048 + 2 * 24),
    ("0.5.5.post3", "--chunked-prefill-size 512", 24, 1, 1.5 * 2048 + 2 * 24),
    ("0.5.5.post3", "--chunked-prefill-size 0", 48, 1, 1.5 * 16384 + 2 * 32),
    ("0.5.5.post3", "--chunked-prefill-size $CHUNK", 48, 1, 1.5 * 4096 + 2 * 32),
    ("0.5.5.post3", f"{UNCUT} --max-prefill-tokens 6000", 48, 1, 1.5 * 6000 + 2 * 32),
    ("0.5.5.post3", "--max-prefill-tokens 6000", 48, 1, 1.5 * 4096 + 2 * 32),
    ("0.5.5.post3", "--cuda-graph-max-bs 400", 24, 1, 1.5 * 2048 + 2 * 400),
    ("0.5.5.post3", f"{IN_GROUPS} --cuda-graph-max-bs 300", 24, 2, 1.5 * 2048 + 2 * 300 + 300 * 2 * 3),
    ("0.5.5.post3", f"{IN_GROUPS} --cuda-graph-max-bs 301", 24, 2, 1.5 * 2048 + 2 * 301 + 301 * 2 * 4.5),
    ("0.5.12.post1", "", 48, 1, 1.5 * 4096 + 2 * 32 + 50 * 8),
    ("0.5.16", "--cuda-graph-max-bs 400", 48, 1, 1.5 * 4096 + 2 * 400 + 50 * 8),
    ("0.5.23", "--cuda-graph-max-bs-decode 400", 48, 1, 1.5 * 4096 + 2 * 400 + 50 * 8),
]:
    given = released(version, flags, *[size] * max(2, workers))
    share(f"of {version} on {size} GiB {flags}", given, 1 - (512 + 128 * workers + reserve) / (size * 1024))

share(
    "keeps more back for the graphs of latent attention",
    released("0.5.12.post1", "", 48, kv_lora_rank=512),
    1 - (512 + 128 + 1.5 * 4096 + 2 * 32 + 1536) / 49152,
)

# On this card the reserve is its least, 10 GiB.
SMALL_CHUNKS, TEXT_ONLY = "--chunked-prefill-size 2048", 1 - 10 / 80
for tower, factor in [
    ({}, 1),
    ({"num_hidden_layers": 48}, 0.9),
    ({"num_hidden_layers": 61}, 1.1 - 0.1 * 61 / 24),
    ({"hidden_size": 1536}, 1.1 - 0.1 * 1.5**2),
    ({"num_hidden_layers": 48, "hidden_size": 3200}, 0.8),
    ({"num_hidden_layers": 12, "hidden_size": 768}, 1.05),
]:
    given = released("0.5.12.post1", SMALL_CHUNKS, 80, vision_config=tower)
    share(f"with the vision tower {tower}", given, TEXT_ONLY * 0.95 * factor)
for flag in ("--language-only", "--language-model-only"):
    share(f"with {flag}", released("0.5.16+site", f"{SMALL_CHUNKS} {flag}", 80, vision_config={}), TEXT_ONLY)

fits.notes("a given share ignores the tower", launched(f"{SHARE} 0.5", 80.5, vision_config={}), shows="0.5 40.0")
fits.notes("the share may be all", launched(f"{SHARE} 1", 40.5).logged(weights=30), shows="10.0")
for value in ("0", "1.5", "nan", "''"):
    unchecked.listed(f"the share is {value}", released("0.5.5.post3+site", f"{SHARE} {value}", 80), shows=SHARE)

# The weights take at least 11.64 GiB, and the reserve is 3.64. With 2% of slack, 14.98 GiB would do.
exceeded.fails("the default is too small, even with some slack", launched("", 14.9), shows="default", hides="given")
exceeded.warns("the slack may be enough", launched("", 15.1))
exceeded.fails("the reserve is larger than the device", launched("", 3), shows="0.0", hides="-0.5")
for flags in (
    "--cuda-graph-max-bs 8",
    "--chunked-prefill-size 2048",
    "--disaggregation-mode decode",
    "--max-running-requests 4",
    "--max-total-tokens 4096",
):
    exceeded.warns(f"{flags} may shrink the reserve", launched(flags, 14.9))
exceeded.fails("another flag does not shrink it", launched("--port 1234", 14.9))
exceeded.warns("the pool may be sized later", launched("", 14.9).env(SGLANG_ENABLE_POST_CAPTURE_KV_SIZING="1"))
exceeded.warns("another build may have another default", launched("", 14.9, stack="sglang==0.5.5.post3+site"))
exceeded.warns("another vendor may have another default", launched("", 14.9).hardware(vendor="amd"))


@table.parametrize
def test_sglang_fraction(scenario, request):
    scenario.verify(request)
