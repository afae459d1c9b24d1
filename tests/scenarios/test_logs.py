"""Crash logs that no rule knows, or that give no versions. They are handmade."""

from tests.scenarios.given import Text
from tests.scenarios.table import Table

table = Table()

SITE = "/opt/venv/lib/python3.12/site-packages"
BANNER = "INFO 05-11 09:30:00 [api_server.py:1] vLLM API server version 0.21.0\n"
UP = "INFO:     Application startup complete.\n"


def log(error, *frames, before="", after=""):
    """A frame is a file under site-packages or a whole path, then perhaps a function and a line of code."""
    lines = ["Traceback (most recent call last):"]
    for frame in ("vllm/entrypoints/cli/main.py", *frames):
        file, function, *code = (*frame.split(" ", 2), "<module>")[:3] if " " in frame else (frame, "<module>")
        lines += [f'  File "{file if file[0] == "/" else f"{SITE}/{file}"}", line 3, in {function}']
        lines += [f"    {line}" for line in code if line != "<module>"]
    return Text(before + "\n".join([*lines, error]) + "\n" + after)


def missing(module, *frames, **around):
    return log(f"ModuleNotFoundError: No module named '{module}'", *frames, **around)


package = table.about("crash-package")
for name, given, subjects, shows in [
    ("a module under another name", missing("zmq"), "pyzmq vllm", "installed"),
    ("a module whose distribution has a prefix", missing("multipart"), "python-multipart vllm", ""),
    ("a shared first word", missing("google", "vllm/a.py <module> import google.protobuf"), "protobuf vllm", ""),
    ("a module that nothing is known to supply", missing("acme_kit"), "acme-kit vllm", "acme_kit"),
    ("a module of Python's", missing("_lzma", "torchvision/a.py"), "python torchvision", "_lzma"),
    ("a package without its own module", missing("jinja2.utils", "jinja2/a.py"), "jinja2 vllm", "damaged"),
    ("a plugin for another engine", missing("vllm.old", "vllm_acme/a.py"), "vllm-acme vllm", "vllm.old"),
    ("a plugin in a checkout", missing("vllm.old", "/src/vllm-acme/vllm_acme/a.py"), "vllm-acme vllm", ""),
    ("a name", log("ImportError: cannot import name 'Keys' from 'gguf.constants'"), "gguf vllm", "gguf.constants.Keys"),
    (
        "a name whose releases the tables know",
        log("ImportError: cannot import name 'PytorchGELUTanh' from 'transformers.activations'"),
        "transformers vllm",
        "4.57.0",
    ),
    (
        "a name that a module's __getattr__ refuses",
        log("AttributeError: module 'numpy' has no attribute 'long'", "scipy/a.py", "numpy/__init__.py __getattr__"),
        "numpy scipy",
        "",
    ),
    (
        "an optional package for another torch",
        log("ImportError: cannot import name 'X' from 'torch.nn'", "transformers/a.py", "torchao/b.py"),
        "torchao torch",
        "",
    ),
    ("a script in the error", log("ImportError: cannot import name 'f' from 'copy' (/app/copy.py)"), "copy.py", ""),
    ("a script in the frames", log("OSError: no data", "/app/random.py"), "random.py", "/app/random.py"),
    ("a script for a package", missing("yaml.nodes'; 'yaml' is not a package '"), "yaml.py", ""),
    ("a file that is cut short", log("SyntaxError: '(' was never closed", "pydantic/a.py"), "pydantic python", ""),
    (
        "a library of NVIDIA's",
        log("ImportError: libcudnn.so.9: cannot open shared object file", "torch/__init__.py", before="torch==2.8.0\n"),
        "libcudnn.so.9 nvidia-cudnn-cu12 torch",
        "",
    ),
    (
        "a symbol of torch's",
        log(f"ImportError: {SITE}/xformers/_C.so: undefined symbol: _ZN3c105ErrorC2E"),
        "xformers torch vllm",
        "compiled",
    ),
    (
        "a package that the message names",
        log("ImportError: tokenizers>=0.22 is required, but found tokenizers==0.19.1", "transformers/a.py check"),
        "tokenizers transformers",
        "",
    ),
    (
        "a config that lacks an attribute",
        log("AttributeError: 'AcmeConfig' object has no attribute 'rope_theta'", "vllm/models/acme.py __init__"),
        "transformers model vllm",
        "",
    ),
    (
        "a program",
        log("FileNotFoundError: [Errno 2] No such file or directory: 'cmake'", "/usr/lib/python3.12/subprocess.py run"),
        "cmake PATH vllm",
        "",
    ),
    (
        "a header",
        log("RuntimeError: Ninja build failed.\na.cu:2: fatal error: curand.h: No such file", "flashinfer/a.py run"),
        "curand.h nvcc flashinfer-python",
        "",
    ),
    (
        "a library that the linker names beside the traceback",
        log("subprocess.CalledProcessError: Command 'gcc'", "triton/a.py build", before="ld: cannot find -lcuda\n"),
        "libcuda.so LIBRARY_PATH triton",
        "",
    ),
    ("any error during an import", log("KeyError: 3", "cbor2/a.py"), "cbor2 vllm", "cbor2/a.py"),
]:
    package.fails(name, given, subjects=subjects, shows=shows, confirmed=True)
