"""The facts found so far, each with the line that it stood on and how far that kind of line is to be trusted."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import NamedTuple

from preflight.model import privacy, versions
from preflight.model.hardware import Device
from preflight.model.scrub import scrub
from preflight.model.snapshot import Conflict, Reading
from preflight.model.vendor import Vendor

FindDevice = Callable[[str], tuple[str, Device] | None]

_MOST_FACTS = 5000
_MOST_VALUES = 8
# A log states these anew for each launch or worker, or only their presence matters.
_MAY_DIFFER = ("setting:", "figure:", "fact:slow", "fact:unseen-variables")


class Lexicon(NamedTuple):
    """What the readers need to know from the matrix."""

    find_device: FindDevice
    vendors: tuple[Vendor, ...]
    watched: privacy.Watched
    quoted_errors: Callable[[str, Sequence[str]], list[str]]  # of an engine, among these lines


class Line(NamedTuple):
    text: str
    source: str
    number: int


class Trust(IntEnum):
    PROSE = 1  # mentioned in a sentence
    INSTALL = 2  # asked of an installer, or printed by one. A later install replaces an earlier one
    STATED = 3  # a field, a log line or a command
    LISTED = 4  # a tool's own listing
    IMPORTED = 5  # what the running program reported


class Ledger:
    def __init__(self, lexicon: Lexicon) -> None:
        self.lexicon = lexicon
        self._entries: dict[str, list[tuple[Trust, Reading]]] = {}

    def note(self, fact: str, value: str, line: Line, trust: Trust = Trust.STATED) -> None:
        if fact not in self._entries and len(self._entries) >= _MOST_FACTS:
            return
        entries = self._entries.setdefault(fact, [])
        if trust == Trust.INSTALL:
            entries[:] = [entry for entry in entries if entry[0] != trust]
        value = scrub(value[:5000])[:300]
        if len(entries) < _MOST_VALUES and not any(known >= trust and one.value == value for known, one in entries):
            entries.append((trust, Reading(fact, value, line.source, line.number)))

    def note_variable(self, name: str, value: str, line: Line, trust: Trust) -> None:
        """Only a variable that bears on a launch is noted, and without its secrets."""
        for shown in privacy.public_env({name: value}, self.lexicon.watched).values():
            self.note(f"env:{name}", shown, line, trust)

    def copy(self) -> Ledger:
        other = Ledger(self.lexicon)
        other._entries = {fact: list(entries) for fact, entries in self._entries.items()}
        return other

    def forget(self, fact: str) -> None:
        self._entries.pop(fact, None)

    def best(self, fact: str) -> Reading | None:
        """The most trusted reading; of those that agree with it, the most exact."""
        ranked = self._ranked(fact)
        agreeing = [one for _, one in ranked if _agree(one.value, ranked[0][1].value)]
        return max(agreeing, key=lambda one: len(one.value), default=None)

    def value(self, fact: str) -> str | None:
        best = self.best(fact)
        return best.value if best else None

    def trust(self, fact: str) -> Trust:
        return self._ranked(fact)[0][0]

    def family(self, prefix: str) -> dict[str, str]:
        return {fact[len(prefix) :]: self.value(fact) or "" for fact in self._entries if fact.startswith(prefix)}

    def readings(self) -> list[Reading]:
        return sorted(filter(None, map(self.best, self._entries)), key=lambda one: (one.source, one.line))

    def conflicts(self) -> list[Conflict]:
        found = []
        for fact in self._entries:
            best = self.best(fact)
            others = [
                one
                for trust, one in self._ranked(fact)
                if best and trust > Trust.PROSE and not _agree(one.value, best.value)
            ]
            if best and others and not fact.startswith(_MAY_DIFFER):
                found.append(Conflict(fact.removeprefix("pkg:"), [best, *others]))
        return found

    def is_unsure(self, fact: str) -> bool:
        """Whether it is known only from a sentence, or equally good lines disagree."""
        (top, first), *rest = self._ranked(fact)
        return top == Trust.PROSE or any(trust == top and not _agree(one.value, first.value) for trust, one in rest)

    def _ranked(self, fact: str) -> list[tuple[Trust, Reading]]:
        return sorted(self._entries.get(fact, ()), key=lambda entry: -entry[0])


def _agree(one: str, other: str) -> bool:
    """``2.7`` agrees with ``2.7.1+cu126``; two different build tags do not."""
    if versions.local(one) and versions.local(other):
        return one.lower() == other.lower()
    short, long = sorted((versions.public(one), versions.public(other)), key=len)
    return long == short or (
        long.startswith(short + ".") and short[:1].isdigit() and long[len(short) + 1 :][:1].isdigit()
    )
