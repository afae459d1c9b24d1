"""Flags whose value is JSON: its syntax, its keys, and the values under them."""

import json
import shlex

import pytest

from tests.scenarios.given import LIVE, PASTED
from tests.support.launches import (
    SITE_BUILD,
    assert_confirms,
    assert_says,
    build,
    only,
    text_of,
    typed,
    verdict,
    ways,
)

RECORD = {
    "--knob": "@Top",
    "@Top": "+closed",
    "@Top.count": "int",
    "@Top.method": "=ngram =eagle",
    "@Top.sizes": "list",
    "@Top.sizes[]": "int",
    "@Top.inner": "@Inner",
    "@Inner": "+closed",
    "@Inner.name": "text +required",
    "@Inner.depth": "int",
}


def given(*words, shapes=None, on=LIVE):
    """Each word is given to --knob in turn. The launch is stored, so nothing in it has been hidden as a secret."""
    flags = " ".join(f"--knob {shlex.quote(word)}" for word in words)
    return build(RECORD | (shapes or {}), on=on).serve(flags)


@pytest.mark.parametrize(
    ("shape", "good", "bad"),
    [
        ("any", [None, [1], {"a": 1}, "a"], []),
        ("int", [3, 3.0, "3", True], [3.5, "3.5", "a", None, [3], {"a": 1}]),
        ("int none >0", [None, 1], [0, "0"]),
        ("float <=1", [0.5, "0.5", 1], [1.5, "a"]),
        ("text", ["a", "3"], [3, True]),
        ("bool", [True, False, 0, 1, 0.0, 1.0], [2, "2", "maybe", None]),
        ("bool", ["0", "OFF", "f", "false", "n", "no", "1", "on", "t", "True", "y", "yes"], []),
        ("list", [[], [1, "a"]], [{"a": 1}, "a"]),
        ("dict", [{"a": 1}], [[1], "a"]),
        ("=1 =3 =a", [1, "3", 3.0, "a"], [2, 1.5, "b"]),
        ("@Inner", [{"name": "a"}], [[], "a", {"name": "a", "other": 1}]),
        ("@Inner dict", [{"other": 1}], []),
        ("@Inner any", [{"other": 1}], []),
        ("int", ["$COUNT", "<count>"], ["COUNT"]),
    ],
)
def test_a_value_under_a_key_is_converted_as_pydantic_does(shape, good, bad):
    found = [verdict(given(json.dumps({"key": value}), shapes={"@Top.key": shape})) for value in good + bad]
    assert found == ["quiet"] * len(good) + ["fail"] * len(bad)


@pytest.mark.parametrize(
    ("shape", "says"),
    [
        ("bool", "true or false"),
        ("text", "be text"),
        ("list", "a list"),
        ("dict", "a JSON object"),
        ("@Inner", "a JSON object"),
        ("@Inner dict", "a JSON object|!or"),
        ("json", "be JSON"),
    ],
)
def test_the_finding_says_what_a_key_takes(shape, says):
    assert_says(only(given('{"key": 7}', shapes={"@Top.key": shape})).summary, f"--knob.key is 7|{says}")


@pytest.mark.parametrize(
    ("shape", "word", "expected"),
    [
        ("json", "[1]", "quiet"),
        ("json", "word", "fail"),
        ("json", "None", "fail"),
        ("json none", "None", "quiet"),
        ("json none", "", "quiet"),
        ("json", '{"count": 8k}', "fail"),
        ("@Top", '{"count": 8k}', "quiet"),
        ("@Top", '{"count": 1.5k}', "quiet"),
        ("@Top", '{"count": 1.5K}', "fail"),
        ("@Top", '{"count": "8k"}', "fail"),
        ("@Top", '{"inner": {"name": "a 8k \\" 2m"}}', "quiet"),
        ("json-or-text", "word", "quiet"),
        ("json-or-text", "{half", "quiet"),
        ("json-or-text", " {a: 1} ", "fail"),
        ("json-or-text", '{"a": 1}', "quiet"),
        ("dict", "[1]", "fail"),
        ("dict", "null", "fail"),
        ("dict", "0", "fail"),
        ("dict none", "null", "quiet"),
        ("dict none", "3", "fail"),
        ("dict none", "0", "warn"),
        ("@Top", "[1]", "fail"),
        ("json", "$SETTINGS", "quiet"),
        ("json", '{"a": ***}', "quiet"),
        ("json", '{"a": "***", "and": "a later", "one": nothing}', "fail"),
        ("json", '{"a": b, "and": "a later", "one": "***"}', "fail"),
        ("@Top", '{"$KEY": 1}', "quiet"),
    ],
)
def test_the_whole_value_must_be_json_of_the_right_sort(shape, word, expected):
    assert verdict(given(word, shapes={"--knob": shape})) == expected


def test_json_that_is_too_deep_to_read_is_left_alone():
    assert verdict(given("[" * 20_000)) == "quiet"


@pytest.mark.parametrize(
    ("shape", "earlier", "expected"),
    [
        ("@Top", "word", "fail"),
        ("@Top +late", "word", "quiet"),
        ("@Top", "3", "warn"),
        ("@Top", '{"other": 1}', "quiet"),
    ],
)
def test_a_value_that_a_later_one_replaces_is_only_parsed(shape, earlier, expected):
    assert verdict(given(earlier, "{}", shapes={"--knob": shape})) == expected


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ('{"count": 1,}', "fail"),
        ("count=1", "fail"),
        ("{count:1}", "warn"),
        ('{"count": 1', "warn"),
        ('{\\"count\\": 1}', "warn"),
        ("""{"count": 'a'}""", "warn"),
        ("YOUR_JSON", "warn"),
        ('{"count": ...}', "quiet"),
        ('{"count": "COUNT"}', "quiet"),
    ],
)
def test_pasted_json_blocks_only_if_the_paste_cannot_have_spoilt_it(word, expected):
    assert (verdict(given(word)), verdict(given(word, on=PASTED))) == ("fail", expected)


