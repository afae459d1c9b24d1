"""Where to start on an error that has no known cause: the settings that it touches, and the parts that it arose in."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from preflight.checks.context import Context
from preflight.checks.logs import refusals
from preflight.matrix.parts import Part, parts_of
from preflight.model.snapshot import Raised

_NEAREST_FRAMES = 3
# These values and names are in so many errors that meeting one there says nothing.
_EVERYDAY = ("auto", "true", "false", "none", "cuda", "debug", "info", "default", "model", "generate", "error")


class Lead(NamedTuple):
    setting: str | None
    packages: list[str]
    reason: str  # a sentence
    trial: str = ""  # completes "Try ..."


def of(ctx: Context, raised: Raised) -> list[Lead]:
    """The nearest to the error first."""
    parts = (_lead(ctx, part) for part in _parts(ctx, raised))
    return [*_given(ctx, raised), *(lead for lead in parts if lead.setting or lead.packages), *_akin(ctx, raised)]


def asked_for(ctx: Context) -> Iterator[Lead]:
    """The parts that this launch switches on or changes. A fault on the device shows up later, in other code."""
    launch, env, chosen = ctx.judged_launch, ctx.snapshot.env, _settings(ctx)
    parts = parts_of(ctx.matrix.files, ctx.engine.name)
    for part in parts:
        flags = [flag for flag in part.drop if launch and launch.has(flag)]
        variables = [one[:-2] for one in part.add if one.endswith("=0") and env.get(one[:-2]) == "1"]
        for name in [*flags, *variables][:1]:
            reason = f"The launch asks for {part.title}, although the error does not point there."
            yield Lead(name, [], reason, f"the launch without {name}")
    for part in parts:
        for name in (name for name in part.change if name in chosen and name != "LD_LIBRARY_PATH"):
            reason = f"The launch changes {part.title} with {name}, although the error does not point there."
            yield Lead(name, [], reason, f"the launch without {name}")


def by_value(ctx: Context, raised: Raised) -> Iterator[Lead]:
    """The launch's own settings whose value the error repeats."""
    text = _dashed(refusals.without_appendix(raised.error)[:400])
    return (_of_a_setting(name) for name, value in _settings(ctx).items() if _has_value(text, name, value))


def _given(ctx: Context, raised: Raised) -> Iterator[Lead]:
    """The launch's own settings whose name or value is in the error, or in the code that raised it."""
    places = (f"{frame.file.rpartition('/')[2]} {frame.function}" for frame in raised.frames[-_NEAREST_FRAMES:])
    text = _dashed(" ".join([refusals.without_appendix(raised.error)[:400], raised.code, *places]))
    for name, value in _settings(ctx).items():
        if _has_value(text, name, value) or (name.startswith("--") and "-" in name[2:] and _dashed(name) in text):
            yield _of_a_setting(name)


def _settings(ctx: Context) -> dict[str, str]:
    launch = ctx.judged_launch
    return {option.name: " ".join(option.values) for option in (launch.options if launch else ())} | ctx.snapshot.env


def _has_value(text: str, name: str, value: str) -> bool:
    word = value if "://" in value else value.partition(":")[0]
    is_telling = len(word) > 3 and not word.startswith("/") and re.search("[a-zA-Z]", word) is not None
    return is_telling and word.lower() not in _EVERYDAY and "model" not in name and _dashed(word) in text


def _of_a_setting(name: str) -> Lead:
    return Lead(name, [], f"The error is about something that {name} sets.", f"another value for {name}")


def _akin(ctx: Context, raised: Raised) -> Iterator[Lead]:
    """The launch's own flags that share a long word with the message. The short words are in too many of them."""
    launch = ctx.judged_launch
    message = re.sub(r"^[\w.]+: |\S*/\S*", " ", refusals.without_appendix(raised.error)[:400])
    words = {*re.findall(r"[a-z]{9,}", message.lower())}
    for name in (option.name for option in (launch.options if launch and not raised.is_echo else ())):
        if shared := words.intersection(name.split("-")):
            yield Lead(name, [], f'The error says "{min(shared)}", and the launch has {name}.', f"a change to {name}")


def _parts(ctx: Context, raised: Raised) -> list[Part]:
    parts = parts_of(ctx.matrix.files, ctx.engine.name)
    message = None if raised.frames else refusals.own_message(ctx, raised.error)
    said = "" if raised.is_echo else refusals.without_appendix(raised.error)[:600]
    # The folders above a package are the user's, and may be named for anything.
    inside = re.compile(rf".*(?:-packages/|(?=/{ctx.engine.name}/))")
    frames = [inside.sub("/", f"{frame.file} {frame.function}") for frame in raised.frames[::-1]]
    places = [said, " ".join([*frames[:1], raised.code]), *frames[1:]]
    found = [part for place in places for part in parts if re.search(part.signs, place.lower())]
    found += [part for part in parts if message and part.id == message.topic]
    return list({part.id: part for part in found}.values())


def _lead(ctx: Context, part: Part) -> Lead:
    launch, reason = ctx.judged_launch, f"It arose in {part.title}."
    is_whole = bool(launch and launch.argv and launch.complete)

    def is_given(setting: str) -> bool:
        name, _, value = setting.partition("=")
        return bool(launch and launch.has(name)) or ctx.snapshot.env.get(name) == value

    trials = [
        *((one, f"the launch with {one}") for one in part.add if not is_given(one)),
        *((one, f"another value for {one}") for one in part.change),
        *((one, f"the launch without {one}") for one in part.drop if is_given(one) or not is_whole),
    ]
    for setting, trial in trials:
        if refusals.has_setting(ctx, name := setting.partition("=")[0]):
            return Lead(name, list(part.packages), reason, trial)
    return Lead(None, list(part.packages), reason)


def _dashed(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", f" {text.lower()} ")
