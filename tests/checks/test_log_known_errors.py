"""What a handmade log adds to a known error, and how far an error is believed."""

import pytest

from preflight.matrix.matrix import Matrix
from tests.checks.test_log_packages import CALL, V21, absent, crash, finding, judged, raised, verify
from tests.scenarios.given import BLANK, LIVE

SGLANG = BLANK.pip("sglang==0.5.16")
OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB"
NO_IMAGE = "RuntimeError: no kernel image is available for execution"
NO_GL = "ImportError: libGL.so.1: cannot open shared object file"
WEIGHTS = "ValueError: Following weights were not initialized from checkpoint"
NO_GGUF = "ModuleNotFoundError: No module named 'gguf'"
LORA = "vllm/lora/a.py f"

_RECORDS = """
[[rule]]
id = "acme-note"
severity = "info"
when = { "pkg:acme" = "<2" }
signs = ["acme is noted", "acme broke"]
[[rule]]
id = "acme-warning"
severity = "warn"
when = { "pkg:acme" = "<2" }
signs = ["acme is warned of", "acme broke"]
[[rule]]
id = "acme-pair"
severity = "fail"
when = { "pkg:acme" = "<2", "pkg:bolt" = ["<1", ">=3"], "pkg:nut" = "present" }
subjects = ["acme", "bolt"]
summary = "acme {pkg:acme} does not fit bolt {pkg:bolt}"
signs = ["acme broke", "bolt broke"]
[[rule]]
id = "acme-platform"
severity = "fail"
when = { "pkg:cog" = "<2", vendor = "nvidia", python = ">=3.10", arch = "x86_64", os = "linux", workers = ">=1" }
signs = ["cog broke"]
[[rule]]
id = "acme-mode"
severity = "fail"
when = { "env:VLLM_ACME" = "1" }
subjects = ["VLLM_ACME"]
signs = ["mode broke"]
[[rule]]
id = "acme-bare"
severity = "fail"
when = { "env:ACME_BARE" = "1" }
signs = ["bare broke"]
[[error]]
id = "acme-worded"
subjects = ["vllm", "--max-num-seqs", "VLLM_ACME", "--port"]
summary = "vLLM breaks"
detail = "vllm and vllm-acme differ."
signs = ["wording broke"]
remedies = [
  { action = "manual", subject = "vllm", note = "Reinstall vllm." },
  { action = "manual", subject = "model", note = "Lower --max-num-seqs." },
  { action = "unset", subject = "VLLM_ACME", note = "It is odd." },
]
[[error]]
id = "acme-foreign"
subjects = ["VLLM_ACME"]
signs = ["foreign broke"]
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The built-in matrix and the made-up records, each with the keys that every record needs."""
    head, *records = _RECORDS.split("[[")
    usual = 'sources = ["https://example.com/a"]\nchecked = 2026-12-25\n'
    path = tmp_path_factory.mktemp("site") / "site.toml"
    path.write_text(head + "".join(f"[[{one}{usual}" + 'summary = "odd"\n' * ("summary" not in one) for one in records))
    return Matrix.load([str(path)])


def broke(what, *frames, **rest):
    return crash(f"OSError: {what} broke", *frames, **rest)


