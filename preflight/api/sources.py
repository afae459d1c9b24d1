"""The files given to ``--from``: one saved snapshot, or any mixture of manifests, locks and pasted text."""

from __future__ import annotations

import gzip
import itertools
import os
import re
import zlib
from collections.abc import Iterator, Sequence
from functools import partial

from preflight import engines
from preflight.api.options import Options
from preflight.matrix.images import image_record
from preflight.matrix.matrix import Matrix
from preflight.matrix.quotes import quoted
from preflight.model import codec, text
from preflight.model.errors import InputError
from preflight.model.scrub import scrub
from preflight.model.snapshot import Snapshot
from preflight.parsers.files import Files, compose, format_of, launches
from preflight.parsers.paste import Paste
from preflight.parsers.paste.ledger import Lexicon
from preflight.plan.resolve import resolved

LARGEST_SNAPSHOT = 32 << 20
_LOOK_AHEAD = 8
_MOST_VARIABLES = 5000
_NOT_SERVERS = ("router", "operator", "controller", "proxy", "gateway", "exporter", "sim", "benchmark", "ui")


def read_sources(paths: Sequence[str], matrix: Matrix, model: str | None = None) -> Snapshot:
    """Everything in the files, as one launch. Of several containers, that is the model's or else the first."""
    found = _read(paths, matrix, split=False)
    serving = (name for name, one in found.items() if model and one.launch and one.launch.model == model)
    name = next(serving, next(iter(found)))
    if len(found) > 1:
        why = f"only {name} was judged; `preflight check` without --model or a command judges each"
        found[name].unknown[f"the {len(found) - 1} other launches"] = scrub(why)
    return found[name]


def read_launches(paths: Sequence[str], matrix: Matrix) -> dict[str, Snapshot]:
    """A snapshot for each launch, by its name."""
    return _read(paths, matrix, split=True)


def _read(paths: Sequence[str], matrix: Matrix, split: bool) -> dict[str, Snapshot]:
    saved: Snapshot | None = None
    lexicon = Lexicon(matrix.device, matrix.vendors.all, matrix.watched, partial(quoted, matrix))
    paste, files = Paste(lexicon), Files(set(matrix.releases.names()))
    for path, name in Options(sources=paths).source_names().items():
        lines = lines_of(path)
        head = _head(lines)
        if not any(codec.KIND in line for line in head):
            form = format_of(path)
            variables = _variables_beside(path) if form == "yaml" else {}
            rows = files.read(name, itertools.chain(head, lines), form, variables)
            paste.read_numbered(name, rows, has_errors=form in (None, "json"))
        elif saved is not None:
            raise InputError(f"{path}: only one snapshot can be judged at a time; `preflight diff` compares two")
        else:
            saved = codec.loads(_json_text(path, itertools.chain(head, lines)), name)
    if saved is not None:
        # Text beside a snapshot adds the errors that the launch then printed.
        log = paste.snapshot().log
        saved.log.errors += log.errors
        saved.log.outlived = [line for line in saved.log.outlived if line not in log.standing] + log.outlived
        saved.log.crash = log.crash or saved.log.crash
        return {"": saved}
    shared = paste.snapshot()
    files.add_to(shared)
    found = launches.snapshots(files.containers(), shared, lexicon, _images(matrix))
    if not found and split:
        # Excerpts that are not valid YAML may still show where one container ends.
        found = paste.launches()
        for snapshot in found.values():
            files.add_to(snapshot)
    return {name: resolved(snapshot, matrix) for name, snapshot in (found or {"": shared}).items()}


def _images(matrix: Matrix) -> launches.Images:
    def has_engine(image: str) -> bool:
        # A name that only starts like the engine's may be that of a router or an operator.
        words = re.split(r"[^a-z]+", image.rpartition("/")[2].lower())
        is_named = not set(engines.NAMES).isdisjoint(words) and set(_NOT_SERVERS).isdisjoint(words)
        return is_named or bool(image_record(image, matrix))

    def serves(image: str) -> bool | None:
        record = image_record(image, matrix)
        return bool(record.get("serves", True)) if record.get("official") else None

    return launches.Images(has_engine, serves)


def _variables_beside(path: str) -> dict[str, str]:
    """Compose fills in its variables from this file."""
    beside = os.path.join(os.path.dirname(path), ".env")
    is_readable = os.path.isfile(beside) and os.access(beside, os.R_OK)
    return compose.read_variables(itertools.islice(lines_of(beside), _MOST_VARIABLES)) if is_readable else {}


def _head(lines: Iterator[str]) -> list[str]:
    """Enough to tell a snapshot. A tool that sorts keys moves its mark from the top of the object to the middle."""
    head = list(itertools.islice(lines, _LOOK_AHEAD))
    size = 0
    if any(_unquoted(line) == "{" for line in head):
        while size < LARGEST_SNAPSHOT and codec.KIND not in head[-1] and (line := next(lines, None)) is not None:
            head.append(line)
            size += len(line) + 64
    return head


def _unquoted(line: str) -> str:
    return line.replace("\xa0", " ").strip("> \t")


def lines_of(path: str) -> Iterator[str]:
    try:
        # Python aborts at its exit if a thread is still waiting on sys.stdin, so that gets a reader of its own.
        with open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
            is_packed = file.peek(2).startswith(b"\x1f\x8b")
            yield from text.lines(gzip.GzipFile(fileobj=file) if is_packed else file, LARGEST_SNAPSHOT)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError(f"{path}: this gzip file is cut short or damaged") from None
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def _json_text(path: str, lines: Iterator[str]) -> str:
    """The snapshot without the title, fence or quoting that a bug report puts around it."""
    kept, size = [], 0
    for line in lines:
        if (size := size + len(line)) > LARGEST_SNAPSHOT:
            raise InputError(f"{path}: larger than the limit of {LARGEST_SNAPSHOT >> 20} MiB")
        kept.append(_unquoted(line))
    whole = "\n".join(kept)
    start = ("\n" + whole).find("\n{")
    start = start if start >= 0 else max(0, whole.find("{"))
    return whole[start : whole.rfind("}") + 1 or None]
