"""The sizes of weights and caches to the byte, for models small enough to add up by hand."""

import pytest

from preflight.checks.memory import kv_cache, weights
from preflight.checks.memory.shortage import bar
from preflight.checks.model.by_name import Shapes
from preflight.model.checkpoint import Checkpoint, Named
from preflight.model.errors import MatrixError
from preflight.parsers.command import parse_command

TINY = {
    "architectures": ["Qwen3ForCausalLM"], "hidden_size": 1024, "intermediate_size": 2048, "num_hidden_layers": 8,
    "num_attention_heads": 16, "num_key_value_heads": 4, "head_dim": 64, "vocab_size": 4096,
}  # fmt: skip
# Its parameters: those of one layer, of all the layers, and of the embedding or the head.
MLP, ATTENTION = 3 * 1024 * 2048, 2 * 1024 * 64 * (16 + 4)
BODY, TABLE = 8 * (MLP + ATTENTION), 4096 * 1024
TOKEN = 4 * 2 * 64 * 2  # bytes in one layer
STEP = 100  # tokens that the engine works on at once
VLLM, SGLANG = "vllm serve /models/one", "python -m sglang.launch_server --model-path /models/one"


def launch(flags="", engine=VLLM):
    return parse_command(f"{engine} {flags}".split()).launch


def tiny(fields=None, **keys):
    config = {key: value for key, value in {**TINY, **keys}.items() if value is not None}
    return Checkpoint(**{"config": config, "config_complete": True, **(fields or {})})


def quantized(**section):
    return tiny(quantization_config=section)


def nested(section, depth):
    return nested({"inner": section}, depth - 1) if depth else section


AS_AWQ = {"named": Named(bits=4.0)}
LISTED_AWQ = tiny({"source": "table"}, quantization_config={"bits": 8})


@pytest.mark.parametrize(
    ("model", "command", "bits"),
    [
        (tiny(), launch(), 16),
        (tiny(), launch("--quantization None"), 16),
        (tiny(), launch("--quantization unquant", SGLANG), 16),
        (tiny(), launch("--quantization FP8"), 8),
        (tiny(), launch("--quantization novel"), 4),
        (tiny(), launch("--quantization-config {}"), 4),
        (tiny({"config_complete": False}), launch("--quantization fp8"), 8),
        (tiny(AS_AWQ), launch(), 4),
        (tiny({"source": "table"}), launch("--quantization fp8"), 8),
        (LISTED_AWQ, launch("--quantization novel"), 8),
        (quantized(bits=16), launch(), 16),
        (quantized(bits=17), launch(), 4),
        (quantized(bits=0.5), launch(), 4),
        (quantized(bits=2, group_size=0), launch(), 2),
        (quantized(bits=2, group_size=4.0), launch(), 2),
        (quantized(bits=2, group_size=1, nothing={}), launch("--dtype bfloat16"), 16),
        (quantized(**nested({"num_bits": 2}, 5)), launch(), 2),
        (quantized(**nested({"num_bits": 2}, 6)), launch(), 4),
    ],
)
def test_the_layers_are_counted_at_their_width(model, command, bits):
    assert weights.per_device(model, command).likely == BODY * bits // 8 + 2 * 2 * TABLE


@pytest.mark.parametrize(
    ("model", "flags", "least"),
    [
        (tiny(), "", 2 * BODY * 0.9),
        (tiny(), "-tp 2 -pp 2", 2 * BODY * 0.9 / 4),
        (tiny(), "--dtype float32", 2 * BODY * 0.9),
        (quantized(quant_method="fp8"), "", BODY * 0.9),
        (quantized(quant_method="novel"), "", 0),
        (tiny({"config_complete": False}), "", 0),
        (tiny({"source": "table"}), "", 0),
        (Checkpoint(named=Named(parameters=8_000_000)), "", 0),
        (Checkpoint(weight_bytes=1000, weight_parts={"encoder": 600, "head": 600}), "", 0),
    ],
)
def test_the_lower_bound_counts_only_what_is_certain(model, flags, least):
    assert weights.per_device(model, launch(flags)).least == int(least)


