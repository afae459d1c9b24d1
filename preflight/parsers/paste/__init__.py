"""Whatever people put in a bug report, in any order and mixture, as a snapshot. Nothing of this machine gets in."""

from __future__ import annotations

from collections.abc import Iterable

from preflight import engines
from preflight.model.checkpoint import Checkpoint
from preflight.model.launch import Launch, Option
from preflight.model.packages import Package
from preflight.model.snapshot import Log, Parent, Snapshot
from preflight.model.text import LONGEST_LINE
from preflight.parsers.paste import config, devices, fields, manifests, packages
from preflight.parsers.paste.clean import clean
from preflight.parsers.paste.commands import Commands
from preflight.parsers.paste.ledger import Ledger, Lexicon, Line, Trust
from preflight.parsers.paste.logs import PREFIX, LogReader, uncarried
from preflight.parsers.paste.services import Services

# Log lines are read and dropped, however many there are. These limits are for all other lines together.
MOST_LINES = 20_000
MOST_CHARACTERS = 4 << 20
MOST_LAUNCHES = 32  # a text with more is read as one


class Paste:
    def __init__(self, lexicon: Lexicon) -> None:
        self._ledger = Ledger(lexicon)
        self._services = Services(self._ledger)
        self._lines: list[Line] = []
        self._size = 0
        self._dropped = 0

    def read(self, source: str, lines: Iterable[str]) -> None:
        self.read_numbered(source, enumerate(lines, 1))

    def read_numbered(self, source: str, lines: Iterable[tuple[int, str]], has_errors: bool = True) -> None:
        """Without ``has_errors``, the file is one that people write, so an error in it is only a remark."""
        for number, raw in lines:
            text = uncarried(clean(raw[:LONGEST_LINE]))
            prefix = PREFIX.match(text)
            logs = self._services.reader_of(text)
            level = logs.level(text)
            line = Line(text[prefix.end() :] if prefix else text, source, number)
            logs.read(line, level, text, has_errors)
            if level or (prefix and not line.text.lstrip().startswith(('"', "}", "]", "Model config"))):
                continue
            if len(self._lines) < MOST_LINES and self._size < MOST_CHARACTERS:
                self._lines.append(line)
                self._size += len(text)
            else:
                self._dropped += 1
        self._services.end_file()
        self._lines.append(Line("(end)", source, 0))

    def launches(self) -> dict[str, Snapshot]:
        """A snapshot for each container or service that starts an engine, by its name. Empty unless there are several.

        Each is read from the text without the others. A text with a log is not split, since we cannot tell whose it is.
        """
        logs = self._services.chosen()
        if logs.engine or logs.finish() != Log():
            return {}
        found = [one for one in manifests.containers(self._lines) if self._has_launch(one.places)]
        snapshots: dict[str, Snapshot] = {}
        for container in found if 1 < len(found) <= MOST_LAUNCHES else ():
            others = {place for other in found if other != container for place in other.places}
            name = container.name
            name += f" (line {self._lines[container.places[0]].number})" if name in snapshots else ""
            snapshots[name] = self._snapshot([line for place, line in enumerate(self._lines) if place not in others])
        return snapshots

    def snapshot(self) -> Snapshot:
        """The whole text as one launch."""
        snapshot = self._snapshot(self._lines)
        launched = [snapshot.launch.engine] if snapshot.launch else []
        shown = [*launched, *(name for name in engines.NAMES if name in snapshot.packages), engines.DEFAULT.name]
        snapshot.log.quoted = self._services.chosen().quoted(shown[0])
        return snapshot

    def _has_launch(self, places: range) -> bool:
        lines, ledger = self._lines[places.start : places.stop], Ledger(self._ledger.lexicon)
        fields.read(lines, ledger)
        return Commands(ledger).read(lines) is not None

    def _snapshot(self, lines: list[Line]) -> Snapshot:
        ledger, logs = self._ledger.copy(), self._services.chosen()
        snapshot = Snapshot("text", log=logs.finish())
        whole = packages.read(lines, ledger)
        words = fields.read(lines, ledger) | logs.words
        snapshot.hardware = devices.read(lines, ledger)
        snapshot.launch = Commands(ledger).read(lines) or _from_settings(ledger, logs)
        dumped = config.read(lines, ledger)
        name = (snapshot.launch.model if snapshot.launch else None) or ledger.value("model")
        if name or dumped:
            snapshot.model = Checkpoint(name or "", dumped, config_complete=dumped is not None)
        if logs.engine and engines.named(logs.engine).log.before_version and (logged := ledger.best("logged-version")):
            ledger.note(f"pkg:{logs.engine}", logged.value, Line("", logged.source, logged.line))
        _fill_packages(snapshot, ledger, whole)
        _fill_machine(snapshot, ledger, words)
        snapshot.readings, snapshot.conflicts = ledger.readings(), ledger.conflicts()
        if self._dropped:
            snapshot.unknown["the end of the text"] = f"{self._dropped} lines past the limit were read only as a log"
        return snapshot


