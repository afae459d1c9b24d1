"""Everything that is known about one launch on one machine: the only input of the checks.

Stored snapshots must open in every later release. Add fields with defaults; never rename or remove one.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from preflight.model.checkpoint import Checkpoint
from preflight.model.facts import Facts
from preflight.model.hardware import Container, Hardware, Host
from preflight.model.launch import Launch
from preflight.model.opened import Opened
from preflight.model.packages import Binary, Catalog, Damage, ImportResult, Package
from preflight.model.rehearsal import Rehearsal
from preflight.model.start_up import Proof

SCHEMA = 1


@dataclass
class Reading:
    """One fact taken from pasted text, and where it stood."""

    fact: str
    value: str
    source: str = ""
    line: int = 0


@dataclass
class Conflict:
    """Readings of one fact that disagree. The first is the one that was used."""

    fact: str
    readings: list[Reading] = field(default_factory=list)


@dataclass
class Frame:
    file: str
    function: str = ""


@dataclass
class Raised:
    """One error in a log, and the way to it."""

    error: str  # its class and its message, on one line
    frames: list[Frame] = field(default_factory=list)  # the innermost is the last
    code: str = ""  # the line that raised it
    is_echo: bool = False  # it only reports that another process failed


Outcome = Literal[
    "died",
    "restarted",  # it ended a launch, and a later one came up
    "unclear",  # the log goes on, and shows neither a death nor a server
    "tolerated",  # it is of a kind that a launch goes on from, and the log ends before a server is up
    "request",  # it ended one request
    "survived",  # the server worked after it
]


@dataclass
class Crash:
    """The root error of a log."""

    chain: list[Raised] = field(default_factory=list)  # with the errors that it is chained to, likeliest root first
    outcome: Outcome = "died"


@dataclass
class Log:
    """What an engine's log says about a launch that already ran."""

    errors: list[str] = field(default_factory=list)  # distinct error lines, without prefixes
    figures: dict[str, int] = field(default_factory=dict)  # per device, in bytes: "weights", "kv_available" ...
    served: bool = False  # the text shows that the server came up
    crash: Crash | None = None
    outlived: list[str] = field(default_factory=list)  # those of the errors after which a server came up
    quoted: list[str] = field(default_factory=list)  # lines that only their wording shows to be errors

    @property
    def standing(self) -> list[str]:
        """The errors after which no server came up."""
        return [line for line in self.errors if line not in self.outlived]


@dataclass
class Probe:
    """A Kubernetes probe that asks the server over the network."""

    kind: str  # "startup", "liveness" or "readiness"
    port: int | None = None  # None when another container may answer there
    seconds: int | None = None  # after which it ends a container that has yet to answer


@dataclass
class Parent:
    """The environment of a program that starts the engine in a virtualenv of its own, as xinference does."""

    packages: dict[str, str] = field(default_factory=dict)  # name -> version
    complete: bool = False
    executable: str | None = None


class Known(NamedTuple):
    """What was seen at first hand. The rest was only reported, and so may be cut short, mistyped or out of date."""

    files: bool  # the installed files and the model's, so a package or a plugin that is not listed is not there
    machine: bool  # the machine as it is now: its driver, all of its devices and their free memory
    command: bool  # the very words that will be run


_KNOWN = {
    "live": Known(files=True, machine=True, command=True),
    "image": Known(files=True, machine=False, command=True),
    "text": Known(files=False, machine=False, command=False),
}


@dataclass
class Snapshot:
    """docs/schemas/snapshot.json describes its JSON."""

    origin: Literal["live", "text", "image"] = "text"
    host: Host = field(default_factory=Host)
    hardware: Hardware = field(default_factory=Hardware)
    packages: dict[str, Package] = field(default_factory=dict)
    packages_complete: bool = False  # only then is a package that is not listed absent
    env: dict[str, str] = field(default_factory=dict)  # as the engine will see it, allow-listed
    env_complete: bool = False
    binaries: list[Binary] = field(default_factory=list)
    damage: list[Damage] = field(default_factory=list)
    catalog: Catalog | None = None  # read from the installed engine's files
    model_types: list[str] | None = None  # read from the installed transformers' files
    imports: list[ImportResult] = field(default_factory=list)
    rehearsal: Rehearsal | None = None
    launch: Launch | None = None
    model: Checkpoint | None = None
    image: str | None = None
    parent: Parent | None = None
    log: Log = field(default_factory=Log)
    facts: Facts = field(default_factory=Facts)
    unknown: dict[str, str] = field(default_factory=dict)  # what a probe could not find out -> why
    readings: list[Reading] = field(default_factory=list)
    conflicts: list[Conflict] = field(default_factory=list)
    proof: Proof | None = None  # None unless something was suspicious, so that the engine's imports were followed
    extras: dict[str, list[str]] = field(default_factory=dict)  # distribution -> what its requested extras require
    probes: list[Probe] = field(default_factory=list)
    ranges: dict[str, str] = field(default_factory=dict)  # packages whose version we picked -> the range that was given
    files: dict[str, str] = field(default_factory=dict)  # source -> "manifest", "requirements", "lock" or "output"
    flag_lines: list[Reading] = field(default_factory=list)  # where each flag of a manifest stands
    container: Container | None = None  # for --root and --image
    opened: list[Opened] = field(default_factory=list)  # what the launch opens, where that was looked at

    def place_of(self, subject: str) -> Reading | None:
        """The line of the text that gives a finding's subject."""
        places = {one.fact: one for one in (*self.readings, *self.flag_lines)}
        facts = [subject, *(f"{family}:{subject}" for family in ("pkg", "range", "env", "setting", "sdk"))]
        facts += ["fact:given-devices", "devices"] if subject == "gpu" else []
        facts += ["launch"] if subject == "model" or (self.launch and self.launch.has(subject)) else []
        facts += ["image"] if subject in (self.image or "") else []
        return next((places[fact] for fact in facts if fact in places), None)

    @property
    def is_at_home(self) -> bool:
        """Whether this machine's paths and ports are the launch's. With assumed hardware, only if its model is here."""
        if not self.known.machine or self.hardware.status == "skipped" or self.facts.stand_in:
            return False
        has_model = self.model and self.model.source in ("folder", "cache") and self.model.problem != "no-weights"
        return bool(has_model) or not self.hardware.assumed

    @property
    def known(self) -> Known:
        """Checks ask this, and never where the snapshot came from."""
        return _KNOWN[self.origin]
