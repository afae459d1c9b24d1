"""Error lines in a pasted log that no check predicted, and that a rule or a known error explains."""

from __future__ import annotations

import re
from dataclasses import replace

from preflight import engines
from preflight.checks.context import Context
from preflight.checks.logs import refusals
from preflight.checks.logs.imports import broken_pins
from preflight.checks.logs.owners import Owners
from preflight.checks.rules import run as rules
from preflight.checks.rules.conditions import Match
from preflight.matrix import facts
from preflight.matrix.rules import Rule, shows
from preflight.model.findings import RANK, Claim, Step
from preflight.model.snapshot import Raised

# These call the other packages, so their frames end many tracebacks.
_RAISE_FOR_OTHERS = ("torch", "transformers", "huggingface-hub", "pydantic")
_SETTING = re.compile(r"--[a-z][\w-]+|[A-Z]+_[A-Z_]+")


def unexplained(ctx: Context, claims: list[Claim], owners: Owners) -> list[Claim]:
    lines = [line for line in ctx.snapshot.log.errors if not _is_predicted(line, claims)]
    candidates = _candidates(ctx) if lines else []
    added: list[Claim] = []
    for line in lines:
        fitting = ((rule, found) for rule, found in candidates if shows(line, rule.signs))
        known = next((pair for pair in fitting if not _is_guess(*pair) or _may_guess(ctx, owners, pair[0], line)), None)
        if known and not _is_predicted(line, added) and all(one.id != known[0].id for one in claims + added):
            claim = _guessed(ctx, *known) if _is_guess(*known) else _claim(ctx, *known)
            claim = _for_this_engine(ctx, claim)
            added.append(replace(claim, constraints=claim.constraints + broken_pins(claim.subjects, claims)))
    # Of the errors with one cause, the earlier record says more, and the others fold under it.
    order = [rule.id for rule, _ in candidates]
    causes = [claim.cause or claim.id for claim in added]
    return sorted(added, key=lambda claim: (causes.index(claim.cause or claim.id), order.index(claim.id)))


def _is_predicted(line: str, claims: list[Claim]) -> bool:
    """A mere note does not account for an error."""
    return any(shows(line, claim.signs) for claim in claims if claim.severity != "info" or claim.fatal_if_confirmed)


def _candidates(ctx: Context) -> list[tuple[Rule, Match]]:
    """A rule that lacks only some facts is the likely cause when its own error is there.

    Known errors come after those, and last the rules to which nothing but the error points. A record that is
    only about another engine's settings is left out.
    """
    book = ctx.matrix.book
    open_rules = sorted(
        (pair for pair in rules.matches(ctx, book.rules) if pair[1].missing), key=lambda pair: len(pair[1].missing)
    )
    known = [
        (rule, Match([], found.doubtful))
        for rule, found in rules.matches(ctx, book.errors)
        if not _is_foreign(ctx, rule.subjects[0])
    ]
    guesses = sorted((pair for pair in open_rules if _is_guess(*pair)), key=lambda pair: RANK[pair[0].severity])
    every = [*(pair for pair in open_rules if not _is_guess(*pair)), *known, *guesses, *_of_unseen_variables(ctx)]
    return [pair for pair in every if {_is_foreign(ctx, name) for name in pair[0].subjects} != {True}]


def _of_unseen_variables(ctx: Context) -> list[tuple[Rule, Match]]:
    """A variable that a text does not mention is taken to be unset, until an error says otherwise."""
    if ctx.snapshot.env_complete:
        return []
    wary = Context(replace(ctx.snapshot, facts=replace(ctx.snapshot.facts, unseen_variables="the log")), ctx.matrix)
    found = rules.matches(wary, ctx.matrix.book.rules)
    return [(rule, match) for rule, match in found if any(fact.startswith("env:") for fact in match.missing)]


