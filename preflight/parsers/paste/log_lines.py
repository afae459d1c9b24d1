"""A log's lines as the program printed them, without what loggers, container runtimes and terminals did to them."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from preflight.parsers.paste.clean import clean

_STAMP = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?"
_PREFIX = re.compile(
    r"(?: {0,8}(?:"
    r"\([^()]{0,80}pid=\d{1,9}[^()]{0,60}\)"  # a worker
    r"|\[[^\[\]]{0,120}\]:?(?= |$|\[)"  # a rank, a pod, a file and line
    rf"|(?:\d{{4}}[-/])?\d\d[-/]\d\d[T ]{_STAMP}(?: std(?:out|err) [FP])?"
    rf"|[A-Z][a-z]{{2}} [ \d]\d {_STAMP} \S{{1,80}} \S{{1,80}}:"  # the journal
    rf"|[EWIF]\d{{4}} {_STAMP} +\d{{1,20}}"  # glog
    r"|[\w./-]{1,120}\.py:\d{1,6}\]"
    r"|(?:ERROR|CRITICAL)\b:?"
    r"|[\w.-]{1,80} {1,40}\|(?= |$)"  # a compose service
    r"|[|+](?= |$)"  # an exception group
    r")){1,12}"
)
_PROCESS = re.compile(r"pid=\d+|\[rank\d+\]|^[\w.-]+ +\|")
# A logger may put its own words and the first line of a traceback on one line.
_ANNOUNCED = re.compile(r"(.{1,200}\b(?:exception|error):) (?=Traceback \(most)")
_LEVEL = re.compile(r"\b(?:ERROR|CRITICAL)\b")
_HEADER = "Traceback (most recent call last)"
# What Python, IPython and rich put before those words on that line alone.
_TITLE = re.compile(r"|Exception Group |\w+(?:Error|Exception) +|╭─+ ")
_CUT_FRAME = re.compile(r'File(?: "[^"]*(?:"(?:,(?: l?i?n?e?)?)?)?| )?$')
_NEW_ENTRY = re.compile(r'\s*(?:File "|Traceback \(|[\w.]+(?:Error|Exception): )')
# A chat or a form runs the lines of a traceback together.
_RUN_TOGETHER = re.compile(r"(?:, line \d+, in \S+ |^ *raise [\w.]+\().{0,2000}? [\w.]+(?:Error|Exception): ")
_JOINTS = re.compile(
    r'(, line \d+, in \S+) +| (?=File "[^"]{1,500}", line \d)|(?<!raise) (?=[\w.]+(?:Error|Exception): )'
)
_NARROWEST, _LONGEST = 40, 4000


class Printed(NamedTuple):
    text: str  # without its prefix and its indentation
    process: str = ""  # tells apart the workers whose lines are mixed
    is_logged: bool = False  # a logger wrote it, rather than the interpreter as it died
    has_prefix: bool = False  # so it is no sentence that only quotes a line


class Unwrapper:
    """Holds each line back until the next one shows whether a terminal broke it."""

    def __init__(self) -> None:
        self._held: Printed | None = None
        self._last = 0  # the length of the held line's last piece
        self._width = 0  # of the terminal, once a frame that was broken in two has shown it
        self._margin: re.Pattern[str] | None = None

    def read(self, text: str) -> Iterator[Printed]:
        for line in _inner_lines(text):
            if _HEADER in line and (announced := _ANNOUNCED.match(line)):
                yield from self._read(announced[1])
                self._held = self._held and self._held._replace(is_logged=True)
                yield from self._read(f"{self._prefix(announced[1])} {line[announced.end() :]}")
            else:
                yield from self._read(line)

    def flush(self) -> Iterator[Printed]:
        held, self._held = self._held, None
        if held:
            yield held

    def _read(self, line: str) -> Iterator[Printed]:
        prefix = self._prefix(line)
        held, last, self._last = self._held, self._last, len(line)
        if held and line and not prefix and len(held.text) < _LONGEST and not _NEW_ENTRY.match(line):
            is_cut = _CUT_FRAME.match(held.text)
            if is_cut and last >= _NARROWEST:
                self._width = max(self._width, last)
            if is_cut or last == self._width:
                space = " " if is_cut and held.text.endswith(("File", ",", "line")) and line[0] != " " else ""
                self._held = held._replace(text=held.text + space + line)
                return
        yield from self.flush()
        text = line[len(prefix) :].removesuffix("|" if prefix.startswith("|") else "").strip()  # It may be in a box.
        self._held = Printed(text, "".join(_PROCESS.findall(prefix)), bool(_LEVEL.search(prefix)), bool(prefix))

    def _prefix(self, line: str) -> str:
        """A prefix of an unknown form is learned from the first line of a traceback, whose own text is known."""
        known = _PREFIX.match(line)
        start = known.end() if known else 0
        if (at := line.find(_HEADER, start, 400)) > 0 and not _TITLE.fullmatch(line[start:at].lstrip()):
            self._margin = re.compile(re.sub(r"\d+", r"\\d+", re.escape(line[:at].rstrip())))
        learned = self._margin and self._margin.match(line)
        return line[: max(start, learned.end() if learned else 0)]


def _inner_lines(text: str) -> list[str]:
    """Docker's own log files and structured loggers keep each entry as a JSON object, or escape its line ends."""
    if text.startswith('{"') and (text.startswith('{"log":') or _HEADER in text):
        with contextlib.suppress(ValueError, RecursionError):
            entry = json.loads(text)
            inner = entry.get("log") or next((one for one in entry.values() if _HEADER in str(one)), "")
            return [clean(line) for line in str(inner).splitlines()]
    if _HEADER + ":\\n" in text:
        return text.replace('\\"', '"').split("\\n")
    is_joined = ("Error: " in text or "Exception: " in text) and _RUN_TOGETHER.search(text)
    return _JOINTS.sub(r"\1\n", text).splitlines() if is_joined else [text]
