"""Python's import system, over source that is followed instead of run."""

from __future__ import annotations

import ast
import importlib.util
import os
import re
import sys
import time
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

from preflight.model import deadline, versions
from preflight.model.start_up import FaultKind
from preflight.parsers import python_outline
from preflight.probes.imports import extensions, library
from preflight.probes.imports.finder import Location
from preflight.probes.imports.hooks import Hooks
from preflight.probes.imports.lazy import LazyPackages
from preflight.probes.imports.statements import Statements
from preflight.probes.imports.survey import Survey
from preflight.probes.imports.values import MAYBE, UNKNOWN, Cause, Defined, Library, Module, Raised, Scope

_USUAL_SECONDS = 60.0
_GLOBAL = re.compile(r"global ([\w, ]+)")
# Ways in which a module gets names that no statement of its own binds.
# A dictionary that is only asked with `get` gains none, and neither does a class's.
_BINDS_FREELY = re.compile(
    r"(?:globals\(\)|f_globals)(?!\.get\()|__globals__|locals\(|\bvars\(|exec\((?!\))|modules\["
    r"|global_enum|_convert_\(|__dict__(?<!\bcls\.__dict__)(?<!\bbase\.__dict__)(?!\.get\()"
)
_ACCESSORS = re.compile(r"\ndef __(?:getattr|dir)__\(.*?(?=\n[^\s#)]|\Z)", re.DOTALL)


class OutOfTime(Exception):
    pass


