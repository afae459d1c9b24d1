"""Settings that an engine refuses together. The conditions are made up, so that each shows one mechanism."""

import pytest

from tests.scenarios.given import LIVE, PASTED, QWEN
from tests.support.launches import (
    assert_confirms,
    assert_says,
    build,
    findings,
    only,
    text_of,
    typed,
    verdict,
    ways,
)

SHAPES = {
    "--low": "int :4",
    "--mid": "int :6",
    "--high": "int :8",
    "--top": "int",
    "--limit": "int none :null",
    "--floor": "int none :2",
    "--ratio": "float",
    "--name": 'text :""',
    "--maybe": "int x?",
    "--sizes": "int x+",
    "--block": "=8 =16",
    "--kind": "=fast =slow +any-case",
    "--opaque": "any",
    "--free": "json-or-text text",
    "--enable-a": "x0 :false",
    "--enable-b": "x0 :false",
    "--enable-c": "x0 :true",
    "--max-model-len": "size auto",
    "--hf-overrides": "dict",
    "--doc": "@Doc none :null",
    "@Doc": "+dashes",
    "@Doc.top_k": "int :5",
    "@Doc.ratio": "float",
    "@Doc.on": "bool :false",
    "@Doc.name": 'text none :"a"',
    "@Doc.opaque": "any",
    "@Doc.sizes": "list",
    "@Doc.method": "=fast =slow",
    "@Doc.inner": "@Inner none",
    "@Inner.depth": "int :1",
}


def refusing(condition, flags, on=LIVE, **fields):
    return typed(flags, build(SHAPES, condition, on=on), **fields)


@pytest.mark.parametrize(
    ("condition", "refused", "taken"),
    [
        ("low > high", "--low 9", "--low 8"),
        ("low > top", "--low 9 --top 8", "--low 9"),
        ("low > high", "--low 1 --low 9", "--low 9 --low 1"),
        ("low > high", "--high 3", "--high 3 --low $LOW"),
        ("low == 4", "--low 4", "--high 1"),
        ("ratio > 0.5", "--ratio 0.6", "--ratio 0.5"),
        ("name == 'a'", "--name a", "--name b"),
        ("name != 'a'", "--name b", "--name $NAME"),
        ("maybe == 3", "--maybe 3", "--maybe"),
        ("sizes == [1, 2]", "--sizes 1 2", "--sizes 1"),
        ("sizes != [1]", "--sizes 1 2", "--sizes 1 $MORE"),
        ("block > 8", "--block 16", "--block 8"),
        ("kind != 'slow'", "--kind fast", "--kind SLOW"),
        ("limit is None or floor is None", "--limit None", "--floor None"),
        ("opaque or free or low", "--low 1", "--opaque a --free a --low 0"),
        ("max_model_len == -1", "--max-model-len auto", "--max-model-len 1"),
        ("enable_a and not enable_c", "--enable-a --no-enable-c", "--enable-a"),
        ("enable_a", "--no-enable-a --enable-a", "--enable-a --no-enable-a"),
        ("doc and enable_a", "--enable-a --doc {}", "--enable-a --doc None"),
        ("doc is None and enable_a", "--enable-a", "--enable-a --doc $DOC"),
        ("doc.top_k > 5", "--doc.top-k 6", "--doc.top_k 5"),
        ("doc.on and doc.top_k == 5", "--doc.on true", """--doc '{"on": true, "top_k": "6"}'"""),
        ("doc.top_k == 5 and enable_a", "--enable-a --doc {}", "--enable-a"),
        ("doc.ratio > 1", "--doc.ratio 2", "--doc.ratio 1"),
        ("doc.ratio > 1", "--doc.ratio 1.5", "--doc.ratio 0.5"),
        ("doc.on", "--doc.on true", "--doc.on no"),
        ("doc.name != 'a'", "--doc.name b", "--doc.name $NAME"),
        ("doc.name is None", "--doc.name null", "--doc {}"),
        ("doc.opaque", "--doc.opaque 1", "--doc.opaque a"),
        ("doc.sizes != [1]", """--doc '{"sizes": [2]}'""", """--doc '{"sizes": []}'"""),
        ("doc.method == 'fast'", "--doc.method fast", "--doc.method slow"),
        ("doc.inner.depth > 1", "--doc.inner.depth 2", "--doc.inner null"),
        ("doc.on and doc.inner.depth == 1", "--doc.on true --doc.inner {}", "--doc.on true"),
    ],
)
def test_a_condition_counts_only_with_the_values_that_the_engine_would_see(condition, refused, taken):
    finding = only(refusing(condition, refused))
    assert (finding.id, finding.severity, verdict(refusing(condition, taken))) == ("flags-conflict", "fail", "quiet")


