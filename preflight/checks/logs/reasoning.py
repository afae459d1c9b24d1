"""One error, explained from its own words and frames."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace

from preflight.checks.context import Context
from preflight.checks.logs import leads, package_faults, refusals
from preflight.checks.logs.owners import MODEL, Owners
from preflight.checks.logs.topics import topics_of
from preflight.matrix.rules import shows
from preflight.model.findings import Claim, Step
from preflight.model.snapshot import Raised

_STATUS = re.compile(r"\b(CU[A-Z]+)_STATUS_")  # of one of CUDA's libraries
_IMPORTING = ("<module>", "import_module")
# A known error about one of these is that of one kernel, which the launch may be able to do without.
_OF_ONE_KERNEL = ("gpu", "nvcc", "triton")
_SLIPS = ("AttributeError", "TypeError", "NameError", "UnboundLocalError")


def sharpened(ctx: Context, owners: Owners, claim: Claim) -> Claim:
    """A known error, with what only this log can say: which flag, which library, whose code."""
    log, crash = ctx.snapshot.log, ctx.snapshot.log.crash
    line = next((one for one in log.errors if shows(one, claim.signs)), "")
    raised = next((one for one in (crash.chain if crash else ()) if shows(one.error, claim.signs)), Raised(line))
    if flags := refusals.refused_flags(raised.error):
        subjects = [*flags, *(name for name in claim.subjects if name != "command")]
    else:
        fault = package_faults.find(ctx, owners, raised)
        is_import = fault and (fault.is_link or any(frame.function == "<module>" for frame in raised.frames[-1:]))
        subjects = [*claim.subjects, *(fault.subjects if fault and is_import else ())]
    evidence = [*claim.evidence, *refusals.releases_with(ctx, raised.error)]
    if not flags and (given := next((one for one in leads.by_value(ctx, raised) if one.setting not in subjects), None)):
        subjects, evidence = [*subjects, given.setting or ""], [*evidence, given.reason]
    if owners.engine in subjects and (plugins := owners.plugins()):
        subjects, evidence = [*subjects, plugins[0]], [*evidence, f"{plugins[0]} replaces parts of {owners.engine}."]
    claim = replace(claim, subjects=_few(subjects), evidence=evidence)
    if subjects and subjects[0] in _OF_ONE_KERNEL:
        claim = _avoidable(
            ctx, replace(claim, subjects=_few([subjects[0], *_supplier(ctx, raised), *subjects])), raised
        )
    outcome = crash.outcome if crash and (raised in crash.chain or crash.outcome == "died") else None
    if outcome == "request":
        evidence.append("The error came from one request, which does not stop the server.")
    elif outcome == "tolerated":
        evidence.append("Where this error arose, it does not stop a launch by itself.")
    elif log.served and outcome not in ("died", "unclear"):
        evidence.append("The log shows a working server, and not that it died of this.")
    else:
        return claim
    return replace(claim, proven=False, fatal_if_confirmed=False)


def explained(ctx: Context, owners: Owners, raised: Raised) -> Claim | None:
    fault = None if refusals.refused_flags(raised.error) else package_faults.find(ctx, owners, raised)
    if fault is None:
        return None if raised.is_echo else _refusal(ctx, owners, raised)
    return of_a_package(ctx, raised, fault)


def of_a_package(ctx: Context, raised: Raised, fault: package_faults.Fault) -> Claim:
    # A vendor's library needs the symbols of that vendor's SDK.
    sdks = {vendor.sdk for vendor in ctx.matrix.vendors.all} if fault.is_link else set()
    subjects = [*fault.subjects[:3], *sdks.intersection(_supplier(ctx, raised)), *fault.subjects]
    return _avoidable(ctx, _claim("crash-package", ctx, raised, subjects, fault.summary, fault.advice), raised)


def _avoidable(ctx: Context, claim: Claim, raised: Raised) -> Claim:
    """With the setting that keeps the launch away from the failing code, unless every launch imports that code."""
    is_import = bool(raised.frames) and all(frame.function in _IMPORTING for frame in raised.frames[-1:])
    lead = next((one for one in leads.of(ctx, raised) if one.setting), None)
    if lead is None or lead.setting is None or lead.setting in claim.subjects or is_import:
        return claim
    evidence = [*claim.evidence, f"{lead.reason} To get around it, try {lead.trial}."]
    return replace(claim, subjects=_few([*claim.subjects[:3], lead.setting, *claim.subjects]), evidence=evidence)


def _refusal(ctx: Context, owners: Owners, raised: Raised) -> Claim | None:
    """An error that was raised on purpose, and that names a setting or is one of the engine's own."""
    refused, message = refusals.refused_flags(raised.error), refusals.own_message(ctx, raised.error)
    is_deliberate = not raised.error.startswith(("AttributeError", "TypeError", "KeyError", "subprocess."))
    named = refusals.named_settings(ctx, raised.error) if message or is_deliberate else []
    short = ctx.engine.grammar.short
    settings = refused or _few([*named, *(short.get(flag, flag) for flag in (message.flags if message else ()))])[:3]
    if not settings and not message:
        return None
    about = {"gpu": "the device", MODEL: "the model"}
    topics = [] if refused else [*topics_of(raised), *([message.topic] if message and message.topic in about else [])]
    found = [] if refused else leads.of(ctx, raised)
    suspects = _suspects(ctx, owners, raised, [*settings, *topics[:1]], found, topics)
    subjects = [*refused, owners.engine] if refused else suspects  # Another release may take what this one refuses.
    trial = next((lead.trial for lead in found if lead.setting == subjects[0]), None)
    if settings:
        summary = f"the launch stops with an error about {' and '.join(settings[:2])}"
    else:
        summary = f"{ctx.engine.title} stops with an error of its own"
        summary += f" about {about[message.topic]}" if message and message.topic in about else ""
    advice = f"Change {settings[0] if settings else 'the launch'} as the error asks."
    advice += f" If it asks for nothing, try {trial}." if trial and not settings else ""
    claim = _claim("crash-refused", ctx, raised, subjects, summary, advice)
    known = [f"This message is in {refusals.span(ctx, owners.engine, message.releases)}."] if message else []
    return replace(claim, evidence=[*claim.evidence, *known, *_reasons(found, claim)])


