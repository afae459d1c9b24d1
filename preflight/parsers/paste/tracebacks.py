"""The tracebacks in a log, each with the errors that it was chained to, however the workers' lines are mixed."""

from __future__ import annotations

import builtins
import re
from collections import deque
from dataclasses import dataclass, field

from preflight import engines
from preflight.model.snapshot import Frame, Raised
from preflight.parsers.paste.log_lines import Printed

_FRAME = re.compile(r'File "([^"]{1,500})"(?:, line ?[\d.]+|(?<=\.py"))(?:, in (\S{1,100}))?')
# As IPython, Colab and rich write a frame. A notebook makes a link of the path.
_OTHER_FRAME = re.compile(r"(?:File )?\[?([~/][^\s:\]]{1,500}\.py)(?::\d+)?(?:\]\(\S*\))?,? in (?:\w+\.)*([\w<>]+)")
_TEST_FRAME = re.compile(r"([\w./-]{1,500}\.py):\d+: in ([\w<>]+)$")  # pytest's, which puts an E before the error
_EXCEPTION = re.compile(r"((?:[\w<>]{1,60}\.){0,9})(_?[A-Za-z]\w{1,80})(?:\(\w{1,80}\))?(?::(?: |$)|$)")
_ERROR_NAME = re.compile(r"\w(?:Error|Exception)$|^NVMLError_|^ServerClosed$")
_ERROR_MODULES = (".exc.", ".errors.", ".exceptions.")
# People put a label or code marks before an error that they quote.
_LABEL = re.compile(
    r"(?:- )?(?:E {3,}|[*`]{0,2}(?i:error|exception)[*`]{0,2}: ?[*`]{0,3} ?|[*`]{1,2})(?=[\w.]+(?:Error|Exception): )"
)
_ORDINARY = re.compile(r"\b(?:INFO|WARNING|DEBUG)\b")
_PROGRAMS = "|".join(re.escape(engine.name) for engine in engines.ALL)
# What a shell, the loader, an argument parser or a container runtime prints when a process dies without a traceback.
_DEATH = re.compile(
    r"(?:\S{1,200}: line \d+: +\d+ )?(?:Segmentation fault|Illegal instruction|Bus error|Aborted|Killed"
    r"|Floating point exception)(?:$| {2,}| ?\(core dumped\))"
    r"|Fatal Python error: |terminate called after throwing|LLVM ERROR: |!+ Segfault encountered|Reason: +OOMKilled"
    rf"|(?:(?:{_PROGRAMS})(?: \w+)?|[\w.]{{1,60}}\.py|python[\d.]* -m [\w.]{{1,100}})(?: serve)?: ?error: ?"
    r"|\S{0,200}python[\d.]*: (?:No module named|Error while finding module|symbol lookup error|error while loading)"
    rf"|(?:\S{{1,200}}: (?:line )?(?:\d+: )?)(?:exec: )?(?:{_PROGRAMS}): (?:(?:command )?not found|Permission denied)"
    rf"|\S{{0,200}}(?:{_PROGRAMS}): \S{{1,200}}python[\d.]*: (?:bad interpreter|Permission denied|No such file)"
    r"|(?:docker: )?Error response from daemon: |exec \S{1,200}: exec format error"
    r"|Error: failed to (?:create|start) container|\S{1,100} exited with code 13[2459]$"
    r"|(?:CUDA|HIP) error: [a-z]"  # torch's message, which people often quote without its class
)
# What native code prints, and messages that people quote without their class. Inside a traceback they are its text.
_ALONE = re.compile(
    r"(?:Value error|Assertion failed), \S|(?:Failed: )?(?i:cuda|nccl) (?:driver )?(?:error|failure)[: ] ?[\w/'.]"
    r"|Memory access fault by GPU|(?:Error: )?(?:ptxas|nvcc) fatal *: |\S{1,300}:\d+: .{0,400}Assertion [`'].+ failed"
    r"|unrecognized arguments: -|(?:\w+\.)+\w+Error$|(?:AssertionError|SIG(?:ILL|SEGV|BUS))$"
    r"|what\(\): |Search for `(?:cuda|hip)Error\w"
)
_CODE = re.compile(r"assert |if .*:$|return |[a-z_][\w.]* = ")  # a line that was quoted without its frame
_CAUSE, _CONTEXT = "The above exception was the direct cause", "During handling of the above exception"
_NOT_A_MESSAGE = ("$ ", "#", "Traceback (", "Exception ignored", "Process ", "During handling", "The above exception")
_REQUEST = re.compile(
    "|".join(
        [
            r"uvicorn/protocols/|starlette/middleware/(?:exceptions|cors)|openai/_base_client",
            "Exception in ASGI application",
        ]
        + [pattern for engine in engines.ALL for pattern in engine.log.request]
    )
)
_MOST_FRAMES, _MOST_CHAINED, _MOST_PROCESSES, _MOST_STRAY_LINES, _MOST_MESSAGE_LINES = 80, 8, 64, 12, 12
_LONGEST_MESSAGE = 1000


@dataclass
class Trace:
    """One traceback, or one error that stands alone."""

    chain: list[Raised] = field(default_factory=list)  # the likeliest root first
    heading: str = ""  # the line before it
    is_logged: bool = False
    is_request: bool = False


