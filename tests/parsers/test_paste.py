import io
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from preflight.api.judge import judge
from preflight.api.options import Options
from preflight.matrix.quotes import quoted
from preflight.model import text as texts
from preflight.parsers.paste import Paste
from preflight.parsers.paste.ledger import Lexicon
from tests.support import ROOT, finding, ids

EXAMPLES = sorted((ROOT / "examples" / "reports").glob("*.txt"))


@pytest.fixture
def read(matrix):
    def run(text):
        paste = Paste(Lexicon(matrix.device, matrix.vendors.all, matrix.watched, partial(quoted, matrix)))
        paste.read("text", texts.lines(io.BytesIO(text.encode("utf-8", "replace"))))
        return paste.snapshot()

    return run


@pytest.mark.parametrize(
    "text",
    [
        "vllm          0.11.0",
        "vllm==0.11.0",
        "[pip3] vllm==0.11.0",
        "vllm     0.11.0     pypi_0    pypi",
        "vLLM Version                 : 0.11.0",
        "- **vLLM version**: `0.11.0`",
        "| vllm | 0.11.0 |",
        "vllm版本：v0.11.0",
        "Name: vllm\nVersion: 0.11.0",
        "Successfully installed six-1.17.0 vllm-0.11.0",
        "Installed 1 package in 5ms\n - vllm==0.10.2\n + vllm==0.11.0",
        "pip install vllm==0.9.2\nuv pip install -U 'vllm[audio]==0.11.0'",
        "RUN pip install vllm==0.11.0",
        "vllm @ file:///tmp/vllm-0.11.0-cp38-abi3-manylinux1_x86_64.whl",
        "INFO 10-04 01:02:03 [api_server.py:1839] vLLM API server version 0.11.0",
    ],
)
def test_the_ways_of_giving_a_version(read, text):
    assert read(text).packages["vllm"].version == "0.11.0"


@pytest.mark.parametrize(
    "text",
    [
        "It worked with vllm 0.9.2.",
        "x 1.0 requires vllm==0.9.2",
        "Try vllm 0.9.2",
        "vllm>=0.9.2",
        "see /opt/vllm-0.9.2/bin",
    ],
)
def test_a_wish_or_a_memory_is_not_a_version(read, text):
    assert "vllm" not in read(text).packages


@pytest.mark.parametrize(
    "text",
    [
        "$ VLLM_X=1 vllm serve a/b \\\n  -tp 2 \\ \n\n  --port 1",
        "export VLLM_X=1\nexport TP=2\nnohup vllm serve a/b\n--tensor_parallel_size $TP > log 2>&1 &",
        "I run `VLLM_X=1 python3 -m vllm.entrypoints.openai.api_server --model a/b -tp 2` and it dies",
        "docker run --rm -it\n--gpus all\n-e VLLM_X=1\nvllm/vllm-openai:v0.11.0\n--model a/b -tp 2",
        "  vllm:\n    environment:\n      - VLLM_X=1\n    command: >\n      --model a/b\n      -tp 2\n    ports: []",
        '  env:\n    - name: VLLM_X\n      value: "1"\n'
        '  command: ["vllm", "serve"]\n  args:\n    - a/b\n    - -tp\n    - "2"',
        'ENV VLLM_X=1\nENTRYPOINT ["vllm", "serve"]\nCMD ["a/b", "-tp", "2"]',
    ],
)
def test_the_ways_of_giving_a_launch(read, text):
    snapshot = read(text)
    assert (snapshot.launch.model, snapshot.launch.workers, snapshot.env["VLLM_X"]) == ("a/b", 2, "1")


