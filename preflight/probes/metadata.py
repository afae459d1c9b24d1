"""One distribution's metadata, read by importlib-metadata through the root and within limits."""

from __future__ import annotations

import json
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Collection
from typing import NoReturn
from urllib.parse import unquote, urlsplit

import importlib_metadata

from preflight.model import versions
from preflight.model.packages import Package
from preflight.probes.root import Root

LARGEST_HEADER = 1 << 20
_ZIPPED_RECORD = re.compile(r"[^/]+\.dist-info/METADATA|(?:[^/]+\.egg-info|EGG-INFO)/PKG-INFO")
_MOST_ZIPPED = 2000
_USED_LINE = re.compile(r"\n(?i:name:|version:|requires-)(?!.*extra ==).*")


class Record(importlib_metadata.Distribution):
    """A ``.dist-info`` or ``.egg-info`` folder. ``read`` gives the start of one of its files."""

    def __init__(self, read: Callable[[str], bytes]) -> None:
        self._read = read
        self._texts: dict[str, str] = {}

    @classmethod
    def at_path(cls, root: Root, path: str) -> Record:
        # An old .egg-info is one file, which the library asks for under the empty name.
        return cls(lambda name: root.head(os.path.join(path, name) if name else path, LARGEST_HEADER))

    def read_text(self, filename: str) -> str:
        if filename not in self._texts:
            text = self._read(filename).decode("utf-8", "replace").replace("\r\n", "\n")
            self._texts[filename] = _header(text) if filename in ("METADATA", "PKG-INFO", "") else text
        return self._texts[filename]

    def locate_file(self, path: str | os.PathLike[str]) -> NoReturn:
        raise NotImplementedError("the files of a distribution are read through the root")

    def package(self, location: str) -> Package | None:
        """None when the metadata is empty or damaged."""
        try:
            fields = self.metadata
            name, version = (fields.get("Name"), fields.get("Version")) if fields else (None, None)
            if not fields or not name or not version:
                return None
            # Only an .egg-info keeps its requirements in a file of their own.
            listed = fields.get_all("Requires-Dist") or (self.read_text("requires.txt") and self.requires) or []
        except (OSError, ValueError):
            return None
        requires = [_without_url(line) for line in listed if not re.search(r"extra ?==", line)]
        python = fields.get("Requires-Python")
        return Package(versions.normalize(name.strip()[:200]), version.strip()[:200], location, requires, python)

    def registers(self, groups: Collection[str]) -> bool:
        """Whether it has an entry point in one of these groups."""
        if not any(group in self.read_text("entry_points.txt") for group in groups):
            return False
        try:
            return not self.entry_points.groups.isdisjoint(groups)
        except (TypeError, ValueError):
            return False

    @property
    def editable_source(self) -> str | None:
        """The folder of an editable install; empty when it is not a local one, and None for any other install."""
        try:
            origin = json.loads(self.read_text("direct_url.json") or "{}")
            url = urlsplit(origin["url"]) if origin["dir_info"]["editable"] is True else None
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            return None
        return None if url is None else unquote(url.path) if url.scheme == "file" else ""


def in_archive(root: Root, path: str) -> list[Package]:
    """Only the start of each record is unpacked. Python imports from stored and deflated members alone."""
    try:
        with root.open(path) as file, zipfile.ZipFile(file) as archive:
            members = [
                member
                for member in archive.infolist()
                if _ZIPPED_RECORD.fullmatch(member.filename)
                and member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
            ]
            headers = (archive.open(member).read(LARGEST_HEADER) for member in members[:_MOST_ZIPPED])
            return list(filter(None, (_of_header(header).package(path) for header in headers)))
    except (OSError, ValueError, RuntimeError, EOFError, zipfile.BadZipFile, zlib.error):
        return []


def _header(text: str) -> str:
    """Only the fields that we use. The description, the licence's text and the extras are nearly all of the file."""
    return "".join(_USED_LINE.findall("\n" + text.partition("\n\n")[0])).lstrip()


def _of_header(header: bytes) -> Record:
    return Record(lambda name: header if name == "METADATA" else b"")


def _without_url(requirement: str) -> str:
    """A direct reference may hold a password, and says nothing of versions. Its marker still counts."""
    return re.sub(r"\s*@\s*\S*?(?=;?\s|$)", "", requirement).strip()
