"""The share of a device's free memory that SGLang gives to the weights and the KV pool together."""

from __future__ import annotations

from typing import NamedTuple

from preflight.checks.context import Context
from preflight.checks.launch.splitting import TP
from preflight.checks.memory.room import by_release
from preflight.checks.model.shape import Shape
from preflight.model.checkpoint import Checkpoint
from preflight.model.hardware import GIB, MIB
from preflight.model.launch import Launch, si_int

FRACTION = "--mem-fraction-static"
_SLACK = 0.02  # the table's default is never this far below a release's own
# With one of these in a flag's name, a release may keep back less than the table says.
_SMALLER_RESERVE = ("graph", "prefill", "disaggregation", "max-running-requests", "max-total-tokens")
_LATE_SIZING = "SGLANG_ENABLE_POST_CAPTURE_KV_SIZING"
_WHOLE_PREFILL = 16384  # tokens, when prefills are not cut into chunks
_USUAL_TOWER = 24 * 1024**2  # layers times the square of their width


class Fraction(NamedTuple):
    likely: float
    most: float


def fraction(ctx: Context, launch: Launch, total: int) -> Fraction | None:
    """``total`` is the device's size as nvidia-smi gives it. None when the flag's value is not a share."""
    if launch.has(FRACTION):
        try:
            share = float(launch.value(FRACTION) or "")
        except ValueError:
            return None
        return Fraction(share, share) if 0 < share <= 1 else None
    share = max(0.0, _default(ctx, launch, total))
    is_known = (
        ctx.is_stock("sglang")
        and not ctx.beyond_matrix("sglang")
        and ctx.vendor == "nvidia"
        and not ctx.may_be_on(_LATE_SIZING)
        and not any(mark in option.name for option in launch.options for mark in _SMALLER_RESERVE)
    )
    return Fraction(round(share * _for_vision(ctx, launch), 3), min(1.0, share + _SLACK) if is_known else 1.0)


def _default(ctx: Context, launch: Launch, total: int) -> float:
    """What is left when activations, CUDA graphs and communication have had their reserve."""
    tiers = by_release(ctx, ctx.engine_data["memory"]["reserve"])
    tier = next((one for one in tiers if total < one.get("below", 0) * GIB), tiers[-1])
    tensor, workers = launch.size(TP) or 1, launch.replica_workers or 1
    if "shares" in tier:
        return float(tier["shares"][min(workers.bit_length(), len(tier["shares"])) - 1])
    reserve = tier["fixed"] + tier.get("worker", 0) * workers
    if "chunk" in tier:
        chunk = _count(launch, "--chunked-prefill-size") or tier["chunk"]
        if launch.value("--chunked-prefill-size") in ("-1", "0"):
            chunk = _count(launch, "--max-prefill-tokens") or _WHOLE_PREFILL
        batch = _count(launch, "--cuda-graph-max-bs-decode") or _count(launch, "--cuda-graph-max-bs")
        batch = batch or tier["batch"][tensor >= 4]
        groups = tensor // (launch.dialect.attention_parts(launch, tensor) or tensor)
        reserve += 1.5 * max(2048, chunk) + 2 * batch + _prefill_graphs(ctx)
        reserve += batch * groups * (4.5 if batch > 300 else 3) if groups > 1 else 0
    return float(1 - max(reserve, tier.get("least", 0)) * MIB / total)


def _count(launch: Launch, flag: str) -> int:
    return max(0, si_int(launch.value(flag) or "") or 0)


def _prefill_graphs(ctx: Context) -> int:
    is_latent = Shape(ctx.snapshot.model or Checkpoint()).latent
    return int(by_release(ctx, ctx.engine_data["memory"]["latent_graphs" if is_latent else "graphs"]))


def _for_vision(ctx: Context, launch: Launch) -> float:
    """The default shrinks for a vision tower, the more the larger that is."""
    section = ((ctx.snapshot.model or Checkpoint()).config or {}).get("vision_config")
    if not isinstance(section, dict) or launch.enabled("--language-only") or launch.enabled("--language-model-only"):
        return 1
    tower = Shape(Checkpoint(config=section))
    size = (tower.number("num_hidden_layers") or 24) * (tower.number("hidden_size") or 1024) ** 2
    return 0.95 * max(0.8, min(1.05, 1.1 - 0.1 * size / _USUAL_TOWER))
