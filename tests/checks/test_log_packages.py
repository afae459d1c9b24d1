"""Which package a handmade crash is blamed on, and what the report advises."""

import pytest

from preflight.judging.evaluate import evaluate
from preflight.model import codec
from tests.scenarios.given import BLANK

SITE = "/v/lib/python3.12/site-packages"
V21 = BLANK.pip("vllm==0.21.0")


def raised(error, *frames, code="", echo=False):
    """A frame is a file under site-packages or a path of its own, and its function unless it is being imported."""
    places = ((*frame.split(), "<module>")[:2] for frame in frames)
    found = [{"file": file if file[0] in "/.C" else f"{SITE}/{file}", "function": name} for file, name in places]
    return {"error": error, "frames": found, "code": code, "is_echo": echo}


def crash(error, *frames, on=BLANK, outcome="died", beside=(), then=(), served=False, **fields):
    chain = [raised(error, *frames, **fields), *then]
    errors = [*beside, *(one["error"] for one in chain)]
    return on.having(log={"errors": errors, "served": served, "crash": {"chain": chain, "outcome": outcome}})


def stored(machine):
    return codec.from_data({"kind": "preflight-snapshot", "schema": 1, **machine.snapshot})


def judged(machine, matrix):
    return evaluate(stored(machine), matrix)


def finding(machine, matrix, name):
    findings = judged(machine, matrix).findings
    found = [one for one in findings if one.id == name]
    assert len(found) == 1, [(one.id, one.summary) for one in findings]
    return found[0]


def verify(found, subjects, says=""):
    """``says`` holds phrases between semicolons. One that begins with ! must be absent. Quoted errors do not count."""
    evidence = [line for line in found.evidence if not line.startswith("Confirmed by the error")]
    text = " ".join([found.summary, *evidence, *(step.note for steps in found.remedies for step in steps)])
    assert subjects is None or found.subjects == subjects.split(), (found.subjects, text)
    phrases = filter(None, says.split("; "))
    assert [one for one in phrases if (one.lstrip("!") in text) == one.startswith("!")] == [], text
    assert not {"None", "None,", "None."} & {*text.split()}, text


def absent(module, *frames, **rest):
    return crash(f"ModuleNotFoundError: No module named '{module}'", *frames, **rest)


def nameless(module, *frames, at="", **rest):
    return crash(f"ImportError: cannot import name 'X' from '{module}'{at}", *frames, **rest)


def attribute(module, *frames, **rest):
    return crash(f"AttributeError: module '{module}' has no attribute 'X'", *frames, **rest)


def library(name, *frames, **rest):
    return crash(f"OSError: {name}: cannot open shared object file", *frames, **rest)


def symbol(file, name, *frames, **rest):
    return crash(f"OSError: {file}: undefined symbol: {name}", *frames, **rest)


ENGINE, CALL = "vllm/a.py", "vllm/a.py f"
TORCH = BLANK.pip("torch==2.8.0")
REMOTE = "/hub/modules/transformers_modules/org/net.py"
KEYWORD = "TypeError: f() got an unexpected keyword argument 'x'"
CONFIG = "AttributeError: 'AcmeConfig' object has no attribute 'x'"
UNLOADED = "OSError: Could not load this library: " + SITE

