"""The import proof, on a handmade vLLM whose entry point holds a test's code.

Where a test says that an install dies or starts, the real interpreter is asked too.
"""

import json
import shlex
import shutil
import subprocess
import textwrap

import pytest

import preflight
from preflight.api.gather import gather
from preflight.api.options import Options
from preflight.matrix.matrix import Matrix
from tests.support import H100, PREFLIGHT, ROOT, finding, ids, unchecked
from tests.support.fake import compile_library

MAIN = "vllm.entrypoints.cli.main"


def engine(env, code, *requires, files=None):
    own = {"vllm/__init__.py": "", "vllm/entrypoints/cli/main.py": textwrap.dedent(code), **(files or {})}
    env.torch()
    env.add("vllm", "0.21.0", *requires, files=own)
    return env


def old_library(env, code="there = 1\n", **files):
    """A package below the floor that `engine(..., "lib>=2")` asks for."""
    env.add("lib", "1.0", files={"lib/__init__.py": code, **{f"lib/{name}.py": text for name, text in files.items()}})


def check(env, variables=None, **options):
    return preflight.check(python=env.folder, env=variables or {}, **{**H100, **options})


def starts(env, variables=None):
    return (
        subprocess.run([env.python, "-c", f"import {MAIN}"], env=variables or {}, capture_output=True).returncode == 0
    )


def blockers(report):
    return [(one.id, one.subjects[0]) for one in report.findings if one.severity == "fail"]


DIES = {
    "a plain import": "from lib import gone",
    "a submodule": "import lib.gone",
    "an attribute": "import lib\nTABLE = [lib.gone]",
    "a star does not bring it": "from lib import *\nfrom lib import gone",
    "the handler is for another error": "try:\n    from lib import gone\nexcept KeyError:\n    pass",
    "the handler raises again": "try:\n    from lib import gone\nexcept ImportError:\n    raise",
    "the fallback is gone too": "try:\n    from lib import gone\nexcept ImportError:\n    from lib import lost",
    "the branch for this Python": "import sys\nif sys.version_info >= (3, 8):\n    from lib import gone",
    "the branch for this system": "import sys\nif sys.platform != 'win32':\n    from lib import gone",
    "it is looked for first": "from importlib.util import find_spec\nif find_spec('lib'):\n    from lib import gone",
    "a function that is called": "def load():\n    from lib import gone\nload()",
    "an import by name": "import importlib\nimportlib.import_module('lib.gone')",
    "the branch of a name that is not bound": (
        "try:\n    BUILDING\nexcept NameError:\n    BUILDING = False\nif not BUILDING:\n    from lib import gone"
    ),
}
STARTS = {
    "the name is there": "from lib import there",
    "the error is caught": "try:\n    from lib import gone\nexcept ImportError:\n    gone = None",
    "any error is caught": "try:\n    from lib import gone\nexcept Exception:\n    pass",
    "the error is suppressed": "import contextlib\nwith contextlib.suppress(ImportError):\n    from lib import gone",
    "only for type checkers": "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    from lib import gone",
    "a branch for another Python": "import sys\nif sys.version_info < (3, 8):\n    from lib import gone",
    "a branch that we cannot decide": "import time\nif time.time() < 0:\n    from lib import gone",
    "a variable that is not set": "import os\nif os.environ.get('USE_GONE'):\n    from lib import gone",
    "a function that is not called": "def load():\n    from lib import gone",
    "a version is asked first": (
        "from importlib.metadata import version\nif version('lib') != '1.0':\n    from lib import gone"
    ),
    "it is asked for politely": "import lib\nif hasattr(lib, 'gone'):\n    from lib import gone",
    "it is put there first": "import lib\nlib.gone = 1\nfrom lib import gone",
    "it is put there by a call": "import lib\nsetattr(lib, 'gone', 1)\nfrom lib import gone",
    "the module is registered first": "import sys, lib\nsys.modules['lib.gone'] = lib\nimport lib.gone",
    "it is only in a string": '"""\nfrom lib import gone\n"""',
}


