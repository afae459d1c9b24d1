"""What an error says of the installed packages: a module, a name or a library that is missing, or a damaged file."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import dropwhile, pairwise, takewhile
from typing import NamedTuple

from preflight.checks.context import Context
from preflight.checks.logs.owners import MODEL, PYTHON, Owners
from preflight.checks.logs.topics import OF_THE_MACHINE, topics_of
from preflight.checks.logs.wording import TORCH_SYMBOL
from preflight.model import versions
from preflight.model.snapshot import Raised

_NO_MODULE = re.compile(r"[Nn]o module named '?([\w.]*\w)'?(?:; '(\w+)' is not a package)?")
_NO_METADATA = re.compile(
    r"No package metadata was found for (?:The ')?([\w.-]*\w)|The '([\w.-]*\w)[^']*' distribution was"
)
_NO_NAME = re.compile(r"cannot import name '(\w+)' from (?:partially initialized module )?'([\w.]+)'")
_NO_ATTRIBUTE = re.compile(r"(?:module |(?='\w+\.))'([\w.]+)'(?: from '[^']+'| object)? has no attribute '?(\w+)")
_FILE = re.compile(r"[('](/[^()']+\.py)[)']")
_NO_LIBRARY = re.compile(
    r"([\w+.-]+\.so[\d.]*): cannot open shared object|(lib[\w+.-]+\.so)\S* not found in the system"
    r"|ImportError: (lib[\w+-]+\.so[\d.]*)$"
)
_UNLOADED = re.compile(r"Could not load this library: (\S+)")
_NO_SYMBOL = re.compile(r"(\S+\.so[\d.]*): undefined symbol: (\w+)")
_DAMAGED = re.compile(
    r"(/\S+): (?:file too short|invalid ELF header|cannot read file data)"
    r"|No such file or directory: '(\S+-packages/\S+)'"
)
_MISMATCH = re.compile(
    r"has no attribute|unexpected keyword argument|required (?:positional|keyword-only) argument"
    r"|positional arguments? but|^NameError|abstract class"
)
_TRANSFORMERS_CLASS = re.compile(
    r"\w(?:Config|Tokenizer(?:Fast)?|TokenizersBackend|Processor(?:Fast)?)'? (?:object )?has no"
)
_ABOUT_VERSIONS = re.compile(
    r"(?i)version|install|upgrade|requires? (?!sm|compute|a gpu)|required|compiled|incompatible|[<>=]=\d|^ImportError"
)
_OF_UNIX = ("resource", "fcntl", "pwd", "grp", "termios")  # in every Python but that of Windows


class Fault(NamedTuple):
    subjects: list[str]
    summary: str
    advice: str
    is_link: bool = False  # it is about a compiled file


def find(ctx: Context, owners: Owners, raised: Raised) -> Fault | None:
    """The explanations are tried in order of their evidence."""
    return _Inquiry(ctx, owners, raised).fault()


class _Inquiry:
    def __init__(self, ctx: Context, owners: Owners, raised: Raised) -> None:
        self._ctx, self._owners, self._raised, self._error = ctx, owners, raised, raised.error
        # `__getattr__` only says that a name is missing. Its caller is the one that wanted the name.
        frames = list(dropwhile(lambda frame: frame.function == "__getattr__", raised.frames[::-1]))[::-1]
        self._is_right_module = frames != raised.frames
        self._raisers = owners.in_frames(frames)
        self._user = self._raisers[0] if self._raisers else None
        # A package that no stock install has is a suspect wherever it stands in the traceback of an import.
        self._modules = [frame for frame in raised.frames if frame.function == "<module>"]
        self._imported = owners.in_frames(self._modules)
        inside = (
            takewhile(lambda name: name != owners.engine, self._imported) if owners.engine in self._imported else ()
        )
        self._added = [name for name in inside if name not in owners.stock][-1:]

    def fault(self) -> Fault | None:
        return (
            self._windows()
            or self._stray()
            or self._library()
            or self._symbol()
            or self._unloaded()
            or self._module()
            or self._name()
            or self._damage()
            or self._mismatch()
            or self._named()
            or self._import()
        )

    def _windows(self) -> Fault | None:
        """An installer there builds the engine without its compiled parts, and some modules do not exist there."""
        module, engine = (found[1] if (found := _NO_MODULE.search(self._error)) else ""), self._ctx.engine
        has_drive = any(re.match("[A-Za-z]:/", frame.file) for frame in self._raised.frames)
        if module not in _OF_UNIX and not (has_drive and module.startswith(("uvloop", f"{engine.name}._"))):
            return None
        summary = f"this launch runs on Windows, where {engine.title}'s own releases have no module {module}"
        return Fault([engine.name, "windows"], summary, f"Run {engine.title} under WSL or in a Linux container.")

    def _stray(self) -> Fault | None:
        """A script of the user's that was imported in place of a module with the same name."""
        absent, lacking = _NO_MODULE.search(self._error), self._lacking()
        if absent and absent[2]:
            return self._hides(f"{absent[2]}.py")
        imported = [inner.file for outer, inner in pairwise(self._modules) if self._owners.of_path(outer.file)]
        for path in [*_FILE.findall(self._error), *imported]:
            module = path.rpartition("/")[2].removesuffix(".py")
            is_taken = self._owners.of_module(module) == PYTHON or versions.normalize(module) in self._owners.stock
            # The error of an import gives the full name of the module, which shows whether the file is at the top.
            is_named = lacking is not None and lacking[0] == module
            if self._owners.of_path(path) is None and (is_named or (is_taken and path in imported)):
                return self._hides(path)
        return None

    def _hides(self, path: str) -> Fault:
        name = path.rpartition("/")[2]
        summary = f"{path} is imported in place of the module {name.removesuffix('.py')}"
        return Fault([name], summary, f"Rename {path}, or take its folder off the path.")

    def _module(self) -> Fault | None:
        if found := _NO_METADATA.search(self._error):
            name = versions.normalize(found[1] or found[2])
            return self._fault([name], f"{name} is not installed", self._install(name))
        if not (found := _NO_MODULE.search(self._error)):
            return None
        module = found[1]
        # `import google.protobuf` fails at its first word, which many distributions share.
        written = re.match(rf"(?:from|import) ({re.escape(module)}\.\w+)", self._raised.code)
        owner = self._owners.of_module(written[1] if written else module)
        if owner == PYTHON:
            advice = (
                f"Use a Python that has {module}, or a release of {self._user or 'the package'} that does without it."
            )
            return self._fault([PYTHON], f"this Python has no module {module}", advice)
        if owner == MODEL:
            return None  # transformers makes up these modules for a model's own code.
        is_whole = "." not in module or versions.normalize(module) == owner
        if not is_whole or owner == self._user or self._ctx.package(owner):
            return self._lacks(owner, f"the module {module}")
        if owner not in self._owners.known:
            advice = f"Install the distribution that provides the module {module}."
            return self._fault([owner], f"no installed package provides the module {module}", advice)
        return self._fault([owner], f"{owner} is not installed", self._install(owner))

    def _lacking(self) -> tuple[str, str] | None:
        name, attribute = _NO_NAME.search(self._error), _NO_ATTRIBUTE.search(self._error)
        return (name[2], name[1]) if name else (attribute[1], attribute[2]) if attribute else None

    def _name(self) -> Fault | None:
        if not (lacking := self._lacking()):
            return None
        module, name = lacking
        owner = self._owners.of_module(module)
        fault = self._lacks(owner, f"{module}.{name}")
        if "." in module or self._is_right_module or _FILE.search(self._error) or "unknown location" in self._error:
            return fault
        # Python does not say here which file it took for the module.
        script = f"{module}.py"
        rename = f"If you have a script named {script}, rename it."
        if owner == PYTHON:
            summary = f"{module} has no {name}, so a script hides Python's own module, or this Python does not fit"
            return Fault([script, *fault.subjects][:4], summary, f"{rename} Otherwise change Python's version.")
        return Fault([*fault.subjects[:3], script], fault.summary, f"{fault.advice} {rename}")

    def _lacks(self, owner: str, what: str) -> Fault:
        label, user = self._ctx.label, self._user
        if owner == user or "(unknown location)" in self._error:
            summary = f"{label(owner)} lacks {what}, so its files are damaged or come from different releases"
            advice = f"Reinstall {owner}, unless the working directory has a folder of that name, which would hide it."
            return self._fault([owner, *self._raisers[1:2]], summary, advice)
        summary = f"{label(owner)} lacks {what}" + (f", which {label(user)} needs" if user else "")
        # The engine, its framework and Python are rarely moved for the sake of another package.
        is_fixed = owner in (PYTHON, self._owners.engine, self._ctx.engine.framework[0])
        if is_fixed and not user and owner != PYTHON and (added := self._owners.callers()):
            advice = f"If {added[0]} asked for it, install a release of {added[0]} that is made for this {owner}."
            return self._fault([*added, owner], summary, advice)
        if user and user != self._owners.engine and is_fixed:
            return self._fault([user, owner], summary, f"Install a release of {user} that is made for this {owner}.")
        return self._fault([owner], summary, self._install(owner, "another release of "))

    def _library(self) -> Fault | None:
        if not (found := _NO_LIBRARY.search(self._error)):
            return None
        library = found[found.lastindex or 0]
        wheels = self._owners.of_library(library)
        source = f"Reinstall {' or '.join(wheels)}" if wheels else "Install the package that has it"
        advice = f"{source}, or add the folder of {library} to LD_LIBRARY_PATH."
        # The package whose file needs the library may be a build for another CUDA or another vendor.
        paths = (path for line in self._ctx.snapshot.log.standing for path in _UNLOADED.findall(line))
        needers = [*filter(None, map(self._owners.of_path, paths))][:1]
        advice += "".join(f" Or install a build of {name} that does not need it." for name in needers)
        subjects = [library, *needers, *(wheels or [*self._raisers[:1], "LD_LIBRARY_PATH"])]
        return self._fault(subjects, f"the library {library} cannot be found", advice)._replace(is_link=True)

    def _unloaded(self) -> Fault | None:
        """torch names the file that it could not load, and leaves the reason to another error."""
        owner = self._owners.of_path(found[1]) if (found := _UNLOADED.search(self._error)) else None
        if owner is None:
            return None
        advice = f"Install a build of {owner} for this torch and this vendor."
        return self._fault([owner, "torch"], f"a compiled file of {owner} cannot be loaded", advice)

    def _symbol(self) -> Fault | None:
        if not (found := _NO_SYMBOL.search(self._error)):
            return None
        file = found[1].rpartition("/")[2]
        # A shortened path begins with its package. A library outside the packages is known only by its name.
        top = found[1].partition("/")[0] or file
        named = file if top.startswith(("lib", "_", ".")) else self._owners.of_module(top)
        owner = self._owners.of_path(found[1]) or self._user or named
        if re.match(TORCH_SYMBOL, found[2]) and owner != "torch":
            advice = f"Install a build of {owner} for this torch, or the torch that it was built for."
            fault = self._fault([owner, "torch"], f"{owner} was compiled for another torch", advice)
        else:
            prefix = re.match(r"_*([a-z]*)", found[2])
            wheels = self._owners.of_library(prefix[1]) if prefix else []
            summary = f"{file} needs a symbol that the libraries which were loaded do not have"
            advice = f"Reinstall {(wheels or [owner])[0]}, and take other copies of its libraries off LD_LIBRARY_PATH."
            fault = self._fault([*wheels, owner, "LD_LIBRARY_PATH"], summary, advice)
        return fault._replace(is_link=True)

    def _damage(self) -> Fault | None:
        found, frames = _DAMAGED.search(self._error), self._raised.frames
        is_syntax = self._error.startswith(("SyntaxError", "IndentationError")) and frames
        path = (found[1] or found[2]) if found else frames[-1].file if is_syntax else ""
        owner = self._owners.of_path(path)
        if owner is None or owner == MODEL:
            return None
        doubt = ", or is written for a newer Python" if is_syntax else ""
        summary = f"{path.rpartition('-packages/')[2]} of {self._ctx.label(owner)} is damaged{doubt}"
        return Fault([owner, *([PYTHON] if doubt else [])], summary, f"Reinstall {owner}.")

    def _mismatch(self) -> Fault | None:
        """Code met an object or a signature that it did not expect. The message does not say whose that was."""
        engine, user = self._owners.engine, self._user
        if not _MISMATCH.search(self._error) or "'NoneType'" in self._error:
            return None
        is_plugin = user is not None and user != engine and user.startswith(engine)
        if user == MODEL or (_TRANSFORMERS_CLASS.search(self._error) and not is_plugin):
            summary = f"{self._ctx.label('transformers')} does not fit the code that loads this model"
            advice = self._install("transformers", "another release of ")
            if user in (None, engine):
                advice += f" If the model is newer than {self._ctx.engine_label}, upgrade {engine} instead."
            return self._fault(["transformers", MODEL, user or engine], summary, advice)
        if user is None or user == engine:
            return None
        others = [engine] if is_plugin else [*self._few_requirements(user), *self._raisers[1:2]]
        summary = f"{self._ctx.label(user)} does not fit the packages that it works with"
        return self._fault([user, *others], summary, self._install(user, "another release of "))

    def _few_requirements(self, name: str) -> list[str]:
        """What a package is built on, if the tables track so few of those that each is a suspect."""
        releases = self._ctx.matrix.releases
        release = self._ctx.release(name) or releases.get(name, releases.newest(name) or "")
        names = {re.split(r"[^\w-]", line)[0] for line in release.requires} if release else set()
        tracked = sorted(names & {*releases.names()}, reverse=True)
        return tracked if len(tracked) <= 2 else []

    def _named(self) -> Fault | None:
        named = self._owners.named(self._error.partition(": ")[2]) if _ABOUT_VERSIONS.search(self._error) else []
        named = sorted((name for name in named if name != self._owners.engine), key=lambda name: name == self._user)
        if not named:
            return None
        summary = f"{self._ctx.label(named[0])} is missing, or is not the version that the error asks for"
        if len(named) > 1:
            summary = f"{self._ctx.label(named[0])} does not fit {self._ctx.label(named[1])}"
        return self._fault(named[:3], summary, self._install(named[0], "a fitting release of "))

    def _import(self) -> Fault | None:
        """Another package raised the error while it was only being imported."""
        imported = self._imported
        if not imported or imported[0] in (self._owners.engine, MODEL) or OF_THE_MACHINE & {*topics_of(self._raised)}:
            return None
        summary = f"{self._ctx.label(imported[0])} fails as it is imported"
        subjects = [imported[0], *self._raisers[:1], *imported[1:2]]
        return self._fault(subjects, summary, self._install(imported[0], "another release of "))

    def _fault(self, first: Iterable[str], summary: str, advice: str) -> Fault:
        subjects = list(dict.fromkeys([*first, *self._raisers[:1]]))
        added = [name for name in self._added if name != MODEL and not name.startswith(self._owners.engine)]
        if added:
            advice += f" A stock install of {self._ctx.engine.title} starts without {added[0]}, so you may remove that."
            subjects = list(dict.fromkeys([*subjects[:3], *added]))
        return Fault(subjects[:4], summary, advice)

    def _install(self, name: str, which: str = "") -> str:
        """With a version that is known to work, or else the range that the engine declares."""
        ctx = self._ctx
        release, worked = ctx.release(ctx.engine.name), ctx.start_ups.started_with(name)
        declared = [
            line for line in (release.requires if release else ()) if re.match(rf"{re.escape(name)}[\[<>=!]", line)
        ]
        if worked and worked != ctx.version(name) and ctx.start_ups.is_own:
            return f"Install {name}=={worked}, with which {ctx.engine_label} was seen to start."
        wanted = f" {ctx.engine_label} requires {declared[0].partition(';')[0]}." if declared else ""
        return f"Install {which}{name}.{wanted}"
