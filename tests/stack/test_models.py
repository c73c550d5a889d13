import json

import gguf
import numpy as np
import pytest
from safetensors.numpy import save_file

from stack import StackError, convert, models

FILES = ["m-BF16.gguf", "m-F16.gguf", "m-Q4_K_M-00002-of-00002.gguf", "m-Q4_K_M-00001-of-00002.gguf", "mmproj-F16.gguf"]


@pytest.mark.parametrize(
    ("files", "quantization", "chosen"),
    [
        (FILES, "", ["m-Q4_K_M-00001-of-00002.gguf", "m-Q4_K_M-00002-of-00002.gguf"]),
        (FILES, "f16", ["m-F16.gguf"]),
        (["model.gguf", "mmproj-Q8_0.gguf"], "", ["model.gguf"]),
    ],
)
def test_choose_files_returns_all_parts_of_one_model(files, quantization, chosen):
    assert models.choose_files(files, quantization) == chosen


def test_missing_quantization_error_lists_alternatives():
    with pytest.raises(StackError, match="m-bf16, m-f16, m-q4_k_m"):
        models.choose_files(FILES, "Q2_K")


def test_local_gguf_file_is_used_in_place(tmp_path):
    file = tmp_path / "my model.gguf"
    file.touch()
    assert models.resolve_gguf(str(file)) == file


@pytest.mark.parametrize("name", ["models/absent.gguf", "smollm", "../up/down"])
def test_invalid_name_is_rejected_before_download(name):
    with pytest.raises(StackError, match="neither an existing GGUF file nor"):
        models.resolve_gguf(name)


def test_unsupported_family_is_rejected(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "qwen2"}))
    with pytest.raises(StackError, match="only SmolLM"):
        convert.require_convertible(tmp_path)


def test_rotary_rows_are_paired_within_each_head():
    rows = np.arange(8, dtype=np.float32).reshape(8, 1)
    assert convert.pair_rotary_rows(rows, head_size=4).ravel().tolist() == [0, 2, 1, 3, 4, 6, 5, 7]


@pytest.mark.parametrize(
    ("model_type", "pre_tokenizer", "scales"),
    [("smollm3", "smaug-bpe", {}), ("granite", "refact", {"attention.scale": 0.5, "logit_scale": 8.0})],
)
def test_smollm3_and_granite_are_converted(tmp_path, model_type, pre_tokenizer, scales):
    sizes = dict.fromkeys(["hidden_size", "intermediate_size", "max_position_embeddings"], 32)
    counts = dict.fromkeys(["num_hidden_layers", "num_attention_heads", "num_key_value_heads"], 1)
    config = {"model_type": model_type, "rms_norm_eps": 1e-6, "rope_theta": 1e4, **sizes, **counts}
    config |= {"attention_multiplier": 0.5, "embedding_multiplier": 12, "residual_multiplier": 0.2, "logits_scaling": 8}
    added = [{"id": 1, "content": "<end>", "special": True}, {"id": 2, "content": "<think>", "special": False}]
    tokenizer = {"model": {"vocab": {"a": 0}, "merges": ["a a"]}, "added_tokens": added}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer))
    save_file({"model.embed_tokens.weight": np.ones((3, 32), np.float32)}, tmp_path / "model.safetensors")

    convert.require_convertible(tmp_path)
    convert.to_gguf(tmp_path, tmp_path / "model.gguf")

    fields = {name: field.contents() for name, field in gguf.GGUFReader(tmp_path / "model.gguf").fields.items()}
    assert (fields["general.architecture"], fields["tokenizer.ggml.pre"]) == (model_type, pre_tokenizer)
    assert fields["tokenizer.ggml.token_type"][1:] == [gguf.TokenType.CONTROL, gguf.TokenType.USER_DEFINED]
    assert {name: fields[f"{model_type}.{name}"] for name in scales} == scales
