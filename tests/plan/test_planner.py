import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import preflight
from preflight.judging.evaluate import evaluate
from preflight.matrix.matrix import Matrix
from preflight.model.hardware import Hardware, Host
from preflight.model.packages import Package
from preflight.model.snapshot import Snapshot
from preflight.plan.apply import apply
from preflight.plan.planner import plan
from preflight.plan.search import Search
from tests.support import ROOT, ids, steps

MATRIX = Matrix.load()


def snapshot_of(packages, driver="580.95.05"):
    hardware = Hardware("nvidia", "ok", driver=driver, devices=[MATRIX.gpus.device("H100")])
    return Snapshot(
        host=Host("3.12.1"),
        hardware=hardware,
        packages={name: Package(name, version) for name, version in packages.items()},
    )


@st.composite
def disturbed(draw):
    """A stack that worked, with one or two packages moved to other real releases."""
    packages = dict(draw(st.sampled_from(MATRIX.stacks))["packages"])
    for name in draw(st.lists(st.sampled_from(sorted(set(packages) - {"vllm"})), min_size=1, max_size=2)):
        packages[name] = draw(st.sampled_from(MATRIX.releases.all(name))).version
    return snapshot_of(packages, draw(st.sampled_from(["580.95.05", "580.95.05", "550.54.14"])))


@settings(max_examples=40)
@given(disturbed())
def test_every_plan_holds_is_minimal_and_repeatable(snapshot):
    before = evaluate(snapshot, MATRIX)
    made = plan(snapshot, MATRIX, before)
    assert made == plan(snapshot, MATRIX, evaluate(snapshot, MATRIX))
    blockers = [one for one in before.findings if one.severity == "fail"]
    assert not blockers or (made.steps and not made.note)
    for one in [made, *made.alternatives]:
        if not any(step.action == "manual" and not step.after for step in one.steps):
            assert ids(evaluate(apply(snapshot, MATRIX, one.steps), MATRIX), "fail") == []
    for step in made.steps if blockers else ():
        assert Search(snapshot, MATRIX, blockers, (), ()).remaining([other for other in made.steps if other != step])
        assert step.action in ("manual", "remove") or MATRIX.releases.get(step.subject, step.after)


def test_a_stack_that_worked_gets_an_empty_plan():
    assert len(MATRIX.stacks) > 10
    for stack in MATRIX.stacks:
        snapshot = snapshot_of(stack["packages"])
        made = plan(snapshot, MATRIX, evaluate(snapshot, MATRIX))
        assert (made.steps, made.commands) == ([], []), stack["name"]


def test_the_engine_stays_and_the_jump_is_small(paste):
    made = paste("vllm==0.9.2\ntorch==2.7.0\ntransformers==4.54.1").plan
    assert made.commands == ["python -m pip install transformers==4.53.3 vllm==0.9.2"]
    assert steps(made.alternatives[0])[:2] == [("upgrade", "vllm", "0.10.0"), ("upgrade", "torch", "2.7.1")]


def test_keep_freezes_a_package_and_a_dead_end_is_explained(paste):
    text = "vllm==0.9.2\ntransformers==4.54.1"
    assert steps(paste(text, keep="transformers").plan)[0] == ("upgrade", "vllm", "0.10.0")
    made = paste(text, keep=["Transformers", "vllm"]).plan
    assert made.steps == [] and made.note.startswith("No fix exists") and "transformers, vllm" in made.note


def test_a_package_that_the_engine_pins_moves_with_a_near_engine(paste):
    made = paste("vllm==0.27.1\nflashinfer-python==0.6.16.post3\nPython 3.11.9\nvllm serve a/b -tp 2").plan
    assert steps(made)[0] == ("upgrade", "vllm", "0.29.0")


def test_two_missing_packages_are_both_installed(env):
    command = "vllm serve a/b --distributed-executor-backend ray --load-format runai_streamer"
    made = preflight.check(command, python=env.stack().folder, no_hardware=True).plan
    assert {step.subject for step in made.steps} == {"ray", "runai-model-streamer"}


@pytest.mark.parametrize("path", sorted((ROOT / "tests/lab_snapshots").glob("v0*.json")), ids=lambda path: path.stem)
def test_a_real_install_is_mended_without_moving_the_engine(path):
    report = preflight.check(sources=path)
    moved = {step.subject for step in report.plan.steps}
    assert bool(moved) == (report.verdict != "pass") and "vllm" not in moved
    # Removing a -cu12 wheel deletes the files of its -cu13 twin.
    assert {name.replace("-cu12", "-cu13") for name in moved} <= moved


def test_an_old_driver_offers_a_newer_one_or_a_cuda_12_build(paste):
    made = paste("vllm==0.21.0\ntorch==2.11.0", gpu="H100", driver="550.54.14").plan
    assert steps(made) == [("manual", "driver", "580")]
    assert ("downgrade", "torch", "2.10.0") in steps(made.alternatives[0])


def test_a_companion_comes_from_the_same_build_as_torch(paste):
    text = "vllm==0.21.0+cu129\ntorch==2.11.0+cu129\ntorchvision==0.26.0"
    assert "--torch-backend cu129" in paste(text).plan.commands[0]
    words = shlex.split(paste(text, torch_index="https://wheels.example.com/a b").plan.commands[0])
    assert {"https://wheels.example.com/a b/cu129", "torchvision==0.26.0+cu129"} <= set(words)


def test_the_corrected_command_is_quoted(paste):
    made = paste("vllm==0.21.0\nvllm serve '/m/a b;rm' --disable-log-requests --port 1").plan
    assert shlex.split(made.launch) == ["vllm", "serve", "/m/a b;rm", "--port", "1"]


def test_inside_xinference_the_fix_is_in_its_terms(paste):
    made = paste("xprobe/xinference:v3.2.0\nvllm==0.11.0\ntransformers==5.1.0").plan
    assert made.commands == [] and 'virtual_env_packages = ["transformers==4.57.6"' in made.note


def test_logged_weights_are_shared_out_when_the_plan_adds_devices(tmp_path):
    log = tmp_path / "start.log"
    log.write_text(
        "vllm==0.21.0\nvllm serve org/m --max-model-len 2048\n"
        "INFO 05-11 09:30:00 [gpu_model_runner.py:1] Model loading took 30.0 GiB and 9 seconds\n"
    )
    report = preflight.check(sources=log, gpu="L4:4", env={})
    assert [(step.action, step.subject, step.after) for step in report.plan.steps] == [
        ("set", "--tensor-parallel-size", "2")
    ]


def test_a_switch_takes_the_place_of_its_opposite(tmp_path):
    text = tmp_path / "launch.txt"
    text.write_text("vllm==0.21.0\nvllm serve org/m --enable-log-outputs --no-enable-log-requests\n")
    report = preflight.check(sources=text, env={})
    assert [one.severity for one in report.findings].count("fail") == 1
    assert report.plan.launch == "vllm serve org/m --enable-log-outputs --enable-log-requests"