@pytest.mark.parametrize("code", DIES.values(), ids=DIES)
def test_what_start_up_imports_and_an_old_release_lacks_blocks(env, code):
    old_library(engine(env, code, "lib>=2"))
    report = check(env)
    assert not starts(env)
    assert blockers(report) == [("import-missing", "lib")]
    assert MAIN in " ".join(report.findings[0].evidence)
    assert "lib>=2" in shlex.split(report.plan.commands[0])


@pytest.mark.parametrize("code", STARTS.values(), ids=STARTS)
def test_code_that_gets_past_the_missing_name_does_not_block(env, code):
    old_library(engine(env, code, "lib>=2"))
    assert starts(env)
    assert blockers(check(env)) == []


@pytest.mark.parametrize(
    "library",
    [
        "def __getattr__(name):\n    return 1\n",
        "globals()['go' + 'ne'] = 1\n",
        "import sys\nsys._getframe().f_globals.update({'go' + 'ne': 1})\n",
        "import lib\nlib.__dict__['go' + 'ne'] = 1\n",
        "import lib\nvars(lib)['go' + 'ne'] = 1\n",
        "(lambda: 0).__globals__['go' + 'ne'] = 1\n",
        "exec('go' + 'ne = 1')\n",
        "from .inner import *\n",
        "for gone in range(2):\n    pass\n",
        "def bind():\n    global gone\n    gone = 1\nbind()\n",
    ],
)
def test_a_name_that_no_plain_statement_binds_is_not_called_missing(env, library):
    old_library(engine(env, "from lib import gone", "lib>=2"), library, inner="gone = 1\n")
    assert starts(env)
    assert blockers(check(env)) == []


@pytest.mark.parametrize(
    "library",
    [
        '"""It looks in the globals, as exec() does."""\n',
        "def ask():\n    return globals().get('there')\n",
        "def ask(cls, other):\n    return 'a' in cls.__dict__ or other.__dict__.get('a')\n",
        "def type_vars():\n    return []\n",
    ],
)
def test_a_module_that_only_reads_such_tables_still_lacks_a_name(env, library):
    old_library(engine(env, "from lib import gone", "lib>=2"), library)
    assert not starts(env)
    assert blockers(check(env)) == [("import-missing", "lib")]


def test_a_clean_install_is_not_walked(env):
    old_library(engine(env, "from lib import there", "lib>=1"))
    assert gather(Options(python=str(env.folder), no_hardware=True, env={}), Matrix.load()).proof is None


def test_a_fault_in_packages_against_which_nothing_speaks_only_warns(env):
    old_library(engine(env, "from lib import gone", "lib>=1", "other>=2"))
    env.add("other", "1.0")
    found = finding(check(env), "import-missing")
    assert found.severity == "warn" and "--deep" in " ".join(found.evidence)


def test_a_required_package_that_is_gone_blocks_only_if_start_up_imports_it(env):
    report = check(engine(env, "import needed_thing", "needed-thing>=3", "idle-thing"))
    assert blockers(report) == [("package-missing", "needed-thing")]
    assert finding(report, "package-missing").subjects == ["needed-thing"]
    assert "needed-thing>=3" in shlex.split(report.plan.commands[0])


def test_a_broken_pin_that_start_up_never_reaches_is_a_note(env):
    old_library(engine(env, "", "lib>=2"))
    assert finding(check(env), "requirement-unreached").severity == "info"
    assert "requirement-unmet" not in ids(check(env))


def test_a_flag_that_may_import_more_keeps_the_warning(env):
    old_library(engine(env, "", "lib>=2"))
    assert "requirement-unmet" in ids(check(env, command="vllm serve a/b --enable-lora"))