def _is_foreign(ctx: Context, subject: str) -> bool:
    """Whether it is a setting that only another engine has."""
    if ctx.engine is engines.DEFAULT or not ctx.knows_engine:
        return False
    is_flag = subject.startswith("--") and not refusals.has_setting(ctx, subject)
    return is_flag or subject.startswith(engines.DEFAULT.variables.prefix)


def _for_this_engine(ctx: Context, claim: Claim) -> Claim:
    """The records are worded for the default engine, and most of their errors are those of a library or the machine."""
    usual, engine = engines.DEFAULT, ctx.engine
    if engine is usual or not ctx.knows_engine:
        return claim

    def reworded(text: str) -> str:
        return re.sub(rf"\b{usual.name}\b(?![-_/])", engine.name, text.replace(usual.title, engine.title))

    remedies = [
        [step._replace(subject=reworded(step.subject), note=reworded(step.note)) for step in steps]
        for steps in claim.remedies
        if not any(_is_foreign(ctx, word) for step in steps for word in [step.subject, *_SETTING.findall(step.note)])
    ]
    subjects = [reworded(name) for name in claim.subjects if not _is_foreign(ctx, name)]
    evidence = list(map(reworded, claim.evidence))
    return replace(claim, subjects=subjects, summary=reworded(claim.summary), evidence=evidence, remedies=remedies)


def _is_guess(rule: Rule, found: Match) -> bool:
    return bool(found.missing) and not any(_is_telling(fact) and fact not in found.missing for fact in _facts(rule))


def _may_guess(ctx: Context, owners: Owners, rule: Rule, line: str) -> bool:
    """Not if the launch survived the error, if it only echoes another, or if an unrelated package raised it."""
    log = ctx.snapshot.log
    raised = next((one for one in (log.crash.chain if log.crash else ()) if line[-60:] in one.error), Raised(line))
    is_foreign = not {*owners.in_frames(raised.frames)[:1]} <= {
        *rule.subjects,
        *rule.packages,
        *_RAISE_FOR_OTHERS,
        owners.engine,
    }
    return not raised.is_echo and not is_foreign and (log.crash.outcome == "died" if log.crash else not log.served)


def _claim(ctx: Context, rule: Rule, found: Match) -> Claim:
    """Its summary reads as a sentence although some versions are not known."""
    claim = rules.to_claim(ctx, rule, found)
    unknown = "|".join(re.escape(fact.removeprefix("pkg:")) for fact in found.missing)
    summary = (
        re.sub(rf"(?i)(?<![\w`-])({unknown}) \(unknown\)", r"this \1", claim.summary) if unknown else claim.summary
    )
    return replace(claim, summary=summary.replace("` (unknown)", "`"))


def _guessed(ctx: Context, rule: Rule, found: Match) -> Claim:
    claim = _claim(ctx, rule, found)
    ranges = {
        name: wanted if isinstance(wanted, str) else " or ".join(wanted)
        for name in rule.packages
        if (wanted := rule.when.get(f"pkg:{name}", "present")) not in ("present", "absent")
    }
    known = [f"This error is known with {' and '.join(map(' '.join, ranges.items()))}."] if ranges else []
    gap = f"The text does not give {facts.missing(found.missing[0])[0]}, so the error is the only evidence."
    # The planner cannot choose a release without the versions.
    moves = [f"a release of {name} outside {ranges[name]}" for name in rule.subjects if name in ranges]
    note = f"Install {' or '.join(moves)}. " * bool(moves) + "Add the output of `pip list` to get the exact change."
    return replace(
        claim,
        summary=f"the likeliest cause is that {claim.summary}",
        evidence=[*claim.evidence, *known, gap],
        remedies=claim.remedies or [[Step("manual", "".join(rule.subjects[:1]), note=note)]],
    )


def _facts(rule: Rule) -> list[str]:
    return [*rule.when, *(f"pkg:{name}" for name in rule.packages)]


def _is_telling(fact: str) -> bool:
    """Nearly every report has a vendor and a Python, so those alone do not point to a rule."""
    return fact not in ("vendor", "python", "workers", "arch", "os")
