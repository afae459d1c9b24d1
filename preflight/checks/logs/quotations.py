"""A text without a traceback. A message that is quoted alone may be another program's, so nothing here blocks."""

from __future__ import annotations

import re
from dataclasses import replace

from preflight.checks.context import Context
from preflight.checks.logs import known_errors, leads, refusals, toolchain
from preflight.checks.logs.owners import Owners
from preflight.checks.logs.reasoning import explained, of_a_package, sharpened, unknown
from preflight.matrix.rules import shows
from preflight.model.findings import Claim
from preflight.model.snapshot import Log, Raised

_IN_A_SENTENCE = re.compile(
    r'(["`])([\w.]+(?:Error|Exception): .+?)\1|(?<![\w.])((?:[\w.]+Error|[\w.]*Exception): \S.{7,})'
    r"|^(\w+Error (?:(?:in|when|while|during|at|on|from|with) |['\"]).+|Import Error: .+|Worker failed with error .+)"
)
_NATIVE = re.compile(r"\.(?:cuh?|cpp|cc|hpp|h)\b|^\W{0,4}(?i:error|fatal|failed)\b|(?i: not (?:supported|available))")
_OF_AN_IMPORT = re.compile(
    r"\W{0,3}(?:[Nn]o module named|cannot import name|module '|'\w+' object has no|\S+\.so[\d.]*: )"
)
_UNKNOWN = "the text has what reads as an error, and its cause is not known"


def suspected(ctx: Context, owners: Owners, made: list[Claim]) -> list[Claim]:
    """``made`` are the claims so far. A line that one of them accounts for needs no other."""
    log, warnings = ctx.snapshot.log, [one for one in made if one.severity != "info"]
    errors, quoted = (
        [line for line in lines if not any(shows(line, one.signs) for one in warnings)]
        for lines in (log.errors[-10:], log.quoted)
    )
    claims = _known(ctx, owners, quoted, made) or _reasoned(ctx, owners, errors, quoted)
    return [replace(claim, proven=False, fatal_if_confirmed=False) for claim in claims]


def _known(ctx: Context, owners: Owners, quoted: list[str], made: list[Claim]) -> list[Claim]:
    as_errors = Context(replace(ctx.snapshot, log=Log(quoted)), ctx.matrix)
    found = [sharpened(as_errors, owners, one) for one in known_errors.unexplained(as_errors, made, owners)]
    why = "The text has the words of this error, but does not show that a launch ended with it."
    return [replace(one, evidence=[*one.evidence, why]) for one in found if one.severity != "info"]


def _reasoned(ctx: Context, owners: Owners, errors: list[str], quoted: list[str]) -> list[Claim]:
    for line in errors:
        if fault := toolchain.find(owners, Raised(line), []):
            return [of_a_package(ctx, Raised(line), fault)]
    own = next((one for one in errors + quoted if refusals.own_message(ctx, one)), None)
    said = next((found[found.lastindex or 0] for found in map(_IN_A_SENTENCE.search, errors) if found), None)
    # A line that is no sentence of the reporter's, and that is about a part of the engine.
    native = (one for one in errors if _OF_AN_IMPORT.match(one) or (_NATIVE.search(one) and leads.of(ctx, Raised(one))))
    error = (said if not own or (said and said in own) else None) or own or next(native, None) or next(iter(quoted), "")
    if not error:
        return []
    claim = explained(ctx, owners, Raised(error)) or unknown(ctx, owners, Raised(error))
    claim = replace(claim, summary=_UNKNOWN) if claim.id == "crash-unknown" else claim
    why = ["The text only quotes this error in a sentence."] if error == said else []
    return [replace(claim, evidence=[*claim.evidence, *why])]
