"""What the tests of the launch checks share: made-up builds, and short forms of what the checks say of a machine."""

import functools
import re
import shlex
from dataclasses import asdict

from preflight.checks import launch
from preflight.judging.evaluate import evaluate
from preflight.matrix.matrix import Matrix
from preflight.model.codec import from_data
from preflight.parsers.command import parse_command
from tests.scenarios.given import LIVE, MODEL, PASTED

VLLM, SGLANG = f"vllm serve {MODEL}", f"python -m sglang.launch_server --model-path {MODEL}"
SITE_BUILD = LIVE.pip("vllm==0.21.0+site")
WITH_SGLANG = LIVE.without("vllm").pip("sglang==0.5.12.post1")
PASTED_SGLANG = PASTED.without("vllm").pip("sglang==0.5.12.post1")

_matrix = functools.cache(Matrix.load)


def build(shapes, *refusals, on=LIVE):
    """An engine whose own files give these demands, in the notation of docs/values.md."""
    flags = [name for name in shapes if name.startswith("--")]
    return on.catalog(flags=[*flags, "--config"], values=shapes, refusals=list(refusals))


def typed(flags, on=LIVE, start=VLLM, file=None, **fields):
    """A launch as the parser of commands reads it. ``file`` is the text of a --config file."""
    words = shlex.split(f"{start} {flags}" + " --config site.yaml" * (file is not None))
    parsed = parse_command(words, read_config=None if file is None else lambda path: file)
    return on.having(launch={**asdict(parsed.launch), **fields})


def _evaluated(machine):
    return evaluate(from_data({"kind": "preflight-snapshot", "schema": 1, **machine.snapshot}), _matrix())


def findings(machine):
    """Only those of the launch checks."""
    evaluation = _evaluated(machine)
    return [one for one in evaluation.findings if evaluation.origins.get(one.id) is launch.check]


def only(machine):
    (finding,) = findings(machine)
    return finding


def verdict(machine):
    """The severities of the findings, or "quiet"."""
    return " ".join(one.severity for one in findings(machine)) or "quiet"


def unchecked(machine, pattern):
    return [one for one in _evaluated(machine).not_checked if re.search(pattern, one.what)]


def ways(finding):
    """Each way out, as "ACTION SUBJECT [TO]" for each of its steps."""
    steps = [[filter(None, (one.action, one.subject, one.after)) for one in way] for way in finding.remedies]
    return [", ".join(" ".join(step) for step in way) for way in steps]


def text_of(finding):
    notes = [step.note for way in finding.remedies for step in way]
    return " ".join([finding.summary, *finding.evidence, finding.symptom, *notes])


def assert_says(text, phrases):
    """The phrases are parted by `|`, and must stand there as whole words. One that begins with `!` must not."""
    for phrase in phrases.split("|"):
        found = re.search(rf"(?<![\w-]){re.escape(phrase.removeprefix('!'))}(?![\w-]|\.\d)", text)
        assert bool(found) != phrase.startswith("!"), (phrase, text)


def assert_confirms(machine, error):
    """What was only a suspicion blocks once the engine's error is seen."""
    assert (verdict(machine), verdict(machine.errors(error))) == ("warn", "fail")
