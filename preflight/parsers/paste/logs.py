"""An engine's log: its version, its settings, its memory figures and its errors. Each line is seen once and dropped."""

from __future__ import annotations

import re
from collections import deque

from preflight import engines
from preflight.model.hardware import GIB
from preflight.model.scrub import scrub_output
from preflight.model.snapshot import Log
from preflight.parsers.paste.crashes import Crashes
from preflight.parsers.paste.ledger import Ledger, Line, Trust
from preflight.parsers.paste.packages import VERSION

_LEVEL = re.compile(
    r"\b(INFO|WARNING|ERROR|DEBUG|CRITICAL)(?: \d\d-\d\d \d\d:|: {2,}| +\d{4}-\d\d-\d\d| +\[|:[\w.]+:|\])"
    r"|\] (INFO|WARNING|ERROR)\b|\d (INFO|WARNING|ERROR|DEBUG) "
)
PREFIX = re.compile(r"(?:\([\w -]{0,40}pid=\d{1,9}[^()]{0,40}\) {0,2}|\[rank\d{1,4}\]: ?){1,3}")
# A log collector or a supervisor gives each line that it passes on a level of its own.
_CARRIER = re.compile(
    r"[^'\"]{0,80}?\bINFO\b[^'\"]{0,120}?(?=(?:\([\w -]{0,40}pid=\d{1,9}\) )?ERROR \d\d-\d\d \d\d:)"
    r"|INFO \d{4}-\d\d-\d\dT[\d:.]{8,18}Z (?=.*(?:Traceback \(|File \"|(?:Error|Exception)\b)|  )"
)

_AFTER_LEVEL = re.compile(r"(?:ERROR|CRITICAL) \d\d-\d\d [\d:.]{8,12} (?:\[[^\]]{0,80}\]|[\w.]{1,60}:\d{1,6}\]) ?")
_ERROR = re.compile(
    r"(?:Error|Exception)\b|ERROR:| fatal\b|[Ee]rror[:,] |error \d|what\(\):|undefined symbol|Aborted"
    r"|Segmentation fault"
    r"|Bus error|_STATUS_"
    r"|ServerClosed|not supported|too old|[Ff]ailed to|failed$|failed with"
    r"|out of memory|\bOOM\b|Illegal instruction|not found \("
    r"|cannot find -l|sh: .{1,200}: not found"
    r"|[Aa]ssertion|access fault|invalid (?:argument|usage)|[Uu]nsupported|(?:does not|doesn't|only) support"
    r"|CUDA initialization: |not compatible|does not match| must (?:be|have) "
    r"|\b[Cc]annot |[Nn]o module named| not (?:available|divisible)|has no attribute"
    r"|^(?:Invalid|Unknown|Unrecognized|Unexpected|Unable to|Could not) [a-z]"
)
# What a line without a level says when it is an error, or a part of a traceback.
_GRAVE = re.compile(r'\s|File "|During handling|The above exception|.*?(?:Traceback \(|(?:Error|Exception)\b)')
_SOURCE_LINE = ("assert ", "raise ", "except ", 'File "', "#", "return ", "^", "echo ", "grep ")
_NO_MESSAGE = (*_SOURCE_LINE, '"', "'", 'f"')  # a string in the code may be the message that it did not raise
_ASSERTION = re.compile(r"(?:-+> ?\d+ +)?assert (\S.*)")
# A text that ends with such a short line ends with an error, unless a person or a field of a report is speaking.
_LAST_WORDS = re.compile(
    r"(?=.{12,300}$)[^:|]*(?:not (?:supported|divisible|implemented)|failed to|does not match|[Uu]nsupported"
    r"|[Aa]ssertion)[^?]*"
)
_IN_PERSON = re.compile(r"(?i)\b(?:I|we|my|our|you|but|so|if|when|because|works?|since)\b")
_SETTING = re.compile(r"(?<![\w.-])'?(\w{1,40})(?:=|': )['\"]?([\w./-]{1,200})['\"]?[,})]")
_SHARED_SETTINGS = (
    "model", "model_tag", "tensor_parallel_size", "pipeline_parallel_size", "data_parallel_size", "max_model_len",
    "max_seq_len", "gpu_memory_utilization", "dtype", "quantization", "enforce_eager", "trust_remote_code",
    "kv_cache_dtype", "cpu_offload_gb", "distributed_executor_backend", "enable_expert_parallel", "nnodes",
)  # fmt: skip
_STAMPS = [(engine, re.compile(engine.log.stamp)) for engine in engines.ALL if engine.log.stamp]
_OWN_FRAME = re.compile(rf'File "[^"]{{0,400}}(?<![\w.-])({"|".join(engines.NAMES)})/[\w/]+\.py')
_VERSIONS = {
    engine.name: re.compile(rf"(?:{'|'.join(engine.log.before_version)})({VERSION})")
    for engine in engines.ALL
    if engine.log.before_version
}
_FIGURES = [(name, re.compile(pattern)) for engine in engines.ALL for name, pattern in engine.log.figures.items()]
_UNKNOWN_VARIABLES = [re.compile(engine.log.unknown_variable) for engine in engines.ALL if engine.log.unknown_variable]
# All but the engines' own are uvicorn's.
_SERVED = (
    "Application startup complete",
    *(f'{path} HTTP/1.1" 200' for path in ("completions", "embeddings", "responses", "messages", "rerank", "score")),
    *(sign for engine in engines.ALL for sign in engine.log.served),
)
# A log can have millions of lines. Those with none of these words are examined only for errors.
_OF_INTEREST = re.compile(
    r'version|ngine|took|KV cache|_size|Unknown |platform|complet|throughput|args|max model len|" 200|Processed '
    r"|fired|usage="
)
_FINISHED = tuple(sign for engine in engines.ALL for sign in engine.log.finished)
_STALLS = tuple(sign for engine in engines.ALL for sign in engine.log.stalls)
_NO_CUDA = "UserWarning: CUDA initialization: "
_MOST_ERRORS = 200
_MOST_REMARKS, _LONGEST_REMARK = 300, 600