@pytest.mark.parametrize(("asked", "blocked"), [("web[all]", True), ("web", False)])
def test_a_requirement_through_an_extra_counts_when_the_extra_is_asked_for(env, asked, blocked):
    engine(env, "import web", asked).add("web", "1", 'forms>=1; extra == "all"', files={"web.py": "import forms\n"})
    assert blockers(check(env)) == ([("package-missing", "forms")] if blocked else [])


@pytest.mark.parametrize("core", ["1.0", "2.0"])
def test_a_library_that_compares_versions_when_it_is_imported(env, core):
    code = "from core import __version__ as have\nif have != '2.0':\n    raise SystemError(f'core {have} is wrong')\n"
    engine(env, "import shell", "shell").add("shell", "1", "core==2.0", files={"shell.py": code})
    env.add("core", core, files={"core.py": f"__version__ = '{core}'\n"})
    assert starts(env) == (core == "2.0")
    assert blockers(check(env)) == ([] if core == "2.0" else [("import-version-refused", "core")])


@pytest.mark.parametrize("code", ["from torch import gone\n", "import torch\n"])
def test_an_optional_package_that_is_imported_because_it_is_there(env, code):
    engine(env, "from importlib.util import find_spec\nif find_spec('torchao'):\n    import torchao")
    env.add("torchao", "9.0", files={"torchao/__init__.py": code})
    report = check(env)
    assert blockers(report) == ([] if starts(env) else [("import-missing", "torchao")])
    assert starts(env) or [(step.action, step.subject) for step in report.plan.steps] == [("remove", "torchao")]


@pytest.mark.parametrize("is_looked_for", [True, False])
def test_a_recorded_import_inside_a_function_counts_unless_a_caller_looks_first(env, is_looked_for):
    """The recording of this release has pydantic import email_validator, which FastAPI asks for only if it is there."""
    function = "def import_email_validator():\n    import email_validator\n"
    env.add("pydantic", "2.14.4", files={"pydantic/__init__.py": "", "pydantic/networks.py": function})
    look = "try:\n    import email_validator\nexcept ImportError:\n    pass\n" if is_looked_for else ""
    env.add("fastapi", "0.140.0", "pydantic", files={"fastapi.py": f"import pydantic.networks\n{look}"})
    engine(env, "import fastapi", "fastapi", "email-validator")
    assert blockers(check(env)) == ([] if is_looked_for else [("package-missing", "email-validator")])


def test_a_lazy_module_that_an_annotation_sets_off(env):
    lazy = """
        import importlib
        from types import ModuleType
        class Lazy(ModuleType):
            def __getattr__(self, name):
                return getattr(importlib.import_module(self.__name__), name)
        grammar = Lazy("grammar")
        class Backend:
            matcher: grammar.Matcher
    """
    engine(env, lazy, "grammar")
    assert blockers(check(env)) == ([] if starts(env) else [("package-missing", "grammar")])


