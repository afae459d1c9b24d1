"""How SGLang is started, and how its flags are spelled."""

from __future__ import annotations

from preflight.engines.interface import Grammar
from preflight.model.launch import Dialect, Launch, si_int

# The parser's own second names, and the prefixes that people take for flags. Whether a release takes a spelling is
# still looked up in its list of flags.
_SHORT = {
    "-h": "--help",
    "--model": "--model-path",
    "--tp": "--tensor-parallel-size",
    "--tp-size": "--tensor-parallel-size",
    "--pp": "--pipeline-parallel-size",
    "--pp-size": "--pipeline-parallel-size",
    "--dp": "--data-parallel-size",
    "--dp-size": "--data-parallel-size",
    "--ep": "--expert-parallel-size",
    "--ep-size": "--expert-parallel-size",
    "--attn-cp-size": "--attention-context-parallel-size",
    "--attn-dp-size": "--attention-data-parallel-size",
    "--dcp-size": "--decode-context-parallel-size",
    "--moe-dp-size": "--moe-data-parallel-size",
    "--enable-hicache": "--enable-hierarchical-cache",
    "--mem-fraction": "--mem-fraction-static",
    "--nccl-init-addr": "--dist-init-addr",
    "--speculative-draft-model": "--speculative-draft-model-path",
}
# How a mark of --config begins that names a key which the file may not have.
NOT_IN_A_FILE = "without-"
# vLLM's flags, which people carry over.
_MISNOMERS = {
    "-tp": "--tensor-parallel-size", "-pp": "--pipeline-parallel-size", "-dp": "--data-parallel-size",
    "-q": "--quantization", "--max-model-len": "--context-length", "--gpu-memory-utilization": "--mem-fraction-static",
    "--max-num-seqs": "--max-running-requests", "--max-num-batched-tokens": "--chunked-prefill-size",
    "--enforce-eager": "--disable-cuda-graph", "--no-enable-prefix-caching": "--disable-radix-cache",
    "--seed": "--random-seed", "--hf-overrides": "--json-model-override-args", "--block-size": "--page-size",
    "--lora-modules": "--lora-paths",
}  # fmt: skip
# With these the workers divide attention or the experts in further ways, which differ from release to release.
_OTHER_DIVISIONS = ("context-parallel", "-cp-", "-prefill-cp", "dwdp", "--moe-data-parallel-size")


def _copies(launch: Launch) -> int | None:
    """Data-parallel attention divides the tensor-parallel devices, and adds none."""
    return 1 if launch.enabled("--enable-dp-attention") else launch.size("--data-parallel-size")


def _is_divided_otherwise(launch: Launch) -> bool:
    return not launch.complete or any(mark in one.name for one in launch.options for mark in _OTHER_DIVISIONS)


def _attention_parts(launch: Launch, size: int) -> int | None:
    is_old_form = launch.enabled("--enable-dp-attention") and not launch.has("--attention-data-parallel-size")
    groups = launch.size("--data-parallel-size" if is_old_form else "--attention-data-parallel-size")
    return size // groups if groups and size % groups == 0 and not _is_divided_otherwise(launch) else None


def expert_groups(launch: Launch, size: int) -> int | None:
    """Among how many groups of workers the experts are shared out. Some flags make each worker a group."""
    if _is_divided_otherwise(launch):
        return None
    is_each = launch.enabled("--enable-ep-moe") or launch.enabled("--enable-deepep-moe")
    if is_each or launch.value("--moe-a2a-backend") not in (None, "none"):
        return size
    return launch.size("--expert-parallel-size")


def _expert_parts(launch: Launch, size: int) -> int | None:
    groups = expert_groups(launch, size)
    return size // groups if groups and size % groups == 0 else None


def _spreads(launch: Launch) -> bool:
    return launch.enabled("--use-ray")


GRAMMAR = Grammar(
    programs=("sglang",),
    servers=("sglang.launch_server",),
    before_model=("python", "-m", "sglang.launch_server", "--model-path"),
    short=_SHORT,
    switches=("--no-", "--enable-", "--disable-", "--trust-", "--skip-", "--use-", "--allow-"),
    lists=("--lora-paths", "--lora-target-modules", "--cuda-graph-bs", "--custom-weight-loader", "--encoder-urls"),
    strict_config=True,
    is_plain=True,
    of_serve={"--model-type": 1, "--dry-run": 0},
    misnomers=_MISNOMERS,
    dialect=Dialect(
        model="--model-path",
        context="--context-length",
        overrides="--json-model-override-args",
        host="127.0.0.1",
        port=30000,
        copies=_copies,
        spreads=_spreads,
        read_length=si_int,
        server_kind=("--model-type", "llm"),
        device="--device",
        attention_parts=_attention_parts,
        expert_parts=_expert_parts,
        whole_experts=lambda size: ("--expert-parallel-size", str(size)),
    ),
)
