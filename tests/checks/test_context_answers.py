"""The answers that all checks share: which devices a launch gets, which build this is, and what start-up loads."""

import pytest

from preflight.checks import declared, history, start_up
from preflight.checks.context import Context
from preflight.model.packages import Binary
from tests.checks.test_log_packages import stored
from tests.scenarios.given import BLANK, CPU, LIVE, METAX, PASTED, ROCM

SGLANG = LIVE.without("vllm").pip("sglang==0.5.16")


@pytest.fixture
def context(matrix):
    return lambda machine: Context(stored(machine), matrix)


def seeing(entries, on):
    return on.env(CUDA_VISIBLE_DEVICES=entries)


def cards(on, *names, uuids=True):
    records = ({"name": name, "memory": 80, "free": 70 - place} for place, name in enumerate(names))
    return on.gpus(*({**one, "uuid": f"GPU-{one['name']}1" if uuids else None} for one in records))


TWO, NAMELESS = cards(LIVE, "a", "b"), cards(LIVE, "a", "b", uuids=False)
SLICED = LIVE.gpus(
    {"name": "m", "uuid": "GPU-m", "memory": 80, "free": 70, "mig": ["MIG-x", "MIG-y", "MIG-z"], "mig_memory": [10, 20]}
)


@pytest.mark.parametrize(
    ("machine", "expected"),
    [
        (SLICED, "m:10:None"),
        (seeing("0", SLICED), "m:10:None"),
        (seeing("GPU-m", SLICED), "m:10:None"),
        (seeing("MIG-y,MIG-z", SLICED), "m:20:None m:None:None"),
        (seeing("M", SLICED), ""),
        (seeing("'1, 0,'", TWO), "b:80:69 a:80:70"),
        (seeing("0,7,1", TWO), "a:80:70"),
        (seeing("$GPUS", TWO), "a:80:None b:80:None"),
        (TWO.serve("--device-ids $GPUS"), "a:80:None b:80:None"),
        (seeing("1", TWO).serve("--device-ids 0"), "b:80:69"),
        (seeing("1", TWO).serve("--device-ids GPU-a"), "a:80:70"),
        (seeing("0", TWO.hardware(devices=[])), ""),
        (seeing("7", NAMELESS), ""),
        (seeing("GPU-x", NAMELESS), "a:80:None"),
        (seeing("7", NAMELESS.hardware(all_devices_listed=False)), "a:80:None"),
        (seeing("7", NAMELESS.having(origin="text")), "a:80:None"),
        (seeing("-1", NAMELESS), ""),
        (seeing("GPU-x", LIVE.gpus({"name": "a", "uuid": "GPU-a"}, "b")), ""),
        (seeing("1", TWO.hardware(vendor=None)), "b:80:69"),
        (seeing("1", TWO.hardware(vendor="cpu")), "a:80:70 b:80:69"),
    ],
)
def test_the_devices_that_a_launch_sees(context, machine, expected):
    assert [f"{one.name}:{one.memory}:{one.free}" for one in context(machine).devices] == expected.split()


BY_BUS, THREE = TWO.env(CUDA_DEVICE_ORDER="PCI_BUS_ID"), cards(LIVE, "a", "b", "a")


@pytest.mark.parametrize(
    ("machine", "count", "expected"),
    [
        (TWO, 1, "a70 b69"),
        (TWO, 2, ""),
        (TWO, None, "a70 b69"),
        (THREE, 2, "a70 b69"),
        (cards(LIVE, "a", "a"), 1, ""),
        (BY_BUS, 1, ""),
        (seeing("$GPUS", BY_BUS), 1, "a70 b69"),
        (seeing("1", BY_BUS), None, ""),
        (seeing("1", TWO), 1, "a70 b69"),
        (seeing("GPU-b", TWO), 1, ""),
        (seeing("GPU-b,0", TWO), 1, "a70 b69"),
        (TWO.serve("--device-ids GPU-b"), 1, ""),
        (TWO.hardware(vendor="amd"), 1, ""),
        (LIVE.gpus("a", {"name": "a", "free": 1}, {"name": "a"}, {"name": "b", "free": 5}), 1, "a1 b5"),
    ],
)
def test_the_cards_that_a_launch_may_get_when_their_order_is_open(context, machine, count, expected):
    assert (
        sorted(f"{one.name}{one.free}" for one in context(machine).selection.possible_cards(count)) == expected.split()
    )


