"""The sum for one device. The KV pool gets the static share of the free memory, less the weights."""

from __future__ import annotations

import math
from typing import NamedTuple

from preflight.checks.context import Context
from preflight.checks.launch.splitting import TP
from preflight.checks.memory import kv_cache, weights
from preflight.checks.memory.kv_cache import Cache
from preflight.checks.memory.room import Room, context_limit, free_now, sized_launch, unsized
from preflight.checks.model.by_name import shaped
from preflight.engines.sglang.checks.memory.fraction import FRACTION, Fraction, fraction
from preflight.model.checkpoint import Checkpoint
from preflight.model.findings import MEMORY, NotChecked, Step
from preflight.model.hardware import MIB, Device
from preflight.model.launch import Launch, si_int, whole_number

# With one of these in a flag's name, the weights on a device are not those that the checkpoint shows.
_OTHER_WEIGHTS = (
    "offload", "--kt-", "override-args", "--decrypted-", "torchao", "modelopt", "quantize-", "encoder-only",
    "weight-cache", "elastic", "context-parallel", "-cp-", "-prefill-cp", "dwdp",
)  # fmt: skip
_MOST_REQUESTS = 4096
_STATES_A_REQUEST = 3  # the prefix cache keeps two beside the running one


class Sum(NamedTuple):
    """Bytes on one device."""

    idle: int  # what an idle device has free before the weights load
    free: int  # the same, with what other processes hold now
    most: int  # an idle device cannot have more than this
    share: Fraction
    weights: weights.Weights
    needs: kv_cache.Needs | None

    @property
    def budget(self) -> int:
        return int(self.idle * self.share.likely)

    def pool(self, free: int) -> int:
        return int(free * self.share.likely) - self.weights.likely


def devices_of(ctx: Context, launch: Launch) -> list[Device]:
    """Those of this node that get a worker."""
    base, step = whole_number(launch.value("--base-gpu-id") or "0"), launch.size("--gpu-id-step")
    if base is None or base < 0 or step is None:
        return []
    return ctx.devices[base::step][: max(1, (launch.workers or 1) // (launch.size("--nnodes") or 1))]


def add_up(ctx: Context, launch: Launch) -> Sum | NotChecked:
    model, devices = ctx.snapshot.model or Checkpoint(), devices_of(ctx, launch)
    if "memory" not in ctx.engine_data:
        return NotChecked(MEMORY, "the matrix does not say how SGLang shares out memory")
    # Each data-parallel copy has all the experts, unless it is only the attention that is copied.
    one = launch if launch.dialect.copies(launch) == 1 else launch.with_option("--data-parallel-size", None)
    stored = weights.per_device(model, one, ctx.snapshot.log.figures.get("weights"))
    is_changed = any(mark in option.name for option in launch.options for mark in _OTHER_WEIGHTS)
    if reason := unsized(ctx, launch, devices, stored, is_changed):
        return reason
    device = min(devices, key=lambda one: one.memory or 0)
    share = fraction(ctx, launch, device.memory or 0)
    if share is None or stored is None:
        return NotChecked(MEMORY, f"the value of {FRACTION} is not known")
    (usable, most), held = ctx.matrix.gpus.usable(device), ctx.engine_data["memory"]["held"]
    before = (held["base"] + held["worker"] * min(8, (launch.replica_workers or 1) - 1)) * MIB
    free = min([usable, *free_now(ctx, devices)])
    needs = None if launch.has(launch.dialect.overrides) else kv_cache.needs(model, launch, wide_state=True)
    return Sum(max(0, usable - before), max(0, free - before), most, share, stored, needs)


def _ratio(launch: Launch, flag: str, default: float) -> float:
    try:
        value = float(launch.value(flag) or default)
    except ValueError:
        return default
    return value if 0 < value < 1000 else default


def room_of(ctx: Context, launch: Launch, added: Sum, free: int) -> Room:
    """The pool is divided once, at the start, between full layers, windows and recurrent states."""
    table, needs, spare = ctx.engine_data["memory"], added.needs, added.pool(free)
    tensor = launch.size(TP) or 1
    groups = tensor // (launch.dialect.attention_parts(launch, tensor) or tensor)
    asked = si_int(launch.value("--max-running-requests") or "") or 0
    requests, cache = min(_MOST_REQUESTS, max(1, asked // groups) if asked > 0 else _MOST_REQUESTS), None
    if needs:
        layers, names = needs.layers, (ctx.snapshot.model or Checkpoint()).architectures or [""]
        is_apart = names[0].startswith(tuple(table["window_pools"])) and layers.full
        is_apart = is_apart and not launch.enabled("--disable-hybrid-swa-memory")
        windows = _ratio(launch, "--swa-full-tokens-ratio", table["window_ratio"]) if is_apart else 1
        cache = Cache(needs.token * (layers.full * needs.full_scale + layers.sliding * windows) / needs.ways)
        if state := needs.state * layers.recurrent // needs.stages:
            ratio = _ratio(launch, "--mamba-full-memory-ratio", table["state_ratio"])
            slots = max(0, whole_number(launch.value("--max-mamba-cache-size")) or 0) // groups
            slots = slots or max(0, int(spare * ratio / (1 + ratio)) // state)
            spare -= slots * state
            requests = min(requests, slots // (1 if launch.enabled("--disable-radix-cache") else _STATES_A_REQUEST))
        if (tokens := si_int(launch.value("--max-total-tokens") or "") or 0) > 0:
            spare = min(spare, math.ceil(tokens * cache.per_token))
    limit, most = context_limit(ctx, launch), table["most_share"]
    savings = [[Step("set", FRACTION, after=str(most))]] if added.share.likely < most else []
    copies = groups * (launch.dialect.copies(launch) or 1)
    return Room(added.weights.likely, spare, cache, launch.max_model_len or limit, limit, requests, copies, savings)


def room(ctx: Context) -> Room | None:
    ctx, launch = shaped(ctx), sized_launch(ctx)
    added = add_up(ctx, launch)
    return None if isinstance(added, NotChecked) else room_of(ctx, launch, added, added.free)
