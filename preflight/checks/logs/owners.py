"""Whose a path, a module or a library is, when there is only its name to go by."""

from __future__ import annotations

import re
import sys

from preflight import engines
from preflight.checks.context import Context
from preflight.checks.logs.wording import PLAIN_WORDS
from preflight.model import versions
from preflight.model.snapshot import Frame, Raised

PYTHON, MODEL = "python", "model"

_INSTALLED = re.compile(r".*(?:site|dist)-packages/+(\w+)(?:/(\w+))?")
_STANDARD = re.compile(r"/lib(?:64)?/python3\.\d+/|/Lib/")
_THROWN = re.compile(r"throwing an instance of '([\w:]+)::\w+'")
# No recorded start imports these, and their names do not suggest their distributions.
_OTHER_NAMES = {"sklearn": "scikit-learn", "pkg_resources": "setuptools", "flash_attn_2_cuda": "flash-attn"}
# These files only call the code of others, or check its values.
_CALLERS = (
    "/torch/nn/modules/module.py",
    "/torch/utils/_contextlib.py",
    "/torch/_ops.py",
    "/pydantic/_internal/_dataclasses.py",
)
_NO_PLUGINS = ("-flash-attn", "-kernel", "-router")
_TOOL = re.compile(r"(?:nvidia-.*|.*-smi|gcc|clang|cmake|conda|cuda|docker|pip|uv)$")
_SHORT_LIST = 8  # someone who lists no more packages than this has picked those that take part


class Owners:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self.engine = ctx.engine.name
        # What a stock install of some release imports as it starts.
        self.stock = {self.engine, *ctx.start_ups.oldest}
        self.known = {*self.stock, *ctx.matrix.releases.names(), *ctx.snapshot.packages, *_OTHER_NAMES.values()}

    def of_module(self, module: str) -> str:
        """The module's own name, if no distribution is known to supply it."""
        top = module.partition(".")[0]
        if top in sys.stdlib_module_names:
            return PYTHON
        if top == "transformers_modules":
            return MODEL
        name, listed = versions.normalize(top), self._ctx.start_ups.suppliers(module)
        alike = re.compile(rf"(?:python-|py){re.escape(name)}|(?:nvidia-)?{re.escape(name)}-[a-z]+")
        found = [one for one in (_OTHER_NAMES.get(top), *listed) if one in self.known]
        # A module may have passed from one distribution to another.
        found.sort(
            key=lambda one: (one not in self._ctx.snapshot.packages, not self._is_started_with(one), one != name)
        )
        return next(iter(filter(None, found)), None) or min(filter(alike.fullmatch, self.known), default=name)

    def of_path(self, path: str) -> str | None:
        """None for a file of the user's own."""
        if "/transformers_modules/" in path:
            return MODEL
        if found := _INSTALLED.match(path):
            owner = self.of_module(".".join(filter(None, found.groups())))
            if found[1] == "nvidia":
                return next(iter(self.of_library(path.rpartition("/")[2])), None)
            return None if owner == "google" else owner  # Many distributions share these two folders.
        if _STANDARD.search(path):
            return PYTHON
        # People shorten a path to the part from the package on.
        if (first := path.removeprefix(".../").partition("/")[0]) != path and versions.normalize(first) in self.known:
            return versions.normalize(first)
        # In a source checkout, the package's folder follows the project's.
        folders = [one for one in path.split("/")[:-1] if one.isidentifier() and one.startswith(engines.NAMES)]
        plugins = [one for one in folders if versions.normalize(one) in self.known or one == folders[0]]
        return versions.normalize(plugins[-1]) if plugins else None

    def of_library(self, library: str) -> list[str]:
        """The wheels in which torch's releases get a CUDA library. Only the one for this torch, if that is known."""
        ctx, stem = self._ctx, library.removeprefix("lib").partition(".")[0].partition("_")[0].lower()
        pattern = re.compile(rf"nvidia-(?:cuda-)?{re.escape(stem)}(?:-cu\d+)?(?![\w-])")
        own = ctx.release(ctx.engine.framework[0])
        releases = [own] if own else ctx.matrix.releases.all(ctx.engine.framework[0])[::-1]
        wanted = [*ctx.snapshot.packages, *(line for release in releases for line in release.requires)]
        return list(dict.fromkeys(found[0] for line in wanted if (found := pattern.match(line))))[:2]

    def in_frames(self, frames: list[Frame]) -> list[str]:
        """Whose code the error passed through, innermost first, apart from Python's and the user's."""
        found = (self.of_path(frame.file) for frame in reversed(frames) if not _only_calls(frame))
        return list(dict.fromkeys(one for one in found if one and one != PYTHON))

    def of_error(self, raised: Raised) -> list[str]:
        """Whose code raised an error. Without frames, the module of its class may still say so."""
        module = raised.error.partition(":")[0].rpartition(".")[0]
        is_messenger = raised.is_echo or module.startswith("pydantic")
        owner = self.of_module(module) if module and not is_messenger else None
        # An exception of C++ is in the namespace of its library, which is often the name of the module too.
        space = thrown[1].split("::") if (thrown := _THROWN.search(raised.error)) else []
        throwers = (self.of_module(name) for name in ("_".join(space[:2]), *space[:1]) if name)
        thrower = [one for one in throwers if one in self.known][:1]
        return [*thrower, *(self.in_frames(raised.frames) or ([owner] if owner and owner in self.known else []))]

    def plugins(self) -> list[str]:
        """The engine's plugins that the text lists, as far as their names show it."""
        listed = (name for name, package in self._ctx.snapshot.packages.items() if not package.provides)
        return [name for name in listed if name.startswith(f"{self.engine}-") and not name.endswith(_NO_PLUGINS)]

    def callers(self) -> list[str]:
        """What may have imported the engine, when no frame shows it."""
        listed, tracked = self._ctx.snapshot.packages, {*self.stock, *self._ctx.matrix.releases.names()}
        others = [name for name in listed if name not in tracked and not _TOOL.match(name)]
        return (self.plugins() or (others if len(listed) <= _SHORT_LIST else []))[:2]

    def named(self, message: str) -> list[str]:
        """The distributions that a message names outside its paths, in its order."""
        text = re.sub(r"(?i)\bflash.?attention(?= version)", "flash-attn", re.sub(r"\S*/\S*", " ", message))
        wanted = map(versions.normalize, re.findall(r"pip3? install (?:-\S+ )*[\"']?([A-Za-z][\w-]*)", text))
        words = map(versions.normalize, re.findall(r"(?<![\w.=-])[A-Za-z][\w-]+", text))
        known = (one for one in words if one in self.known and one not in PLAIN_WORDS)
        compared = map(versions.normalize, re.findall(r"(?<![\w.-])([A-Za-z][\w-]+)(?:[<>!=]=|<)\d+\.\d", text))
        return list(dict.fromkeys([*compared, *known, *wanted]))

    def _is_started_with(self, name: str | None) -> bool:
        return bool(name and self._ctx.start_ups.started_with(name))


def _only_calls(frame: Frame) -> bool:
    return frame.function != "<module>" and frame.file.endswith(_CALLERS)