@pytest.mark.parametrize(
    ("text", "vendor", "count"),
    [
        ("GPU: 2 x RTX 4090", "nvidia", 2),
        ("显卡：4张A800", "nvidia", 4),
        ("GPU 0: Tesla T4\nGPU 1: Tesla T4", "nvidia", 2),
        ("NPU: 8*910B3", "ascend", 8),
        ("Hardware: Atlas 800I A2 x 8", "ascend", 8),
        ("XPU: P800 x 2", "kunlunxin", 2),
        (
            "| NVIDIA-SMI 610.57.04 KMD Version: 610.57.04 CUDA UMD Version: 13.3 |\n| 0 NVIDIA L4 On | "
            "00000000:50:00.0 Off | 0 |\n| N/A 29C P0 | 1MiB / 23034MiB | 0% Default |",
            "nvidia",
            1,
        ),
    ],
)
def test_the_ways_of_naming_devices(read, text, vendor, count):
    hardware = read(text).hardware
    assert (hardware.vendor, len(hardware.devices)) == (vendor, count)


def test_each_fact_has_its_line_and_a_contradiction_is_reported_and_does_not_block(paste):
    report = paste("vllm==0.11.0\n\ntransformers==5.1.0\ntransformers==4.57.1")
    assert [(one.fact, one.line) for one in report.readings] == [("pkg:vllm", 1), ("pkg:transformers", 3)]
    assert "4.57.1 (report.txt, line 4)" in finding(report, "facts-conflict").evidence[0]
    assert report.verdict == "warn"


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("export VLLM_USE_V1=0", "fail"),
        ("export VLLM_USE_V1=0\nunset VLLM_USE_V1", "pass"),
        ("We had VLLM_USE_V1=0 once.", "warn"),
    ],
)
def test_a_variable_counts_as_far_as_the_text_shows_it_set(paste, text, verdict):
    assert paste(f"vllm==0.11.0\n{text}\nvllm serve a/b").verdict == verdict


def test_nothing_of_this_machine_leaks_in(paste, monkeypatch, tmp_path):
    monkeypatch.setenv("VLLM_USE_V1", "0")
    report = paste(f"vllm==0.21.0\nvllm serve {tmp_path}")
    assert ids(report) == [] and "python" not in report.stack


def test_an_error_confirms_its_rule_and_a_running_server_clears_a_blocker(paste):
    error = "AttributeError: Qwen2Tokenizer has no attribute all_special_tokens_extended"
    assert finding(paste(f"vllm==0.11.0\n{error}"), "vllm-transformers-v5-tokenizer").confirmed
    assert paste("vllm==0.11.0\ntransformers==5.1.0\nINFO:     Application startup complete.").verdict == "warn"


@pytest.mark.parametrize("text", ["", "hello there", "vllm==0.11.0", "\0\1\2"])
def test_too_little_is_inconclusive(paste, text):
    assert paste(text).exit_code == 3


SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "gbk": lambda text: text.encode("gbk"),
    "fenced": lambda text: f"# My report\n\n```text\n{text}```\n".encode(),
    "quoted": lambda text: "".join(f"> {line}\n" for line in text.splitlines()).encode(),
    "colour": lambda text: "".join(f"\x1b[1;32m{line}\x1b[0m\n" for line in text.splitlines()).encode(),
    "no-break": lambda text: text.replace(" ", "\xa0").encode(),
    "spaces": lambda text: "".join(f"  {line}  \n" for line in text.splitlines()).encode(),
}


@pytest.mark.parametrize("way", SAVED)
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_however_it_was_saved_the_result_is_the_same(paste, example, way):
    text = example.read_text(encoding="utf-8")
    clean, other = paste(text), paste(SAVED[way](text))
    assert (other.stack, [one.summary for one in other.findings]) == (
        clean.stack,
        [one.summary for one in clean.findings],
    )


LINES = [line for path in EXAMPLES for line in path.read_text(encoding="utf-8").splitlines()]
LINES += [
    "command: [",
    "args:",
    "docker run",
    "export ",
    '{"architectures": ["A"], "text_config": 3}',
    "GPU 0: ",
    "'",
    "\\",
    "ENV A",
]


@given(st.lists(st.tuples(st.sampled_from(LINES), st.integers(0, 200), st.text(max_size=6)), max_size=14))
def test_any_mixture_gets_a_verdict(read, matrix, pieces):
    text = "\n".join(line[:cut] + noise + line[cut:] for line, cut, noise in pieces)
    assert judge(read(text), matrix, Options()).verdict in ("pass", "warn", "fail", "inconclusive")