MODULES = [
    *((absent(name, ENGINE), "vllm windows", f"module {name}; WSL") for name in ("fcntl", "pwd", "grp", "termios")),
    (absent("uvloop", "/a.py", "C:/v/Lib/site-packages/vllm/a.py"), "vllm windows", "module uvloop"),
    (absent("gguf", "C:/v/Lib/site-packages/vllm/a.py"), "gguf vllm", "!Windows"),
    (absent("uvloop", ENGINE), "uvloop vllm", "uvloop is not installed; Install uvloop.; !Windows"),
    (absent("sklearn", ENGINE), "scikit-learn vllm", "scikit-learn is not installed"),
    (absent("pkg_resources", ENGINE), "setuptools vllm", "setuptools is not installed"),
    (absent("flash_attn_2_cuda", ENGINE), "flash-attn vllm", "flash-attn is not installed"),
    (absent("acme", ENGINE), "acme vllm", "provides the module acme"),
    (absent("_lzma", "gguf/a.py"), "python gguf", "a release of gguf"),
    (absent("_lzma"), "python", "a release of the package"),
    (absent("gguf.new", ENGINE), "gguf vllm", "lacks the module gguf.new, which vllm needs; another release of gguf"),
    (absent("gguf", ENGINE, on=BLANK.pip("gguf==0.9")), "gguf vllm", "gguf 0.9 lacks the module gguf"),
    (absent("gguf.a", ENGINE, "cbor2/a.py", "gguf/b.py"), "gguf cbor2", "damaged; Reinstall gguf"),
    (absent("acme", ENGINE, on=BLANK.pip("pyacme==1.0")), "pyacme vllm", ""),
    (absent("openai_harmony", ENGINE), "openai-harmony vllm", ""),
    (absent("openai_harmony", ENGINE, on=BLANK.pip("oss-harmony==1.0")), "oss-harmony vllm", ""),
    (absent("openai_harmony", ENGINE, on=BLANK.pip("vllm==0.35.0")), "oss-harmony vllm", ""),
    (absent("gguf", ENGINE, on=V21), "gguf vllm", "Install gguf==; vllm 0.21.0 was seen to start"),
    (absent("numba", ENGINE, on=BLANK.pip("vllm==0.10.0")), "numba vllm", "requires numba==; !seen to start"),
    (crash("PackageNotFoundError: No package metadata was found for Acme_Kit"), "acme-kit", "Install acme-kit."),
    (crash("DistributionNotFound: The 'acme>=2' distribution was not found"), "acme", "not installed"),
]  # fmt: skip
NAMES = [
    (nameless("gguf", ENGINE), "gguf vllm gguf.py", "lacks gguf.X; a script named gguf.py"),
    (nameless("gguf", ENGINE, at=f" ({SITE}/gguf/__init__.py)"), "gguf vllm", "!script"),
    (nameless("gguf", ENGINE, at=" (unknown location)"), "gguf vllm", "Reinstall gguf; !script"),
    (attribute("gguf", ENGINE, "gguf/a.py __getattr__"), "gguf vllm", "gguf.X; !script; !damaged"),
    (attribute("enum", ENGINE), "enum.py python vllm", "enum has no X; Python's version"),
    (attribute("enum", ENGINE, "addon/a.py", "gguf/a.py"), "enum.py gguf python addon", ""),
    (attribute("numpy", ENGINE, "addon/a.py", "gguf/a.py"), "numpy gguf addon numpy.py", ""),
    (nameless("os.path", "gguf/a.py"), "gguf python", "a release of gguf that is made for this python"),
    (nameless("torch.nn", ENGINE), "torch vllm", "another release of torch"),
    (nameless("gguf.a"), "gguf", "!needs"),
    (nameless("os.path", on=BLANK.pip("acme==1.0")), "python", "!acme"),
    (nameless("gguf.a", on=BLANK.pip("acme==1.0")), "gguf", "!acme"),
    (nameless("vllm.a", on=BLANK.pip("one==1 two==1 three==1")), "one two vllm", "If one asked; release of one"),
    (nameless("vllm.a", on=BLANK.pip("one==1 vllm-acme==1")), "vllm-acme vllm", ""),
    *((nameless("vllm.a", on=V21.pip(f"one==1 vllm-{name}==1")), f"one vllm-{name} vllm", "")
      for name in ("flash-attn", "kernel", "router")),
    (nameless("vllm.a", on=BLANK.pip(" ".join(f"p{n}==1" for n in range(8)))), "p0 p1 vllm", ""),
    (nameless("vllm.a", on=BLANK.pip(" ".join(f"p{n}==1" for n in range(9)))), "vllm", ""),
    # Of the packages that no stock install has, the one that the engine's side imports first can be removed.
    (nameless("gguf.a", ENGINE, "outer/a.py", "inner/a.py"), "gguf inner outer", "starts without outer"),
    (nameless("gguf.a", "caller/a.py", ENGINE), "gguf vllm", "!starts without"),
    (nameless("gguf.a", "caller/a.py"), "gguf caller", "!starts without"),
    (nameless("gguf.a", ENGINE, "vllm_acme/a.py"), "gguf vllm-acme", "!starts without"),
    (nameless("gguf.a", ENGINE, REMOTE), "gguf model", "!starts without"),
]  # fmt: skip
SCRIPTS = [
    (nameless("acme", ENGINE, at=" (/app/acme.py)"), "acme.py", "Rename /app/acme.py; module acme; !module acme.py"),
    (crash("OSError: odd", ENGINE, "/app/gguf.py"), "gguf.py", "Rename /app/gguf.py"),
    (nameless("gguf.a", ENGINE, at=" (/app/gguf/enum.py)"), "gguf vllm", "!Rename"),
]
LIBRARIES = [
    (library("libacme.so.1", ENGINE, "gguf/a.py"), "libacme.so.1 gguf LD_LIBRARY_PATH", "the package that has it"),
    (library("libcufft.so.11", on=TORCH), "libcufft.so.11 nvidia-cufft-cu12", "Reinstall nvidia-cufft-cu12,"),
    (library("libcudnn_ops.so.9", on=TORCH), "libcudnn_ops.so.9 nvidia-cudnn-cu12", ""),
    (library("libcudnn.so.9"), "libcudnn.so.9 nvidia-cudnn-cu13 nvidia-cudnn-cu12", "cu13 or nvidia-cudnn-cu12"),
    (crash("ValueError: libnvrtc.so.*[0-9] not found in the system path", on=TORCH),
     "libnvrtc.so nvidia-cuda-nvrtc-cu12", ""),
    (library("libacme.so", beside=[f"{UNLOADED}/gguf/a.so", f"{UNLOADED}/cbor2/a.so"]),
     "libacme.so gguf LD_LIBRARY_PATH", "a build of gguf; !cbor2"),
    (library("libacme.so", ENGINE, "addon/a.py", "gguf/a.py", beside=[f"{UNLOADED}/cbor2/a.so"]),
     "libacme.so cbor2 gguf addon", ""),
    (library("libhccl.so", "gguf/a.py"), "libhccl.so gguf LD_LIBRARY_PATH cann", ""),
    (crash(f"{UNLOADED}/torch_npu/a.so"), "torch-npu torch", "cannot be loaded"),
    (symbol("gguf/lib/a.so", "_ZN2at3addEv", "cbor2/a.py"), "gguf torch cbor2", "a build of gguf"),
    (symbol("acme/a.so", "aoti_torch_new"), "acme torch", "another torch"),
    (symbol("zmq.abi3.so", "torch_new"), "pyzmq torch", ""),
    (symbol("/opt/libacme.so", "torch_new", "gguf/a.py"), "gguf torch", ""),
    (symbol("/opt/x/libacme.so", "odd"), "libacme.so LD_LIBRARY_PATH", "Reinstall libacme.so; !/opt"),
    (symbol("_ops.so", "odd"), "_ops.so LD_LIBRARY_PATH", ""),
    (symbol("./ops.so", "odd"), "ops.so LD_LIBRARY_PATH", ""),
    (symbol(f"{SITE}/torch/lib/a.so", "_ZN2at3addEv"), "torch LD_LIBRARY_PATH", "a.so needs a symbol"),
    (symbol(f"{SITE}/torch/lib/a.so", "cufftPlan", on=TORCH), "nvidia-cufft-cu12 torch LD_LIBRARY_PATH",
     "Reinstall nvidia-cufft-cu12"),
]  # fmt: skip
FILES = [
    (crash(f"OSError: {SITE}/gguf/a.so: file too short"), "gguf", "Reinstall gguf; !newer Python; !site-packages"),
    (crash(f"OSError: No such file or directory: '{SITE}/gguf/a.json'"), "gguf", "gguf/a.json of gguf is damaged"),
    (crash("IndentationError: odd", ENGINE, "cbor2/a.py", "gguf/a.py"), "gguf python", "newer Python"),
    (crash(f"OSError: {SITE}/nvidia/cufft/lib/libcufft.so.11: invalid ELF header", on=TORCH), "nvidia-cufft-cu12", ""),
    (crash("OSError: /usr/lib/python3.12/lib-dynload/a.so: file too short"), "python", "Reinstall python"),
]
MISMATCHES = [
    (crash(KEYWORD, CALL, f"{REMOTE} f"), "transformers model", "another release of transformers; !upgrade"),
    (crash(CONFIG), "transformers model vllm", "upgrade vllm"),
    (crash(CONFIG, CALL), "transformers model vllm", "upgrade vllm"),
    (crash(CONFIG, "gguf/a.py f"), "transformers model gguf", "!upgrade"),
    (crash(CONFIG, "gguf/a.py f", "vllm_acme/a.py f"), "vllm-acme vllm", "vllm-acme does not fit"),
    (crash(KEYWORD, CALL, "cbor2/a.py f", "gguf/a.py f"), "gguf cbor2", "another release of gguf"),
    (crash(KEYWORD, CALL, "numba/a.py f"), "numba numpy llvmlite vllm", ""),
    (crash(KEYWORD, CALL, "fastapi/a.py f"), "fastapi starlette pydantic vllm", ""),
    (crash(KEYWORD, CALL, "transformers/a.py f"), "transformers vllm", ""),
    (crash("RuntimeError: gguf is incompatible with cbor2"), "gguf cbor2", "gguf does not fit cbor2; release of gguf"),
    (crash("RuntimeError: gguf is incompatible with cbor2", "gguf/a.py f"), "cbor2 gguf", ""),
    (crash("RuntimeError: vllm needs you to upgrade gguf"), "gguf", "gguf is missing, or"),
    (crash("RuntimeError: upgrade gguf, cbor2, dill and einops"), "gguf cbor2 dill", ""),
    (crash("RuntimeError: run pip install -U Acme_Kit"), "acme-kit", ""),
    (crash("RuntimeError: gguf wants acme>=2.1"), "acme gguf", ""),
    (crash("RuntimeError: odd FlashAttention version"), "flash-attn --attention-backend", ""),
    (crash("RuntimeError: upgrade gguf, see /a/cbor2"), "gguf", ""),
    (crash("KeyError: 3", ENGINE, "cbor2/a.py", "gguf/a.py", "dill/a.py f"), "gguf dill cbor2",
     "gguf fails as it is imported; another release of gguf"),
    (crash("KeyError: 3", ENGINE, "torch/_ops.py"), "torch vllm", ""),
]  # fmt: skip
COMPILER = "subprocess.CalledProcessError: Command 'cc'"
TOOLS = [
    (crash(COMPILER, CALL, "gguf/a.py f", beside=["fatal error: acme.h: No such file"]), "acme.h gguf",
     "header acme.h; !header fatal; has acme.h, or; CPATH"),
    (crash(COMPILER, beside=["fatal error: 'nvtx.h' file not found"]), "nvtx.h nvcc", ""),
    (crash(COMPILER, beside=["/bin/sh: 1: ccache: not found"]), "ccache PATH", "Install ccache"),
]  # fmt: skip
FAULTS = [*MODULES, *NAMES, *SCRIPTS, *LIBRARIES, *FILES, *MISMATCHES, *TOOLS]