@pytest.mark.parametrize(
    ("fields", "flags", "likely", "least"),
    [
        ({}, "", 10000, 9800),
        ({"weight_parts": {"float32": 2000}, "config": {"dtype": "float32"}}, "", 9000, 8820),
        ({"weight_parts": {"draft": 20000}}, "", 0, 0),
        ({"source": "hub"}, "", 10000, 4900),
        ({}, "--load-format bitsandbytes", 2500, 2450),
    ],
)
def test_files_are_counted_without_what_is_not_loaded(fields, flags, likely, least):
    assert weights.per_device(Checkpoint(weight_bytes=10000, **fields), launch(flags))[:2] == (likely, least)


def test_files_that_are_quantized_while_loading_keep_their_tables_at_16_bits():
    model = tiny({"weight_bytes": 2 * (BODY + 2 * TABLE)})
    assert weights.per_device(model, launch("--quantization fp8")).likely == BODY + 4 * TABLE


def test_files_of_a_quantized_checkpoint_are_taken_as_they_are():
    model = tiny({"weight_bytes": BODY + 4 * TABLE}, quantization_config={"quant_method": "fp8"})
    assert weights.per_device(model, launch()).likely == BODY + 4 * TABLE


@pytest.mark.parametrize(
    ("named", "config", "flags", "bits"),
    [
        ({"plain": True}, None, "", 16),
        ({"plain": True}, None, "--quantization fp8", 8),
        ({"plain": True}, {"quantization_config": {"bits": 2}}, "", 2),
        ({"bits": 8.0}, {"quantization_config": {"bits": 2}}, "", 8),
        # A config that cannot be counted does not show that the weights are whole.
        ({}, {"model_type": "novel"}, "", 4),
    ],
)
def test_a_name_is_counted_at_the_best_known_width(named, config, flags, bits):
    model = Checkpoint(config=config, config_complete=bool(config), named=Named(parameters=8000, **named))
    assert weights.per_device(model, launch(flags)).likely == 1000 * bits


EXPERTS = {"num_experts": 4, "moe_intermediate_size": 256}
EXPERT, ROUTER = 3 * 1024 * 256, 1024 * 4


@pytest.mark.parametrize(
    ("keys", "sparse"),
    [
        ({"first_k_dense_replace": 9}, 0),
        ({"first_k_dense_replace": 1, "mlp_only_layers": [7], "decoder_sparse_step": 2}, 3),
        ({"moe_layer_freq": [1] * 9}, 8),
        ({"moe_layers_enum": "0,1,2,3,4,5,6,7,8"}, 8),
        ({"num_experts": None, "moe_layer_freq": [1] * 8}, 0),
    ],
)
def test_no_more_layers_have_experts_than_there_are(keys, sparse):
    parameters = BODY + 2 * TABLE + sparse * (4 * EXPERT + ROUTER - MLP)
    assert weights.per_device(tiny(**{**EXPERTS, **keys}), launch()).likely == 2 * parameters


LINEAR = {
    "full_attention_interval": 2, "linear_num_key_heads": 2, "linear_key_head_dim": 64, "linear_num_value_heads": 4,
    "linear_value_head_dim": 32, "attn_output_gate": False,
}  # fmt: skip


def test_data_parallel_attention_copies_linear_attention_and_the_embedding():
    command = launch("--tp-size 2 --dp-size 2 --enable-dp-attention", SGLANG)
    copied = 4 * ATTENTION + 4 * 1024 * (2 * 2 * 64 + 3 * 4 * 32) + TABLE
    assert weights.per_device(tiny(**LINEAR), command).likely == 2 * copied + 8 * MLP + TABLE