package.fails("the plan names the package", missing("gguf", before=BANNER), plan=["manual gguf"], confirmed=True)
package.quiet("a server that came up after it", missing("gguf", before=BANNER, after=UP), verdict="inconclusive")
package.warns(
    "an error that a sentence quotes",
    Text("It stops with `ModuleNotFoundError: No module named 'gguf'` here."),
    subjects="gguf",
    confirmed=True,
)
package.quiet(
    "a file that is no program",
    log("FileNotFoundError: [Errno 2] No such file or directory: 'notes'", "vllm/a.py read"),
    beside="crash-unknown",
)
package.quiet("an error that a rule knows", log("RuntimeError: operator torchvision::nms does not exist"))
package.quiet(
    "a checkout's module with the name of one of Python's",
    log("OSError: no data", "/src/acme/__init__.py", "/src/acme/logging.py"),
    beside="crash-unknown",
)

refused = table.about("crash-refused")
refused.fails(
    "a value that the parser refuses",
    Text("vllm serve: error: argument --dtype: invalid choice: 'fp16' (choose from auto, half)"),
    subjects="--dtype vllm",
    confirmed=True,
)
refused.fails(
    "one of the engine's messages",
    log("ValueError: max_num_batched_tokens (8) must be greater than or equal to max_num_seqs (256)."),
    subjects="--max-num-batched-tokens --max-num-seqs vllm",
    shows="0.6.0",
    confirmed=True,
)
refused.fails(
    "a variable in a message that no release has",
    log("RuntimeError: VLLM_ACME_MODE must be 0 here. Set VLLM_LOGGING_LEVEL=DEBUG to see why."),
    subjects="VLLM_ACME_MODE vllm",
    confirmed=True,
)
for name, invalid, flag in [
    ("a group of settings that is not valid", "SpeculativeConfig\nmethod", "--speculative-config"),
    ("a setting that is not valid", "ModelConfig\nseed", "--seed"),
]:
    error = f"pydantic_core.ValidationError: 1 validation error for {invalid}\n  Input should be a number"
    given = log(error, "pydantic/_internal/_dataclasses.py __init__")
    refused.fails(name, given, subjects=f"{flag} vllm", confirmed=True)
refused.warns(
    "the engine's message without its class",
    Text("Chunked prefill is not supported with multi-step (--num-scheduler-steps > 1)"),
    shows="0.6.2",
    confirmed=True,
)
refused.quiet(
    "an attribute with the name of a flag",
    log("AttributeError: 'NoneType' object has no attribute 'block_size'"),
    beside="crash-unknown",
)