DAMAGE = {
    "gone": lambda path: path.unlink(),
    "cut in a statement": lambda path: path.write_text(path.read_text()[:12]),
    "cut before a name": lambda path: path.write_text("first = (1,\n 2)\n"),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
@pytest.mark.parametrize("file", ["used", "unused"])
def test_a_damaged_file_blocks_only_if_start_up_imports_it(env, damage, file):
    text = "first = (1,\n 2)\nlast = 3\n"
    engine(env, "from vllm.used import last", files={"vllm/used.py": text, "vllm/unused.py": text})
    damage(env.site / "vllm" / f"{file}.py")
    report = check(env)
    assert starts(env) == (file == "unused")
    assert blockers(report) == ([] if file == "unused" else [("import-file-damaged", "vllm")])
    assert file == "unused" or "--force-reinstall" in report.plan.commands[0]


def test_source_that_the_record_never_listed_is_not_checked(env):
    env.stack().add("lib", "1.0")
    next(env.site.glob("vllm-*/METADATA")).write_text("Name: vllm\nVersion: 0.21.0\nRequires-Dist: lib>=2\n")
    report = check(env)
    assert blockers(report) == [] and "the engine's imports" in unchecked(report)


@pytest.mark.parametrize(("name", "blocked"), [("csv.py", True), ("lib.py", True), ("utils.py", False)])
def test_a_stray_script_and_the_command_that_renames_it(env, tmp_path, name, blocked):
    old_library(engine(env, "from csv import reader\nfrom lib import there", "lib"))
    (folder := tmp_path / "my project").mkdir()
    (folder / name).write_text("print('mine')\n")
    variables = {"PYTHONPATH": str(folder)}
    report = check(env, variables)
    assert starts(env, variables) != blocked
    assert blockers(report) == ([("stray-module", name)] if blocked else [])
    for line in report.plan.commands:
        subprocess.run(line, shell=True, check=True)
    assert starts(env, variables)


@pytest.mark.parametrize(("program", "blocked"), [("python -m", True), ("python -I -m", False), ("python -Im", False)])
def test_the_working_directory_counts_only_where_python_looks_in_it(env, tmp_path, monkeypatch, program, blocked):
    engine(env, "from csv import reader")
    (tmp_path / "csv.py").write_text("")
    monkeypatch.chdir(tmp_path)
    assert blockers(check(env, command=f"{program} {MAIN} serve a/b")) == [("stray-module", "csv.py")] * blocked
    assert blockers(check(env, command="vllm serve a/b")) == []


def test_a_checkout_in_place_of_the_engine_is_not_renamed(env, tmp_path):
    engine(env, "import vllm.built", files={"vllm/built.py": ""})
    shutil.copytree(env.site / "vllm", tmp_path / "src" / "vllm", ignore=shutil.ignore_patterns("built.py"))
    report = check(env, {"PYTHONPATH": str(tmp_path / "src")})
    assert blockers(report) == [("stray-module", "vllm")] and report.plan.commands == []


def test_a_stray_script_does_not_break_the_check_itself(env, tmp_path):
    engine(env, "from json import loads")
    (tmp_path / "json.py").write_text("raise SystemExit('the stray script ran')\n")
    command = [*PREFLIGHT, "--python", env.folder, "--no-hardware", "--format", "json"]
    done = subprocess.run(command, env={"PYTHONPATH": str(tmp_path)}, capture_output=True, text=True)
    assert json.loads(done.stdout)["findings"][0]["subjects"] == ["json.py"]


BUILT_FOR_1 = ["numpy.core._multiarray_umath", "module compiled against ABI version"]
BUILT_FOR_2 = ["module was compiled against NumPy C-API version 0x%x (NumPy 2.0) but"]


@pytest.mark.parametrize(
    ("strings", "numpy", "blocked"),
    [
        (BUILT_FOR_1, "2.2.6", True),
        (BUILT_FOR_1, "1.26.4", False),
        (BUILT_FOR_2, "1.26.4", True),
        (BUILT_FOR_2, "2.2.6", False),
    ],
)
def test_an_extension_that_was_built_for_another_numpy(env, strings, numpy, blocked):
    engine(env, "import fast", "fast", "numpy>=3").add("numpy", numpy, files={"numpy/__init__.py": ""})
    compile_library(env.site / "fast.abi3.so", f"const char *texts[] = {{{', '.join(map(json.dumps, strings))}}};")
    env.add("fast", "1", "numpy", files={"fast.abi3.so": None})
    assert [name for name, _ in blockers(check(env))] == (["import-numpy-abi"] if blocked else [])


def test_a_program_that_drives_the_engine_itself_needs_no_api_server(env):
    engine(env, "import web", "web", files={"vllm/engine/arg_utils.py": ""})
    options, matrix = Options(python=str(env.folder), no_hardware=True, env={}), Matrix.load()
    assert [fault.wanted for fault in gather(options, matrix).proof.faults] == ["web"]
    assert gather(options, matrix, start="library").proof.faults == []


@pytest.mark.parametrize(("flags", "severity"), [("", "fail"), ("--enforce-eager", "warn"), ("--headless", "warn")])
def test_a_module_that_only_some_launches_import(env, flags, severity):
    old_library(engine(env, "", "lib>=2", files={"vllm/compilation/backends.py": "from lib import gone\n"}))
    assert finding(check(env, command=f"vllm serve a/b {flags}"), "import-missing").severity == severity


@pytest.mark.parametrize(("version", "blocked"), [("0.1.0", True), ("99.0", False)])
def test_a_release_from_years_ago_is_suspicious_without_a_broken_pin(env, version, blocked):
    engine(env, "from cachetools import gone", "cachetools").add("cachetools", version, files={"cachetools.py": ""})
    assert blockers(check(env)) == [("import-missing", "cachetools")] * blocked


@pytest.mark.parametrize(("pin", "is_walked"), [("cachetools<0.2", False), ("cachetools<99", True)])
def test_an_old_release_that_the_installer_had_to_take_is_not_suspicious(env, pin, is_walked):
    engine(env, "import cachetools", "keeper").add("keeper", "1", pin)
    env.add("cachetools", "0.1.0")
    assert (gather(Options(str(env.folder), env={}, **H100), Matrix.load()).proof is not None) == is_walked


@pytest.mark.parametrize(("name", "is_walked"), [("tools", False), ("fastapi", True)])
def test_a_folder_that_hides_a_package_matters_only_if_start_up_imports_that(env, tmp_path, name, is_walked):
    engine(env, "", "lib").add("lib", "1", files={f"{name}/__init__.py": ""})
    (tmp_path / "project" / name).mkdir(parents=True)
    (tmp_path / "project" / name / "__init__.py").touch()
    options = Options(str(env.folder), env={"PYTHONPATH": str(tmp_path / "project")}, **H100)
    assert (gather(options, Matrix.load()).proof is not None) == is_walked


def test_a_snapshot_keeps_the_proof(env, tmp_path):
    old_library(engine(env, "from lib import gone", "lib>=2"))
    saved = tmp_path / "snapshot.json"
    saved.write_bytes(subprocess.check_output([*PREFLIGHT, "snapshot", "--python", env.folder, "--no-hardware"]))
    shutil.rmtree(env.folder)
    assert blockers(preflight.check(sources=saved)) == [("import-missing", "lib")]


def test_a_matrix_without_the_tables_checks_less(env, tmp_path):
    shutil.unpack_archive(ROOT / "tests" / "stored" / "matrices-1.tar.xz", tmp_path / "old")
    old_library(engine(env, "from lib import gone", "lib>=2"))
    report = check(env, matrix=next((tmp_path / "old").rglob("matrix.toml")).parent)
    assert report.verdict == "warn" and "the engine's imports" in unchecked(report)


@pytest.mark.parametrize(
    ("definition", "dies"),
    [
        ("class Kind(enum.IntEnum):\n    F16 = 1\n", True),
        ("class Kind(str, enum.Enum):\n    BF16X = 'a'\n", True),
        ("class Kind(enum.IntEnum):\n    BF16 = 1\n", False),
        ("class Kind(enum.Enum):\n    vars()['BF' + '16'] = 1\n", False),
        ("class Kind(enum.Enum):\n    F16 = 1\nKind.BF16 = Kind.F16\n", False),
        ("class Base:\n    BF16 = 1\nclass Kind(Base, enum.Enum):\n    F16 = 2\n", False),
    ],
)
def test_a_member_that_an_old_enumeration_lacks(env, definition, dies):
    old_library(engine(env, "from lib import Kind\nTYPES = {Kind.BF16}", "lib>=2"), f"import enum\n{definition}")
    assert starts(env) != dies
    assert blockers(check(env)) == [("import-missing", "lib")] * dies


def test_a_module_that_is_one_huge_table_is_taken_to_have_any_name(env):
    old_library(engine(env, "from lib import gone", "lib>=2"), f"TABLE = [{'1, ' * 140_000}]\n")
    assert blockers(check(env)) == []