def test_a_pasted_placeholder_is_no_value():
    assert [verdict(refusing("name != 'a'", "--name NAME", on)) for on in (LIVE, PASTED)] == ["fail", "quiet"]


def test_a_wrong_value_is_not_blamed_twice():
    machine = build(SHAPES | {"--low": "int <5"}, "high > 0 and low > high", "low > 5")
    assert only(typed("--low 9 --high 1", machine)).id == "flag-value-invalid"


def test_each_flag_is_blamed_once():
    machine = build(SHAPES, "low > high", "low > mid", "mid > 6 and low > 6", "top > 1")
    found = findings(typed("--low 9 --mid 7 --top 2", machine))
    assert [one.subjects for one in found] == [["--low", "--high"], ["--mid", "--low"], ["--top"]]
    assert not any("Also" in text_of(one) for one in found)


@pytest.mark.parametrize(
    ("condition", "expected"),
    [("enable_a and enable_c", "quiet"), ("enable_a and not enable_b", "fail"), ("enable_a and low == 4", "fail")],
)
def test_a_config_file_may_have_turned_a_switch_off(condition, expected):
    assert verdict(refusing(condition, "--enable-a", file="top: 1")) == expected
    assert verdict(refusing(condition, "--enable-a")) == "fail"


@pytest.mark.parametrize(
    ("flags", "expected"),
    [("--enable-c", "fail"), ("--no-disable-c", "fail"), ("--disable-c", "quiet"), ("--no-enable-c", "quiet")],
)
def test_every_spelling_of_a_switch_sets_it(flags, expected):
    found = findings(refusing("enable_c", flags, LIVE.pip("vllm==0.35.0")))
    assert [one.severity for one in found if one.id == "flags-conflict"] == ["fail"] * (expected == "fail")


DENSE = LIVE.config(QWEN)


@pytest.mark.parametrize(
    ("condition", "machine", "flags", "says"),
    [
        ("model.has_experts", DENSE.config(num_experts=2), "", "that has experts"),
        ("model.has_experts", DENSE.config(num_experts=1), "", None),
        ("not model.has_experts", DENSE.config(num_experts=1), "", None),
        ("not model.has_experts", DENSE, "", "no experts"),
        ("not model.has_experts", DENSE.model(config_complete=False), "", None),
        ("not model.has_experts", DENSE.config(auto_map={"AutoConfig": "a.B"}), "", None),
        ("not model.has_experts", DENSE.config(architectures=["Qwen3ForCausalLM", "Qwen3Model"]), "", None),
        ("not model.has_experts", DENSE.config(architectures=None), "", None),
        ("not model.has_experts", DENSE, "--runner pooling", None),
        ("model.is_encoder_decoder", DENSE.config(is_encoder_decoder=True), "", "an encoder"),
        ("not model.is_encoder_decoder", DENSE, "", "this model"),
        ("model.context > 0", DENSE, "", "context of 32768"),
        ("model.context > 0", LIVE, "--max-model-len 1", "--max-model-len 1"),
        ("model.context != 5", DENSE, "--max-model-len 0", None),
        ("model.context != 5", DENSE, "--max-model-len auto", None),
        ("model.context != 5", DENSE.config(max_position_embeddings=None), "", None),
    ],
)
def test_a_condition_may_ask_what_a_whole_config_settles(condition, machine, flags, says):
    found = findings(refusing(f"{condition} and enable_a", f"--enable-a {flags}", machine))
    assert [one.subjects for one in found] == [["--enable-a", "--max-model-len" if flags else "model"]] * bool(says)
    for finding in found:
        assert_says(finding.summary, says)


