"""Handmade errors that no package explains: the settings that they name, and the leads that they give."""

import pytest

from tests.checks.test_log_packages import CALL, ENGINE, SITE, TORCH, V21, crash, finding, verify
from tests.scenarios.given import BLANK, METAX

ODD, FAULT = "KeyError: 1", "RuntimeError: CUDA error: odd"
COMPILED, LORA, EXPERTS = "vllm/compilation/a.py f", "vllm/lora/a.py f", "vllm/fused_moe/a.py f"


def having(value, name="--acme"):
    return V21.serve(f"{name} {value}")


TOPICS = [
    (crash(f"OSError: {words}", CALL), f"{topic} vllm", f"point to this: {topic}; Start with {topic}")
    for words, topic in [
        ("no /dev/shm", "shm"), ("cannot allocate memory", "memory"), ("No space left", "disk"),
        ("/x/.triton is odd", "TRITON_CACHE_DIR"), ("Connection refused", "network"), ("Too many open files", "ulimit"),
        ("7 is not divisible by 2", "--tensor-parallel-size"), ("no nvcc", "nvcc"), ("no AVX", "cpu"),
        ("odd float16", "--dtype"), ("odd vocab", "model"),
    ]
] + [
    (crash("OSError: NCCL is odd", CALL), "nccl vllm NCCL_P2P_DISABLE", "with NCCL_P2P_DISABLE=1"),
    (crash("OSError: OOM, gaierror, no AVX", CALL), "memory vllm network", "this: memory, network.; !cpu"),
    (crash("AssertionError", CALL, code="assert n % tp_size == 0"), "--tensor-parallel-size vllm", "at `assert n"),
    (crash(ODD, CALL, code="vocab[1]"), "vllm", "raised in vllm/a.py, at `vocab[1]`.; !point to this"),
    (crash(ODD, "gguf/b.py f", CALL, code="raise KeyError"), "vllm gguf", "raised in vllm/a.py.; !gguf/b.py"),
    (crash(f"OSError: {SITE}/a/vocab.txt", CALL), "vllm", ""),
    (crash(ODD, CALL, code="os.getenv('A_B' + ONE_MORE) or os.getenv('TWO_MORE')"), "ONE_MORE vllm", ""),
    (crash(ODD, CALL, code="SOME_TABLE[1]"), "vllm", ""),
]  # fmt: skip
OWNERS = [
    *((crash(ODD, CALL, f"{file} f"), "vllm", "") for file in
      ("torch/utils/_contextlib.py", "torch/_ops.py", "pydantic/_internal/_dataclasses.py", "google/acme/a.py")),
    (crash(ODD, CALL, "google/protobuf/a.py f"), "protobuf vllm", ""),
    (crash(ODD, CALL, "/usr/lib/python3.12/json/a.py f"), "vllm", ""),
    (crash(ODD, "/src/vllm/vllm_acme/a.py f"), "vllm", ""),
    (crash(ODD, "/src/vllm/vllm_acme/a.py f", on=BLANK.pip("vllm-acme==1")), "vllm-acme", ""),
    (crash(ODD, "/src/vllm_one/vllm_two/a.py f"), "vllm-one", ""),
    (crash(ODD, "/src/vllm_acme/vllm/a/b.py f"), "vllm", ""),
    (crash(ODD, "/src/vllm_acme/a.py f"), "vllm-acme", ""),
    (crash(ODD, ".../gguf f"), "gguf", ""),
    (crash(ODD, CALL, "dill/a.py f", "gguf/a.py f"), "gguf dill", ""),
    (crash("zmq.error.Again: odd"), "pyzmq vllm", ""),
    (crash("acme.Again: odd"), "vllm", ""),
    (crash("pydantic_core.Odd: odd"), "vllm", ""),
    (crash("terminate called after throwing an instance of 'tvm::ffi::x::Odd'"), "apache-tvm-ffi vllm", ""),
    (crash("terminate called after throwing an instance of 'dill::x::Odd'"), "dill vllm", ""),
    (crash("terminate called after throwing an instance of 'std::Odd'"), "vllm", ""),
    (crash(ODD, on=V21.pip("vllm-one==1 vllm-two==1")), "vllm-one vllm", ""),
    (crash(ODD, on=METAX.without("vllm-metax")), "vllm-metax vllm", ""),
    (crash(ODD, on=V21.hardware(vendor="amd")), "vllm", ""),
    (crash("ValueError: odd torch type in dill and cbor2", CALL), "vllm dill", ""),
    (crash("OSError: CUFFT_STATUS_ALLOC", CALL, on=TORCH), "vllm nvidia-cufft-cu12", ""),
    *((crash(f"{kind}: odd", CALL), "vllm", "often a bug") for kind in
      ("AttributeError", "TypeError", "NameError", "UnboundLocalError")),
    (crash("TypeError: odd", "gguf/a.py f", CALL), "vllm gguf", "often a bug"),
    (crash("TypeError: odd", CALL, "gguf/a.py f"), "gguf vllm", "!often a bug"),
    (crash(ODD, CALL), "vllm", "!often a bug; Start with vllm"),
    (crash("gguf.Odd: LoRA GPU dill --seed", echo=True, on=V21.serve("--enable-lora")), "vllm", "whole log"),
]  # fmt: skip
LEADS = [
    (crash(ODD, COMPILED), "vllm --enforce-eager", "Try the launch with --enforce-eager,; arose in the compiled"),
    (crash(ODD, COMPILED, EXPERTS, LORA), "vllm --enable-lora --moe-backend",
     "without --enable-lora, or another value for --moe-backend; LoRA; experts; !--enforce-eager"),
    (crash("KeyError: deep_gemm", EXPERTS, LORA), "vllm VLLM_USE_DEEP_GEMM deep-gemm --enable-lora", "DeepGEMM; LoRA"),
    (crash(ODD, EXPERTS, LORA, code="cudagraph()"), "vllm --enable-lora --enforce-eager", ""),
    (crash(ODD, LORA, on=V21.serve()), "vllm", ""),
    (crash(ODD, LORA, on=V21.serve(complete=False)), "vllm --enable-lora", ""),
    (crash("KeyError: deep_gemm", CALL, on=V21.env(VLLM_USE_DEEP_GEMM="0")), "vllm deep-gemm", "Start with vllm"),
    (crash("KeyError: deep_gemm", CALL, on=V21.env(VLLM_USE_DEEP_GEMM="1")), "vllm VLLM_USE_DEEP_GEMM deep-gemm", ""),
    (crash("KeyError: flashinfer_autotune", CALL, on=V21), "vllm --no-enable-flashinfer-autotune flashinfer-python",
     ""),
    (crash("KeyError: aiter", CALL, on=BLANK.pip("vllm==0.6.0")), "vllm amd-aiter aiter", ""),
    (crash("KeyError: ptxas miopen OOM"), "memory triton vllm rocm", ""),
    (crash("KeyError: ptxas"), "triton vllm", ""),
    (crash("KeyError: ptxas OOM", on=V21.pip("vllm-acme==1")), "memory vllm-acme vllm triton", ""),
    (crash(FAULT, on=V21.env(VLLM_USE_DEEP_GEMM="1")), "gpu VLLM_USE_DEEP_GEMM vllm", "without VLLM_USE_DEEP_GEMM"),
    (crash(FAULT, on=V21.env(VLLM_USE_DEEP_GEMM="0", LD_LIBRARY_PATH="/a")), "gpu vllm", ""),
    (crash("OSError: odd vocab", on=V21.serve("--enable-lora")), "model --enable-lora vllm", "asks for"),
    (crash("OSError: OOM", on=V21.serve("--enable-lora")), "memory vllm", ""),
    (crash(ODD, COMPILED, on=V21.serve("--enable-lora")), "vllm --enforce-eager", ""),
    # A setting's name counts in the last three frames, and in the line of code.
    (crash(ODD, "vllm/a.py max_logprobs", CALL, CALL, on=having(9, "--max-logprobs")), "vllm --max-logprobs", "sets"),
    (crash(ODD, "vllm/a.py max_logprobs", CALL, CALL, CALL, on=having(9, "--max-logprobs")), "vllm", ""),
    (crash(ODD, "vllm/max_logprobs.py f", on=having(9, "--max-logprobs")), "vllm --max-logprobs", ""),
    (crash(ODD, "vllm/max_logprobs/a.py f", on=having(9, "--max-logprobs")), "vllm", ""),
    (crash(ODD, CALL, code="a.x_y", on=having(9, "--x-y")), "vllm --x-y", "another value for --x-y"),
    (crash(ODD, CALL, code="a.seed", on=having(9, "--seed")), "vllm", ""),
    (crash(ODD, CALL, code="ACME_MODE", on=V21.env(ACME_MODE="1")), "vllm", ""),
    *((crash(f"KeyError: {word}", CALL, on=having(value)), "vllm --acme", "") for word, value in
      [("fast", "FAST"), ("eth0", "eth0:80"), ("tcp://a:1", "tcp://a:1")]),
    *((crash(f"KeyError: {value}", CALL, on=having(value)), "vllm", "") for value in
      ("fp4", "4096", "/data", "auto", "True", "false", "none", "cuda", "debug", "info", "default", "generate",
       "error")),
    (crash("KeyError: model", CALL, on=having("model")), "model vllm", ""),
    (crash("KeyError: fastest", CALL, on=having("fast")), "vllm", ""),
    (crash("KeyError: fast", CALL, on=having("fast", "--served-model-name")), "vllm", ""),
    (crash("KeyError: scheduler", CALL, on=having(1, "--scheduler-cls")), "vllm --scheduler-cls", "a change to"),
    (crash("KeyError: /a/scheduler", CALL, on=having(1, "--scheduler-cls")), "vllm", ""),
    (crash("KeyError: logprobs", CALL, on=having(1, "--max-logprobs")), "vllm", ""),
    (crash("KeyError: scheduler", echo=True, on=having(1, "--scheduler-cls")), "vllm", ""),
]  # fmt: skip
UNKNOWN = [*TOPICS, *OWNERS, *LEADS]


