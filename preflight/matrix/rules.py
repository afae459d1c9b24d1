"""Rules and known errors. docs/rules.md describes the format."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from packaging.requirements import Requirement

from preflight import engines
from preflight.matrix.files import Files, Table
from preflight.matrix.lint import first_fatal_problem
from preflight.model import versions
from preflight.model.errors import MatrixError
from preflight.model.findings import Constraint, Severity, Step

Conditions = Mapping[str, Any]


class Rule:
    """A view of one record. Most rules are passed over at their first condition, so nothing is built up front."""

    def __init__(self, record: Table, source: str) -> None:
        self.record = record
        self.source = source
        self.id: str = record["id"]
        self.when: Conditions = record.get("when", {})

    @property
    def severity(self) -> Severity:
        severity: Severity = self.record.get("severity", "fail")
        return severity

    @property
    def unless(self) -> list[Conditions]:
        return list(self.record.get("unless", ()))

    @property
    def warn_if(self) -> list[Conditions]:
        return list(self.record.get("warn_if", ()))

    @property
    def must_match(self) -> Mapping[str, str] | None:
        return self.record.get("must_match")

    @property
    def packages(self) -> list[str]:
        pair = [self.must_match["follower"], self.must_match["leader"]] if self.must_match else []
        return list(dict.fromkeys(pair + [fact[4:] for fact in self.when if fact.startswith("pkg:")]))

    @property
    def subjects(self) -> list[str]:
        """By default the packages that it names, the engine last."""
        return list(self.record.get("subjects") or sorted(self.packages, key=lambda name: name in engines.NAMES))[:4]

    @property
    def signs(self) -> list[str]:
        return list(self.record.get("signs") or filter(None, [self.text("symptom")]))

    @property
    def sources(self) -> list[str]:
        return list(self.record.get("sources", ()))

    @property
    def remedies(self) -> list[Step]:
        steps = [
            Step(step["action"], step.get("subject", ""), None, step.get("to"), step.get("note", ""))
            for step in self.record.get("remedies", ())
        ]
        return steps + [
            Step("remove", name, note=self.text("remove_note")) for name in self.record.get("removable", ())
        ]

    @property
    def constraints(self) -> list[Constraint]:
        wanted = map(Requirement, self.record.get("constraints", ()))
        return [Constraint(versions.normalize(one.name), str(one.specifier)) for one in wanted]

    def text(self, key: str) -> str:
        return str(self.record.get(key, ""))

    def flag(self, key: str) -> bool:
        return bool(self.record.get(key))


class RuleBook:
    """The built-in records are linted before a release. A site's are linted here, on every run."""

    def __init__(self, files: Files, site: Sequence[tuple[str, Table]], platforms: Sequence[str]) -> None:
        self._files, self._site = files, site
        if problem := first_fatal_problem(site, platforms):
            raise MatrixError(problem)
        # Known errors matter only to a text with an error in it, so their files are not read until then.
        self.all_rules = self._collect("rule", [name for name in files.names("rules") if "/errors" not in name])
        self.rules = [rule for rule in self.all_rules.values() if "withdrawn" not in rule.record]

    @cached_property
    def all_errors(self) -> dict[str, Rule]:
        return self._collect("error", self._files.names("rules"))

    @cached_property
    def errors(self) -> list[Rule]:
        return [error for error in self.all_errors.values() if "withdrawn" not in error.record]

    @cached_property
    def variables(self) -> set[str]:
        """The variables whose values some rule reads."""
        facts = (
            fact
            for rule in self.rules
            for conditions in (rule.when, *rule.unless, *rule.warn_if)
            for fact in conditions
        )
        return {fact.removeprefix("env:") for fact in facts if fact.startswith("env:")}

    def _collect(self, kind: str, names: list[str]) -> dict[str, Rule]:
        """A site's record replaces a built-in one with the same id."""
        tables = [*((name, self._files.read(name)) for name in names), *self._site]
        return {record["id"]: Rule(record, source) for source, table in tables for record in table.get(kind, ())}


def shows(line: str, signs: Sequence[str]) -> bool:
    """Whether an error line holds one of the signs, in which ``...`` stands for any text.

    Spaces do not count, since a line may have been wrapped anywhere.
    """
    line = squeezed(line)
    for sign in signs:
        at = 0
        parts = [part for part in map(squeezed, sign.split("...")) if part]
        for part in parts:
            if (at := line.find(part, at)) < 0:
                break
            at += len(part)
        else:
            if parts:
                return True
    return False


def squeezed(text: str) -> str:
    """A text as signs are compared with it."""
    return "".join(text.split()).lower()
