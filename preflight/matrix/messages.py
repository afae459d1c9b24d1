"""The errors that each release of an engine raises while it starts. ``docs/logs.md`` gives the format."""

from __future__ import annotations

from typing import NamedTuple

from preflight.matrix.files import Files
from preflight.matrix.releases_spans import SpanTable
from preflight.matrix.rules import shows


class Message(NamedTuple):
    sign: str
    flags: list[str]
    topic: str  # "command", "gpu", "model", or the id of a part of the engine
    releases: list[str]


def messages_file(engine: str) -> str:
    return f"releases/messages/{engine}.toml"


def signs(files: Files, engine: str) -> list[str]:
    return [key.partition(" | ")[0] for key, _ in _read(files, engine)[1]]


def find(files: Files, engine: str, error: str) -> Message | None:
    """The message that fits most of an error's text. A matrix may lack the table, and then none does."""
    table, keys = _read(files, engine)
    fitting = [(key, topic) for key, topic in keys if shows(error, key.split(" | ")[:1])]
    if not fitting:
        return None
    key, topic = max(fitting, key=lambda pair: len(pair[0].partition(" | ")[0]))
    sign, *flags = key.split(" | ")
    return Message(sign, flags, topic, table.having(topic, key))


def _read(files: Files, engine: str) -> tuple[SpanTable, list[tuple[str, str]]]:
    """The table, and each of its keys with its topic."""
    path = messages_file(engine)
    sections = files.read(path)
    table = SpanTable(sections, f"{files.root}/{path}")
    topics = [name for name in sections if name not in ("schema", "releases")]
    return table, [(key, topic) for topic in topics for key in table.texts(topic)]
