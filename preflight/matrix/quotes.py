"""Errors that a text gives without their class or their traceback, and that only their wording shows to be errors."""

from __future__ import annotations

import re
from collections.abc import Sequence

from preflight.matrix import messages
from preflight.matrix.matrix import Matrix
from preflight.matrix.rules import shows, squeezed

_CLASS = re.compile(r"(?:[\w.]+(?:Error|Exception): |Value error, )?")
_SHORTEST = 20  # fewer characters, not counting spaces, would fit ordinary sentences
_MOST = 5


def quoted(matrix: Matrix, engine: str, lines: Sequence[str]) -> list[str]:
    """The lines that hold a known error or one of the engine's own messages, with the class that the record gives."""
    text = squeezed("".join(lines))
    records = [*matrix.book.errors, *matrix.book.rules]
    found: dict[int, str] = {}
    for sign in [*(sign for record in records for sign in record.signs), *messages.signs(matrix.files, engine)]:
        bare = _CLASS.sub("", sign, count=1)
        parts = squeezed(bare).split("...")
        may_be_there = sum(map(len, parts)) >= _SHORTEST and all(part in text for part in parts)
        if may_be_there and (place := _first_with(bare, lines)):
            found.setdefault(place[0], sign.removesuffix(bare) + place[1])
    return [found[number] for number in sorted(found)[:_MOST]]


def _first_with(sign: str, lines: Sequence[str]) -> tuple[int, str] | None:
    """A message may have been wrapped onto the next line."""
    for number, line in enumerate(lines):
        if shows(line, [sign]):
            return number, line
        following = "".join(lines[number + 1 : number + 2])
        if not shows(following, [sign]) and shows(line + following, [sign]):
            return number, f"{line} {following}"
    return None