unknown = table.about("crash-unknown")
EAGER = "vllm serve /models/m --enforce-eager\nIt is slow.\n"
unknown.fails(
    "an error that says nothing, beside a setting that costs speed",
    log("ValueError: Either a or b must be given.", "sentencepiece/__init__.py Load", before=BANNER + EAGER),
    subjects="sentencepiece vllm",
    shows="Either given",
    plan=["manual sentencepiece"],
    confirmed=True,
    verdict="fail",
)
unknown.fails(
    "an error while the weights load",
    log("KeyError: 'layers.0.w'", "vllm/models/a.py load_weights"),
    subjects="model vllm",
    confirmed=True,
)
unknown.fails(
    "a bare assertion in a feature's code",
    log("AssertionError", "vllm/lora/layers.py make assert rank < 9"),
    subjects="vllm --enable-lora",
    shows="rank",
    confirmed=True,
)
unknown.fails(
    "only the echo of the real error",
    log("RuntimeError: Engine core initialization failed. See root cause above."),
    shows="followed",
    confirmed=True,
)
unknown.fails(
    "a fault of the machine during an import",
    log("PermissionError: [Errno 13] Permission denied: '/srv/jit'", "flashinfer/jit/core.py"),
    subjects="disk flashinfer-python vllm",
    confirmed=True,
)
unknown.fails(
    "shortened paths",
    Text('File ".../triton/runtime/jit.py", line 3, in run\nKeyError: 7'),
    subjects="triton",
    confirmed=True,
)
for name, given, subjects in [
    ("the class's module, without frames", Text("triton.compiler.errors.CompilationError: at 1:0"), "triton vllm"),
    ("a feature in the error's words", Text("torch._dynamo.exc.Unsupported: a call"), "torch --enforce-eager vllm"),
    ("a variable that was being read", log("KeyError: 1", "vllm/a.py f os.environ['ACME_RANK']"), "ACME_RANK vllm"),
    ("a wrapper of torch's", log("KeyError: 1", "torch/nn/modules/module.py _call_impl", "vllm/a.py f"), "vllm"),
    ("a backend", log("KeyError: 1", "vllm/v1/attention/backends/a.py f", before=BANNER), "vllm --attention-backend"),
    (
        "a backend before it had a flag",
        log("KeyError: 1", "vllm/v1/attention/backends/a.py f", before=BANNER.replace("0.21.0", "0.9.2")),
        "vllm VLLM_ATTENTION_BACKEND",
    ),
]:
    unknown.fails(name, given, subjects=subjects, confirmed=True)
unknown.quiet(
    "a compiler's error beside the traceback",
    log("subprocess.CalledProcessError: Command 'gcc'", before="a.c:5: fatal error: Python.h: No such file\n"),
    verdict="fail",
)

survived = table.about("error-survived")
SERVING = BANNER + "vllm serve org/m\n" + UP
REQUEST = "uvicorn/protocols/http/h11_impl.py run_asgi"
survived.notes(
    "one request", log("KeyError: 1", REQUEST, before=SERVING), subjects="uvicorn vllm", confirmed=True, verdict="pass"
)
survived.warns("an earlier launch", missing("gguf", before=BANNER, after=SERVING), shows="gguf", confirmed=True)
survived.quiet("a clean log", Text(SERVING), verdict="pass")

tokenizer = table.about("vllm-transformers-v5-tokenizer")
TOKENIZER = "AttributeError: Qwen2Tokenizer has no attribute all_special_tokens_extended"
tokenizer.fails(
    "its error with no versions",
    Text(TOKENIZER),
    shows="likeliest",
    hides="unknown",
    plan=["manual transformers"],
    confirmed=True,
)
tokenizer.quiet(
    "its error with versions that it does not cover", Text(BANNER + TOKENIZER), verdict="fail", beside="crash-package"
)

flashinfer = table.about("flashinfer-comm-python-compiled")
flashinfer.fails(
    "its error", log("TypeError: 'type' object is not subscriptable", "flashinfer/comm/a.py"), confirmed=True
)
flashinfer.quiet(
    "the same words from another package",
    log("TypeError: 'type' object is not subscriptable", "cbor2/a.py"),
    beside="crash-package",
)

table.about("arguments-unrecognized").fails(
    "the flag, and the releases that have it",
    Text("vllm: error: unrecognized arguments: --swap_space 4"),
    subjects="--swap-space vllm",
    shows="0.6.0",
    confirmed=True,
)
table.about("shm-exhausted").fails(
    "NCCL's general error comes first",
    Text("RuntimeError: NCCL error: unhandled system error\n\nError while creating shared memory segment /dev/shm/n"),
    subjects="shm /dev/shm",
    confirmed=True,
)
table.about("device-out-of-memory").warns(
    "in one request",
    log("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB", REQUEST, before=SERVING),
    confirmed=True,
)
table.about("libcudart-missing").warns(
    "in a plugin that the launch does without",
    log("ImportError: libcudart.so.12: cannot open shared object file", before=BANNER + "Failed to load plugin a\n"),
    confirmed=True,
)

