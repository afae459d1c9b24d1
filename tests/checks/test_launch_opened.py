"""What a finding says of a file that a launch opens, and which error confirms it."""

import pytest

from tests.scenarios.given import LIVE, QWEN
from tests.support.launches import (
    SGLANG,
    WITH_SGLANG,
    assert_confirms,
    assert_says,
    findings,
    only,
    text_of,
    typed,
    unchecked,
    verdict,
    ways,
)

FLAG, LORA = "--chat-template", "--lora-modules"
GIVEN = LIVE.serve(f"{FLAG} /srv/it {LORA} a=/srv/it")
OLDER = GIVEN.pip("transformers==4.57.6")


def opened(fault, kind="file", subject=FLAG, **fields):
    return {"subject": subject, "path": "/srv/it", "kind": kind, "fault": fault, "detail": "it is amiss", **fields}


def having(*entries, on=GIVEN):
    return on.having(opened=list(entries))


@pytest.mark.parametrize(
    ("entry", "name", "says"),
    [
        (opened("missing"), "file-not-found", f"{FLAG} /srv/it cannot be used: it is amiss|path in {FLAG}|!--model"),
        (opened("not-cached", "draft"), "file-not-found", "HF_HUB_OFFLINE"),
        (opened("unexpanded"), "variable-unexpanded", "sh -c"),
        (opened("unreadable", "model", "model"), "file-unreadable", "the model /srv/it|what the command names"),
        (opened("in-the-way", "socket"), "port-in-use", "Remove"),
        (opened("unwritable", "folder"), "folder-unwritable", "cannot be used"),
        (opened("unwritable", "cache", "CACHE"), "folder-unwritable", "the cache /srv/it cannot be written"),
        (opened("unwritable", "download", "CACHE"), "folder-unwritable", "the cache /srv/it cannot be written"),
        (opened("damaged", "model", "model"), "file-unusable", "download the model again"),
        (opened("damaged", "tokenizer", "model"), "tokenizer-unusable", "the tokenizer of /srv/it"),
        (opened("damaged"), "file-unusable", f"download what {FLAG} names"),
        (opened("refused"), "file-unusable", "another file"),
        (opened("refused", "adapter", LORA), "file-unusable", "Merge"),
    ],
)
def test_each_fault_has_its_finding_and_its_advice(entry, name, says):
    finding = only(having(entry))
    assert (finding.id, finding.severity, ways(finding)) == (name, "fail", [f"manual {entry['subject']}"])
    assert_says(text_of(finding), says)


@pytest.mark.parametrize(("fault", "says"), [("missing", "cannot be used"), ("damaged", "may not work")])
def test_what_the_engine_can_do_without_promises_no_error(fault, says):
    finding = only(having(opened(fault, is_fatal=False, symptom="OSError: gone")))
    assert (finding.severity, finding.symptom) == ("warn", "")
    assert_says(finding.summary, says)


def test_the_engines_error_is_that_for_a_missing_file():
    symptoms = [only(having(opened(fault, symptom="OSError: gone"))).symptom for fault in ("missing", "unreadable")]
    assert symptoms == ["OSError: gone", ""]


@pytest.mark.parametrize(
    ("path", "shown"), [("a\n  b", "a b"), ("a" * 119, "a" * 119), ("a" * 120, "a" * 60 + "...")], ids=len
)
def test_a_long_path_is_cut_short(path, shown):
    assert f" {shown} cannot" in only(having(opened("missing", path=path))).summary


@pytest.mark.parametrize(
    ("entry", "error"),
    [
        (opened("missing", symptom="ValueError: the path (…) does not exist"), "(/srv/it) does not exist"),
        (opened("missing", symptom="OSError: [Errno 2]: No such file"), "FileNotFoundError: No such file"),
        (opened("unreadable"), "PermissionError: [Errno 13] Permission denied: '/srv/it/config.json'"),
        (opened("unwritable", "folder"), "PermissionError: [Errno 13] Permission denied: '/srv/it'"),
    ],
)
def test_the_error_confirms_a_fault_that_another_machine_might_not_have(entry, error):
    assert_confirms(having(entry).hardware(assumed=True), error)


def test_a_fault_that_does_not_block_needs_no_word_on_other_machines():
    assert only(having(opened("missing")).hardware(assumed=True)).evidence == []


def test_one_cause_is_one_finding():
    caches = [opened("unwritable", "cache", name, path=f"/{name}") for name in ("ONE", "TWO")]
    files = [opened("missing"), opened("missing", subject=LORA), opened("missing", subject="THREE", path="/other")]
    assert [one.subjects for one in findings(having(*caches, *files))] == [["ONE"], [FLAG], ["THREE"]]