@pytest.mark.parametrize(("machine", "subjects", "says"), UNKNOWN, ids=[row[1] for row in UNKNOWN])
def test_where_to_start_on_an_unknown_error(matrix, machine, subjects, says):
    verify(finding(machine, matrix, "crash-unknown"), subjects, says)


def refusal(words, *frames, on=V21, **rest):
    return crash(f"ValueError: {words}", *frames, on=on, **rest)


REFUSALS = [
    (refusal("--seed, --port, --host and --uds clash"), "--seed --port --host vllm",
     "about --seed and --port; !and --host; Change --seed; !This message"),
    (refusal("seed=1 is odd"), "--seed vllm", ""),
    (refusal("seed=1 is odd for model=a"), "--seed model vllm", ""),
    (refusal("max_num_seqs is odd in /a/max_logprobs"), "--max-num-seqs vllm", ""),
    (refusal("max_num_seqs is odd [type=value_error, seed=1]"), "--max-num-seqs vllm", ""),
    (refusal("data_parallel_size_local is odd"), "--data-parallel-size-local vllm", ""),
    (refusal("no pipeline parallelism here"), "--pipeline-parallel-size vllm", ""),
    (refusal("max_num_seqs is odd with prefix caching"), "--max-num-seqs vllm", ""),
    (refusal("1 validation error for ModelConfig max_logprobs"), "--max-logprobs vllm", ""),
    (refusal("LD_PRELOAD is odd"), "LD_PRELOAD vllm", ""),
    (refusal("ACME_MODE is odd", on=V21.env(ACME_MODE="1")), "ACME_MODE vllm", ""),
    (refusal("set the environment variable ACME_MODE, not os.OTHER_ONE"), "ACME_MODE vllm", ""),
    *((refusal(f"--seed is odd. Pass {name}=1"), "--seed vllm", "") for name in
      ("ACME_DEBUG", "ACME_LOG", "CUDA_LAUNCH_BLOCKING", "ACME_DSA", "ACME_VERBOSE", "ACME_STATUS_A", "ACME_ERROR")),
    (refusal("--seed is odd", COMPILED), "--seed vllm --enforce-eager", "arose in; !asks for nothing"),
    (refusal("--seed: OOM, gaierror", CALL), "--seed memory vllm network", ""),
    (refusal("CPU backend only supports V1"), "gpu vllm", "its own about the device; Change the launch; message is in"),
    (refusal("'exclude_modules' must be a list[str] (or omitted)"), "model vllm", "its own about the model"),
    (refusal("'wait' mode can't be used in inproc-engine mode"), "vllm", "its own; !about; !asks for nothing"),
    (refusal("Expected 1 classification head, but found 2", on=BLANK), "--enable-lora vllm",
     "try the launch without --enable-lora; !its own about"),
    (crash("TypeError: --grpc-port must be between 0 and 65535, seed=1"), "--grpc-port --seed vllm", ""),
    (crash("a: error: unrecognized arguments: --aa --bb --cc --dd"), "--aa --bb --cc vllm", ""),
    (crash("a: error: argument --enable-lora: gguf version, no GPU"), "--enable-lora vllm", "and later; !arose"),
    (crash("a: error: ambiguous option: --max could match --max-loras"), "--max vllm", "!is in"),
    (crash("a: error: argument --reasoning-parser: invalid choice: 'qwen3'"), "--reasoning-parser vllm",
     "--reasoning-parser qwen3 is in vllm 0."),
    (crash("ValueError: Unknown engine argument: worker_use_ray"), "--worker-use-ray vllm",
     "vllm 0.6.0 to 0.6.6.post1"),
]  # fmt: skip


