"""The words that a flag is given: their kind, their range and their number."""

import shlex

import pytest

from tests.scenarios.given import LIVE, MODEL, PASTED
from tests.support.launches import (
    SGLANG,
    SITE_BUILD,
    WITH_SGLANG,
    assert_confirms,
    assert_says,
    build,
    findings,
    only,
    text_of,
    typed,
    unchecked,
    verdict,
    ways,
)

FORMATS = "=float16 =bfloat16 =float32"


def knob(shape, *words, on=LIVE):
    return typed(f"--knob {shlex.join(words)}", build({"--knob": shape}, on=on))


@pytest.mark.parametrize(
    ("shape", "good", "bad"),
    [
        ("int", ["-3", "9" * 30], ["1.5", "8k", "auto", "None", "", "x" * 30]),
        ("int none", ["None", ""], ["none"]),
        ("int >=2 <5", ["2", "4"], ["1", "5"]),
        ("float >0 <=1", ["1e-3", "1", "nan"], ["0", "1.5", "half"]),
        ("size <=8000", ["8k"], ["8K", "1Ki"]),
        ("si-size <=8000", ["8k", "7Ki"], ["8Ki", "1K"]),
        ("size auto >=1", [" Auto ", "-1", "1"], ["-2", "0"]),
        ("size >=1", ["1"], ["-1"]),
        ("text", ["anything"], []),
        ("any", ["anything"], []),
        ("=8 =16", ["8", "016", "+8"], ["9", "8.5"]),
        ("=a_b", ["a_b"], ["a-b", "A_B"]),
        ("=a_b +dashes", ["a-b"], ["A_B"]),
        ("=a_b +any-case", ["A_B"], ["a-b"]),
    ],
)
def test_a_word_must_be_of_the_flags_kind_and_within_its_bounds(shape, good, bad):
    expected = dict.fromkeys(good, "quiet") | dict.fromkeys(bad, "fail")
    assert {word: verdict(knob(shape, word)) for word in expected} == expected


@pytest.mark.parametrize(
    ("shape", "says"),
    [
        ("int", "a whole number|!that|!or"),
        ("float >0.5 <=1", "a number that is above 0.5 and at most 1"),
        ("size auto >=1 <1234567", "8K that is at least 1 and below 1234567 or auto"),
        ("si-size", "8Ki"),
        ("none", "be null"),
        ("=solo", "be solo"),
        ("int =a =b", "number or one of a, b"),
        (" ".join(f"=c{number}" for number in range(14)), "c11 and 2 more"),
    ],
)
def test_the_finding_says_what_the_value_must_be(shape, says):
    finding = only(knob(shape, "wrong"))
    assert (finding.id, finding.subjects) == ("flag-value-invalid", ["--knob"])
    assert_says(finding.summary, f"wrong|{says}")


@pytest.mark.parametrize(
    ("word", "shown"), [("", "empty"), ("a \n b", "a b"), ("a" * 60, "a" * 60), ("a" * 61, "a" * 57 + "...")]
)
def test_the_value_is_shown_on_one_short_line(word, shown):
    assert f" {shown}, " in only(knob("int", word)).summary


@pytest.mark.parametrize(
    ("shape", "wrong", "meant"),
    [
        *((FORMATS, short, "float16") for short in ("fp16", "f16", "FP-16", "Float_16", "flaot16")),
        *((FORMATS, short, "float32") for short in ("fp32", "f32")),
        (FORMATS, "bf16", "bfloat16"),
        (FORMATS, "float64", None),
        ("=fp16 =float16", "FP16", "fp16"),
        ("=a_b_c", "A.B.C", "a_b_c"),
        ("=a1b2", "a12b", None),
        ("=triton", "trident", None),
        ("int", "1,000,000", "1000000"),
        ("int", "2MiB", "2097152"),
        ("int", "'8'", "8"),
        ("int", "8;", "8"),
        ("int", "2.5", None),
        ("int", "1e17", "1" + "0" * 17),
        ("int", "1e18", None),
        ("int <=100", "1k", None),
        ("int", "50%", "50"),
        ("float", "0,5", "0.5"),
        ("float", "5%", "0.05"),
        ("float", "20;", "20"),
        ("float <=1", "10", "0.1"),
        ("float <=1", "9", None),
        ("float <=1", "100", "1"),
        ("float <=1", "101", None),
    ],
)
def test_a_correction_is_offered_only_when_it_is_clear(shape, wrong, meant):
    assert ways(only(knob(shape, wrong))) == [f"set --knob {meant}" if meant else "manual --knob"]


@pytest.mark.parametrize("flags", ["--knob 1 2.0", "--knob 2.0 --knob 1"])
def test_a_correction_never_overwrites_other_values(flags):
    assert ways(only(typed(flags, build({"--knob": "int x+"})))) == ["manual --knob"]


