"""The root error of a log, and what the other checks leave unsaid of it."""

from __future__ import annotations

from dataclasses import replace

from preflight.checks.context import Context
from preflight.checks.logs import known_errors, quotations, toolchain
from preflight.checks.logs.imports import broken_pins
from preflight.checks.logs.owners import Owners
from preflight.checks.logs.reasoning import explained, of_a_package, sharpened, unknown
from preflight.matrix.rules import shows
from preflight.model.findings import Claim, Severity
from preflight.model.snapshot import Crash, Outcome

_OUTCOMES: dict[Outcome, tuple[Severity, str]] = {
    "restarted": ("warn", "an earlier launch in the log died, and the last one came up"),
    "unclear": ("warn", "the log has an error, and does not show whether the server died of it"),
    "tolerated": ("warn", "the log has an error that does not stop a launch by itself"),
    "request": ("info", "one request failed, which does not stop the server"),
    "survived": ("info", "the log has an error, and the server worked after it"),
}


def unexplained(ctx: Context, claims: list[Claim]) -> list[Claim]:
    """The claims that a log's errors add to those of the other checks."""
    crash, owners = ctx.snapshot.log.crash, Owners(ctx)
    added = [sharpened(ctx, owners, one) for one in known_errors.unexplained(ctx, claims, owners)]
    fatal = [one for one in claims + added if one.fatal_if_confirmed or one.blocks]
    seen = [one for one in fatal if any(shows(line, one.signs) for line in ctx.snapshot.log.standing)]
    if crash is None or not crash.chain:
        return (
            added if seen or ctx.snapshot.log.served else [*added, *quotations.suspected(ctx, owners, claims + added)]
        )
    # A known error that only warns under conditions of its own says that this launch avoids the crash.
    avoided = [one for one in added if (record := ctx.matrix.book.all_errors.get(one.id)) and record.when]
    warnings = [one for one in claims + added if one.severity != "info"]
    accounts = fatal + avoided if crash.outcome == "died" else warnings
    roots = [one for one in crash.chain if not one.is_echo] or crash.chain
    if any(shows(raised.error, one.signs) for raised in roots for one in accounts):
        return added
    claim = next(filter(None, (explained(ctx, owners, raised) for raised in roots)), None)
    if claim is None and seen:
        return added  # The cause may stand beside the traceback, as a compiler's error does.
    if claim is None and (fault := toolchain.find(owners, roots[0], ctx.snapshot.log.standing)):
        claim = of_a_package(ctx, roots[0], fault)
    claim = claim or unknown(ctx, owners, roots[0])
    return [*added, _weighed(replace(claim, constraints=broken_pins(claim.subjects, claims)), crash)]


def _weighed(claim: Claim, crash: Crash) -> Claim:
    if crash.outcome == "died":
        return claim
    severity, summary = _OUTCOMES[crash.outcome]
    cause = [] if claim.id == "crash-unknown" else [f"Its cause: {claim.summary}."]
    return Claim(
        "error-survived", severity, claim.subjects, summary, cause + claim.evidence, claim.symptom, signs=claim.signs
    )