@pytest.mark.parametrize(("machine", "subjects", "says"), REFUSALS, ids=[row[1] for row in REFUSALS])
def test_the_settings_that_an_error_refuses(matrix, machine, subjects, says):
    verify(finding(machine, matrix, "crash-refused"), subjects, says)


@pytest.mark.parametrize(
    "error",
    [
        *(f"{kind}: max_num_seqs" for kind in ("TypeError", "KeyError", "subprocess.TimeoutExpired")),
        "ValueError: ACME_MODE is odd",
        "ValueError: the seed of the lora is odd",
        "max_num_seqs.Odd: odd",
    ],
)
def test_a_name_in_passing_is_no_refusal(matrix, error):
    assert finding(crash(error, CALL, on=V21), matrix, "crash-unknown").severity == "fail"


@pytest.mark.parametrize(
    ("frames", "subjects", "says"),
    [
        ([LORA], "gguf vllm --enable-lora", "To get around it, try the launch without --enable-lora"),
        ([ENGINE, LORA], "gguf vllm --enable-lora", ""),
        ([LORA, "addon/a.py f", ENGINE], "gguf vllm", "!get around"),
        ([LORA, "/usr/lib/python3.12/importlib/__init__.py import_module"], "gguf vllm", "!get around"),
    ],
)
def test_a_flag_gets_around_a_missing_package_unless_an_import_needs_it(matrix, frames, subjects, says):
    machine = crash("ModuleNotFoundError: No module named 'gguf'", *frames)
    verify(finding(machine, matrix, "crash-package"), subjects, says)
