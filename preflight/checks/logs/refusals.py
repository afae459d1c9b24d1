"""What an error says of the launch: the flags and variables that it names, and the releases that have them."""

from __future__ import annotations

import re
from collections.abc import Iterator

from preflight.checks.context import Context
from preflight.matrix import messages
from preflight.matrix.releases import MODEL_IMPORTS, NameKind
from preflight.model import versions
from preflight.model.launch import is_unfilled
from preflight.model.packages import Catalog
from preflight.model.snapshot import Raised

_REFUSED = re.compile(r"(?:^|error: ?)unrecognized arguments:(.*)|error: (?:argument|ambiguous option:) (\S+)")
_KEYWORD = re.compile(
    r"(?:(?:Engine|Server)Args\.__init__\(\) got an unexpected keyword argument '|Unknown engine argument: )(\w+)"
)
_FLAG = re.compile(r"(?<![\w-])--[A-Za-z][\w-]*")
_TYPED = re.compile(rf"{_FLAG.pattern}|(?<!\S)-[a-z]+-[\w-]+")  # also a long flag that has lost a hyphen
_VARIABLE = re.compile(r"(?<![\w.])[A-Z][A-Z0-9]+(?:_[A-Z0-9]+)+\b")
# pydantic appends all the settings to its message, and other errors list all the values that would do.
_APPENDIX = re.compile(
    r" \[type=|\(cho+se from|Supported architectures|Available parsers| Possible solutions:| Set TORCH| For debugging"
    r"|\[(?:'[\w-]+', ){4}"
)
_INVALID = re.compile(r"validation errors? for (\w+) ?([a-z_]*)")
_MOST_NAMES = 3


def refused_flags(error: str) -> list[str]:
    """The flags that an argument parser refused, or that a program gave as keywords."""
    found = _REFUSED.search(error)
    words = _TYPED.findall(found[1] or found[2]) if found else [f"--{one}" for one in _KEYWORD.findall(error)]
    return list(dict.fromkeys(word.replace("_", "-") for word in words if not is_unfilled(word)))[:_MOST_NAMES]


def without_appendix(error: str) -> str:
    return _APPENDIX.split(error)[0]


def has_setting(ctx: Context, name: str) -> bool:
    """Whether the engine's release has this flag or variable. Other programs' variables are taken to be there."""
    catalog = _catalog(ctx)
    if catalog is None or not name.startswith(("--", ctx.engine.variables.prefix)):
        return True
    names = catalog.flags if name.startswith("--") else catalog.variables
    return not names or name in names or name.replace("--no-", "--") in names


def _catalog(ctx: Context) -> Catalog | None:
    """The newest release stands in for one that is not known."""
    releases, engine = ctx.matrix.releases, ctx.engine.name
    return ctx.catalog or releases.catalog(engine, releases.newest(engine) or "")


def own_message(ctx: Context, error: str) -> messages.Message | None:
    return messages.find(ctx.matrix.files, ctx.engine.name, without_appendix(error))


def named_settings(ctx: Context, error: str) -> list[str]:
    """The flags and variables in a message. A flag may be spelled as its setting is, or as plain words."""
    catalog, text = _catalog(ctx), re.sub(r"^[\w.]+: ", "", without_appendix(error))
    plain = re.sub(r"[^a-z0-9]+", "-", " " + re.sub(r"\S*/\S*", " ", text).lower() + " ")
    written = _FLAG.findall(text)
    for config, field in _INVALID.findall(text):
        written += [re.sub(r"(?=[A-Z])", "-", f"-{config}").lower(), "--" + field.replace("_", "-")]
    flags = (catalog.flags if catalog else None) or []
    written += [f"--{word}" for word in re.findall(r"(?<![\w.])([a-z]+)=", text) if word != "model"]
    spoken = [flag for flag in flags if flag in written or ("-" in flag[2:] and f"{flag[1:]}-" in plain)]
    spoken = spoken or [flag for flag in flags if _is_spoken_of(flag, plain)]
    whole = [flag for flag in spoken if not any(flag != other and flag[1:] in other for other in spoken)]
    prefixes = (*ctx.matrix.watched.prefixes, "LD_", *ctx.snapshot.env)
    is_about_one = "environment variable" in text
    spelled = (name for name in _VARIABLE.findall(text) if not _only_debugs(name))
    variables = [name for name in spelled if name.startswith(prefixes) or is_about_one or f"{name}=" in text]
    ordered = (ctx.engine.grammar.short.get(flag, flag) for flag in sorted(whole, key=lambda one: plain.find(one[1:])))
    return list(dict.fromkeys([*ordered, *variables]))


def _is_spoken_of(flag: str, plain: str) -> bool:
    """Whether a message has the name of the feature, as "prefix caching" is that of ``--enable-prefix-caching``."""
    feature = re.sub(r"^--enable|-(?:size|config)$", "", flag).strip("-")
    return "-" in feature and f"--{feature}" != flag and re.search(f"-{feature}(?:ism)?-", plain) is not None


def read_variables(raised: Raised) -> list[str]:
    """The variables that the failing line of code was reading."""
    return _VARIABLE.findall(raised.code)[:1] if re.search(r"\bos\.(?:environ|getenv)", raised.code) else []


def releases_with(ctx: Context, error: str) -> Iterator[str]:
    """What the tables know of the flag, the choice, the model or the imported name that the error found lacking."""
    engine = ctx.engine.name
    wanted: list[tuple[str, NameKind, str, str]] = [(engine, "flags", flag, flag) for flag in refused_flags(error)]
    for name in re.findall(r"architectures? \[?'?([A-Z]\w+)", error)[:1]:
        wanted.append((engine, "architectures", name, name))
    for name in re.findall(r"model type `(\w+)`", error)[:1]:
        wanted.append(("transformers", "model_types", name, f"The model type {name}"))
    for kind, name in re.findall(r"(?i)(tool.call|reasoning).parser:? (?:invalid choice: )?'?(\w+)", error)[:1]:
        flag = f"--{kind.lower().replace(' ', '-')}-parser"
        wanted.append((engine, "choices", f"{flag}={name}", f"{flag} {name}"))
    for package, kind_of_name, name, shown in wanted:
        if having := ctx.matrix.releases.having(package, kind_of_name, name):
            yield f"{shown} is in {span(ctx, package, having)}."
    for name, module in re.findall(r"cannot import name '(\w+)' from '([\w.]+)'", error)[:1]:
        for record in ctx.matrix.files.read(MODEL_IMPORTS).get("import", ()):
            if record["name"] == f"{module}.{name}":
                yield f"These releases of {module.partition('.')[0]} lack {name}: {' and '.join(record['absent'])}."


def span(ctx: Context, package: str, having: list[str]) -> str:
    first, last = having[0], having[-1]
    if versions.sort_key(last) >= versions.sort_key(ctx.matrix.releases.newest(package) or last):
        return f"{package} {first} and later"
    return f"{package} {first}" if first == last else f"{package} {first} to {last}"


def _only_debugs(variable: str) -> bool:
    """Many errors end by telling how to see more."""
    return any(
        word in variable for word in ("DEBUG", "LOG", "LAUNCH_BLOCKING", "_DSA", "VERBOSE", "_STATUS_", "_ERROR")
    )
