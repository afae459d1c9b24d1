"""The sum for one device: weights, KV cache for one full request, and overhead, against the engine's budget."""

from __future__ import annotations

from typing import NamedTuple

from preflight.checks.context import Context
from preflight.checks.memory import kv_cache, weights
from preflight.checks.memory.room import Room, context_limit, free_now, sized_launch, unsized
from preflight.checks.model.by_name import shaped
from preflight.checks.model.shape import Shape
from preflight.engines.vllm.checks.memory import overhead
from preflight.model import versions
from preflight.model.checkpoint import Checkpoint
from preflight.model.findings import MEMORY, NotChecked, Step
from preflight.model.launch import Launch, human_int

UTILIZATION = "--gpu-memory-utilization"
MOST_SHARE = 0.95  # that is offered
_OFFLOADS = (
    "--cpu-offload-gb",
    "--offload-group-size",
    "--offload-backend",
    "--hf-overrides",
    "--hf-config-path",
    "--num-gpu-blocks-override",
    "--mm-encoder-only",
)


class Sum(NamedTuple):
    """Bytes on one device."""

    total: int
    share: float
    weights: int
    least_weights: int
    basis: str
    cache: kv_cache.Caches | None
    context: int | None
    overhead: int
    measured: bool  # the overhead comes from this launch's log
    certain: bool  # nothing unseen can change the sum
    most_total: int  # the device cannot have more than this
    sequences: int  # that the engine works on at once

    @property
    def budget(self) -> int:
        return int(self.total * self.share)

    @property
    def kv(self) -> int:
        return self.cache.likely.request(self.context) if self.cache and self.context else 0

    @property
    def least_kv(self) -> int:
        return self.cache.least.request(self.context) if self.cache and self.context else 0

    @property
    def likely(self) -> int:
        return self.weights + self.kv + self.overhead

    @property
    def least(self) -> int:
        if not self.least_weights or not self.certain:
            return 0
        return self.least_weights + self.least_kv + (self.overhead if self.measured else 0)


def utilization(ctx: Context, launch: Launch) -> float | None:
    """The share of each device that the engine takes."""
    if launch.value(UTILIZATION) not in (None, "None"):
        try:
            share = float(launch.value(UTILIZATION) or "")
        except ValueError:
            return None
        return share if 0 < share <= 1 else None
    defaults: dict[str, float] = ctx.engine_data.get("memory", {}).get("utilization", {"0": 0.9})
    version = ctx.version(ctx.engine_name or "")
    reached = [share for first, share in defaults.items() if versions.within(version, f">={first}") is not False]
    return reached[-1] if versions.parse(version) else sorted(defaults.values())[len(defaults) // 2]


def add_up(ctx: Context, launch: Launch) -> Sum | NotChecked:
    model, figures = ctx.snapshot.model or Checkpoint(), ctx.snapshot.log.figures
    devices = ctx.devices[: launch.workers or 1]
    share, stored = utilization(ctx, launch), weights.per_device(model, launch, figures.get("weights"))
    is_changed = any(launch.value(flag) not in (None, "0") for flag in _OFFLOADS)
    if reason := unsized(ctx, launch, devices, stored, is_changed):
        return reason
    if not share or stored is None:
        return NotChecked(MEMORY, f"the value of {UTILIZATION} is not known")
    if human_int(launch.value("--kv-cache-memory-bytes")):
        share = 1.0
    device = min(devices, key=lambda one: one.memory or 0)
    (total, most), step = ctx.matrix.gpus.usable(device), overhead.batch(launch, device)
    measured = "kv_available" in figures and "weights" in figures
    if measured:
        rest = max(0, int(total * share) - stored.likely - figures["kv_available"])
    else:
        rest = overhead.usual(ctx, model, launch, step, int(total * (1 - share)))
    context = launch.max_model_len
    if not launch.has("--max-model-len") and launch.complete:
        context = _default_context(Shape(model), launch)
    known_default = launch.has(UTILIZATION) or versions.parse(ctx.version("vllm")) is not None
    certain = (launch.complete or measured) and ctx.engine_name == "vllm" and (known_default or stored.least > most)
    cache = None if launch.has("--hf-overrides") else kv_cache.per_device(model, launch, step.tokens)
    # An overhead that was worked out from the log holds only for the total that it was worked out from.
    most = total if measured else most
    return Sum(total, share, *stored, cache, context, rest, measured, certain, most, step.sequences)


def _default_context(shape: Shape, launch: Launch) -> int | None:
    """With the sliding window disabled, the engine serves no more than the window's length."""
    context = shape.default_context
    is_capped = launch.enabled("--disable-sliding-window") and shape.config.get("use_sliding_window") is not False
    return min(context, shape.number("sliding_window") or context) if context and is_capped else context


def room(ctx: Context) -> Room | None:
    ctx, launch = shaped(ctx), sized_launch(ctx)
    added = add_up(ctx, launch)
    if isinstance(added, NotChecked):
        return None
    spare = min([added.budget, *free_now(ctx, ctx.devices[: launch.workers or 1])]) - added.weights - added.overhead
    return Room(
        added.weights,
        min(spare, human_int(launch.value("--kv-cache-memory-bytes")) or spare),
        added.cache and added.cache.likely,
        added.context,
        context_limit(ctx, launch),
        added.sequences,
        launch.size("--data-parallel-size") or 1,
        _savings(added.share),
    )


def _savings(share: float) -> list[list[Step]]:
    larger = [Step("set", UTILIZATION, after=str(MOST_SHARE))] if share < MOST_SHARE else []
    fewer = [*larger, Step("set", "--max-num-seqs", after="64")]
    return [steps for steps in (larger, fewer, [*fewer, Step("set", "--enforce-eager", after="")]) if steps]