@pytest.mark.parametrize(
    ("shape", "word", "symptom"),
    [
        ("int", "a", "error: argument --knob"),
        ("=b", "a", "error: argument --knob: invalid choice: 'a'"),
        ("=b +late", "a", ""),
        ("int >0", "0", ""),
    ],
)
def test_only_what_the_parser_refuses_has_its_error(shape, word, symptom):
    assert only(knob(shape, word)).symptom == symptom


@pytest.mark.parametrize("word", ["TP_SIZE", "xxx", "your_port", "n", "[N]", "数量", "what?", ""])
def test_a_placeholder_blocks_only_in_a_command_that_will_run(word):
    assert [verdict(knob("int", word, on=machine)) for machine in (PASTED, LIVE)] == ["warn", "fail"]


@pytest.mark.parametrize(
    ("shape", "word", "expected"), [("int", "a", "fail"), ("int >0", "0", "warn"), ("=b", "a", "warn")]
)
def test_a_plugin_may_change_choices_and_bounds_but_not_types(shape, word, expected):
    assert verdict(knob(shape, word, on=LIVE.plugin())) == expected


@pytest.mark.parametrize(
    ("flags", "error"),
    [
        ("--seed abc", "error: argument --seed: invalid int value: 'abc'"),
        ("--node-rank a", "error: argument --node-rank/-r: invalid int value: 'a'"),
        ("--seed", "error: argument --seed: expected one argument"),
        ("--seed 1 2", "error: unrecognized arguments: 2"),
        ("--enforce-eager=1", "error: argument --enforce-eager/--no-enforce-eager: ignored explicit argument '1'"),
        ("stray", "error: unrecognized arguments: --other stray"),
    ],
)
def test_another_builds_error_confirms_the_fault(flags, error):
    assert_confirms(typed(flags, SITE_BUILD), error)


def test_an_error_may_name_the_flag_by_its_second_name():
    machine = typed("--tp-size a", WITH_SGLANG.pip("sglang==0.5.12.post1+site"), "sglang serve --model-path a/b")
    assert_confirms(machine, "error: argument --tp-size/--tensor-parallel-size: invalid int value: 'a'")


def test_a_flag_with_a_check_of_its_own_is_left_to_that():
    assert verdict(typed("--quantization other", build({"--quantization": "=fp8"}))) == "quiet"


def test_no_more_than_twenty_faults_are_reported():
    shapes = {f"--knob{letter}": "int" for letter in "abcdefghijklmnopqrstu"}
    assert len(findings(typed(" ".join(f"{flag} a" for flag in shapes), build(shapes)))) == 20


@pytest.mark.parametrize(
    ("count", "given", "says"),
    [
        ("", 0, "needs a value|expected"),
        ("", 1, None),
        ("", 3, "takes one value|word 11|!12|unrecognized arguments: 11"),
        ("x?", 0, None),
        ("x?", 1, None),
        ("x?", 2, "takes one value|word 11"),
        ("x*", 0, None),
        ("x*", 3, None),
        ("x+", 0, "needs a value"),
        ("x+", 1, None),
        ("x+", 3, None),
        ("x2", 1, "needs 2 values"),
        ("x2", 2, None),
        ("x2", 3, "takes 2 values|word 12"),
        ("x0", 0, None),
        ("x0", 1, "switch|given 10"),
    ],
)
def test_a_flag_takes_as_many_values_as_its_parser_says(count, given, says):
    found = findings(knob(f"int {count}", *["10", "11", "12"][:given]))
    assert [one.severity for one in found] == ["fail"] * bool(says)
    for finding in found:
        assert finding.id == ("flag-value-invalid" if "needs" in says else "launch-stray-argument")
        assert ways(finding) == ["manual --knob"]
        assert_says(text_of(finding), says)


SWITCHES = build({"--enable-a": "x0", "--lone": "x0", "--one": "int", "--two": "int x2", "--some": "int x+"})
DOTTED = "--hf-overrides.a 1"


@pytest.mark.parametrize(
    ("flags", "way"),
    [
        *((f"--enable-a {word}", "set --enable-a") for word in ("True", "1", "yes", "on")),
        *((f"--enable-a {word}", "unset --enable-a, set --no-enable-a") for word in ("False", "0", "no", "off")),
        ("--no-enable-a false", "unset --no-enable-a, set --enable-a"),
        ("--lone false", "unset --lone"),
    ],
)
def test_a_switch_with_a_value_is_rewritten_as_it_was_meant(flags, way):
    assert ways(only(typed(flags, SWITCHES))) == [way]


def test_one_form_turns_a_switch_off_where_the_release_has_two():
    finding = only(typed("--enable-prefix-caching=false", LIVE.pip("vllm==0.35.0")))
    assert ways(finding) == ["unset --enable-prefix-caching, set --no-enable-prefix-caching"]
    assert_says(finding.symptom, "ignored explicit argument")