KNOWN = [
    ("acme-pair", broke("acme"), "acme bolt",
     "likeliest; this acme does not fit this bolt; known with acme <2 and bolt <1 or >=3.; !nut"
     "; give the version of acme"
     "; Install a release of acme outside <2 or a release of bolt outside; pip list"),
    ("acme-pair", broke("bolt", on=BLANK.pip("acme==1.0")), "acme bolt", "acme 1.0 does not fit this bolt; !likeliest"),
    *(("acme-pair", broke("acme", "gguf/a.py f", f"{name}/a.py f"), "acme bolt", "likeliest") for name in
      ("acme", "nut", "vllm", "torch", "transformers", "huggingface_hub", "pydantic")),
    ("acme-pair", BLANK.errors("OSError: acme broke"), "acme bolt", ""),
    ("acme-platform", broke("cog", on=LIVE.having(packages_complete=False).serve()), "cog", "likeliest"),
    ("acme-mode", broke("mode"), "VLLM_ACME", "likeliest; pip list; !known with; !Install"),
    ("acme-worded", broke("wording"), "vllm --max-num-seqs VLLM_ACME --port", "vLLM breaks; Lower; It is odd"),
    ("acme-worded", broke("wording", on=SGLANG), "sglang --port",
     "SGLang breaks; sglang and vllm-acme differ; Reinstall sglang; !Lower; !It is odd"),
    ("acme-foreign", broke("foreign", on=BLANK.fact("engine", "lmdeploy")), "VLLM_ACME", ""),
    ("opencv-needs-x11", crash(NO_GL, CALL), "opencv-python-headless opencv-python libGL.so.1 vllm", ""),
    ("numpy-binary-mismatch", crash("ValueError: numpy.dtype size changed", CALL, "gguf/a.py"), "numpy gguf", ""),
    ("numpy-binary-mismatch", crash("ValueError: numpy.dtype size changed", "gguf/a.py", CALL), "numpy", ""),
    ("cuda-no-kernel-image", crash(NO_IMAGE, "flashinfer/a.py f", "triton/runtime/a.py f"), "gpu triton vllm torch",
     ""),
    ("nvcc-unknown-gpu", crash("nvcc fatal: Unsupported gpu architecture", LORA), "nvcc --enable-lora", "get around"),
    ("triton-half-on-old-gpu", crash("Unsupported conversion from f16 to f16", LORA), "triton gpu --enable-lora", ""),
    ("device-out-of-memory", crash(OOM, LORA), "memory model", "!get around"),
    ("device-out-of-memory", crash(OOM, on=V21.pip("vllm-acme==1")), "memory model", "!replaces"),
    ("weights-do-not-match", crash(WEIGHTS, on=V21.pip("vllm-one==1 vllm-two==1")), "model vllm vllm-one",
     "vllm-one replaces parts of vllm"),
    ("weights-do-not-match", crash(f"{WEIGHTS}: fast", on=V21.serve("--acme fast")), "model vllm --acme",
     "--acme sets"),
    ("arguments-unrecognized", crash("vllm: error: unrecognized arguments: --aa fast", on=V21.serve("--bb fast")),
     "--aa vllm", ""),
    ("arguments-unrecognized", crash("vllm: error: unrecognized arguments: fast"), "command vllm", ""),
    ("architecture-unsupported", crash("Model architectures ['Qwen3ForCausalLM'] are not supported for now"), None,
     "Qwen3ForCausalLM is in vllm 0.8.4 and later"),
    ("model-type-unrecognized", crash("model type `qwen3` but Transformers does not recognize this architecture"), None,
     "qwen3 is in transformers 4.51.0 and later"),
    ("tool-parser-unknown", crash("KeyError: invalid tool call parser: qwen3_coder"), None,
     "--tool-call-parser qwen3_coder is in vllm 0.10.0"),
]  # fmt: skip


@pytest.mark.parametrize(("name", "machine", "subjects", "says"), KNOWN, ids=[row[0] for row in KNOWN])
def test_a_known_error_gains_what_the_log_says(site, name, machine, subjects, says):
    found = finding(machine, site, name)
    verify(found, subjects, says)
    assert found.severity == "fail"


def test_a_guess_says_which_package_to_look_at(site):
    assert finding(broke("acme"), site, "acme-pair").remedies[0][0][:2] == ("manual", "acme")
    assert finding(broke("wording", on=SGLANG), site, "acme-worded").remedies[0][0].subject == "sglang"


def quoting(*lines, errors=()):
    return BLANK.having(log={"quoted": list(lines), "errors": list(errors)})


ACME = BLANK.pip("acme==1.0 bolt==2.0")
CAPTURE = "RuntimeError: operation not permitted when stream is capturing"
SHM, NCCL = "Error while creating shared memory segment", "NCCL error: unhandled system error"
WAIT = "'wait' mode can't be used in inproc-engine mode"
CHATTER = [f"odd {number}" for number in range(10)]
OUTCOMES = {
    "an unrelated package raised it": (broke("bolt", "acme/a.py f", "gguf/a.py f"), "crash-unknown fail"),
    "an echo is no ground for a guess": (broke("bolt", echo=True), "crash-unknown fail"),
    "nor is an error that was survived": (broke("bolt", outcome="survived"), "error-survived info"),
    "nor is a line beside a server": (BLANK.errors("OSError: bolt broke").served(), ""),
    "every variable was seen": (broke("mode", on=BLANK.having(env_complete=True)), "crash-unknown fail"),
    "the setting is another engine's": (broke("foreign", on=SGLANG), "crash-unknown fail"),
    "so is the variable of a rule": (broke("mode", on=SGLANG), "crash-unknown fail"),
    "a rule names no subject": (broke("bare"), "acme-bare fail"),
    "a warning does not explain a death": (
        crash("OSError: acme is warned of", on=ACME), "crash-unknown fail acme-warning warn acme-note info"),
    "a warning explains a lesser error": (
        crash("OSError: acme is warned of", on=ACME, outcome="unclear"), "acme-warning warn acme-note info"),
    "a note explains nothing": (
        crash("OSError: acme is noted", on=ACME, outcome="unclear"),
        "error-survived warn acme-warning warn acme-note info"),
    "the launch avoids the crash": (
        crash(CAPTURE, on=V21.serve("--enforce-eager")), "graph-capture-avoided warn enforce-eager-cost info"),
    "the root is known, and the next is not": (crash(OOM, then=[raised(NO_GGUF)]), "device-out-of-memory fail"),
    "the next error has the cause": (crash("KeyError: 1", then=[raised(NO_GGUF)]), "crash-package fail"),
    "a known error stands beside an odd one": (crash("KeyError: 1", beside=[OOM]), "device-out-of-memory fail"),
    "and beside one with a cause": (crash(NO_GGUF, beside=[OOM]), "device-out-of-memory fail crash-package fail"),
    "one error twice": (BLANK.errors(OOM, f"{OOM} more"), "device-out-of-memory fail"),
    "the earlier record leads": (BLANK.errors(NCCL, OOM, SHM), "shm-exhausted fail device-out-of-memory fail"),
    "a death after a start": (crash(OOM, served=True), "device-out-of-memory fail"),
    "perhaps a death after a start": (crash(OOM, served=True, outcome="unclear"), "device-out-of-memory fail"),
    "a line beside a later death": (
        crash("KeyError: 1", beside=[OOM], served=True), "device-out-of-memory fail"),
    "a line beside a failed request": (
        crash("KeyError: 1", beside=[OOM], outcome="request"), "device-out-of-memory fail"),
    "a quoted error": (quoting(OOM), "device-out-of-memory warn"),
    "a quoted note": (quoting("Failed to import Triton kernels"), "crash-unknown warn"),
    "the tenth line from the end": (BLANK.errors(NO_GGUF, *CHATTER[1:]), "crash-package warn"),
    "the eleventh line from the end": (BLANK.errors(NO_GGUF, *CHATTER), ""),
    "an import's words without their class": (BLANK.errors("No module named 'gguf'"), "crash-package warn"),
    "native words about no part": (BLANK.errors("a.cpp is odd"), ""),
    "a part without native words": (BLANK.errors("punica is odd"), ""),
    "native words about a part": (BLANK.errors("punica.cpp is odd"), "crash-unknown warn"),
    "the engine's message before a sentence": (BLANK.errors(f"I get {NO_GGUF}", WAIT), "crash-refused warn"),
}  # fmt: skip