def _from_settings(ledger: Ledger, logs: LogReader) -> Launch | None:
    options = [Option(name, [value] if value else [], name) for name, value in ledger.family("setting:").items()]
    listed = (name for name in reversed(engines.NAMES) for package in ledger.family("pkg:") if package.startswith(name))
    shown = logs.engine or ledger.value("engine") or logs.framed
    # Without a launch, an error would be taken for the default engine's.
    if not options and shown in (None, engines.DEFAULT.name):
        return None
    engine = shown or next(listed, engines.DEFAULT.name)
    return Launch(engine, "settings", [], ledger.value("model"), options, complete=False)


def _fill_packages(snapshot: Snapshot, ledger: Ledger, whole: bool) -> None:
    for name, version in ledger.family("pkg:").items():
        # People leave the build tag out when they type a version.
        guessed = ledger.trust(f"pkg:{name}") in (Trust.PROSE, Trust.STATED)
        snapshot.packages[name] = Package(name, version, provides=_forked_engine(name), build_guessed=guessed)
    snapshot.ranges = {name: one for name, one in ledger.family("range:").items() if name not in snapshot.packages}
    snapshot.packages_complete = whole and any(name.startswith(engines.NAMES) for name in snapshot.packages)
    for engine in engines.ALL:
        # An engine's version does not show its build, so only a whole list or a telling dependency settles that.
        if package := snapshot.packages.get(engine.name):
            package.build_guessed = not whole and engine.default_build_mark not in snapshot.packages
    unsure = [name for name in snapshot.packages if ledger.is_unsure(f"pkg:{name}")]
    unsure += [name for name in snapshot.ranges if ledger.is_unsure(f"range:{name}")]
    unsure += ["gpu", "memory"] if ledger.best("devices") and ledger.is_unsure("devices") else []
    unsure += [name for name in ledger.family("env:") if ledger.is_unsure(f"env:{name}")]
    unsure += ["driver"] if ledger.best("driver") and ledger.is_unsure("driver") else []
    if unsure:
        snapshot.facts.unsure = " ".join(unsure)
    build = next(
        (
            kind + value
            for kind, value in (("rocm", ledger.value("torch-rocm")), ("cu", ledger.value("torch-cuda")))
            if value
        ),
        None,
    )
    if build and "torch" in snapshot.packages:
        snapshot.packages["torch"].build = build
    if "xinference" in snapshot.packages:
        beside = [
            name for name in engines.NAMES if name in snapshot.packages and ledger.trust(f"pkg:{name}") == Trust.LISTED
        ]
        listed = {name: snapshot.packages[name].version for name in ("xinference", *beside)}
        snapshot.parent = Parent(listed, complete=whole)


def _forked_engine(name: str) -> str | None:
    """Builds for other devices are published as ENGINE-cpu, ENGINE-gpu or ENGINE-VENDOR-gpu."""
    engine, _, rest = name.partition("-")
    return engine if engine in engines.NAMES and (rest == "cpu" or name.endswith("-gpu")) else None


def _fill_machine(snapshot: Snapshot, ledger: Ledger, words: set[str]) -> None:
    host, hardware = snapshot.host, snapshot.hardware
    host.python, host.glibc, host.arch, host.nvcc = map(ledger.value, ("python", "glibc", "arch", "nvcc"))
    shm, nodes = ledger.value("shm"), ledger.value("nodes")
    host.shm = int(shm) if shm else None
    hardware.driver, hardware.cuda = ledger.value("driver"), ledger.value("cuda-level")
    hardware.sdk = ledger.family("sdk:")
    # The only counts that are read as words mean two.
    hardware.nodes = None if nodes is None else int(nodes) if nodes.isdecimal() else 2
    snapshot.env, snapshot.image = ledger.family("env:"), ledger.value("image")
    snapshot.facts.update(ledger.family("fact:"))
    extra = {
        "system": ledger.value("system"),
        "vendor-words": " ".join(sorted(words)),
        "platform": "cpu" if "cpu" in words else "",
    }
    snapshot.facts.update({name: value for name, value in extra.items() if value})
    # An image in a sentence may be somebody's suggestion. It counts only when its tag has the engine's own version.
    stated = [snapshot.packages[name].version for name in engines.NAMES if name in snapshot.packages]
    if snapshot.image and ledger.trust("image") == Trust.PROSE and not any(one in snapshot.image for one in stated):
        snapshot.image = None
