"""Conditions between flags, or between the keys of one, under which the engine's own code raises an error."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from preflight.checks.launch.values.demands import Demands, shown
from preflight.checks.launch.values.settings import FACTS, Settings
from preflight.model.conditions import holds, names_in
from preflight.model.findings import Claim, Step


def check(demands: Demands, faulted: set[str]) -> Iterator[Claim]:
    settings, blamed = Settings(demands, faulted), set(faulted)
    for refusal in demands.values.refusals:
        condition, _, error = refusal.partition(" #")
        # Most conditions name nothing that the launch gives, and need not be parsed.
        if settings.given.keys().isdisjoint(re.findall(r"[\w.]+", condition)):
            continue
        known = settings.known(names_in(condition))
        if holds(condition, known) and (claim := _claim(demands, settings, condition, known, error.strip())):
            if blamed.isdisjoint(claim.subjects[:1]):
                yield claim
            blamed.add(claim.subjects[0])


def _claim(demands: Demands, settings: Settings, condition: str, known: dict[str, Any], error: str) -> Claim | None:
    names = sorted(known, key=lambda name: (name not in settings.given, name in FACTS))
    names = [name for name in names if name in settings.given or name in FACTS or _matters(name, condition, known)]
    if not names or names[0] not in settings.given:
        return None
    subjects = list(dict.fromkeys(settings.flag(name).partition(".")[0] for name in names))[:4]
    stated = [_stated(settings, name, known[name]) for name in names]
    return Claim(
        "flags-conflict",
        "fail",
        subjects,
        f"{demands.ctx.engine_label} refuses {stated[0]}{' with ' * bool(stated[1:])}{' and '.join(stated[1:])}",
        [] if " " in error else [f"It stops when {_in_words(condition)}."],
        error,
        remedies=_remedies(demands, settings, condition, known, names)
        or [[Step("manual", subjects[0], note=f"Change {' or '.join(subjects)}.")]],
        signs=[max(error.split("..."), key=len).strip()] if len(error) > 30 else [],
        cause=f"flags:{subjects[0]}",
        fatal_if_confirmed=True,
        proven=demands.is_final and not settings.may_be_rewritten(subjects),
    )


def _in_words(condition: str) -> str:
    return condition.replace(" is not None", " is set").replace(" is None", " is not set")


def _matters(name: str, condition: str, known: dict[str, Any]) -> bool:
    """Of the flags that were left out, only a few are worth a word."""
    return len(known) <= 3 or (known[name] is not None and re.search(rf"\bnot {re.escape(name)}\b", condition) is None)


def _stated(settings: Settings, name: str, value: Any) -> str:
    label = settings.flag(name)
    if name in FACTS and label == "model":
        return FACTS[name][bool(value)].format(value)
    if value is False and name in settings.given and "." not in name:
        return f"--no-{label[2:]}"
    if value is None or value is False or value == "":
        return f"{label} {'off' if value is False else 'not set'}"
    if value is True or isinstance(value, list | dict):
        return label
    return f"{label} {shown(str(value))}" + " (the default)" * (name not in settings.given)


def _remedies(
    demands: Demands, settings: Settings, condition: str, known: dict[str, Any], names: list[str]
) -> list[list[Step]]:
    """Turn on a switch that is needed, or bring one number to another's size, as long as that lifts the refusal."""
    found = []
    numbers = [known[name] for name in names if type(known[name]) is int and known[name] > 1]
    for name in names:
        value, flag = known[name], settings.flag(name)
        option, shape = demands.launch.option(flag), demands.shape(flag)
        off = [one for one in demands.launch.options if one.name == "--no-" + flag[2:]]
        if shape is None or any(one.from_file for one in (*off, *filter(None, [option]))):
            continue
        is_off = shape.count == "0" and not value and not option
        for other in [True] if is_off else numbers if type(value) is int and option else []:
            if not holds(condition, {**known, name: other}):
                step = Step("set", flag, after="" if other is True else str(other))
                undone = [Step("unset", one.name) for one in off]
                # Without its --no- form, a switch is only back at its default.
                found.append(undone if undone and shape.default != "false" else [*undone, step])
    return found[:3]