@pytest.mark.parametrize(
    ("version", "fields", "kind"),
    [
        *((f"1.0{tag}", {}, "stock") for tag in ("", "+cu128", "+cpu")),
        *((f"1.0{tag}", {}, "upstream") for tag in ("rc1", "+empty", "+rocm7", "+xpu", "+precompiled", "+gf53a05")),
        *((f"1.0{tag}", {}, "vendor") for tag in ("+acme", "+g1a2b3c4.maca2.33")),
        ("1.0", {"editable": True}, "vendor"),
        ("1.0", {"patched": True}, "vendor"),
    ],
)
def test_whose_build_a_package_is(context, version, fields, kind):
    ctx = context(BLANK.pip(f"lib=={version}", **fields))
    assert (ctx.is_stock("lib"), ctx.is_vendor_build("lib")) == (kind == "stock", kind == "vendor")
    assert not ctx.is_stock("other") and not ctx.is_vendor_build("other")


def test_the_newest_release_is_within_the_matrix(context, matrix):
    newest = matrix.releases.newest("vllm")
    assert [context(BLANK.pip(f"vllm=={one}")).beyond_matrix("vllm") for one in (newest, "999.0")] == [False, True]


@pytest.mark.parametrize(
    ("machine", "expected"),
    [
        (BLANK.pip("vllm-acme==1"), "vllm"),
        (LIVE.without("vllm").pip("vllm-acme==1"), None),
        (LIVE.fact("engine", "sglang"), "sglang"),
        (LIVE.fact("engine", "sglang").serve(), "vllm"),
    ],
)
def test_which_engine_is_meant(context, machine, expected):
    assert context(machine).engine_name == expected


BOTH = SGLANG.pip("sgl-kernel==0.3.0 sglang-kernel==0.4.0")


@pytest.mark.parametrize(
    ("machine", "expected"),
    [
        (SGLANG, "sglang-kernel"),
        (SGLANG.pip("sgl-kernel==0.3.0"), "sgl-kernel"),
        (BOTH, "sglang-kernel"),
        (BOTH.pip("sglang==0.5.5.post3"), "sgl-kernel"),
        (BOTH.binary("sgl_kernel/a.so"), "sgl-kernel"),
    ],
)
def test_which_package_holds_the_kernels(context, machine, expected):
    assert context(machine).kernel_package == expected


@pytest.mark.parametrize(
    ("machine", "expected"),
    [
        *((LIVE.env(A=value), True) for value in ("1", "True", "$B")),
        (LIVE.env(A="0"), False),
        (LIVE, False),
        (LIVE.fact("unseen-variables", "envFrom"), True),
    ],
)
def test_whether_a_variable_may_be_on(context, machine, expected):
    assert context(machine).may_be_on("A") is expected


@pytest.mark.parametrize(
    ("machine", "flags", "variables"),
    [
        (LIVE.catalog(), "--seed", "VLLM_PORT"),
        (LIVE.catalog(flags=["--acme"]), "--acme --seed", "VLLM_PORT"),
        (LIVE.catalog(flags=["--acme"], variables=["VLLM_ACME"]), "--acme --seed", "VLLM_ACME"),
        (LIVE.catalog(architectures=["Acme"]), "", "VLLM_PORT"),
        (METAX.catalog(flags=["--acme"]), "--acme", ""),
    ],
)
def test_the_table_fills_the_gaps_in_a_stock_builds_own_names(context, machine, flags, variables):
    catalog = context(machine).catalog
    assert {*(catalog.flags or ())} & {"--acme", "--seed"} == {*flags.split()}
    assert {*(catalog.variables or ())} & {"VLLM_ACME", "VLLM_PORT"} == {*variables.split()}


SERVICER = SGLANG.pip("smg-grpc-servicer==1.0", plugin=True)


@pytest.mark.parametrize(
    ("machine", "expected"),
    [
        (SERVICER, False),
        (SERVICER.serve("--port 9", engine="sglang"), False),
        (SERVICER.serve("--port 9 --metrics-port 8", engine="sglang"), True),
        (SGLANG.env(SGLANG_EXTERNAL_MODEL_PACKAGE="acme"), True),
        (PASTED, False),
        (PASTED.hardware(vendor="cpu"), False),
        (PASTED.hardware(vendor="amd"), True),
        (ROCM, False),
    ],
)
def test_whether_something_may_add_names_to_the_engine(context, machine, expected):
    assert history.is_extended(context(machine)) is expected


@pytest.mark.parametrize(
    ("version", "flag", "expected"),
    [
        ("0.21.0", "--worker-use-ray", ("0.6.6.post1", None, True)),
        ("0.6.1", "--worker-use-ray", ("0.6.0", "0.6.1.post1", True)),
        ("0.21.0", "--acme", (None, None, False)),
    ],
)
def test_the_nearest_releases_that_have_a_flag(context, version, flag, expected):
    assert history.history(context(BLANK.pip(f"vllm=={version}")), "flags", flag) == expected


@pytest.mark.parametrize(
    ("machine", "is_exact"),
    [
        (PASTED, True),
        (METAX, False),
        (METAX.catalog(), False),
        (METAX.catalog(has_published_values=True), True),
        (BLANK, False),
    ],
)
def test_whether_the_tabled_values_are_this_builds(context, machine, is_exact):
    assert history.values_of(context(machine))[1] is is_exact


