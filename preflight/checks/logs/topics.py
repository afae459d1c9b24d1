"""Which part of the launch an error is about, by its words and its frames. That is less than its cause."""

from __future__ import annotations

import re

from preflight.checks.logs.owners import MODEL
from preflight.model.snapshot import Raised

# A change of version is unlikely to mend an error about one of these.
OF_THE_MACHINE = {"shm", "memory", "disk", "network", "nvcc", "driver", "gpu", "cpu"}

_TOPICS = {
    "shm": r"/dev/shm|/psm_|^Bus error",
    "memory": r"(?i)out of memory|\bOOM|MemoryError|allocate memory|_ALLOC_FAILED|\bKilled\b|SIGKILL"
    r"|(?<!type of )KV cache(?! d?type)",
    "HOME": r"(?:Permission denied|Read-only file system): '(?:/root|/home/[^/]+|/nonexistent)?/\.\w",
    "disk": r"No space left|Disk quota|Read-only file system|Permission denied|Stale file handle",
    "HF_TOKEN": r"\b40[13] Client Error|GatedRepoError",
    "TRITON_CACHE_DIR": r"/\.triton\b",
    "network": r"DistNetworkError|DistStoreError|ZMQError|gaierror"
    r"|Connection\w*Error|ConnectTimeout|(?:SSL|Proxy)Error"
    r"|network error|find interface|Connection refused|No route to host|Name or service not known|Network is unreach",
    "--tensor-parallel-size": r"divisible|% (?:self\.)?tp_size",
    "CUDA_VISIBLE_DEVICES": r"'(?:MIG|GPU)-[0-9a-f]{8}|invalid device (?:ordinal|id)|NVMLError_InvalidArgument",
    "ulimit": r"Too many open files|can't start new thread|pthread_create failed",
    "nccl": r"NCCL",
    "nvcc": r"\bnvcc\b|CUDA_HOME|(?i:ninja)|CUDA compiler|CUDA toolkit",
    "driver": r"(?i:\bdriver\b(?! node| worker))|NVML|CUDA (?:error: )?unknown error|No CUDA GPUs",
    "gpu": r"(?i)capability|\bsm_?\d\d|\bgfx\d|\bGPUs?\b|(?:CUDA|HIP) error|CUBLAS_|out of resource|\bNPU\b"
    r"|unsupported arch|fa_version|socversion",
    "cpu": r"Illegal instruction|SIGILL|\bAVX",
    "--dtype": r"(?<![_.-])dtype|float16",
    MODEL: r"(?i)checkpoint|config\.json|safetensors|tokenizer|\bweights?\b|architecture"
    r"|\brepo(?:sitory|_id)?\b|quantiz|\bmodels?\b|gguf|\blayers\.\d|size mismatch|size of tensor"
    r"|reduction dim|shapes cannot be multiplied|shape '\[|exceeds dimension size|head.(?:size|dim)|vocab"
    r"|enum ModelWrapper|HFValidationError",
}
# The kernel's way to end a process that takes too much of the host's memory. An echo may give this code too.
_KILLED = re.compile(r"(?:exit ?code|died|terminated with|proc\(s\): \{'\w+')\W{1,4}-9\b|exited with code 137")
_READS_THE_MODEL = re.compile(r"load_weights?|weight_loader|from_pretrained|get_config|get_tokenizer|hf_hub_download")


def topics_of(raised: Raised) -> list[str]:
    """A bare assertion has no words but those of its code."""
    message = (
        ""
        if raised.is_echo
        else re.sub(r"\S*-packages/\S*", "", f"{raised.error[:400]} {raised.code * (': ' not in raised.error)}")
    )
    if _KILLED.search(raised.error):
        return ["memory"]
    found = [topic for topic, words in _TOPICS.items() if re.search(words, message)]
    return found + [MODEL] * any(_READS_THE_MODEL.search(frame.function) for frame in raised.frames)