def unknown(ctx: Context, owners: Owners, raised: Raised) -> Claim:
    topics, found = [*refusals.read_variables(raised), *topics_of(raised)], leads.of(ctx, raised)
    if not raised.is_echo and not any(lead.setting for lead in found) and {*topics} <= {"gpu", MODEL}:
        found += leads.asked_for(ctx)
    subjects = _suspects(ctx, owners, raised, topics[:1], found, topics)
    if raised.is_echo:
        summary = "the launch died, and the text shows only the error that followed the real one"
        advice = "Pass the whole log. The cause stands further up, or in the log of another process."
    else:
        summary = "the launch died of an error whose cause is not known"
        trials = list(dict.fromkeys(lead.trial for lead in found if lead.setting in subjects))
        start = f"Try {', or '.join(trials)}" if trials else f"Start with {subjects[0]}"
        advice = f"No fix is known. {start}, and search the issues of {ctx.engine.title} for the error."
        if owners.of_error(raised)[:1] == [owners.engine] and raised.error.startswith(_SLIPS):
            advice += " An error of this class is often a bug, so try another release too."
    claim = _claim("crash-unknown", ctx, raised, subjects, summary, advice)
    hints = [f"Its words or its frames point to this: {', '.join(topics[:2])}."] if topics else []
    return replace(claim, evidence=[*claim.evidence, *hints, *_reasons(found, claim)])


def _suspects(
    ctx: Context, owners: Owners, raised: Raised, first: list[str], found: list[leads.Lead], topics: list[str]
) -> list[str]:
    """The best of each kind of evidence comes before the second of any: words, settings, and whose code it was."""
    raisers = owners.of_error(raised)
    settings = [lead.setting for lead in found if lead.setting]
    status = _STATUS.search(raised.error)
    suppliers = [
        *(owners.of_library(status[1])[:1] if status else ()),
        *(one for lead in found for one in lead.packages),
    ]
    # Without frames, the error may be that of a plugin, such as the one that brings the kernels for this device.
    plugin = [] if ctx.runs_engine_kernels or not ctx.vendor_record else [ctx.vendor_record.plugin]
    callers = [*filter(None, plugin), *owners.plugins()][:1]
    unseen = [] if owners.in_frames(raised.frames) else [*callers, ctx.engine_name or owners.engine]
    best = [*first, *raisers[:1], *settings[:1], *suppliers[: 1 if len(first) + len(unseen) < 3 else 0], *unseen]
    # The framework's name is in many messages as that of a type.
    said = "" if raised.is_echo else refusals.without_appendix(raised.error).partition(": ")[2][:400]
    named = [name for name in owners.named(said) if name != ctx.engine.framework[0]][:1]
    return _few([*best, *suppliers[:1], *topics[:2], *named, *raisers[1:2], *settings[1:2], *suppliers])


def _reasons(found: list[leads.Lead], claim: Claim) -> list[str]:
    used = (lead for lead in found if {lead.setting, *lead.packages} & {*claim.subjects})
    return list(dict.fromkeys(lead.reason for lead in used))[:2]


def _claim(name: str, ctx: Context, raised: Raised, subjects: list[str], summary: str, advice: str) -> Claim:
    evidence = list(refusals.releases_with(ctx, raised.error))
    for frame in raised.frames[-1:]:
        code = f", at `{raised.code}`" if raised.code and not raised.code.startswith("raise") else ""
        evidence.insert(0, f"It was raised in {frame.file.rpartition('-packages/')[2]}{code}.")
    remedies = [[Step("manual", subjects[0], note=advice)]]
    claim = Claim(name, "fail", _few(subjects), summary, evidence, raised.error, remedies=remedies)
    return replace(claim, signs=[raised.error], fatal_if_confirmed=True)


def _supplier(ctx: Context, raised: Raised) -> list[str]:
    return [name for lead in leads.of(ctx, raised) for name in lead.packages][:1]


def _few(subjects: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(subjects))[:4]
