"""What a launch needs of its host and its devices, and how its model divides among them."""

import pytest

from tests.scenarios.given import GIB, H100, LIVE, PASTED, QWEN, ROCM
from tests.support.launches import (
    SGLANG,
    WITH_SGLANG,
    assert_confirms,
    assert_says,
    findings,
    only,
    text_of,
    typed,
    verdict,
    ways,
)

TP = "--tensor-parallel-size"
TWO = LIVE.gpus(H100, H100)


@pytest.mark.parametrize(
    ("bind", "severity", "says"), [("taken", "fail", "!SO_REUSEPORT"), (None, "warn", "SO_REUSEPORT")]
)
def test_a_busy_port_may_be_shared_unless_the_kernel_refused_it(bind, severity, says):
    machine = LIVE.serve().host(busy_ports=[8000], refused_bind=bind)
    assert verdict(machine) == severity
    assert_says(text_of(only(machine)), says)


@pytest.mark.parametrize(
    ("flags", "bind", "subject"), [("--host 192.0.2.1", "no-address", "--host"), ("--port 80", "privileged", "--port")]
)
def test_an_address_is_judged_only_on_the_machine_that_will_serve(flags, bind, subject):
    machine = LIVE.serve(flags).host(refused_bind=bind)
    assert ways(only(machine)) == [f"manual {subject}"]
    assert verdict(machine.fact("stand-in")) == "quiet"


def downloading(name, room, **fields):
    cache = {"subject": "HF_HOME", "path": "/cache", "kind": "download", "amount": room}
    return LIVE.serve(model=name).model(**{"name": name, "problem": "not-cached", **fields}).having(opened=[cache])


@pytest.mark.parametrize(
    ("name", "fields", "size", "says"),
    [
        ("site/Llama-3.1-8B", {}, 16 * 10**9, "about 14.9 GiB"),
        ("site/Llama-3.1-8B-FP8", {}, 8 * 10**9, "about 7.5 GiB"),
        ("site/Llama-3.1-8B-squeezed", {}, 4 * 10**9, "about 3.7 GiB"),
        ("site/one", {"source": "hub", "weight_bytes": 5 * GIB}, 5 * GIB, "weights are 5.0 GiB"),
    ],
)
def test_the_disk_must_have_room_for_the_weights(name, fields, size, says):
    finding = only(downloading(name, size - 1, **fields))
    assert_says(text_of(finding), f"{says}|/cache|HF_HOME")
    assert (ways(finding), verdict(downloading(name, size, **fields))) == (["manual disk"], "quiet")


def test_the_disk_is_not_judged_without_both_figures():
    assert verdict(downloading("site/one", 0)) == verdict(downloading("site/Llama-3.1-8B", None)) == "quiet"


def test_host_memory_holds_each_process_and_what_is_set_aside():
    machine, needed = TWO.serve("-tp 2 --cpu-offload-gb 3"), 3 * GIB // 2 + 6 * GIB
    assert (verdict(machine.host(memory=needed)), verdict(machine.host(memory=needed - 1))) == ("quiet", "warn")
    finding = only(machine.host(memory=4 * GIB))
    assert_says(
        text_of(finding), "least 7.5 GiB|have 4.0 GiB|3 processes|than 0.5 GiB|aside 6 GiB|lower --cpu-offload-gb"
    )
    assert (ways(finding), finding.remedies[0][0].note[-2:]) == (["manual memory"], "b.")


@pytest.mark.parametrize(
    ("machine", "says"),
    [
        (LIVE.serve("-tp 2"), "needs 2 devices, and 1 is visible|!container"),
        (TWO.serve("-tp 4"), "2 are visible|World size (4)"),
        (LIVE.env(CUDA_VISIBLE_DEVICES="").serve(), "needs 1 device, and 0 are"),
        (TWO.fact("given-devices", "1").serve("-tp 2"), "1 is visible|given 1|!privileged"),
        (LIVE.fact("given-devices", "1").serve("-tp 2"), "1 is visible|!container"),
        (LIVE.fact("given-devices", "4").serve("-tp 2"), "1 is visible|!container"),
        (PASTED.gpus().fact("given-devices", "2").serve("-tp 4"), "given 2"),
    ],
)
def test_the_count_of_devices_is_the_least_that_anything_gives(machine, says):
    finding = only(machine)
    assert finding.severity == "fail"
    assert_says(text_of(finding), says)


def test_a_privileged_container_may_see_more_devices():
    machine = TWO.fact("given-devices", "1").fact("may-be-privileged").serve("-tp 2")
    assert_says(text_of(only(machine)), "privileged")
    assert_confirms(machine, "World size (2) is larger than the number of available GPUs (1)")


def test_a_pasted_variable_counts_chips_for_any_vendor():
    machine = ROCM.having(origin="text").gpus("MI300X", "MI300X").serve("-tp 4")
    assert (verdict(machine), verdict(machine.env(HIP_VISIBLE_DEVICES="0,1"))) == ("warn", "fail")


