"""Whom a handmade failure of the rehearsal is blamed on, and which change the finding asks for."""

import pytest

from preflight.checks import rehearsal
from preflight.checks.context import Context
from preflight.model.findings import NotChecked
from tests.checks.test_log_packages import finding, judged, stored, verify
from tests.scenarios.given import BLANK

BASE = BLANK.pip("vllm==0.21.0 lib==1.0 helper==1.0 third==1.0 addon==1.0 extra==1.0", requires=[])


def stack(on=BASE, **requires):
    """The engine requires helper, lib and third, and nothing requires addon or extra."""
    requires["vllm"] = f"helper lib third {requires.get('vllm', '')}"
    for name, lines in requires.items():
        on = on.package(name, requires=lines.split())
    return on


def failed(on, raisers="helper vllm", loaded="", error="ImportError: odd", **fields):
    failure = {"step": "importing", "error": error, "raisers": raisers.split(), "loaded": loaded.split(), **fields}
    return on.having(rehearsal={"failures": [*on.snapshot.get("rehearsal", {}).get("failures", ()), failure]})


@pytest.fixture
def results(matrix):
    """Before the findings of other checks take them in."""
    return lambda machine: list(rehearsal.check(Context(stored(machine), matrix)))


STRAY, CUT = {"strays": [{"path": "/app/csv.py"}]}, {"damaged": [{"package": "third", "path": "a.py"}]}
FOUR = "one two three four"
BLAMED = {
    "a script in the error comes first": (
        failed(stack(helper="lib>=2"), about="lib", strays=[{"path": "/app/csv.py", "in_error": True}]),
        "csv.py", "", "/app/csv.py is imported; module csv; !module csv.py"),
    "then a file in the error": (
        failed(stack(helper="lib>=2"), about="lib", damaged=[{"package": "third", "path": "a.py", "in_error": True}]),
        "third", "", "third installed a.py; gone"),
    "the raiser's pin comes before the engine's": (
        failed(stack(helper="lib>=2", vllm="helper>=1"), about="lib", **STRAY), "lib helper", "lib lib>=2", ""),
    "the raiser is off its pin": (failed(stack(third="helper>=2"), **STRAY), "helper third", "helper helper>=2", ""),
    "a caller is off its pin": (failed(stack(third="lib>=2"), "helper lib"), "lib third", "lib lib>=2", ""),
    "a script before a caller's pin": (failed(stack(third="lib>=2"), "helper lib", **STRAY), "csv.py", "", ""),
    "the raiser's pin on what was loaded": (
        failed(stack(helper="lib>=2"), loaded="lib", **CUT), "lib helper", "lib lib>=2", "helper 1.0 requires lib>=2"),
    "its pin on what was not loaded": (failed(stack(helper="lib>=2")), "helper vllm", "helper!=1.0", ""),
    "a caller's pin on what was loaded": (failed(stack(third="lib>=2"), "helper third", "lib", **CUT), "third", "", ""),
    "a cut file before the engine's pin": (failed(stack(vllm="lib>=2"), "vllm", "lib", **CUT), "third", "", ""),
    "the engine's pin on what was loaded": (failed(stack(vllm="lib>=2"), "vllm", "lib"), "lib vllm", "lib lib>=2", ""),
    "a library fails beside another's pin": (
        failed(stack(third="lib>=2"), loaded="lib"), "lib third", "lib lib>=2", ""),
    "the engine fails beside another's pin": (failed(stack(third="lib>=2"), "vllm", "lib"), "vllm", "", ""),
    "the error is about a third": (
        failed(stack(third="lib>=2"), "vllm", "lib", about="helper"), "helper vllm", "helper!=1.0", ""),
    "the caller's pin does not outweigh it": (
        failed(stack(third="lib>=2"), "vllm third", "lib", about="helper"), "helper third vllm", "helper!=1.0", ""),
    "the owner's other pins move too": (
        failed(stack(helper="third>=2 lib>=2"), about="lib", error="ImportError: third"),
        "lib helper", "lib lib>=2 third>=2", "requires third>=2; lib 1.0 is not a version that helper 1.0"),
    "but not one that cannot be met": (
        failed(stack(helper="third>=2 lib>=2", vllm="third<2"), about="lib", error="ImportError: third"),
        "lib helper", "lib lib>=2", ""),
    "the engine's pin wins a conflict": (
        failed(stack(vllm="lib>=2", third="lib<2"), about="lib"), "lib vllm", "lib>=2", ""),
    "the owner is itself off its pin": (
        failed(stack(helper="lib>=2", vllm="helper<1"), about="lib"),
        "helper lib", "helper helper<1", "helper 1.0 does not work with lib 1.0"),
    "only an old release meets both": (
        failed(stack(helper="lib<0.5", vllm="lib<0.9"), about="lib"), "lib helper", "lib lib<0.9 lib<0.5", ""),
    "no release is between the bounds": (
        failed(stack(helper="lib>2", vllm="lib<=2"), about="lib"), "helper lib", "helper helper!=1.0", ""),
    "a release just above the bound": (
        failed(stack(helper="lib>2", vllm="lib<2.0.0.2"), about="lib"), "lib helper", "lib lib<2.0.0.2 lib>2", ""),
    "an optional owner": (
        failed(stack(addon="lib>=2"), "addon extra vllm", about="lib"), "addon lib extra", "-extra", "not require it"),
    "an optional raiser": (
        failed(stack(), "addon extra vllm", about="lib"), "extra addon lib", "-extra", "extra 1.0 is imported"),
    "an optional subject": (failed(stack(), about="addon"), "addon", "-addon", ""),
    "a plugin counts as required": (
        failed(stack().package("addon", plugin=True), "addon"), "addon", "addon!=1.0", "likeliest cause is addon 1.0"),
    "so does what an extra requires": (
        failed(stack().having(extras={"helper": ["addon>=2"]}), "addon"), "addon helper", "addon>=2", ""),
    "a fork meets any pin on its original": (
        failed(stack(helper="gone>=2").package("extra", provides="gone"), error="ImportError: gone"),
        "gone helper vllm", "gone>=2,!=1.0 helper!=1.0", ""),
    "the error names an absent package": (
        failed(stack(third="one>=2 two"), error="ImportError: install one"), "one", "one>=2", "third requires one>=2."),
    "the module's own name": (failed(stack(third="acme-kit acme"), module="acme"), "acme", "acme", ""),
    "a name of two words": (failed(stack(third="acme acme-kit"), module="acme_kit"), "acme-kit", "acme-kit", ""),
    "names that are alike": (
        failed(stack(third="acme-a acme-b acme-c acme-d"), module="acme"),
        "acme-a acme-b acme-c", "acme-a acme-b acme-c acme-d", "acme-a or acme-b or acme-c is; !acme-d"),
    "py and python make no likeness": (
        failed(stack(third="python-one", helper="two"), module="py_python_x"), "two", "two", ""),
    "only the raiser's own": (failed(stack(third="one", helper="two"), "helper third", module="x"), "two", "two", ""),
    "three are absent": (failed(stack(third="one two three"), module="x"), "one two three", "one two three", ""),
    "four are absent": (
        failed(stack(third=FOUR), module="x.y"), "x helper vllm", "", "provides the module x.y; Install the"),
    "the module has an owner": (
        failed(stack(third="one"), module="x", about="lib"), "lib helper vllm", "lib!=1.0 helper!=1.0", ""),
    "an optional package lacks three": (failed(stack(addon="one two three"), "addon", module="one"), "one", "one", ""),
    "an optional package lacks four": (failed(stack(addon=FOUR), "addon", module="one"), "addon", "-addon", ""),
    "an optional raiser and another's gap": (failed(stack(third="one"), "addon", module="x"), "addon", "-addon", ""),
    "nobody is in the traceback": (failed(stack(), ""), "vllm", "", ""),
    "the engine comes last": (failed(stack(), "vllm helper"), "helper vllm", "", ""),
    "only the first name moves": (
        failed(stack(), "vllm", error="helper: vllm wants lib, third"), "lib third vllm", "lib!=1.0", ""),
    "the raiser names itself": (
        failed(stack(), "helper lib", error="E: helper, lib"), "lib helper", "lib!=1.0 helper!=1.0", ""),
    "five take part": (
        failed(stack(vllm="addon extra"), "helper lib third addon extra"), "helper lib third addon", "helper!=1.0", ""),
    "torch stays": (failed(stack(BASE.pip("torch==2.11.0", requires=[])), "torch"), "torch", "", ""),
    "a vendor's build stays": (failed(stack().package("helper", version="1.0+maca3")), "helper vllm", "", ""),
    "an exact pin stays": (failed(stack(vllm="helper==1.0")), "helper vllm", "", ""),
    "the engine is a fork": (
        failed(stack().without("vllm").pip("acme==0.21.0", provides="vllm", requires=["lib>=2"]), "acme", "lib"),
        "lib acme", "lib>=2", ""),
}  # fmt: skip


