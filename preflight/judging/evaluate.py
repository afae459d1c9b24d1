"""Judge a snapshot against a matrix. This is a pure function: it reads nothing else and changes neither."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from importlib import import_module
from typing import NamedTuple

from preflight import engines
from preflight.checks import launch, model, rehearsal
from preflight.checks.binaries import damage, gpu_code, linking, torch_abi
from preflight.checks.context import Context
from preflight.checks.hardware import driver, images, vendors
from preflight.checks.logs import imports
from preflight.checks.packages import environment, requirements
from preflight.checks.packages import imports as import_proof
from preflight.checks.rules import run as rules
from preflight.judging import severity
from preflight.judging.complete import completed
from preflight.judging.mixed_cards import merged, with_card
from preflight.matrix.matrix import Matrix
from preflight.model.findings import Claim, Finding, NotChecked, Result
from preflight.model.snapshot import Snapshot

Check = Callable[[Context], Iterable[Result]]
# Findings of one severity are reported in the order of their checks. The engine's own checks come after these.
CHECKS: tuple[Check, ...] = (
    environment.check,
    driver.check,
    images.check,
    vendors.check,
    gpu_code.check,
    linking.check,
    torch_abi.check,
    damage.check,
    rules.check,
    requirements.check,
    import_proof.check,
    launch.check,
    model.check,
)


class Evaluation(NamedTuple):
    findings: list[Finding]  # gravest first
    not_checked: list[NotChecked]
    context: Context
    origins: dict[str, Check]  # a finding's id -> the check that made it


def evaluate(snapshot: Snapshot, matrix: Matrix, ignore: Sequence[str] = ()) -> Evaluation:
    ctx = completed(snapshot, matrix)
    origins = {}
    not_checked: dict[str, NotChecked] = {}
    # A rule knows only that a fact is missing. Another check may know why, and then its reason is the one shown.
    explained: dict[str, NotChecked] = {}
    own: tuple[Check, ...] = import_module(f"{engines.__name__}.{ctx.engine.name}.checks").CHECKS
    cards = ctx.selection.possible_cards(ctx.devices_needed)
    on_each_card = []
    for one in [with_card(ctx, card) for card in cards] or [ctx]:
        claims = []
        for check in (*CHECKS, *own, linking.unseen):
            for result in check(one):
                if isinstance(result, Claim):
                    claims.append(result)
                    origins[result.id] = check
                else:
                    not_checked.setdefault(result.what, result)
                    if check is not rules.check:
                        explained.setdefault(result.what, result)
        on_each_card.append(claims)
    claims = merged(cards, on_each_card) if cards else on_each_card[0]
    # The planner cannot run the engine again, so these claims have no origin to be judged by.
    rehearsed = list(rehearsal.check(ctx))
    claims += [result for result in rehearsed if isinstance(result, Claim)]
    not_checked.update((result.what, result) for result in rehearsed if isinstance(result, NotChecked))
    claims += list(imports.unexplained(ctx, claims))
    if ctx.snapshot.log.errors or ctx.snapshot.log.crash or ctx.snapshot.log.quoted:
        from preflight.checks.logs import crash  # Only a pasted log needs it.

        claims += crash.unexplained(ctx, claims)
    return Evaluation(severity.decide(claims, ctx, ignore), list((not_checked | explained).values()), ctx, origins)