@dataclass
class _Process:
    """How far one process has come in printing a traceback."""

    trace: Trace | None = None
    frames: deque[Frame] | None = None  # None outside a traceback
    code: str = ""
    since: int = 0  # lines since the last frame, or since the error
    link: str = ""  # how the next traceback belongs to the last
    message: Raised | None = None  # the error whose text may go on
    is_long: bool = False  # its text begins on the next line, and may have empty ones
    previous: str = ""


class Tracebacks:
    def __init__(self) -> None:
        self._processes: dict[str, _Process] = {}
        self._last = _Process()

    def read(self, line: Printed) -> Trace | None:
        """The trace that this line gives its first error. Later lines may still add to it."""
        if line.process not in self._processes and len(self._processes) >= _MOST_PROCESSES:
            del self._processes[next(iter(self._processes))]
        process = self._processes.setdefault(line.process, _Process())
        # People cut the prefix from some lines, and a terminal leaves it off the rest of a long one.
        if not line.process and process.frames is None and (self._last.frames is not None or self._last.message):
            process = self._last
        self._last = process
        found = self._read(process, line)
        process.previous = line.text[:200] or process.previous
        return found

    def interrupt(self) -> None:
        """An ordinary log line has come, so the last error's text has ended."""
        self._last.message = None

    def _read(self, process: _Process, line: Printed) -> Trace | None:
        line = line._replace(text=line.text[label.end() :].rstrip("`*")) if (label := _LABEL.match(line.text)) else line
        text = line.text
        process.since += bool(text)
        frame = _FRAME.match(text) or _OTHER_FRAME.match(text) or _TEST_FRAME.match(text)
        if frame or "Traceback (most recent call" in text[:50]:
            trace = self._open(process, line) if process.frames is None or not frame else process.trace
            process.since = 0
            if frame and trace and process.frames is not None and not frame[1].startswith("<frozen"):
                process.frames.append(Frame(frame[1].replace("\\", "/"), frame[2] or ""))
                process.code = ""
                trace.is_request |= bool(_REQUEST.search(f"{process.frames[-1].file} {frame[2]}"))
        elif text.startswith((_CAUSE, _CONTEXT)):
            process.link, process.message = text, None
        elif process.message and process.message.error.endswith(" raised:"):
            process.message.error = f"{process.message.error} {text}".strip()[:_LONGEST_MESSAGE]  # torch.compile's way
        elif _is_error(text, process) or _DEATH.match(text):
            return self._close(process, line)
        elif process.frames is not None:
            process.code = text[:200] if text and process.since == 1 else process.code
            process.frames = process.frames if process.since < _MOST_STRAY_LINES else None
        elif raised := process.message:
            has_ended = text.startswith(_NOT_A_MESSAGE + engines.NAMES) or not (text or process.is_long or line.process)
            if has_ended or _ORDINARY.search(text, 0, 100) or process.since > _MOST_MESSAGE_LINES:
                process.message = None
            else:
                raised.error = f"{raised.error} {text}".strip()[:_LONGEST_MESSAGE]
        elif _ALONE.match(text):
            return self._close(process, line)
        return None

    def _open(self, process: _Process, line: Printed) -> Trace:
        if not (process.link and process.trace):
            is_request = bool(_REQUEST.search(process.previous))
            process.trace, process.link = Trace([], process.previous, line.is_logged, is_request), ""
        process.frames, process.message, process.code = deque(maxlen=_MOST_FRAMES), None, ""
        return process.trace

    def _close(self, process: _Process, line: Printed) -> Trace | None:
        is_alone = process.frames is None or process.trace is None or _DEATH.match(line.text)
        if process.trace and process.message and process.since == 1 and not _DEATH.match(line.text):
            process.previous = process.trace.heading  # Errors that are printed in a row have one occasion.
        trace = self._open(process, line) if is_alone or process.trace is None else process.trace
        raised = Raised(line.text[:_LONGEST_MESSAGE], list(process.frames or ()), process.code)
        # A crash of native code has no frames, and what was printed last may show where it was.
        if is_alone and (_CODE.match(process.previous) or (_DEATH.match(line.text) and ".so" in process.previous)):
            raised.code = process.previous
        trace.is_request |= bool(_REQUEST.search(raised.error))
        # An error that was being handled is often an expected one, so the next one comes before it.
        if len(trace.chain) < _MOST_CHAINED:
            trace.chain.insert(0 if process.link.startswith(_CONTEXT) else len(trace.chain), raised)
        process.frames, process.link, process.message, process.since = None, "", raised, 0
        process.is_long = raised.error.endswith(":") or " validation error" in raised.error
        return trace if len(trace.chain) == 1 else None


def _is_error(text: str, process: _Process) -> bool:
    """Within a traceback, any class may be the error. Outside one, only a name that says so, with a message."""
    found = _EXCEPTION.match(text)
    if found is None or found[2].endswith("Warning"):
        return False
    if process.frames is None and not process.link:
        is_named = _ERROR_NAME.search(found[2]) or (found[1].endswith(_ERROR_MODULES) and found[2][0].isupper())
        # A name and a colon alone may be a key in a file of settings.
        goes_on = text.endswith(":") and (found[1] or hasattr(builtins, found[2]))
        return bool(is_named and (text[found.end() :] or goes_on))
    is_class = found[2].lstrip("_")[0].isupper() and not found[2].isupper()
    is_built_in = hasattr(builtins, found[2]) and found[2] not in ("None", "True", "False")
    is_qualified = found[1] and ":" in text and (is_class or found[2] in ("error", "gaierror", "timeout"))
    return bool(_ERROR_NAME.search(found[2]) or (is_class and is_built_in) or is_qualified)