@pytest.mark.parametrize(
    ("kind", "fault", "expected"),
    [
        ("draft", "damaged", "warn"),
        ("adapter", "refused", "warn"),
        ("adapter", "missing", "fail"),
        ("script", "damaged", "warn"),
        ("file", "damaged", "fail"),
    ],
)
def test_a_plugin_may_load_some_kinds_in_its_own_way(kind, fault, expected):
    assert verdict(having(opened(fault, kind)).plugin()) == expected


def test_an_unseen_flag_replaces_only_a_tokenizer():
    assert verdict(having(opened("damaged"), on=LIVE.serve(f"{FLAG} /srv/it", complete=False))) == "fail"


def test_a_file_is_judged_without_a_launch():
    assert verdict(having(opened("damaged", "tokenizer", "model"), on=LIVE)) == "fail"


def test_what_could_not_be_examined_is_listed_with_the_reason():
    machine = having(opened("unseen"), opened("unseen", subject=LORA), on=OLDER)
    assert unchecked(machine, "/srv/it") == [(f"{FLAG} /srv/it, {LORA} /srv/it", "it is amiss")]
    assert verdict(machine) == "quiet"


@pytest.mark.parametrize(
    ("machine", "count"),
    [(GIVEN.fact("stand-in").config(QWEN), 1), (GIVEN.fact("stand-in"), 0), (GIVEN.config(QWEN), 0)],
)
def test_a_stand_in_leaves_the_weights_unchecked(machine, count):
    assert len(unchecked(machine, "weights and tokenizer")) == count


@pytest.mark.parametrize(
    ("fault", "way", "needs", "error"),
    [
        ("unknown-class", "manual model", [], "Tokenizer class A does not exist or is not currently imported."),
        ("saved-by-newer", "manual model", [("transformers", ">=5")], "'list' object has no attribute 'keys'"),
        ("untrusted-class", "manual --trust-remote-code", [], "Please pass the argument `trust_remote_code=True`"),
    ],
)
def test_a_tokenizer_that_transformers_4_cannot_load(fault, way, needs, error):
    machine = having(opened(fault, "tokenizer", "model"), on=OLDER)
    finding = only(machine)
    assert (finding.severity, ways(finding), [one[:2] for one in finding.constraints]) == ("fail", [way], needs)
    assert_confirms(machine.plugin(), error)
    assert verdict(machine.pip("transformers==5.0.0rc1")) == "quiet"


def test_a_trusted_launch_does_not_mend_a_class_that_is_unknown():
    assert (
        verdict(having(opened("unknown-class", "tokenizer", "model"), on=OLDER.serve("--trust-remote-code"))) == "fail"
    )


@pytest.mark.parametrize(("fault", "expected"), [("no-template", []), ("no-template-for-chat", [f"manual {FLAG}"])])
def test_only_a_chat_model_is_told_to_get_a_template(fault, expected):
    assert ways(only(having(opened(fault, "own-template"), on=LIVE.serve()))) == expected


def adapters(*ranks, on=GIVEN, subject=LORA):
    return having(*(opened(None, "adapter", subject, amount=rank, path=f"/srv/r{rank}") for rank in ranks), on=on)


@pytest.mark.parametrize(
    ("ranks", "expected"),
    [([None, 8, 32, 17], ["set --max-lora-rank 32"]), ([17], ["set --max-lora-rank 32"]), ([513], [])],
)
def test_the_widest_adapter_sets_the_rank(ranks, expected):
    finding = only(adapters(*ranks))
    assert (finding.severity, ways(finding)) == ("fail", expected)
    assert_says(finding.summary, f"rank {max(filter(None, ranks))}|is 16")


def test_an_adapter_that_was_taken_out_or_not_read_sets_no_rank():
    assert (verdict(adapters(64, on=LIVE.serve())), verdict(adapters(None))) == ("quiet", "quiet")


def test_an_engine_that_takes_the_rank_from_its_adapters_compares_them_late():
    def given(flags):
        return adapters(
            12, on=typed(f"--enable-lora --lora-paths a {flags}", WITH_SGLANG, SGLANG), subject="--lora-paths"
        )

    assert verdict(given("")) == "quiet"
    assert ways(only(given("--max-lora-rank 8"))) == ["set --max-lora-rank 12"]
    assert_confirms(given("--max-lora-rank 8"), "ValueError: LoRA rank 12 is greater than max_lora_rank 8.")