stall = table.about("nccl-start-stalls")
NCCL = BANNER + "INFO 05-11 09:30:01 [pynccl.py:9] vLLM is using nccl==2.28.9\n"
stall.warns("the log ends there", Text(NCCL), confirmed=True, verdict="warn")
stall.quiet("the log goes on", Text(NCCL + "INFO 05-11 09:30:02 [gpu_model_runner.py:9] Starting to load model\n"))

table.about("crash-unknown").fails(
    "a device's error is quoted without its class",
    Text("vllm 0.21.0\ntorch 2.11.0\n\nCUDA error: invalid argument\n"),
    confirmed=True,
    verdict="fail",
)

uri = table.about("vllm-port-is-uri")
NOT_A_PORT = "ValueError: invalid literal for int() with base 10: "
uri.fails("only the error shows the variable", log(f"{NOT_A_PORT}'tcp://10.0.0.1:80'"), confirmed=True)
uri.quiet("another value is no number", log(f"{NOT_A_PORT}'many'"), beside="crash-unknown")

table.about("crash-unknown").fails(
    "a class stands alone on its line", Text(BANNER + "acme.KernelError\n"), confirmed=True
)
table.about("crash-refused").fails(
    "a flag has one hyphen",
    Text(BANNER + "unrecognized arguments: -trust-remote-code\n"),
    confirmed=True,
    shows="-trust-remote-code",
)
no_cuda = table.about("cuda-start-warned")
NO_CUDA = "torch/cuda/__init__.py:128: UserWarning: CUDA initialization: The NVIDIA driver on your system is too old\n"
no_cuda.warns("torch only warns", Text(BANNER + NO_CUDA), confirmed=True, verdict="warn")

cut = table.about("traceback-cut-short")
cut.warns("the error is missing", log("", "vllm/a.py f", before=BANNER), confirmed=True)
cut.quiet("the server came up", log("", "vllm/a.py f", before=BANNER, after=UP))
cut.warns("another line has a word of errors", log("", "vllm/a.py f", after="x not supported\n"), confirmed=True)

WINDOWS = Text(
    'Traceback (most recent call last):\n  File "C:\\v\\Lib\\site-packages\\vllm\\a.py", line 1, in <module>\n'
    "ModuleNotFoundError: No module named 'vllm._C'\n"
)
SHORT_LIST = "vllm    0.11.0\ngcc    12.2.0\nacme-cache    1.0\n\n"
UNLOADED = "OSError: Could not load this library: /v/site-packages/torchcodec/libcore.so"
for name, given, subjects, shows in [
    ("the engine on Windows", WINDOWS, "vllm windows", "Windows"),
    ("a module of Unix", missing("resource"), "vllm windows", "resource"),
    ("the engine's compiled part on Linux", missing("vllm._C"), "vllm", "damaged"),
    ("a caller in a short list", Text(f"{SHORT_LIST}ImportError: No module named 'vllm.new'"), "acme-cache vllm", ""),
    ("a file that torch cannot load", Text(UNLOADED), "torchcodec torch", ""),
    (
        "a library that such a file needs",
        log("OSError: libavutil.so.59: cannot open shared object file", before=f"{UNLOADED}\n"),
        "libavutil.so.59 torchcodec vllm LD_LIBRARY_PATH",
        "",
    ),
    ("a library whose error is cut", Text("ImportError: libacme.so.3"), "libacme.so.3 LD_LIBRARY_PATH", ""),
    (
        "a traceback on one line",
        Text(f'Traceback (most recent call last): File "{SITE}/gguf/a.py", line 1, in <module> f() OSError: no data'),
        "gguf",
        "imported",
    ),
    (
        "pytest's frames",
        Text(
            f"{SITE}/gguf/a.py:3: in <module>\n    numpy.old\nE   AttributeError: module 'numpy.a' has no attribute 'b'"
        ),
        "numpy gguf",
        "",
    ),
]:
    package.fails(name, given, subjects=subjects, shows=shows, confirmed=True)

