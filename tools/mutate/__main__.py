"""Make a seeded random sample of mutants in a copy of the project, and count those that the tests catch.

    python -m tools.mutate --seed 1 --count 200

Each mutant runs only the tests that reach its statement, and stops at the first failure. A mutant that no test reaches
has survived. So has one that does not change behaviour at all: none is taken out of the count.
"""

from __future__ import annotations

import argparse
import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import coverage

from tools.mutate.mutants import Mutant, mutants

TARGETS = (
    "preflight/checks/**/*.py",
    "preflight/engines/*/checks.py",
    "preflight/engines/*/checks/**/*.py",
    "preflight/judging/severity.py",
)
# The tests that are about the checks. The others would only make each run slower.
TESTS = (
    "tests/scenarios",
    "tests/checks",
    "tests/judging",
    "tests/plan",
    *(f"tests/parsers/test_{name}.py" for name in ("crashes", "sglang_reports")),
    *(f"tests/probes/test_{name}.py" for name in ("deep", "deep_sglang", "import_proof", "opened", "sglang_installs")),
    "tests/probes/test_values.py",
)
_PYTEST = ("-m", "pytest", "-x", "-q", "--tb=line", "-p", "tools.mutate.plugin", "--disable-plugin-autoload")


class Copy:
    """A copy of the project, with the lines that each test runs in it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        shutil.copytree(".", folder, ignore=shutil.ignore_patterns(".*", "__pycache__"), dirs_exist_ok=True)
        started = time.monotonic()
        tests = [one for one in TESTS if Path(one).exists()]
        command = [sys.executable, "-m", "coverage", "run", "--source=preflight", *_PYTEST, *tests]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"The tests fail without any mutant:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
        self.patience = 3 * (time.monotonic() - started)
        self.covered = coverage.CoverageData(str(folder / ".coverage"))
        self.covered.read()

    def tests_for(self, mutant: Mutant) -> list[str]:
        """Those that run the most lines around the change come first, since they are the likeliest to fail."""
        by_line = self.covered.contexts_by_lineno(str(self.folder / mutant.path))
        nearness = dict.fromkeys(self.covered.measured_contexts(), 0.0)
        for line, names in by_line.items():
            for name in names:
                nearness[name] += 1 / len(names) / (1 + abs(line - mutant.line))
        reaching = {name for line in mutant.statement for name in by_line.get(line, ())}
        # The empty name stands for what runs on import, which any test may depend on.
        chosen = reaching if mutant.statement and "" not in reaching else set(nearness) - {""}
        return sorted(chosen, key=lambda name: (-nearness[name], name))

    def outcome(self, mutant: Mutant) -> tuple[str, str]:
        """What became of the mutant, and the test that caught it."""
        tests = self.tests_for(mutant)
        if not tests:
            return "unreached", ""
        path, chosen = self.folder / mutant.path, self.folder / "chosen.json"
        chosen.write_text(json.dumps(tests))
        files = sorted({name.partition("::")[0] for name in tests})
        original = path.read_text("utf-8")
        _rewrite(path, mutant.source())
        try:
            command = [sys.executable, *_PYTEST, f"--chosen={chosen}", *files]
            done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=self.patience)
        except subprocess.TimeoutExpired:
            return "hung", ""
        finally:
            _rewrite(path, original)
        if done.returncode == 0:
            return "survived", ""
        # A mutant that breaks an import stops pytest before any test, and its last line then names the error.
        lines = (done.stdout + done.stderr).splitlines()
        return "killed", next((line for line in lines if line.startswith(("FAILED", "ERROR"))), lines[-1])


def _rewrite(path: Path, source: str) -> None:
    """Python would take a compiled file for current if the size and the second were the same."""
    path.write_text(source, "utf-8")
    for compiled in path.parent.glob(f"__pycache__/{path.stem}.*"):
        compiled.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("targets", nargs="*", default=TARGETS, help="glob patterns of the files to change")
    arguments = parser.parse_args()
    paths = sorted({path for pattern in arguments.targets for path in Path().glob(pattern)})
    everything = [mutant for path in paths for mutant in mutants(path)]
    if not everything:
        parser.error("there is nothing to change; run this from the top of the project")
    sample = random.Random(arguments.seed).sample(everything, min(arguments.count, len(everything)))
    print(f"{len(sample)} of {len(everything)} mutants in {len(paths)} files, by seed {arguments.seed}", flush=True)
    caught: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        copy = Copy(Path(folder))
        for mutant in sample:
            outcome, test = copy.outcome(mutant)
            caught[mutant.kind] += outcome in ("killed", "hung")
            print(f"{outcome:9} {mutant}\n{'':9} {test}".rstrip(), flush=True)
    tried = Counter(mutant.kind for mutant in sample)
    print(", ".join(f"{kind} {caught[kind]}/{count}" for kind, count in sorted(tried.items())))
    print(f"caught {caught.total()} of {len(sample)}: {caught.total() / len(sample):.1%}")


if __name__ == "__main__":
    main()