@pytest.mark.parametrize(
    ("line", "host", "expected"),
    [
        ("Acme_Kit<3,!=2,>=1", {}, ("acme-kit", ">=1,!=2,<3")),
        ("not valid", {}, None),
        ("a; extra != 'x'", {}, None),
        ("a; platform_release != 'x'", {}, None),
        ("a; python_version >= '3.9' and python_version < '3.15'", {}, ("a", "")),
        *((f"a; python_version != '{one}'", {}, None) for one in ("3.9", "3.12", "3.14")),
        ("a; python_version != '3.9'", {"python": "3.12.1"}, ("a", "")),
        ("a; platform_machine == 'x86_64' and sys_platform == 'linux'", {}, ("a", "")),
        ("a; platform_machine == 'x86_64'", {"arch": "aarch64"}, None),
        *((f"a; sys_platform == '{one}'", {"os": one}, ("a", "")) for one in ("darwin", "win32")),
    ],
)
def test_a_requirement_counts_only_where_its_marker_surely_holds(context, line, host, expected):
    needs = declared.needs(context(BLANK.host(**host).pip("lib==1", requires=[line])), "lib")
    assert [one[:2] for one in needs] == ([expected] if expected else [])


@pytest.mark.parametrize(("specifier", "exact"), [("==1.2", "1.2"), ("==1.*", None), ("==1,<2", None), (">=1", None)])
def test_an_exact_requirement(specifier, exact):
    assert declared.Need("a", specifier).exact == exact


@pytest.mark.parametrize(("tag", "has_pins"), [("", True), ("+cu130", True), ("+cu128", False), ("+cpu", False)])
def test_only_torchs_default_build_takes_nvidias_pins_from_the_table(context, tag, has_pins):
    names = {one.name.partition("-")[0] for one in declared.needs(context(PASTED.pip(f"torch==2.11.0{tag}")), "torch")}
    assert names & {"nvidia", "cuda", "sympy"} == ({"nvidia", "cuda", "sympy"} if has_pins else {"sympy"})


def test_the_requirements_that_the_engine_leads_to(context):
    machine = LIVE.pip("accelerate==1 idle==1 lib==1").pip("fork==1", provides="vllm").plugin()
    owners = ["vllm", "torch", "transformers", "accelerate", "site-plugin", "fork", "lib"]
    for name in (*owners, "idle"):
        machine = machine.package(name, requires=["lib"])
    ctx = context(machine.having(extras={"lib": ["idle"]}))
    assert sorted(owner for owner, _ in declared.closure(ctx)) == sorted(owners)


@pytest.mark.parametrize(
    ("machine", "path", "symbols_from", "expected"),
    [
        (LIVE, "vllm/_C.abi3.so", None, True),
        (METAX, "vllm/_C.abi3.so", None, False),
        (LIVE, "vllm/_moe_C.abi3.so", None, False),
        (LIVE, "vllm/_moe_C.abi3.so", "torch", True),
        (ROCM, "vllm/_moe_C.abi3.so", "torch", False),
        (LIVE, "vllm/_rare_C.abi3.so", "torch", False),
        (LIVE, "torch/a.so", None, True),
        (LIVE.fact("engine", "lmdeploy"), "torch/a.so", None, False),
        (LIVE, "torchvision/a.so", None, True),
        (LIVE.pip("vllm==0.7.3"), "torchvision/a.so", None, False),
        (LIVE.without("transformers").having(packages_complete=False), "torchaudio/a.so", None, False),
    ],
)
def test_whether_start_up_loads_a_file(context, machine, path, symbols_from, expected):
    binary = Binary(path.partition("/")[0], path, symbols_from=symbols_from)
    assert start_up.loads(context(machine), binary) is expected


@pytest.mark.parametrize(
    ("machine", "expected"),
    [
        (LIVE.serve("--port 9"), True),
        (LIVE.serve("--headless"), False),
        (LIVE.serve(entry="other"), False),
        (LIVE.fact("no-api-server"), False),
        (LIVE.env(VLLM_USE_V1="0"), False),
        (CPU, False),
    ],
)
def test_whether_a_launch_starts_as_the_recorded_one(context, machine, expected):
    assert start_up.starts_as_recorded(context(machine)) is expected


@pytest.mark.parametrize(
    ("machine", "name", "expected"),
    [
        (LIVE, "torchaudio", True),
        (LIVE.pip("torchaudio==2.11.0+maca3"), "torchaudio", False),
        (LIVE, "torchvision", False),
        (CPU.hardware(vendor="cpu"), "torchvision", True),
    ],
)
def test_whether_removing_a_package_is_a_way_out(context, machine, name, expected):
    assert [steps[0][:2] for steps in start_up.removal(context(machine), name)] == [("remove", name)] * expected