def test_json_that_a_shell_split_is_put_together_again():
    finding = only(typed("--knob count=1, method=ngram", build(RECORD, on=PASTED)))
    assert (finding.severity, ways(finding)) == ("warn", ['set --knob {"count": 1, "method": "ngram"}'])


@pytest.mark.parametrize(
    ("wrong", "meant"),
    [
        ("a=TRUE,b=false,c=null,d=None,e=1.5", {"a": True, "b": False, "c": None, "d": None, "e": 1.5}),
        ("""'{"a": 1}'""", {"a": 1}),
        ("""'{"a": {"b": 1}}'""", {"a": {"b": 1}}),
        ("{“a”: ‘b c’}", {"a": "b c"}),
        ('{\\"a\\": [1, 2]}', {"a": [1, 2]}),
        ('{"a": {"b": "c=d"', {"a": {"b": "c=d"}}),
        ('"a": 1', {"a": 1}),
        ("{'a': '\\d'}", {"a": "\\d"}),
        ('{"a": "b" "c"}', None),
        ("{a, b}", None),
        ("{", None),
        ("a=" + "b" * 9_998, {"a": "b" * 9_998}),
        ("a=" + "b" * 9_999, None),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_is_nearly_json_is_mended(wrong, meant, recwarn):
    assert ways(only(given(wrong))) == [f"set --knob {json.dumps(meant)}" if meant else "manual --knob"]
    assert not recwarn.list


def test_the_place_of_a_syntax_error_is_counted_from_one():
    assert_says(text_of(only(given('{"a": b}'))), "character 7|error: argument --knob")


@pytest.mark.parametrize("word", ["word", "[1]"])
def test_another_build_may_read_the_value_otherwise(word):
    machine = typed(f"--compilation-config {word}", SITE_BUILD)
    assert_confirms(machine, "error: argument --compilation-config/-cc: invalid value")


@pytest.mark.parametrize(
    ("document", "name", "says", "mended"),
    [
        ({"cuont": 1}, "flag-key-unknown", "key cuont", {"count": 1}),
        ({"cuont": 1, "count": 2}, "flag-key-unknown", "Take cuont out", None),
        ({"sizes[]": 1, "sizes": []}, "flag-key-unknown", "key sizes[]", None),
        ({"inner": {"nmae": "a", "name": "b"}}, "flag-key-unknown", "--knob.inner has no key nmae", None),
        ({"inner": {"names": "a"}}, "flag-key-unknown", "key names", {"inner": {"name": "a"}}),
        ({"inner": {"depth": 1}}, "flag-value-invalid", "Add name to --knob.inner", None),
        ({"sizes": [1, "a"]}, "flag-value-invalid", '--knob.sizes[1] is "a"', None),
        ({"method": "Eagle"}, "flag-value-invalid", "ngram, eagle", {"method": "eagle"}),
        ({"method": "x", "count": "a"}, "flag-value-invalid", "--knob.method|!--knob.count", None),
        ({"method": "Eagle", "count": "a"}, "flag-value-invalid", "--knob.method", {"method": "eagle", "count": "a"}),
    ],
)
def test_the_first_fault_in_a_record_is_named_by_its_path(document, name, says, mended):
    finding = only(given(json.dumps(document)))
    assert (finding.id, finding.severity, finding.subjects) == (name, "fail", ["--knob"])
    assert ways(finding) == [f"set --knob {json.dumps(mended)}" if mended else "manual --knob"]
    assert_says(text_of(finding), says)


def test_a_key_that_is_ignored_only_warns_and_yields_to_a_real_fault():
    ignored = only(given('{"cuont": 1}', shapes={"@Top": ""}))
    assert (ignored.id, ignored.severity, ways(ignored)) == ("flag-key-ignored", "warn", ["manual --knob"])
    assert_says(text_of(ignored), "Write count")
    assert only(given('{"cuont": 1, "method": 1}', shapes={"@Top": ""})).id == "flag-value-invalid"


def test_any_key_will_do_in_a_record_that_was_not_read():
    assert verdict(given('{"other": 1}', shapes={"--knob": "@Unread"})) == "quiet"


@pytest.mark.parametrize(
    ("flags", "fields", "expected"),
    [
        ("--knob {}", {}, "fail"),
        ("--knob.depth 1", {}, "fail"),
        ("--knob {} --hf-overrides.a 1", {}, "fail"),
        ("--knob {} --knob {}", {}, "fail"),
        ("--knob {}", {"complete": False}, "quiet"),
        ("--knob.depth 1", {"file": "knob.name: a"}, "quiet"),
    ],
)
def test_a_required_key_may_be_given_elsewhere(flags, fields, expected):
    assert verdict(typed(flags, build(RECORD | {"--knob": "@Inner"}), **fields)) == expected


def test_a_plugin_may_add_a_key():
    assert verdict(given('{"other": 1}', on=LIVE.plugin())) == "warn"


def test_a_mapping_in_a_flat_config_file_is_written_as_text():
    finding = only(typed("", build(RECORD | {"--config": "text +flat"}), file="knob: {count: 1}"))
    assert finding.severity == "fail"
    assert_says(text_of(finding), """read knob as|`knob: '{"count": 1}'`|error: argument --knob""")