@pytest.mark.parametrize(("machine", "expected"), OUTCOMES.values(), ids=OUTCOMES)
def test_which_findings_a_log_leads_to(site, machine, expected):
    findings = judged(machine, site).findings
    assert " ".join(f"{one.id} {one.severity}" for one in findings) == expected


@pytest.mark.parametrize(
    ("name", "machine", "severity", "says"),
    [
        ("error-survived", absent("gguf", outcome="restarted"), "warn", "earlier launch; Its cause: gguf"),
        ("error-survived", crash("KeyError: 1", CALL, outcome="unclear"), "warn", "whether; vllm/a.py; !Its cause"),
        ("error-survived", absent("gguf", outcome="tolerated"), "warn", "by itself"),
        ("error-survived", absent("gguf", outcome="request"), "info", "one request"),
        ("error-survived", absent("gguf", outcome="survived"), "info", "worked after it"),
        ("device-out-of-memory", crash(OOM, outcome="request"), "warn", "one request"),
        ("device-out-of-memory", crash(OOM, outcome="tolerated"), "warn", "by itself"),
        ("device-out-of-memory", crash(OOM, outcome="survived", served=True), "warn", "working server"),
        ("device-out-of-memory", quoting(OOM), "warn", "words of this error"),
        ("crash-package", BLANK.errors(f"I get {NO_GGUF}"), "warn", "in a sentence; gguf is not installed"),
        ("crash-refused", BLANK.errors(f"I get ValueError: {WAIT}"), "warn", "in a sentence"),
        ("crash-unknown", quoting("odd"), "warn", "reads as an error; !in a sentence"),
    ],
)
def test_an_error_that_is_not_shown_to_end_the_launch_does_not_block(matrix, name, machine, severity, says):
    found = finding(machine, matrix, name)
    verify(found, None, says)
    assert found.severity == severity


def test_a_known_error_takes_on_the_broken_pin_of_its_subject(matrix):
    pinned = V21.pip("numpy==1.0").package("vllm", requires=["numpy>=1.5"])
    found = finding(crash("ValueError: numpy.dtype size changed", on=pinned), matrix, "numpy-binary-mismatch")
    assert ("numpy", ">=1.5") in [one[:2] for one in found.constraints]


@pytest.mark.parametrize(
    ("machine", "severity", "subjects"),
    [
        (V21.imported("a.b", "odd", blamed=["p", "q", "r", "s", "t"]), "fail", "p q r s"),
        (V21.imported("a.b", "odd", required=False).imported("c", "odd").imported("d"), "warn", "vllm"),
        (BLANK.imported("a.b", "odd"), "fail", "python"),
        (ACME.imported("a.b", "acme is warned of"), "fail", "python"),
    ],
)
def test_a_failed_import_of_an_old_snapshot(site, machine, severity, subjects):
    found = finding(machine, site, "import-fails")
    verify(found, subjects, f"importing a.b; because of {subjects.split()[0]}")
    assert found.severity == severity


@pytest.mark.parametrize(
    "machine",
    [
        ACME.imported("a", "acme is warned of", required=False),
        BLANK.pip("acme==1.0 bolt==3.0 nut==1.0").imported("a", "acme broke"),
    ],
)
def test_a_failed_import_that_was_predicted_is_no_finding_of_its_own(site, machine):
    assert "import-fails" not in [one.id for one in judged(machine, site).findings]