@pytest.mark.parametrize(("machine", "subjects", "changes", "says"), BLAMED.values(), ids=BLAMED)
def test_who_is_blamed(results, machine, subjects, changes, says):
    """``changes`` are the constraints, and then the removals, each with a hyphen before it."""
    (claim,) = results(machine)
    verify(claim, subjects, says)
    removals = [f"-{step.subject}" for steps in claim.remedies for step in steps if step.action == "remove"]
    asked = [*(one.package + one.specifier for one in claim.constraints), *removals]
    assert sorted(asked) == sorted(changes.split())


@pytest.mark.parametrize(("installed", "expected"), [("5.0.0", ["==4.56.2"]), ("4.56.2", [])])
def test_the_release_of_the_engines_day_is_offered(results, installed, expected):
    """transformers 4.57.0 was withdrawn, and 4.57.1 came out after vLLM 0.11.0."""
    machine = stack(BASE.pip(f"vllm==0.11.0 transformers=={installed}", requires=[]), vllm="transformers")
    (claim,) = results(failed(machine, "transformers"))
    assert [one.specifier for one in claim.constraints] == expected


DEVICE, INPUTS = {"other_hardware": "no device"}, {"other_inputs": "no network"}
PINNED = stack(vllm="lib>=2")
OUTCOMES = {
    "an import that nobody raised": (failed(stack(), "", about="lib", **DEVICE), "no device"),
    "an import with other inputs": (failed(stack(), "vllm", **INPUTS), "import-fails"),
    "a mismatch that nobody raised": (failed(stack(), "", kind="mismatch", **DEVICE), "no device"),
    "a mismatch about a library": (failed(stack(), "vllm", kind="mismatch", about="lib", **INPUTS), "import-fails"),
    "a mismatch about the engine": (failed(stack(), kind="mismatch", about="vllm", **INPUTS), "no network"),
    "a refusal about a library": (failed(stack(), kind="refusal", about="lib", **INPUTS), "no network"),
    "a pin that is only near": (failed(PINNED, "vllm", "lib", kind="mismatch", **DEVICE), "no device"),
    "an absent package": (failed(stack(vllm="one"), "vllm", kind="refusal", module="one", **DEVICE), "import-fails"),
    "a script that is only near": (failed(stack(), kind="mismatch", **STRAY, **INPUTS), "no network"),
    "the user's own arguments": (failed(stack(), kind="arguments", **INPUTS), "launch-refused"),
    "the engine refuses beside a broken pin": (failed(PINNED, "vllm helper", "lib", kind="refusal"), "launch-refused"),
    "a library refuses beside a broken pin": (failed(PINNED, loaded="lib", kind="refusal"), "import-fails"),
    "a library refuses": (failed(stack(), kind="refusal"), "launch-refused"),
    "one error twice, and then another": (
        failed(failed(failed(stack())), error="odd", kind="arguments"), "import-fails launch-refused"),
}  # fmt: skip