@pytest.mark.parametrize(("machine", "subjects", "says"), FAULTS, ids=[row[1] for row in FAULTS])
def test_the_package_at_fault(matrix, machine, subjects, says):
    found = finding(machine, matrix, "crash-package")
    verify(found, subjects, says)
    assert (found.severity, found.remedies[0][0][:2]) == ("fail", ("manual", found.subjects[0]))


@pytest.mark.parametrize(
    "machine",
    [
        absent("transformers_modules.org", CALL),
        crash("SyntaxError: odd", ENGINE, REMOTE),
        crash("SyntaxError: odd", "/app/serve.py"),
        crash("SyntaxError: odd"),
        crash("OSError: odd", ENGINE, "/app/acme.py"),
        crash("OSError: Could not load this library: /app/a.so"),
        crash("AttributeError: 'NoneType' object has no attribute 'x'", "gguf/a.py f"),
        crash(KEYWORD, CALL),
        crash(KEYWORD),
        crash("KeyError: 1", CALL, beside=["/bin/sh: 1: ccache: not found"]),
        *(crash(f"RuntimeError: odd version of {word}", on=BLANK.pip(f"{word}==99")) for word in ("attr", "kernels")),
        *(
            crash(f"RuntimeError: {words}", ENGINE, "gguf/a.py")
            for words in ("/dev/shm", "OOM", "gaierror", "no ninja", "no driver", "no GPU", "no AVX")
        ),
    ],
)
def test_no_package_is_blamed_without_evidence(matrix, machine):
    assert finding(machine, matrix, "crash-unknown").severity == "fail"


def test_the_release_that_is_installed_is_not_advised(matrix):
    advised = finding(absent("gguf", on=V21), matrix, "crash-package").remedies[0][0].note.split()[1].rstrip(",")
    verify(finding(nameless("gguf.a", on=V21.pip(advised)), matrix, "crash-package"), "gguf", "another release")


@pytest.mark.parametrize(("name", "is_kept"), [("gguf", True), ("cbor2", True), ("dill", False)])
def test_a_broken_pin_of_the_first_two_suspects_is_the_way_out(matrix, name, is_kept):
    pinned = V21.pip(f"{name}==1.0").package("vllm", requires=[f"{name}>=2"])
    found = finding(crash("RuntimeError: upgrade gguf, cbor2 and dill", on=pinned), matrix, "crash-package")
    assert [one[:2] for one in found.constraints] == [(name, ">=2")] * is_kept