class Importer(Statements):
    def __init__(self, survey: Survey, numpy_errors: Mapping[str, str]) -> None:
        self._numpy_errors = numpy_errors
        self._end = time.monotonic() + deadline.current().share(_USUAL_SECONDS)
        self.installed, self.files = survey.installed, survey.files
        self.finder, self.records = survey.finder, survey.records
        self.modules: dict[str, Module] = {}
        self.chain: list[Module] = []
        self.possible: set[str] = set()  # top-level modules that are imported by code which may run
        self.seekers: dict[str, set[str]] = {}  # absent module -> the distributions that looked for it
        self.strays = survey.strays
        self._answers: dict[tuple[Module, str], Any] = {}  # of each module's `__getattr__`
        self._withdrawn: set[tuple[Any, str]] = set()
        self._lazy = LazyPackages(self.files, self.finder)
        self._hooks = Hooks(self.files, self.finder, self.records)

    @abstractmethod
    def is_withdrawn(self, getter: Defined, name: str) -> bool: ...

    def source(self, module: Module) -> str:
        return self.files.text(module.location.path)

    def owner(self, module: Module) -> str | None:
        return self.records.owner(module.location.path)

    def error(self, kind: type[BaseException], fault: FaultKind, message: str, wanted: str, path: str = "") -> Raised:
        return Raised(kind, Cause(fault, f"{kind.__name__}: {message}", wanted, tuple(self.chain), path))

    def load(self, name: str) -> Module:
        """Import a module and its parents. Raises Raised when that certainly fails."""
        parent_name, _, last = name.rpartition(".")
        parent = self.load(parent_name) if parent_name else None
        if (module := self.modules.get(name)) is None:
            location = self.locate(last, parent)
            if location is None:
                self.seekers.setdefault(name, set()).update(filter(None, map(self.owner, self.chain[-1:])))
                raise self._absent(name, parent)
            module = self.modules[name] = Module(name, location, stray=name in self.strays)
            self._execute(module)
            if parent is not None and module.failure is None:
                parent.names[last] = module
        if module.failure is not None and not module.running:
            raise module.failure.again()
        self.blind += module.location.kind == "unreadable" and not (parent.opaque if parent else self._is_own(module))
        return module

    def locate(self, last: str, parent: Module | None) -> Location | None:
        """None when the module is certainly not there."""
        if parent is None:
            found = self.finder.top_level(last)
            if (found is None or found.kind == "namespace") and (source := self.installed.module(last)):
                return self.finder.find(last, [os.path.dirname(source)])  # An editable install.
        elif parent.location.folders:
            found = self.finder.find(last, parent.location.folders)
        else:
            return None if parent.stray else Location("unreadable")
        is_hidden = parent is not None and parent.opaque and parent.location.kind != "source"
        if found is None and (is_hidden or self._hooks.may_supply(last, parent)) and not self.lost(last, parent):
            return Location("unreadable")
        return found

    def run_import(self, node: ast.Import | ast.ImportFrom, scope: Scope) -> None:
        if isinstance(node, ast.Import):
            for alias in node.names:
                module = self.load(alias.name)
                bound = module if alias.asname else self.modules[module.top]
                self.bind_name(alias.asname or module.top, bound, scope)
            return
        if node.module == "__future__":
            scope.module.postponed |= any(alias.name == "annotations" for alias in node.names)
        if (name := absolute(node.module or "", node.level, scope.module.package)) is None:
            self.skip([node], scope)
            return
        module = self.load(name)
        for alias in node.names:
            if alias.name == "*":
                self._star(module, scope)
            else:
                self.bind_name(alias.asname or alias.name, self._from(module, alias.name, scope), scope)

    def may_import(self, node: ast.Import | ast.ImportFrom, scope: Scope) -> None:
        if isinstance(node, ast.Import):
            self.possible.update(alias.name.partition(".")[0] for alias in node.names)
            return
        scope.module.open |= node.names[0].name == "*"
        if node.module and not node.level:
            self.possible.add(node.module.partition(".")[0])

    def member(self, module: Module, name: str, scope: Scope) -> Any:
        """An attribute of a module. MAYBE when we did not see one of that name."""
        dotted = f"{module.name}.{name}"
        if self._is_own(module) or (not module.stray and dotted in library.MODELLED):
            return self.attribute(Library(module.name), name, scope)
        if name in module.names:
            return self.global_value(module, name)
        if module.running or name.startswith("__"):
            return MAYBE
        if module.replaced:
            return self._from_lazy(module, name)
        if isinstance(getter := module.names.get("__getattr__"), Defined):
            if (module, name) not in self._answers:
                self._answers[module, name] = self._ask(getter, name, scope)
            return self._answers[module, name]
        return UNKNOWN if "__getattr__" in module.names else MAYBE

    def _is_own(self, module: Module) -> bool:
        """Whether it is Python's own: in the standard library's folder, or built into the interpreter as `sys` is."""
        is_built_in = module.location.kind == "unreadable" and module.name in sys.builtin_module_names
        return not module.stray and (is_built_in or self.finder.is_stdlib(module.location))

    def _ask(self, getter: Defined, name: str, scope: Scope) -> Any:
        if self.is_withdrawn(getter, name):
            self._withdrawn.add((getter, name))
            return MAYBE
        try:
            return self.call(getter, [name], {}, scope)
        except Raised as raised:
            if raised.kind is AttributeError:
                return MAYBE
            # An open module may have the name already, and then Python would not ask.
            if self._is_open(getter.scope.module) and not any(cause.wanted for cause in raised.causes):
                return UNKNOWN
            raise

    def lacks(self, module: Module, name: str) -> bool:
        """Whether a module certainly has no such name, given that ``member`` found none."""
        if module.running or module.opaque or name in module.names or name in module.volatile:
            return False
        if module.replaced:
            return self._lazy.lacks(module, name)
        if (module.names.get("__getattr__"), name) in self._withdrawn:
            return True
        is_dunder = name.startswith("__") and name != "__version__"
        if is_dunder or self._is_open(module):
            return False
        # The outline is made at a glance, so it could have passed over a definition.
        return re.search(rf"\n(?:def |class )?{name}\b", self.source(module)) is None

    def missing_name(self, module: Module, name: str, kind: type[Exception], message: str) -> Raised:
        path = module.location.path
        if module.stray:
            return self.error(kind, "stray", message, self.strays[module.name])
        lost = self.lost(name, module) or self.lost("__init__", module, itself=True)
        if damaged := lost or (path if self.records.is_short(path) else None):
            return self.error(kind, "file", message, damaged, damaged)
        return self.error(kind, "name", message, f"{module.name}.{name}", path)

    def _from(self, module: Module, name: str, scope: Scope) -> Any:
        value = self.attribute(module, name, scope) if name == "__version__" else MAYBE
        is_submodule = module.location.folders and self.finder.find(name, module.location.folders)
        if value is MAYBE and (name in module.names or not is_submodule):
            value = self.member(module, name, scope)
        if isinstance(value, Library):
            self.blind += value.name not in library.MODELLED
        if value is not MAYBE:
            return value
        if is_submodule and name not in module.names and not (module.running or self._is_open(module)):
            return self.load(f"{module.name}.{name}")
        if is_submodule:
            return self._submodule_or_name(module, name)
        if self.lacks(module, name) or (self.lost(name, module) and not self._may_bind(module, name)):
            raise self.missing_name(module, name, ImportError, f"cannot import name '{name}' from '{module.name}'")
        self.blind += 1
        return UNKNOWN

    def _submodule_or_name(self, module: Module, name: str) -> Any:
        """The package may have bound this name to something else, in which case the submodule is not imported."""
        if not self._may_bind(module, name):
            return self.load(f"{module.name}.{name}")
        self.blind += 1
        return UNKNOWN

    def _may_bind(self, module: Module, name: str) -> bool:
        return (
            name in module.names or name in module.volatile or (module.opaque and module.location.kind != "namespace")
        )

    def _from_lazy(self, package: Module, name: str) -> Any:
        if (home := self._lazy.home(package, name)) is None:
            return MAYBE
        depth = len(self.chain)
        try:
            found = self.load(home)
        except Raised as raised:
            # In place of a module of its own whose optional packages are absent, the package may hand out a stand-in.
            own = (all(one.top == package.top for one in cause.chain[depth:]) for cause in raised.causes)
            if not raised.causes or any(
                cause.kind == "module" and is_own for cause, is_own in zip(raised.causes, own, strict=True)
            ):
                return UNKNOWN
            raise
        if found.replaced and found is not package:
            self._from_lazy(found, name)
        return self.global_value(found, name) if name in found.names else UNKNOWN

    def _star(self, module: Module, scope: Scope) -> None:
        listed = self.global_value(module, "__all__") if "__all__" in module.names else None
        for name in list(module.names):
            if name.startswith("__") and name.endswith("__") and name != "__version__":
                continue
            certain = name in listed if isinstance(listed, (list, tuple)) else listed is None and name[0] != "_"
            if certain and name not in module.volatile:
                value = module.names[name]
                scope.names[name] = UNKNOWN if isinstance(value, (list, dict, set)) else value
            elif not isinstance(listed, (list, tuple)) and scope.names.get(name) is not module.names[name]:
                scope.names[name] = UNKNOWN if name in scope.names else MAYBE
        scope.module.open |= module.running or "__getattr__" in module.names or self._is_open(module)

    def _is_open(self, module: Module) -> bool:
        if module.opaque or module.open or module.replaced:
            return True
        if module.binds_freely is None:
            text = self.source(module) if module.location.kind == "source" else ""
            module.binds_freely = _BINDS_FREELY.search(_ACCESSORS.sub("", text)) is not None
        return module.binds_freely

    def _execute(self, module: Module) -> None:
        if time.monotonic() > self._end:
            raise OutOfTime
        blind, fuel = self.blind, self.fuel
        self.chain.append(module)
        module.running = True
        try:
            if module.location.kind == "compiled":
                self._check_extension(module)
            elif module.location.kind != "namespace":
                self._follow(module)
        except Raised as raised:
            module.failure = raised.again()
        finally:
            module.running = False
            self.chain.pop()
            self.blind, self.fuel = blind, fuel

    def _follow(self, module: Module) -> None:
        path = module.location.path
        # The standard library is whole, so its source matters only when a stray file hides a part of it.
        if not path or (self.finder.is_stdlib(module.location) and not self.strays):
            module.opaque = True
            return
        text, is_short = self.source(module), self.records.is_short(path)
        statements = python_outline.outline(text)
        # Source that this Python cannot parse may be fine for a later one, so only a file that was cut is at fault.
        if is_short and python_outline.parse(text) is None:
            raise self.error(SyntaxError, "file", f"{os.path.basename(path)} ends in the middle", path, path)
        if statements is None or (not text and not is_short and self.files.size(path) != 0):
            module.opaque = True
            return
        self._hooks.note(module, text)
        module.volatile = frozenset(name for names in _GLOBAL.findall(text) for name in re.findall(r"\w+", names))
        module.postponed = self.finder.python >= (3, 14)
        module.names.update(__name__=module.name, __package__=module.package)
        scope = Scope(module, module.names)
        for statement in statements:
            try:
                self.block([statement], scope)
            except Raised as raised:
                # Python stops here. Going on finds the faults that mending this one would only uncover.
                module.failure = module.failure.then(raised) if module.failure else raised.again()
                self.skip([statement], scope)
                if not any(cause.wanted for cause in raised.causes):
                    break

    def _check_extension(self, module: Module) -> None:
        module.opaque = True
        path, owner, numpy = module.location.path, self.owner(module), self.installed.packages.get("numpy")
        if self.records.is_short(path) and extensions.is_cut(self.files, path):
            raise self.error(ImportError, "file", f"{os.path.basename(path)}: file too short", path, path)
        requires = " ".join(self.installed.packages[owner].requires or ()) if owner else ""
        if numpy is None or "numpy" not in requires or not versions.parse(numpy.version):
            return
        if needed := extensions.numpy_needed(self.files, path, numpy.version):
            message = f"{module.name} was compiled for numpy{needed}, and cannot load with numpy {numpy.version}"
            kind = library.exception(library.builtin(self._numpy_errors.get(owner or "", "ImportError")))
            raise self.error(kind or ImportError, "numpy-abi", message, needed)

    def _absent(self, name: str, parent: Module | None) -> Raised:
        message = f"No module named '{name}'"
        if parent is not None and parent.stray:
            return self.error(ModuleNotFoundError, "stray", message, self.strays[parent.name])
        if lost := self.lost(name.rpartition(".")[2], parent):
            return self.error(ModuleNotFoundError, "file", message, lost, lost)
        is_part = parent is not None and parent.location.kind != "namespace"
        path = parent.location.path if parent and is_part else ""
        return self.error(ModuleNotFoundError, "name" if is_part else "module", message, name, path)

    def lost(self, last: str, parent: Module | None, itself: bool = False) -> str | None:
        """The file that a RECORD lists for this module, if that file is gone."""
        folders = parent.location.folders if parent else self.finder.own
        return next(
            filter(None, (self.records.lost(folder if itself else f"{folder}/{last}") for folder in folders)), None
        )


def absolute(name: str, level: int, package: str) -> str | None:
    try:
        return importlib.util.resolve_name("." * level + name, package) or None
    except ImportError:
        return None
