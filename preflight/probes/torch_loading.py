"""The NVIDIA libraries that torch loads by their full path when it is imported, whatever the library path says."""

from __future__ import annotations

import fnmatch
import os
import re

from preflight.model import versions
from preflight.probes.loader import Loader
from preflight.probes.root import Root

_PATTERN = r'"(lib[\w-]+\.so\.\*\[0-9\])"'


def wheel_folders(root: Root, path: list[str], build: str | None) -> list[str]:
    """Where torch looks for NVIDIA's wheels: along the whole of ``sys.path``."""
    own = f"cu{versions.numbers((build or '')[2:])[0]}" if (build or "").startswith("cu1") else None
    return [
        os.path.join(folder, "nvidia", name, "lib")
        for folder in (path if own else ())
        for name in sorted(root.names(os.path.join(folder, "nvidia")))
        # From CUDA 13 the runtime is in the folder of its generation, and torch loads no other.
        if name == own or not (re.fullmatch(r"cu\d+", name) or (name == "cuda_runtime" and own not in ("cu11", "cu12")))
    ]


def preloaded(global_deps: str, loader: Loader) -> list[str]:
    """The files that torch loads right after ``libtorch_global_deps.so``, as its own ``__init__.py`` lists them.

    Up to 2.5 there are none. From 2.6 they are nvrtc and nvJitLink, and from 2.10 every library that torch needs.
    """
    root = loader.root
    source = root.head(os.path.join(os.path.dirname(global_deps), "../__init__.py"), 1 << 20).decode("utf-8", "replace")
    if re.search(r"\n +_preload_cuda_deps\((?:required=False)?\)", source):
        patterns = re.findall(rf'\n +\("\w+", {_PATTERN}\),', source)
    else:
        patterns = re.findall(rf'\n +_preload_cuda_deps\("\w+", {_PATTERN}\)', source)
    files: dict[str, str] = {}
    for folder in loader.fallback:
        for name in sorted(root.names(folder)):
            files.setdefault(name, os.path.join(folder, name))
    return [files[name] for pattern in patterns for name in fnmatch.filter(files, pattern)[:1]]
