"""Converts a SmolLM2 checkpoint to a Q8_0 GGUF without torch. Needs gguf and numpy.

Usage: python smollm2_to_gguf.py MODEL_DIR OUT.gguf
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np


def read_tensors(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    raw = np.memmap(path, np.uint8, "r")
    body = 8 + int.from_bytes(raw[:8].tobytes(), "little")
    for name, entry in json.loads(raw[8:body].tobytes()).items():
        if name == "__metadata__":
            continue
        if entry["dtype"] != "BF16":
            raise SystemExit(f"{name} is {entry['dtype']}; only BF16 is read.")
        start, end = (body + offset for offset in entry["data_offsets"])
        # A bfloat16 is the upper half of a float32.
        yield name, (raw[start:end].view(np.uint16).astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])


def add_architecture(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])


def add_tokenizer(writer: gguf.GGUFWriter, tokenizer: dict[str, Any], chat_template: str) -> None:
    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    )
    writer.add_add_bos_token(False)
    writer.add_chat_template(chat_template)


def add_weights(writer: gguf.GGUFWriter, config: dict[str, Any], path: Path) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    q8 = gguf.GGMLQuantizationType.Q8_0
    for name, tensor in read_tensors(path):
        if "q_proj" in name or "k_proj" in name:
            # llama.cpp rotates adjacent pairs, while the checkpoint rotates halves.
            heads = config["num_attention_heads" if "q_proj" in name else "num_key_value_heads"]
            tensor = tensor.reshape(heads, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
        renamed = names.get_name(name, try_suffixes=(".weight",))
        if tensor.ndim == 2:
            writer.add_tensor(renamed, gguf.quantize(np.asarray(tensor), q8), raw_dtype=q8)
        else:
            writer.add_tensor(renamed, np.asarray(tensor))


def convert(source: Path, target: Path) -> None:
    config, tokenizer, tokenizer_config = (
        json.loads((source / name).read_text("utf-8"))
        for name in ("config.json", "tokenizer.json", "tokenizer_config.json")
    )
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_name(source.name)
    add_architecture(writer, config)
    add_tokenizer(writer, tokenizer, tokenizer_config["chat_template"])
    add_weights(writer, config, source / "model.safetensors")
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(Path(sys.argv[1]), Path(sys.argv[2]))