@pytest.mark.parametrize(
    ("flags", "live", "pasted"),
    [
        ("--lone true", "fail", "fail"),
        ("--lone off", "fail", "fail"),
        ("--lone then", "fail", "quiet"),
        ("--lone on Monday", "fail", "quiet"),
        ("--lone=then", "fail", "fail"),
        ("--one 1 true", "fail", "quiet"),
        ("--one 1 $MORE", "quiet", "quiet"),
        ("--one 1 word $MORE", "quiet", "quiet"),
        ("--one 1 ***", "fail", "quiet"),
        ("--one 1 2 --", "warn", "quiet"),
        ("--lone=true --", "fail", "fail"),
        ("--one", "fail", "warn"),
        ("--two $BOTH", "warn", "warn"),
        ("stray --", "warn", "quiet"),
        ("stray --one 1 --lone", "fail", "quiet"),
        ("stray --max-num-seqs 1", "warn", "quiet"),
    ],
)
def test_a_miscount_blocks_only_when_nothing_else_explains_it(flags, live, pasted):
    machines = (SWITCHES, PASTED.having(catalog=SWITCHES.snapshot["catalog"]))
    assert [verdict(typed(flags, machine)) for machine in machines] == [live, pasted]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (f"--seed 1 {DOTTED} 2", "fail"),
        (f"--enforce-eager {DOTTED} 2", "fail"),
        (f"--served-model-name a {DOTTED} b", "warn"),
        (f"--seed {DOTTED} 2", "warn warn"),
        (f"--seed {DOTTED}", "fail"),
        (f"stray --served-model-name a --seed 1 {DOTTED}", "fail"),
    ],
)
def test_the_word_after_a_dotted_flag_may_go_to_the_flag_before_it(flags, expected):
    assert verdict(typed(flags)) == expected


def test_the_word_after_a_config_file_may_go_to_the_flag_before_it():
    def given(flags):
        return typed(flags, file="seed: 1", positionals=[MODEL, "word"])

    assert [verdict(given(flags)) for flags in ("--served-model-name a", "--port 1")] == ["warn", "fail"]


def test_the_first_stray_word_is_the_one_to_take_out():
    finding = only(typed("first second"))
    assert ways(finding) == ["manual first"]
    assert_says(text_of(finding), "word first|arguments: first|!second")


def test_a_plain_parser_never_takes_a_spare_word_for_the_model():
    assert verdict(typed("--port 1 2", WITH_SGLANG, SGLANG)) == "fail"


@pytest.mark.parametrize(
    ("file", "says"),
    [
        ("dtype: fp16", "`dtype: float16`"),
        ("seed: abc", "a whole number"),
        ("enforce-eager: 'yes'", "`enforce-eager: true`"),
        ("enforce-eager: 'no'", "leave it out"),
        ("served-model-name: true", "a value"),
    ],
)
def test_a_value_in_a_config_file_is_mended_there(file, says):
    finding = only(typed("", file=file))
    assert ways(finding) == [f"manual --{file.partition(':')[0]}"]
    assert_says(finding.remedies[0][0].note, f"{says}|site.yaml")


def test_a_true_in_a_config_file_may_become_text():
    machine = build({"--config": "text +truths", "--name": "text", "--count": "int"})
    assert [verdict(typed("", machine, file=file)) for file in ("name: true", "count: true")] == ["quiet", "fail"]
    assert verdict(typed("--name", machine, file="count: 1")) == "fail"


@pytest.mark.parametrize(
    ("shape", "words", "is_listed"),
    [
        ("text", ["a"], True),
        ("any", ["a"], True),
        ("text =a =b", ["a"], False),
        ("text =a x+", ["a"], False),
        ("text =a x+", ["a", "c"], True),
        ("int", ["1"], False),
        ("int x+", ["1", "$N"], True),
        ("int", ["***"], False),
        ("json", ['{"a": "$B"}'], False),
        ("text x?", [], False),
    ],
)
def test_a_value_that_nothing_examined_is_listed(shape, words, is_listed):
    entries = unchecked(knob(shape, *words), "^the values? of")
    assert [one.what for one in entries] == ["the value of --knob"] * is_listed
    assert all(one.why.endswith(" it") for one in entries)


@pytest.mark.parametrize(
    "machine",
    [
        typed("--model a/b", start="python -m vllm.entrypoints.openai.api_server"),
        typed("", file="seed: 1"),
        typed("--reasoning-parser qwen3"),
        typed("--host localhost", LIVE.host(busy_ports=[])),
        typed("--chat-template a", LIVE.having(opened=[{"subject": "--chat-template", "path": "a"}])),
        typed("--frobnicate a"),
    ],
)
def test_a_value_that_another_check_examined_is_not_listed(machine):
    assert unchecked(machine, "^the values? of") == []


@pytest.mark.parametrize(("count", "says"), [(2, "values of --knob0, --knob1"), (10, "--knob7 and 2 more")])
def test_the_unexamined_values_share_one_entry(count, says):
    shapes = {f"--knob{number}": "text" for number in range(count)}
    (entry,) = unchecked(typed(" ".join(f"{flag} a" for flag in shapes), build(shapes)), "^the values? of")
    assert_says(" ".join(entry), f"{says}|them")


def test_the_host_is_listed_when_no_probe_tried_it():
    assert len(unchecked(typed("--host localhost"), "value of --host")) == 1