def test_a_pipeline_does_not_divide_the_embedding_or_the_rotary_table():
    model = tiny(max_position_embeddings=1000)
    assert weights.per_device(model, launch("-pp 4")).likely == 2 * (BODY // 4 + TABLE + 1000 * 64)


WINDOWS = {"sliding_window": 500, "sliding_window_pattern": 2}
GEMMA_4 = {**WINDOWS, "global_head_dim": 256, "num_global_key_value_heads": 2}
LATENT = {"kv_lora_rank": 512, "qk_rope_head_dim": 64}
WINDOWED = 4 * TOKEN * (500 + STEP)


# Each is of one request of 1600 tokens.
@pytest.mark.parametrize(
    ("model", "flags", "likely", "least"),
    [
        (tiny(), "", 8 * TOKEN * 1600, 8 * TOKEN * 1600),
        (tiny({"source": "table"}), "", 8 * TOKEN * 1600, 0),
        (tiny(index_head_dim=128), "", 8 * TOKEN * 1600, 8 * TOKEN * 1600),
        (tiny(max_window_layers=8), "", 8 * TOKEN * 1600, 8 * TOKEN * 1600),
        (tiny(layer_types=[], local_window=0), "", 8 * TOKEN * 1600, 8 * TOKEN * 1600),
        (tiny(), "-tp 8", 2 * TOKEN * 1600, 2 * TOKEN * 1600),
        (tiny(num_key_value_heads=None), "-tp 32", 2 * TOKEN * 1600, 2 * TOKEN * 1600),
        (tiny(**LATENT), "", 8 * 576 * 2 * 1600, 8 * 576 * 2 * 1600),
        (tiny(), "--kv-cache-dtype auto", 8 * TOKEN * 1600, 8 * TOKEN * 1600),
        (tiny(), "--kv-cache-dtype float16", 8 * TOKEN * 1600, 8 * TOKEN * 1600),
        (tiny(), "--kv-cache-dtype int8_per_token_head", 4 * TOKEN * 1600, 4 * TOKEN * 1600),
        (tiny(), "--kv-cache-dtype turboquant_k8v4", 2 * TOKEN * 1600, TOKEN * 1600),
        (tiny(), "--kv-cache-dtype turboquant_3bit_nc", 2 * TOKEN * 1600, TOKEN * 1600),
        (quantized(kv_cache_scheme={"num_bits": 8}), "", 4 * TOKEN * 1600, 4 * TOKEN * 1600),
        (quantized(kv_cache_scheme={"num_bits": 4}), "", 4 * TOKEN * 1600, 2 * TOKEN * 1600),
        (tiny(**WINDOWS), "", 4 * TOKEN * 1600 + WINDOWED, 4 * TOKEN * 2100),
        (tiny(**WINDOWS), "-pp 2", 2 * TOKEN * 1600 + WINDOWED // 2, 2 * TOKEN * 2100),
        # Gemma 4's full layers have wider heads, and fewer of them where keys serve as values.
        (tiny(**GEMMA_4), "", 4 * 4 * TOKEN * 1600 + WINDOWED, 4 * TOKEN * 500),
        (tiny(**GEMMA_4, attention_k_eq_v=True), "", 4 * 2 * TOKEN * 1600 + WINDOWED, 4 * TOKEN * 500),
        (tiny(**GEMMA_4, attention_k_eq_v=True), "-tp 4", 4 * TOKEN * 1600 + WINDOWED // 4, TOKEN * 500),
        # A state smaller than 16 tokens still takes a block of 16.
        (tiny(**{**LINEAR, "linear_key_head_dim": 1}), "", 4 * TOKEN * 1616, 4 * TOKEN * 1600),
        (tiny(full_attention_interval=2), "", 4 * TOKEN * 1616, 4 * TOKEN * 1600),
        (tiny(full_attention_interval=2), "--disable-hybrid-kv-cache-manager", 4 * TOKEN * 1616, 4 * TOKEN * 1600),
    ],
)
def test_the_cache_of_one_request(model, flags, likely, least):
    assert [cache.request(1600) for cache in kv_cache.per_device(model, launch(flags), STEP)] == [likely, least]


def test_only_the_likely_cache_is_rounded_up_to_blocks():
    likely, least = kv_cache.per_device(tiny(), launch(), STEP)
    assert (likely.request(33), least.request(33)) == (8 * TOKEN * 48, 8 * TOKEN * 33)


@pytest.mark.parametrize(("room", "tokens"), [(-1, 0), (15, 0), (16, 16), (47, 32), (48, 48)])
def test_the_longest_context_fills_whole_blocks(room, tokens):
    assert kv_cache.per_device(tiny(), launch(), STEP).likely.longest(room * 8 * TOKEN) == tokens


@pytest.mark.parametrize(
    ("keys", "is_wide", "state"),
    [
        ({}, False, 2 * 4 * 32 * 64),
        ({}, True, 4 * 4 * 32 * 64),
        ({"mamba_ssm_dtype": "bfloat16"}, True, 2 * 4 * 32 * 64),
        ({"linear_conv_kernel_dim": 4}, False, 2 * 4 * 32 * 64 + 3 * 2 * (4 * 32 + 2 * 2 * 64)),
    ],
)
def test_the_state_of_a_recurrent_layer(keys, is_wide, state):
    assert kv_cache.needs(tiny(**LINEAR, **keys), launch(), is_wide).state == state


@pytest.mark.parametrize(
    ("model", "flags"),
    [
        (tiny({"config_complete": False}, num_key_value_heads=None), ""),
        (tiny(num_key_value_heads=None, vocab_size=None), ""),
        (tiny(architectures=None), ""),
        (tiny(num_hidden_layers=None, layer_types=["full_attention"]), ""),
        (tiny(), "--decode-context-parallel-size $SIZE"),
    ],
)
def test_a_cache_that_is_not_known_is_not_counted(model, flags):
    assert kv_cache.per_device(model, launch(flags), STEP) is None


@pytest.mark.parametrize(
    ("size", "budget", "drawn"),
    [
        (1, 1, "W" * 40 + "|"),
        (1, 2, "W" * 20 + "." * 20 + "|"),
        (2, 1, "W" * 20 + "|" + "W" * 20),
        (0, 0, "." * 40 + "|"),
    ],
)
def test_the_bar_is_scaled_to_the_larger_of_the_sum_and_the_budget(size, budget, drawn):
    assert bar([("W", size)], budget) == f"[{drawn}]"


def test_a_sum_that_just_fits_is_drawn_within_the_budget_though_its_parts_are_rounded_up():
    assert bar([("W", 1), ("K", 1), ("o", 1)], 3).endswith("o|]")


@pytest.mark.parametrize(
    ("name", "method", "bits"),
    [
        ("Qwen3-32B-AWQ", "awq", 4 + 20 / 128),
        ("Qwen3-32B-GPTQ-Int8", "gptq", 8 + 20 / 128),
        ("Qwen3-14B-FP8-dynamic", "fp8", 8 + 20 / 128),
        ("Qwen3-32B-NVFP4", None, 4 + 8 / 16),
        ("Qwen3-32B-quantized.w4a16", None, 4 + 20 / 128),
    ],
)
def test_a_quantized_copy_of_a_listed_model_has_the_width_in_its_name(matrix, name, method, bits):
    copy = matrix.part(Shapes).find(f"site/{name}")
    original = matrix.part(Shapes).find(copy.name)
    tables = 2 * 2 * 151936 * 5120 + 2 * 40960 * 128
    layers = weights.per_device(original, launch()).likely - tables
    assert (copy.quantization, original.quantization) == (method, "none")
    assert weights.per_device(copy, launch()).likely == tables + layers * bits / 16


def test_the_size_of_a_listed_models_files_says_nothing_of_a_quantized_copy(matrix):
    assert matrix.part(Shapes).find("microsoft/phi-4").weight_bytes > 2 * 14e9
    assert matrix.part(Shapes).find("site/phi-4-AWQ") is None


class OneRecord:
    root = "/matrices"

    def __init__(self, record):
        self.record = record

    def read(self, _):
        return {"model": {"site/one": self.record}}


@pytest.mark.parametrize("record", [{}, {"shape": "{"}, {"shape": 7}, {"shape": "{}", "bytes": "many"}])
def test_a_malformed_record_is_reported_with_its_file_and_name(record):
    with pytest.raises(MatrixError, match=r"/matrices/models\.toml: site/one"):
        Shapes(OneRecord(record)).find("one")
