"""Flags and variables that the engine does not know, and what is offered in their place."""

import pytest

from preflight.checks.launch.typos import meant
from preflight.engines import DEFAULT
from preflight.model.launch import Option
from tests.scenarios.given import LIVE, OLDER_STACK, PASTED
from tests.support.launches import (
    PASTED_SGLANG,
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


@pytest.mark.parametrize(
    ("written", "known", "expected"),
    [
        ("-seed", "--seed", "--seed"),
        ("--Max_Num_Seqs", "--max-num-seqs --max-num-seq", "--max-num-seqs"),
        ("--A_B_C", "--a-b-c", "--a-b-c"),
        ("-a", "--a", "--a"),
        ("--tp", "-tp", "--tensor-parallel-size"),
        ("--disable-lora", "--enable-lora --no-enable-lora", "--no-enable-lora"),
        ("--no-lora", "--enable-lora --no-enable-lora", "--no-enable-lora"),
        ("--no-log", "--disable-log", "--disable-log"),
        ("--lora", "--enable-lora", "--enable-lora"),
        ("--enable-grpc", "--grpc", "--grpc"),
        ("--size-block", "--block-size --size-blocks", "--block-size"),
        ("--sede", "--seed", None),
        ("--dtyp", "--dtype", "--dtype"),
        ("--maxmodel-len", "--max-model-len", "--max-model-len"),
        ("--max-num-sq", "--max-num-seqs", "--max-num-seqs"),
        ("--tensor-parallel-s", "--tensor-parallel-size", "--tensor-parallel-size"),
        ("--tensor-parallel-size", "--tensor-parallel-s", "--tensor-parallel-s"),
        ("--tensor-parallel-ezis", "--tensor-parallel-size", "--tensor-parallel-size"),
        ("--tensor-parallel-sixx", "--tensor-parallel-size", "--tensor-parallel-size"),
        ("--tensor-parallel-rank", "--tensor-parallel-size", None),
        ("--max-cpu-lora", "--max-gpu-loras --max-cpu-loras", "--max-cpu-loras"),
        ("--max-xpu-loras", "--max-gpu-loras --max-cpu-loras", None),
        ("--max-xpu-loras", "--max-gpu-loras --max-cpu-loras --max-xpu-lorass", "--max-xpu-lorass"),
        ("--no-enable-prefix-caching", "--enable-prefix-caching", None),
        ("--no_enable_prefix_caching", "--enable-prefix-caching", None),
        ("--disable-chunked-prefill", "--enable-chunked-prefill", None),
        ("--disabel-chunked-prefill", "--enable-chunked-prefill", None),
        ("--skip-tokenizer-pool-init", "--tokenizer-pool-init", None),
        ("--no-disable-chunked-prefill", "--disable-chunked-prefill", None),
        ("--mm-skip-profiling-of-images", "--mm-profiling-of-images", None),
        ("--mm-image-profiling-no", "--mm-image-profiling-on", "--mm-image-profiling-on"),
        ("--mm-image-no-profiling", "--mm-image-on-profiling", "--mm-image-on-profiling"),
        ("--not-tokenizer-pool", "--hot-tokenizer-pool", "--hot-tokenizer-pool"),
        ("--disable-log-stat", "--disable-log-stats", "--disable-log-stats"),
    ],
)
def test_a_slip_is_corrected_only_to_one_flag_that_says_the_same(written, known, expected):
    assert meant(Option(written), known.split(), DEFAULT.grammar) == expected


@pytest.mark.parametrize(
    ("machine", "says", "expected"),
    [
        (typed("--max-num-seqz 3"), "nearest", ["unset --max-num-seqz, set --max-num-seqs 3", "unset --max-num-seqz"]),
        (typed("--enforce-eagre"), "nearest", ["unset --enforce-eagre, set --enforce-eager", "unset --enforce-eagre"]),
        (typed("--max-num-seqz 3 4"), "!nearest", ["unset --max-num-seqz"]),
        (
            typed("--seed 1", WITH_SGLANG, SGLANG),
            "SGLang calls this --random-seed",
            ["unset --seed, set --random-seed 1", "unset --seed"],
        ),
        (typed("--no-seed 1"), "--seed is not", ["unset --no-seed"]),
        (typed("-ep", LIVE.pip(OLDER_STACK)), "Write --enable-expert-parallel", ["manual -ep"]),
        (typed("-pcp 1", LIVE.pip(OLDER_STACK)), "Take -pcp out", ["manual -pcp"]),
        (typed("--odd_one"), "no flag --odd-one|unrecognized arguments: --odd_one", ["unset --odd-one"]),
    ],
)
def test_an_unknown_flag_comes_with_its_ways_out(machine, says, expected):
    finding = only(machine)
    assert (finding.severity, ways(finding)) == ("fail", expected)
    assert_says(text_of(finding), says)


def test_an_ambiguous_flag_names_three_of_its_meanings():
    finding = only(typed("--own", build(dict.fromkeys(["--own-a", "--own-b", "--own-c", "--own-d"], "x0"))))
    assert_says(text_of(finding), "--own-a or --own-b or --own-c|!--own-d|ambiguous option: --own")


@pytest.mark.parametrize(
    ("flags", "error"),
    [
        ("--odd_one", "error: unrecognized arguments: --odd_one"),
        ("--odd_one", "error: unrecognized arguments: --odd-one"),
        ("--max 1", "error: ambiguous option: --max could match --max-loras, --max-model-len"),
    ],
)
def test_the_parsers_error_confirms_an_unknown_flag(flags, error):
    assert_confirms(typed(flags, SITE_BUILD), error)


def test_a_retired_flag_quotes_the_engine():
    error = "Use --new in its place."
    machine = LIVE.catalog(flags=["--old"], retired_flags={"--old": error}).serve("--old")
    finding = only(machine.plugin())
    assert (finding.severity, finding.symptom, finding.evidence) == ("fail", error, [])
    assert ways(finding) == ["manual --old"]
    assert only(machine.errors(f"ValueError: {error}")).confirmed


@pytest.mark.parametrize(("flags", "expected"), [("-O", "quiet"), ("-O.mode 3", "quiet"), ("-O {}", "fail")])
def test_a_release_without_that_flag_takes_only_a_level_or_a_key_after_capital_o(flags, expected):
    found = [one.severity for one in findings(typed(flags)) if one.id == "flag-unknown"]
    assert found == ["fail"] * (expected == "fail")


def test_no_more_than_twenty_joined_flags_are_reported():
    assert len(findings(typed(" ".join(f"'--odd{number} 1'" for number in range(21))))) == 20


def test_a_plain_parser_never_takes_a_joined_flag_for_the_model():
    assert [verdict(typed("'--port 1'", on, SGLANG)) for on in (WITH_SGLANG, PASTED_SGLANG)] == ["fail", "warn"]


@pytest.mark.parametrize(
    ("machine", "is_listed"),
    [
        (LIVE.serve("--config a.yaml", complete=False), True),
        (LIVE.serve("--config a.yaml"), False),
        (LIVE.serve("--seed 1", complete=False), False),
        (typed("", file="seed: 1", complete=False), False),
    ],
)
def test_a_config_file_that_was_not_read_is_listed(machine, is_listed):
    assert len(unchecked(machine, "--config file")) == is_listed


def test_another_server_of_the_same_engine_is_named_as_such():
    machine = typed("--model-type diffusion", WITH_SGLANG, "sglang serve --model-path org/video")
    (entry,) = unchecked(machine, "^the flags")
    assert_says(entry.why, "another server of SGLang")


def test_a_parser_that_lacks_a_handover_confirms_it_too():
    assert_confirms(typed("--omni", SITE_BUILD), "error: unrecognized arguments: --omni")


def test_a_variable_that_a_command_fills_in_may_turn_out_empty():
    machine = LIVE.catalog(variables=["VLLM_PORT"], fatal_variables=["VLLM_GONE"])
    assert [verdict(machine.env(VLLM_GONE=value)) for value in ("`cat a`", "a`b`")] == ["warn", "fail"]


def test_no_more_than_fifty_variables_are_reported():
    machine = LIVE.env(**{f"VLLM_Z{number}": "1" for number in range(51)}).serve("--fail-on-environ-validation")
    assert len(findings(machine)) == 50


def test_a_variable_that_others_set_does_not_hide_the_next():
    assert only(LIVE.env(VLLM_BUILD_URL="a", VLLM_ZZZ="1")).subjects == ["VLLM_ZZZ"]


@pytest.mark.parametrize(
    ("count", "says", "hints"), [(6, "VLLM_SOME_NAME_0, VLLM_SOME_NAME_1|!others", 6), (9, "and others", 8)]
)
def test_many_unknown_variables_share_one_finding(count, says, hints):
    names = {f"VLLM_SOME_NAME_{number}": "1" for number in range(count)}
    finding = only(LIVE.catalog(flags=["--port"], variables=["VLLM_SOME_NAME"]).env(**names))
    assert_says(finding.summary, says)
    assert len(finding.evidence) == hints


def test_seven_unknown_variables_are_more_than_are_named():
    assert_says(only(LIVE.env(**{f"VLLM_Z{number}": "1" for number in range(7)})).summary, "and others")


LITERAL = LIVE.fact("literal-command")


@pytest.mark.parametrize(
    ("machine", "subject", "symptom"),
    [
        (LITERAL.serve("--seed ${SEED}"), "--seed", "error: argument --seed: invalid"),
        (LITERAL.serve("--seed 1 $MORE"), "$MORE", "error: unrecognized arguments: $MORE"),
        (typed("$MORE", LITERAL), "$MORE", "error: unrecognized arguments: $MORE"),
    ],
)
def test_a_reference_that_no_shell_expands_is_blamed_where_it_stands(machine, subject, symptom):
    finding = only(machine)
    assert (finding.id, finding.severity, finding.subjects) == ("variable-unexpanded", "fail", [subject])
    assert (finding.symptom, ways(finding)) == (symptom, [f"manual {subject}"])


@pytest.mark.parametrize(
    ("machine", "expected"),
    [
        *((build({"--knob": kind}, on=LITERAL).serve("--knob $A"), "quiet") for kind in ("any", "json-or-text")),
        (LITERAL.serve("--seed 1$A"), "quiet"),
        (LITERAL.serve(model="$MODEL"), "quiet"),
        (LITERAL.serve("--seed 1 $MODEL", positionals=[]), "quiet"),
        (LITERAL.fact("stand-in").serve("--seed $A"), "quiet"),
        (LITERAL.hardware(status="skipped").serve("--seed $A"), "warn"),
        (SITE_BUILD.fact("literal-command").serve("--seed $A"), "warn"),
        (PASTED.fact("literal-command").serve("--seed $A"), "fail"),
    ],
)
def test_a_reference_blocks_only_where_this_build_is_sure_to_refuse_it(machine, expected):
    assert verdict(machine) == expected