@pytest.mark.parametrize(
    ("condition", "flags", "subjects", "says"),
    [
        ("low > 5", "--low 6", "--low", "refuses --low 6|!with|!default"),
        ("low > high", "--high 3", "--high --low", "refuses --high 3 with --low 4 (the default)"),
        ("enable_a and not enable_b", "--enable-a", "--enable-a --enable-b", "--enable-a with --enable-b off"),
        ("not enable_c", "--no-enable-c", "--enable-c", "refuses --no-enable-c"),
        ("not doc.on", "--doc.on false", "--doc", "refuses --doc.on off"),
        ("sizes and doc", "--sizes 7 --doc {}", "--sizes --doc", "--sizes with --doc|!7|!keys"),
        (
            "enable_a and limit is None and not name",
            "--enable-a",
            "--enable-a --limit --name",
            "--limit not set and --name not set",
        ),
        (
            "enable_a and limit is None and not enable_b and low == 4",
            "--enable-a",
            "--enable-a --low",
            "--low 4|!--limit|!--enable-b",
        ),
        ("top and low and mid and high and floor", "--top 1", "--top --low --mid --high", "--floor 2"),
    ],
)
def test_the_finding_states_the_settings_that_matter(condition, flags, subjects, says):
    finding = only(refusing(condition, flags))
    assert finding.subjects == subjects.split()
    assert_says(finding.summary, says)


def test_the_condition_is_put_into_words_when_the_error_says_nothing():
    condition = "top is not None and limit is None"
    bare, telling = (only(refusing(f"{condition} # {error}", "--top 1")) for error in ("AssertionError", "no limit"))
    assert_says(bare.evidence[0], "top is set and limit is not set")
    assert (bare.symptom, telling.symptom, telling.evidence) == ("AssertionError", "no limit", [])


def test_only_an_error_that_is_long_enough_to_be_its_own_confirms_a_conflict():
    def given(error):
        return refusing(f"low > 5 # {error}", "--low 6", LIVE.plugin())

    assert_confirms(given("low=... is more than it may ever be"), "ValueError: 6 is more than it may ever be")
    assert_confirms(given("a" * 31), "a" * 31)
    assert verdict(given("a" * 30).errors("a" * 30)) == "warn"


@pytest.mark.parametrize(
    ("condition", "flags", "expected"),
    [
        ("low > high", "--low 9 --high 2", ["set --low 2", "set --high 9"]),
        ("low > high", "--low 9 --high 1", ["set --high 9"]),
        ("low > high", "--low 9", ["set --low 8"]),
        ("low >= high", "--low 9", ["manual --low"]),
        ("ratio > high", "--ratio 9.5", ["manual --ratio"]),
        ("low > mid > high", "--low 9 --mid 7 --high 2", ["set --low 7", "set --low 2", "set --mid 9"]),
        ("enable_a and not enable_b", "--enable-a", ["set --enable-b"]),
        ("enable_a and not enable_c", "--enable-a --no-enable-c", ["unset --no-enable-c"]),
        ("enable_a and not enable_b", "--enable-a --no-enable-b", ["unset --no-enable-b, set --enable-b"]),
        ("enable_a and enable_c", "--enable-a", ["manual --enable-a"]),
        ("enable_a and not limit", "--enable-a", ["manual --enable-a"]),
        ("doc.top_k > high", "--doc.top_k 9", ["manual --doc"]),
    ],
)
def test_a_way_out_is_offered_only_if_it_lifts_the_refusal(condition, flags, expected):
    assert ways(only(refusing(condition, flags))) == expected


@pytest.mark.parametrize(
    ("condition", "file", "expected"),
    [("low > high", "low: 9", ["set --high 9"]), ("high and not enable_c", "no-enable-c: true", ["manual --high"])],
)
def test_a_setting_of_the_config_file_is_not_changed_on_the_command_line(condition, file, expected):
    assert ways(only(refusing(condition, "--high 2", file=file))) == expected


def test_a_condition_that_only_defaults_meet_blames_nothing():
    assert verdict(refusing("low == 4 and name != 'top'", "--top 1")) == "quiet"