@pytest.mark.parametrize(("machine", "expected"), OUTCOMES.values(), ids=OUTCOMES)
def test_a_failure_counts_unless_the_rehearsal_differed_in_a_way_that_explains_it(results, machine, expected):
    said = (one.why.partition(" (")[0] if isinstance(one, NotChecked) else one.id for one in results(machine))
    assert " ".join(said) == expected


def test_what_was_not_checked_names_the_step_and_the_error(matrix):
    entries = dict(judged(failed(stack(), "vllm", **DEVICE), matrix).not_checked)
    assert "ImportError: odd" in entries["--deep: importing"]


@pytest.mark.parametrize(
    ("error", "kind", "subjects"),
    [
        ("--seed is odd", "refusal", "--seed helper"),
        ("--seed is odd", "arguments", "--seed"),
        ("the seed is odd", "refusal", "model helper"),
        ("a_b is odd", "arguments", "--a-b"),
        ("xa_b and a_b_c are odd", "arguments", "vllm"),
        ("a_b c_d e_f --seed", "refusal", "--seed --a-b --c-d --e-f"),
    ],
)
@pytest.mark.parametrize(("essential", "severity"), [(True, "fail"), (False, "warn")])
def test_the_flags_that_a_refusal_names(matrix, error, kind, subjects, essential, severity):
    machine = failed(stack().serve("--seed 1 --a-b 1 --c-d 1 --e-f 1"), error=error, kind=kind, essential=essential)
    (claim,) = rehearsal.check(Context(stored(machine), matrix))
    assert (claim.severity, claim.subjects) == (severity, subjects.split())
    assert claim.remedies[0][0][:2] == ("manual", claim.subjects[0])


def test_failures_fold_only_when_one_package_is_behind_them(matrix):
    twice = failed(failed(stack(), about="lib"), "third", error="ImportError: other", about="lib")
    verify(finding(twice, matrix, "import-fails"), "lib helper vllm", "cannot start")
    apart = failed(failed(stack(), about="lib"), "third helper", error="ImportError: other")
    assert [one.subjects[0] for one in judged(apart, matrix).findings if one.id == "import-fails"] == ["lib", "third"]
