"""The snapshot that a list of steps would leave behind. Facts read from replaced files are dropped."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from preflight import engines
from preflight.checks.context import Context
from preflight.checks.declared import needs_from
from preflight.checks.launch.flags import completions, known_flags
from preflight.matrix.matrix import Matrix
from preflight.model import versions
from preflight.model.findings import Step
from preflight.model.launch import Launch, Option
from preflight.model.packages import Package
from preflight.model.snapshot import Log, Snapshot
from preflight.plan.draft import Several

INSTALLS = ("upgrade", "downgrade", "install", "reinstall")
TORCH_FAMILY = ("torch", "torchvision", "torchaudio")
# The installer picks these to suit torch, so they get no steps of their own.
FOLLOWERS = ("nvidia-nccl", "triton")


def apply(snapshot: Snapshot, matrix: Matrix, steps: Sequence[Step]) -> Snapshot:
    after = replace(
        snapshot, packages=dict(snapshot.packages), env=dict(snapshot.env), log=Log(), imports=[], rehearsal=None
    )
    for step in steps:
        if is_for_parent(snapshot, step):
            assert after.parent is not None
            after.parent = replace(after.parent, packages={**after.parent.packages, step.subject: step.after or ""})
        elif step.action in INSTALLS:
            _install(after, matrix, step)
        elif step.action == "remove":
            after.packages.pop(step.subject, None)
            _forget_files(after, step.subject)
        elif step.action in ("set", "unset"):
            _set(after, matrix, step)
        elif step.subject == "driver" and step.after:
            after.hardware = replace(after.hardware, driver=step.after, cuda=None, compat=None)
    _bring_dependencies(after, matrix, [step.subject for step in steps if step.action in INSTALLS and step.after])
    after.log.figures = _shared_out(snapshot, after)
    return after


def _shared_out(before: Snapshot, after: Snapshot) -> dict[str, int]:
    """A log's figures are those of one device. With more devices, what the weights give up goes to the cache."""
    figures = dict(before.log.figures)
    old, new = (one.launch.replica_workers if one.launch else None for one in (before, after))
    if old and new and "weights" in figures:
        figures["weights"] = figures["weights"] * old // new
        if "kv_available" in figures:
            figures["kv_available"] += before.log.figures["weights"] - figures["weights"]
    return figures


def step_to(name: str, before: str | None, after: str) -> Step:
    if not before:
        return Step("install", name, None, after)
    return Step("upgrade" if versions.sort_key(after) > versions.sort_key(before) else "downgrade", name, before, after)


def settled(steps: Sequence[Step]) -> list[Step]:
    """With one step for a flag that is set twice, or a package that moves twice."""
    found: list[Step] = []
    for step in steps:
        kind = next((kind for kind in (("set",), ("upgrade", "downgrade", "install")) if step.action in kind), ())
        earlier = next((one for one in found if one.subject == step.subject and one.action in kind), None)
        if earlier is None:
            found.append(step)
        elif step.action != "set" and earlier.before == step.after:
            found.remove(earlier)
        else:
            whole = (
                step._replace(before=earlier.before)
                if kind == ("set",)
                else step_to(step.subject, earlier.before, step.after or "")
            )
            found[found.index(earlier)] = whole._replace(note=f"{earlier.note} {step.note}".strip())
    return found


def is_for_parent(snapshot: Snapshot, step: Step) -> bool:
    return step.subject == "xinference" and step.action in INSTALLS and snapshot.parent is not None


def is_alias(snapshot: Snapshot, step: Step) -> bool:
    """Whether the step only records a fork under the name of its original."""
    forked = any(package.provides == step.subject for package in snapshot.packages.values())
    return step.action == "install" and forked and step.subject not in snapshot.packages


def _install(after: Snapshot, matrix: Matrix, step: Step) -> None:
    name, old = step.subject, after.packages.get(step.subject)
    if is_alias(after, step):
        after.packages[name] = Package(name, step.after or "", requires=[])
        return
    after.proof = after.proof and after.proof.restored(name)
    if old is not None and step.action == "reinstall" and not step.after:
        after.damage = [damage for damage in after.damage if damage.package != name]
        after.binaries = [one for one in after.binaries if one.symbols_from != name and one.package != name]
        after.binaries = [one for one in after.binaries if not (name.startswith("nvidia-") and one.missing_libraries)]
        return
    version = step.after if versions.parse(step.after) else ""
    release = matrix.releases.get(name, version) if version else None
    location = old.location if old else None
    after.packages[name] = Package(name, version or "", location, list(release.requires) if release else [])
    _forget_files(after, name)


def _forget_files(after: Snapshot, name: str) -> None:
    if name == "torch":
        after.binaries = []
    after.binaries = [one for one in after.binaries if name not in (one.package, one.symbols_from)]
    after.damage = [damage for damage in after.damage if damage.package != name]
    if name in engines.NAMES:
        after.catalog, after.image = None, None
    if name == "transformers":
        after.model_types = None


def _set(after: Snapshot, matrix: Matrix, step: Step) -> None:
    value = (step.after or "") if step.action == "set" else None
    if step.subject.startswith("-"):
        launch = after.launch and _in_full(after.launch, Context(after, matrix), step.subject)
        if launch and value == "":
            launch = launch.with_option(step.subject.replace("--", "--no-", 1), None)
        after.launch = launch and launch.with_option(step.subject, value.words if isinstance(value, Several) else value)
    elif value is None:
        after.env.pop(step.subject, None)
    else:
        after.env[step.subject] = value


def _in_full(launch: Launch, ctx: Context, flag: str) -> Launch:
    """A step names the flag that an abbreviation stands for, or that an image's first argument does."""
    if flag == launch.dialect.model and launch.entry == "bare" and launch.positionals == launch.argv[:1] != []:
        return replace(launch, options=[*launch.options, Option(flag, launch.argv[:1], at=[0])], positionals=[])
    short = {one.name for one in launch.options if one.name != flag and flag.startswith(one.name)}
    meant = {name for name in short if completions(ctx, name, known_flags(ctx)) == [flag]}
    return replace(launch, options=[replace(one, name=flag) if one.name in meant else one for one in launch.options])


def _bring_dependencies(after: Snapshot, matrix: Matrix, changed: list[str]) -> None:
    """What the installer adds or moves by itself: missing packages, and those that have no table."""
    ctx = Context(after, matrix)
    for name in changed:
        package = after.packages.get(name)
        for need in needs_from(ctx, (package.requires if package else None) or ()):
            have = after.packages.get(need.name)
            own_step = matrix.releases.newest(need.name) and not need.name.startswith(FOLLOWERS)
            if (have is None and after.packages_complete) or (have and not own_step and not need.allows(have.version)):
                after.packages[need.name] = Package(need.name, need.exact or "", requires=[])
                after.damage = [damage for damage in after.damage if damage.package != need.name]
