"""What a kernel that is compiled at start-up found lacking on the machine: a program, a header or a library."""

from __future__ import annotations

import re

from preflight.checks.logs.owners import Owners
from preflight.checks.logs.package_faults import Fault
from preflight.model.snapshot import Raised

_NO_PROGRAM = re.compile(
    r"(?:^FileNotFoundError:|\[Errno 2\]) .{0,60}: '(?:[^' ]*/bin/)?([\w+.-]+)'|sh: .{0,200}?([\w+.-]+): not found"
)
_NO_HEADER = re.compile(r"fatal error: '?([\w/.+-]+?)'?:? (?:No such file|file not found)")
_NO_LIBRARY = re.compile(r"cannot find -l(:?)([\w+.-]+)")


def find(owners: Owners, raised: Raised, beside: list[str]) -> Fault | None:
    """A compiler prints its own error ``beside`` the traceback, which only says that the compiler failed."""
    user = owners.in_frames(raised.frames)[:1]
    is_child = any(frame.file.endswith("/subprocess.py") for frame in raised.frames)
    is_build = is_child or re.search(r"CalledProcessError|(?i:ninja|building extension|compil)", raised.error)
    for line in [raised.error, *(beside if is_build else ())]:
        if found := _NO_HEADER.search(line):
            advice = f"Install the development package that has {found[1]}, or add its folder to CPATH."
            toolkit = ["nvcc"] if found[1].startswith(("cu", "nv")) else []
            return Fault([found[1], *toolkit, *user], f"the compiler cannot find the header {found[1]}", advice)
        if found := _NO_LIBRARY.search(line):
            library = found[2] if found[1] else f"lib{found[2]}.so"  # After a colon comes the file's whole name.
            advice = f"Add the folder of {library} to LIBRARY_PATH. The linker needs exactly that name."
            return Fault([library, "LIBRARY_PATH", *user], f"the linker cannot find {library}", advice)
        if is_build and (found := _NO_PROGRAM.search(line)):
            program = found[1] or found[2]
            advice = f"Install {program}, or add its folder to PATH. A virtualenv's is there only when it is active."
            return Fault([program, "PATH", *user], f"the program {program} cannot be found", advice)
    return None
