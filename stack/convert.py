"""Converts the safetensors of SmolLM 1 to 3 and Granite 3 to an 8-bit GGUF file, without PyTorch."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  (importing it lets NumPy read bfloat16)
import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

from stack.errors import StackError

_Q8 = gguf.GGMLQuantizationType.Q8_0
# The architecture and the pre-tokenizer in llama.cpp, by the `model_type` in config.json.
_FAMILIES = {
    "llama": (gguf.MODEL_ARCH.LLAMA, "smollm"),
    "smollm3": (gguf.MODEL_ARCH.SMOLLM3, "smaug-bpe"),
    "granite": (gguf.MODEL_ARCH.GRANITE, "refact"),
}


def require_convertible(source: Path) -> None:
    """Refuse other families, which would convert without an error but generate invalid output."""
    config = _read_json(source / "config.json")
    splitter = _read_json(source / "tokenizer.json").get("pre_tokenizer") or {}
    steps = [step["type"] for step in splitter.get("pretokenizers", [])]
    model_type = config.get("model_type")
    is_other_llama = model_type == "llama" and steps != ["Digits", "ByteLevel"]
    if model_type not in _FAMILIES or is_other_llama or config.get("rope_scaling"):
        raise StackError(
            "This model has no GGUF files, and only SmolLM 1 to 3 and Granite 3 are converted here. "
            "Name a repository that has GGUF files, or a GGUF file."
        )


def to_gguf(source: Path, target: Path) -> None:
    config = _read_json(source / "config.json")
    architecture, pre_tokenizer = _FAMILIES[config["model_type"]]
    writer = gguf.GGUFWriter(target, arch=gguf.MODEL_ARCH_NAMES[architecture])
    _describe_network(writer, config)
    _describe_tokenizer(writer, source, pre_tokenizer)
    names = gguf.TensorNameMap(architecture, config["num_hidden_layers"])
    for key, values in _iter_weights(source, _get_head_size(config)):
        name = names[key.removesuffix(".weight")] + ".weight"
        if values.ndim == 1:  # norms are tiny, and llama.cpp wants them in full precision
            writer.add_tensor(name, values)
        else:
            writer.add_tensor(name, gguf.quantize(values, _Q8), raw_dtype=_Q8)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def pair_rotary_rows(matrix: NDArray[np.float32], head_size: int) -> NDArray[np.float32]:
    """Within a head, Transformers rotates row i with row i + half, and llama.cpp rotates neighbouring rows."""
    half = head_size // 2
    order = [
        head + row + side for head in range(0, len(matrix), head_size) for row in range(half) for side in (0, half)
    ]
    return matrix[order]


def _iter_weights(source: Path, head_size: int) -> Iterator[tuple[str, NDArray[np.float32]]]:
    for shard in sorted(source.glob("*.safetensors")):
        with safe_open(shard, framework="np") as tensors:
            for key in tensors.offset_keys():
                values = tensors.get_tensor(key).astype(np.float32)
                rotated = key.endswith(("q_proj.weight", "k_proj.weight"))
                yield key, pair_rotary_rows(values, head_size) if rotated else values


def _describe_network(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(_get_head_size(config))
    if config["model_type"] == "granite":
        writer.add_attention_scale(config["attention_multiplier"])
        writer.add_embedding_scale(config["embedding_multiplier"])
        writer.add_residual_scale(config["residual_multiplier"])
        writer.add_logit_scale(config["logits_scaling"])


def _describe_tokenizer(writer: gguf.GGUFWriter, source: Path, pre_tokenizer: str) -> None:
    tokenizer = _read_json(source / "tokenizer.json")
    tokens = {number: (text, gguf.TokenType.NORMAL) for text, number in tokenizer["model"]["vocab"].items()}
    for added in tokenizer["added_tokens"]:
        token_type = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]] = (added["content"], token_type)
    texts, kinds = zip(*(tokens[number] for number in range(len(tokens))), strict=True)
    writer.add_token_list(texts)
    writer.add_token_types(kinds)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_tokenizer)
    writer.add_add_bos_token(False)
    gguf.SpecialVocab(source, load_merges=True).add_to_gguf(writer, quiet=True)


def _get_head_size(config: dict[str, Any]) -> int:
    return int(config["hidden_size"] // config["num_attention_heads"])


def _read_json(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes()) if path.exists() else {}