LAUNCHED = f"{BANNER}vllm serve org/m\n"
no_blocks, NO_BLOCKS = table.about("kv-cache-none"), "No available memory for the cache blocks"
no_blocks.warns("only its words", Text(BANNER + NO_BLOCKS), verdict="warn")
no_blocks.warns("its words, wrapped in a sentence", Text(f"{BANNER}It said no available memory\nfor the cache blocks."))
no_blocks.quiet("its words in a comment", Text(f"{LAUNCHED}export A=1 # or else: {NO_BLOCKS}"), verdict="pass")
no_blocks.quiet("its words, and a server", Text(f"{NO_BLOCKS}\n{LAUNCHED}{UP}"), verdict="pass")
no_blocks.quiet(
    "its words in a warning", Text(f"{LAUNCHED}WARNING 05-11 09:30:01 [a.py:1] {NO_BLOCKS}"), verdict="pass"
)
table.about("weights-do-not-match").warns(
    "without the class that its sign has", Text(BANNER + "Following weights were not initialized from checkpoint")
)
table.about("crash-refused").warns(
    "only the words of the engine's own message",
    Text(BANNER + "Chunked MM input disabled but max_tokens_per_mm_item (9) is larger than 8"),
    subjects="--max-num-batched-tokens vllm",
)
table.about("crash-refused").fails(
    "a keyword that Ray refuses",
    Text("ValueError: Unknown engine argument: task"),
    subjects="--task vllm",
    confirmed=True,
)
table.about("interpreter-not-usable").fails(
    "the shell's error", Text("/v/bin/vllm: /v/bin/python3: Permission denied"), confirmed=True
)
table.about("weights-do-not-match").fails(
    "under a plugin",
    Text("vllm    0.21.0\nvllm-acme    1.0\n\nValueError: There is no module or parameter named 'a'"),
    subjects="model vllm vllm-acme",
    confirmed=True,
)
table.about("attention-backend-invalid").fails(
    "the error repeats a value of the launch",
    Text("vllm serve a/b --kv-cache-dtype fp8_ds_mla\n\nValueError: No valid attention backend found for fp8_ds_mla"),
    subjects="--attention-backend gpu model --kv-cache-dtype",
    confirmed=True,
)

unknown.warns("an assertion ends the text", Text(BANNER + "assert rows >= batch\n"), shows="rows")
unknown.warns("a notebook points at an assertion", Text(BANNER + "-> 17     assert rows\n   18 go()\n"), shows="rows")
unknown.quiet("an assertion in a script", Text(LAUNCHED + "assert rows\nprint(rows)\n"), verdict="pass")
unknown.warns("a refusal ends the text", Text(BANNER + "odd tiles are not supported\n"), hides="died", confirmed=True)
unknown.quiet("a person ends the text", Text(LAUNCHED + "FP8 is not supported, so I use AWQ\n"), verdict="pass")
unknown.quiet("a field ends the text", Text(LAUNCHED + "Vulnerability Itlb: VMX unsupported\n"), verdict="pass")
unknown.fails(
    "the launch changes a part",
    log("RuntimeError: odd", "vllm/a.py f", before="vllm serve a/b --block-size 32\n"),
    subjects="vllm --block-size",
    confirmed=True,
)
unknown.fails(
    "a library was loaded just before a native crash",
    Text(f"import {SITE}/aiter/jit/norm.so\nSegmentation fault\n"),
    subjects="VLLM_ROCM_USE_AITER amd-aiter vllm aiter",
    confirmed=True,
)
unknown.fails(
    "the message names a package",
    log("ValueError: odd xgrammar state", "vllm/a.py f"),
    subjects="vllm xgrammar",
    confirmed=True,
)
unknown.warns(
    "a class without its colon", Text(BANNER + "KeyError 'layers.1.gate'"), subjects="model vllm", confirmed=True
)
unknown.fails(
    "the Hub refuses", log("HTTPError: 401 Client Error", "vllm/a.py f"), subjects="HF_TOKEN vllm", confirmed=True
)
package.warns(
    "the linker wants a file by its whole name",
    Text(BANNER + "/usr/bin/ld: cannot find -l:libcuda.so.1"),
    subjects="libcuda.so.1 LIBRARY_PATH",
    confirmed=True,
)


@table.parametrize
def test_scenario(scenario, request):
    scenario.verify(request)