def uncarried(text: str) -> str:
    """Without the level that hides an error inside an ordinary line."""
    found = _CARRIER.match(text) if "INFO" in text and ("ERROR " in text or text.startswith("INFO 2")) else None
    return text[found.end() :] if found else text


def _message(text: str) -> str:
    found = _AFTER_LEVEL.search(text, 0, 200)
    return text[found.end() if found else 0 :].strip()


class LogReader:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.log = Log()
        self.words: set[str] = set()
        self.engine: str | None = None  # the one that announced its launch
        self.framed: str | None = None  # the one whose code a traceback passed through first
        self._errors: dict[str, bool] = {}  # each with whether a server came up after it
        self._crashes = Crashes()
        self._banners: set[str] = set()
        self._has_own_lines = False  # with a worker's prefix, or with an engine's sign of work
        self._last = ""  # the last line that a logger wrote
        self._remarks: deque[str] = deque(maxlen=_MOST_REMARKS)  # the last lines that may quote an error

    @property
    def shows_engine(self) -> bool:
        return bool(self.engine or self.framed or self._has_own_lines or self._crashes.has_died)

    def level(self, text: str) -> str | None:
        """The level of a line, also where the engine's logger prints none. None if no logger wrote it."""
        if found := _LEVEL.search(text, 0, 160):
            return found[found.lastindex or 1]
        for engine, stamp in _STAMPS if "] " in text[:160] else ():
            # Other programs put such a stamp before every line of a traceback.
            is_own = engine.name == self.engine or (engine.log.settings_line or "\n") in text[:200]
            if (found := stamp.search(text, 0, 160)) and (is_own or found[1]):
                said = text[found.end() : found.end() + 200]
                if any(sign in said for sign in engine.log.tolerated):
                    return "WARNING"
                return "ERROR" if _GRAVE.match(said) or any(sign in said for sign in engine.log.died) else "INFO"
        return None

    def read(self, line: Line, level: str | None, whole: str, has_errors: bool) -> None:
        """``whole`` is the line with its worker's prefix."""
        text = line.text
        self._last = text if level else self._last
        self._has_own_lines = self._has_own_lines or (" pid=" in whole and PREFIX.search(whole, 0, 200) is not None)
        # What an engine only warns of did not stop it.
        if has_errors and level in (None, "ERROR", "CRITICAL"):
            self._crashes.read(whole)
            if not self.framed and 'File "' in text and (frame := _OWN_FRAME.search(text)):
                self.framed = frame[1]
            uncommented = text.partition(" # ")[0]
            if _ERROR.search(uncommented):
                self._error(text)
            self._remarks.append(uncommented[:_LONGEST_REMARK])
        else:
            self._crashes.went_on(is_progress=level == "INFO")
        if not _OF_INTEREST.search(text):
            return
        # A sentence may quote such a line to say that it never came, so it counts only with its level before it.
        said = text.partition("INFO")[2] or (text if level == "INFO" else "")
        is_served = any(sign in said for sign in _SERVED)
        self._has_own_lines |= any(sign in said for engine in engines.ALL for sign in engine.log.served)
        if is_served or text.startswith(_FINISHED):
            self._came_up(is_start=_SERVED[0] in text)
        for name, banner in _VERSIONS.items():
            if found := banner.search(text):
                self.ledger.note("logged-version", found[1], line)
                self._banner(name, found[0].removesuffix(found[1]))
        for engine, _ in _STAMPS:
            if engine.log.settings_line and engine.log.settings_line in text[:200]:
                self._banner(engine.name, engine.log.settings_line)
        for name, pattern in _FIGURES:
            if found := pattern.search(text):
                size = int(float(found[1]) * GIB)
                self.log.figures[name] = (max if name == "weights" else min)(size, self.log.figures.get(name, size))
                self.ledger.note(f"figure:{name}", f"{found[1]} GiB", line)
        for pattern in _UNKNOWN_VARIABLES:
            if found := pattern.search(text):
                self.ledger.note(f"env:{found[1]}", "", line, Trust.PROSE)
        if found := re.search(r"Using max model len (\d{1,9})", text):
            self.ledger.note("setting:--max-model-len", found[1], line)
        if found := re.search(r"detected platform (\w{1,12})", text):
            self.words.add(found[1])
        if "parallel_size" in text or "with config:" in text or "args" in text:
            self._settings(line)

    def finish(self) -> Log:
        crash = self.log.crash = self._crashes.finish()
        # These have the whole of a message that took several lines.
        roots = [raised.error for raised in crash.chain] if crash and crash.outcome != "survived" else []
        if not crash and not self.log.served and any(sign in self._last for sign in _STALLS):
            roots.append(f"The log stops at: {scrub_output(self._last.rpartition('] ')[2][:200])}")
        elif not crash and not self.log.served and self.framed:
            roots.append("The traceback ends before its error.")
        errors = self._errors | dict.fromkeys(roots, bool(crash and crash.outcome == "restarted"))
        self.log.errors, self.log.outlived = list(errors), [line for line in errors if errors[line]]
        return self.log

    def quoted(self, engine: str) -> list[str]:
        """What the matrix knows for an error, where no traceback and no working server says more."""
        if self.log.crash or self.log.served:
            return []
        lines = (_message(text) for text in self._remarks)
        said = [
            text for text in lines if text.strip("`") and not text.startswith(_NO_MESSAGE) and "Warning: " not in text
        ]
        found = self.ledger.lexicon.quoted_errors(engine, said) if said else []
        last = [text for text in said[-1:] if _LAST_WORDS.fullmatch(text) and not _IN_PERSON.search(text)]
        return [*map(scrub_output, found or self._failed_assertion() or last)]

    def _failed_assertion(self) -> list[str]:
        """An assertion that ends the text, or that a notebook's arrow points at. Any other may be a script's own."""
        lines = [_message(text) for text in self._remarks if text.strip(" `")]
        marked = [text for text in lines if text.startswith("-") and _ASSERTION.match(text)]
        return [f"AssertionError: {found[1]}" for found in map(_ASSERTION.match, marked or lines[-1:]) if found][-1:]

    def end_file(self) -> None:
        self._crashes.went_on(is_progress=False)

    def _came_up(self, is_start: bool) -> None:
        if is_start or not (self.log.served or self._crashes.has_died):
            self._errors = dict.fromkeys(self._errors, True)
        self.log.served = True
        if survived := [scrub_output(raised.error) for raised in self._crashes.came_up(is_start)]:
            kept = (line for line in self._errors if not any(one[:60] in line or line in one for one in survived))
            self._errors = dict.fromkeys(kept, True)

    def _banner(self, engine: str, kind: str) -> None:
        """A launch states its version in several ways, so only the same way twice shows another launch."""
        self.engine = engine
        self.log.served = False  # Another launch begins here, and only the last one counts.
        if kind in self._banners:
            self._banners.clear()
            self._crashes.restarted()
        self._banners.add(kind)

    def _error(self, text: str) -> None:
        text = _message(text)
        # torch goes on after this warning, so its reason must not be taken for an error that ended the launch.
        text = "torch warns of its CUDA initialization." if _NO_CUDA in text else text[:1000]
        if text.startswith(_SOURCE_LINE) or "Warning: " in text:
            return
        if text in self._errors:
            self._errors[text] = False
            return
        if len(self._errors) >= _MOST_ERRORS:
            # The first errors are the causes and the last ones end the run, so room is made in the middle.
            del self._errors[list(self._errors)[_MOST_ERRORS // 2]]
        self._errors[scrub_output(text)] = False

    def _settings(self, line: Line) -> None:
        engine = engines.named(self.engine)
        grammar, keys = engine.grammar, _SHARED_SETTINGS + engine.log.settings
        for key, value in _SETTING.findall(line.text):
            if key not in keys or value in ("None", "False", "auto") or (key == "dtype" and value.startswith("torch.")):
                continue
            name = {"model_tag": "model", "max_seq_len": "max_model_len"}.get(key, key)
            flag = "--" + name.replace("_", "-")
            flag = grammar.short.get(flag, flag)
            if flag == grammar.dialect.model:
                self.ledger.note("model", value, line, Trust.PROSE)
            else:
                self.ledger.note(f"setting:{flag}", "" if value == "True" else value, line)