def test_one_pasted_card_may_be_the_first_of_several():
    assert verdict(PASTED.serve("-tp 2")) == "warn"


@pytest.mark.parametrize(("cards", "size"), [(1, 1), (3, 2), (7, 4), (8, 8)])
def test_without_a_config_the_largest_power_of_two_is_offered(cards, size):
    assert ways(only(LIVE.gpus(*[H100] * cards).serve("-tp 16"))) == [f"set {TP} {size}", "manual gpu"]


@pytest.mark.parametrize(
    ("variables", "says"), [({}, "the node has 2"), ({"CUDA_VISIBLE_DEVICES": "0"}, "CUDA_VISIBLE_DEVICES has 1")]
)
def test_ray_is_told_where_the_count_comes_from(variables, says):
    assert_says(only(TWO.env(**variables).fact("ray-num-gpus", "3").serve()).summary, says)


def probed(*probes, flags=""):
    return LIVE.serve(flags).having(probes=list(probes))


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "::1"])
def test_a_probe_cannot_reach_the_loopback_address(host):
    finding = only(probed({"kind": "readiness", "port": 8000}, flags=f"--host {host}"))
    assert ways(finding) == ["set --host 0.0.0.0"]
    assert_says(text_of(finding), f"only on {host}|never gets requests")


def test_probes_of_the_wrong_port_are_one_finding():
    finding = only(probed({"kind": "liveness", "port": 80}, {"kind": "readiness", "port": 80}))
    assert_says(text_of(finding), "on port 8000|restarted|readinessProbe")


def test_a_minute_is_the_least_that_a_probe_must_allow():
    assert verdict(probed({"kind": "startup", "port": 8000, "seconds": 60})) == "quiet"
    assert ways(only(probed({"kind": "startup", "port": 8000, "seconds": 59}))) == ["manual startupProbe"]


MANY = LIVE.gpus(*[H100] * 16)
BLOCKS = {"quant_method": "fp8", "weight_block_size": [128, 128]}


def heads(count):
    return MANY.config(QWEN, num_attention_heads=count, num_key_value_heads=count)


@pytest.mark.parametrize(
    ("count", "size", "working", "offered"),
    [
        (32, 3, "1, 2, 4, 8", [2, 1]),
        (9, 2, "1, 3", [1, 3]),
        (60, 7, "1, 2, 3, 4, 5, 6, 10, 12", [6, 5]),
        (30, 4, "1, 2, 3, 5, 6", [3, 2]),
        (14, 5, "1, 2, 7", [2, 1]),
        (13, 5, "1", [1]),
    ],
)
def test_the_nearest_smaller_sizes_that_work_are_offered_first(count, size, working, offered):
    finding = only(heads(count).serve(f"-tp {size}"))
    assert finding.evidence[0].endswith(f": {working}.")
    assert ways(finding) == [f"set {TP} {one}" for one in offered]


NARROW = MANY.config(QWEN, intermediate_size=768, quantization_config=BLOCKS)
EXPERTS = NARROW.config(num_experts=8, moe_intermediate_size=768)
GROUPS = NARROW.config(quantization_config={"quant_method": "awq", "group_size": 128})


@pytest.mark.parametrize(
    ("machine", "first"),
    [
        (EXPERTS.serve("-tp 4"), "set --enable-expert-parallel"),
        (EXPERTS.serve("-tp 3"), f"set {TP} 2"),
        (NARROW.serve("-tp 4"), f"set {TP} 2"),
    ],
)
def test_experts_are_kept_whole_only_when_their_blocks_are_the_trouble(machine, first):
    assert ways(only(machine))[0] == first


def test_the_error_confirms_that_groups_are_cut():
    assert_confirms(GROUPS.serve("-tp 4"), "ValueError: The input size is not aligned with the quantized weight shape")


def test_blocks_are_sure_to_be_refused_only_on_nvidia():
    machine = NARROW.hardware(vendor="amd").gpus(*["MI300X"] * 4).serve("-tp 4")
    assert_confirms(machine, "ValueError: 192 is not divisible by weight quantization block_n = 128")


@pytest.mark.parametrize(("version", "expected"), [("0.5.7", "fail"), ("0.5.8", "warn")])
def test_each_engine_has_its_own_release_that_pads_blocks(version, expected):
    machine = WITH_SGLANG.pip(f"sglang=={version}").gpus(*[H100] * 4).having(model=EXPERTS.snapshot["model"])
    assert [one.severity for one in findings(typed("--tp-size 4", machine, SGLANG))] == [expected]


def test_a_way_of_dividing_that_is_not_known_is_not_judged():
    machine = WITH_SGLANG.gpus(*[H100] * 4).having(model=EXPERTS.snapshot["model"])
    assert [verdict(typed("--tp-size 3", machine, SGLANG, complete=whole)) for whole in (True, False)] == [
        "fail",
        "quiet",
    ]
