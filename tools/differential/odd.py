"""Give odd values to every flag, and ask the engine about what we block: ``python -m tools.differential.odd``.

The random comparison meets few of the rarer flags, and a false block may hide behind any one of them.
"""

from __future__ import annotations

import argparse
import os
import shlex
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from preflight import engines
from preflight.api.gather import gather
from preflight.api.options import Options
from preflight.judging.evaluate import evaluate
from preflight.matrix.matrix import Matrix
from preflight.parsers.command import parse_command
from tools.differential.oracle import ACCEPTED, REFUSED, Oracle
from tools.lab.shell import LabError

VALUES = ("bogus", "-7", "0", "99999999", '{"bogus": 1}')


def sweep(venv: Path, engine: str, model: Path) -> Counter[str]:
    """What the engine makes of the blocked commands. Each that it does not refuse is printed."""
    grammar, matrix, counts = engines.named(engine).grammar, Matrix.load(), Counter[str]()
    program = ["python", "-m", grammar.servers[0]] if grammar.is_plain else grammar.serving()
    plain = [*[grammar.dialect.model] * grammar.is_plain, str(model)]
    env = {"PATH": os.defpath, "PYTHONSAFEPATH": "1"}
    snapshot = gather(Options(str(venv), no_hardware=True, command=[*program, *plain], env=env), matrix, names=True)
    with Oracle(venv, engine) as oracle:
        if (answer := oracle.ask(plain, warm=True)).outcome != ACCEPTED:
            raise LabError(f"the engine does not accept the model alone: {answer.error}")
        flags = [one.names[0] for one in oracle.flags if not one.is_switch and "--config" not in one.names]
        for words in ([*plain, flag, value] for flag in flags for value in VALUES):
            command = parse_command([*program, *words])
            findings = evaluate(replace(snapshot, launch=command.launch if command else None), matrix).findings
            blockers = [one for one in findings if one.severity == "fail"]
            outcome = oracle.ask(words).outcome if blockers else "not blocked"
            counts[outcome] += 1
            if blockers and outcome != REFUSED:
                print(f"{outcome}: {shlex.join(words[-2:])}\n    {blockers[0].id}: {blockers[0].summary}", flush=True)
    return counts


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.differential.odd", description=__doc__)
    parser.add_argument("venv", type=Path, help="a virtualenv that has the engine's CUDA build")
    parser.add_argument("--model", type=Path, required=True, help="the folder of a small Llama model")
    parser.add_argument("--engine", choices=engines.NAMES, default=engines.DEFAULT.name)
    options = parser.parse_args(argv)
    try:
        counts = sweep(options.venv, options.engine, options.model)
    except (LabError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    print(", ".join(f"{outcome}: {count}" for outcome, count in counts.most_common()))
    return 1 if counts[ACCEPTED] else 0


if __name__ == "__main__":
    sys.exit(main())
