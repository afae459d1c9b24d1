"""How much of a device the weights take: from the files, else from the config, else from the name."""

from __future__ import annotations

import math
from typing import NamedTuple

from preflight.checks.memory import bits
from preflight.checks.memory.parameters import Part, count
from preflight.checks.model.shape import Shape
from preflight.model.checkpoint import Checkpoint
from preflight.model.launch import Launch

_LEAST_BITS = 4.0
_NO_METHOD = ("none", "unquant")  # as vLLM and SGLang spell it
_TILE = 128
_ENDS = ("embedding", "head", "encoder")
_WITH_ATTENTION = ("self_attn", "linear_attn", "embedding")  # divided as the attention heads are


class Weights(NamedTuple):
    likely: int  # bytes, on the fullest device
    least: int  # it cannot be below this; 0 when even that is a guess
    basis: str


def per_device(model: Checkpoint, launch: Launch, logged: int | None = None) -> Weights | None:
    """``logged`` is what the launch's own log says that they took."""
    if logged is not None:
        return Weights(logged, logged, "the log")
    weights = _per_device(model, launch)
    if weights is None or model.source != "table":
        return weights
    # The table may describe another model of the same name, so only the name itself gives a bound.
    named = _per_device(Checkpoint(named=model.named), launch)
    return Weights(weights.likely, min(weights.least, named.least if named else 0), f"the shape of {model.name}")


def _per_device(model: Checkpoint, launch: Launch) -> Weights | None:
    shape, named = Shape(model), model.named
    # Experts are also spread over the data-parallel ranks.
    sparse = bool(shape.experts) if shape.layers else not (named and named.plain and not named.experts)
    ways = launch.workers if sparse else launch.replica_workers
    if not ways:
        return None
    method = (launch.value("--quantization") or "").lower()
    asked = (method if method not in _NO_METHOD else None) or launch.value("--quantization-config")
    asked = asked or ("bitsandbytes" if launch.value("--load-format") == "bitsandbytes" else None)
    # A flag on an unquantized checkpoint makes the engine quantize it while loading.
    online = bits.BY_METHOD.get(asked, _LEAST_BITS) if asked and model.quantization in (None, "none") else None
    if model.source == "table" and model.quantization_config:
        online = None  # The flag then only names the method of a quantized copy.
    width = online or bits.stored(model)
    if width is None and model.quantization != "none" and named:
        width = named.bits
    parts = count(shape)
    sizes = _in_bytes(_padded(parts, shape, launch), model, launch, width or _LEAST_BITS) if parts else []
    if model.weight_bytes:
        likely, least = _from_files(model, online)
        if parts:
            # The files give the size, and the config how it is shared out.
            as_stored = _in_bytes(parts, model, Launch(), width or _LEAST_BITS, whole=bool(online))
            likely = likely * _fullest(sizes, launch) // _in_files(as_stored) * ways
        return Weights(max(likely, least) // ways, least // ways, "its files")
    if parts:
        least = int(sum(part.size for part in parts if part.kind in bits.QUANTIZABLE) * (width or 0) / 8 * 0.9)
        return Weights(_fullest(sizes, launch), least // ways, "its config")
    if named is None or not named.parameters:
        return None
    width = named.bits or online or bits.stored(model, trust_absence=False) or (16.0 if named.plain else None)
    likely = int(named.parameters * (width or _LEAST_BITS) / 8) // ways
    return Weights(likely, int(likely * 0.85) if named.plain else 0, "an estimate from its name")


def _from_files(model: Checkpoint, online: float | None) -> tuple[int, int]:
    """The likely and the least, on all devices together."""
    parts = model.weight_parts
    likely = max(0, (model.weight_bytes or 0) - parts.get("draft", 0) - parts.get("float32", 0) // 2)
    least = likely - parts.get("encoder", 0) - parts.get("head", 0)
    if model.source == "hub" or (not parts and model.dtype == "float32"):
        least //= 2  # Sizes alone do not show float32 or unused tensors.
    shrink = (online or 16) / 16
    return int(likely * shrink), max(0, int(least * shrink * 0.98))


def _padded(parts: list[Part], shape: Shape, launch: Launch) -> list[Part]:
    """The MXFP4 kernels round both sides of each expert's shard up."""
    if shape.model.quantization != "mxfp4" or not shape.experts:
        return parts
    tensor = launch.dialect.expert_parts(launch, launch.size("--tensor-parallel-size") or 1) or 1
    sides = (shape.hidden, shape.expert_width / tensor)
    growth = math.prod(math.ceil(side / _TILE) * _TILE / side for side in sides)
    return [part._replace(size=int(part.size * growth)) if part.kind == "experts" else part for part in parts]


def _in_bytes(parts: list[Part], model: Checkpoint, launch: Launch, width: float, whole: bool = False) -> list[Part]:
    """With ``whole``, every module is taken to be quantized."""
    plain, quantized = 32 if launch.is_float32 else 16, bits.quantized_kinds(model) if width < 16 else set()
    if launch.enabled("--language-model-only"):
        parts = [part for part in parts if part.kind != "encoder"]
    return [
        part._replace(size=int(part.size * (width if whole or part.kind in quantized else plain) / 8)) for part in parts
    ]


def _in_files(sizes: list[Part]) -> int:
    return max(1, sum(part.size for part in sizes if part.kind != "rotary"))


def _fullest(sizes: list[Part], launch: Launch) -> int:
    tensor, stages, contexts = (
        launch.size(f"--{kind}-parallel-size") or 1 for kind in ("tensor", "pipeline", "prefill-context")
    )
    copies, attention = launch.dialect.copies(launch) or 1, launch.dialect.attention_parts(launch, tensor) or tensor
    shares: dict[str, int] = {}
    for part in sizes:
        ways = min(attention if part.kind in _WITH_ATTENTION else tensor, part.most_ways or tensor)
        ways = tensor * copies * contexts if part.kind == "experts" else ways
        layered = part.kind not in (*_ENDS, "rotary")
        shares[part.kind] = shares.get(part.kind, 0) + part.size // (ways * stages if layered else ways)
    # The first stage of a pipeline holds the embedding, and the last one the head.
    return sum(shares.values()) - (shares["head"] if stages > 1 else 0)
