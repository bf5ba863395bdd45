"""Writes the tiny models in test/resources with transformers, and records what it makes of them.

python examples/finetune/test/python/record.py
"""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import peer
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from torch import Tensor
from transformers import AutoConfig, AutoModelForCausalLM

RESOURCES = Path(__file__).parents[1] / "resources"
TEXT = RESOURCES / "text.txt"
VOCABULARY, CONTEXT, SPACE = 290, 24, 221

SHAPE = {
    "vocab_size": VOCABULARY,
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "max_position_embeddings": 128,
    "bos_token_id": 0,
    "eos_token_id": 0,
    "pad_token_id": None,
}
MODELS: dict[str, dict[str, Any]] = {
    "llama": {"head_dim": 16, "tie_word_embeddings": True, "rms_norm_eps": 1e-2},
    # The space is a frequent token, so the losses show whether its embedding trains.
    "qwen2": {"num_attention_heads": 4, "num_key_value_heads": 2, "pad_token_id": SPACE},
    "smollm3": {"no_rope_layer_interval": 2, "attention_bias": True, "mlp_bias": True},
}

ORIGINAL = {"original_max_position_embeddings": 64}
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
YARN = {"rope_type": "yarn", "factor": 4.0}
FINE_YARN = {"beta_fast": 6.0, "beta_slow": 0.5, "truncate": False}
VERSION_4 = {"rope_parameters": None, "rope_theta": 300.0, "dtype": None, "torch_dtype": "bfloat16"}
# Each is a model, and changes to its config.json. None removes a key.
VARIANTS: list[tuple[str, dict[str, Any]]] = [
    ("llama", {}),
    ("qwen2", {}),
    ("smollm3", {}),
    ("smollm3", {"no_rope_layers": [0, 1]}),
    ("smollm3", {"no_rope_layers": None, "rope_parameters": None, "tie_word_embeddings": None}),
    ("llama", {"rope_parameters": {"rope_theta": 300.0, **LLAMA3, **ORIGINAL}}),
    ("llama", VERSION_4),
    ("llama", VERSION_4 | {"rope_scaling": LLAMA3 | ORIGINAL}),
    ("llama", VERSION_4 | {"rope_scaling": {"type": "linear", "factor": 2.0}}),
    ("llama", VERSION_4 | {"rope_scaling": {"type": "dynamic", "factor": 2.0}}),
    ("llama", VERSION_4 | {"rope_scaling": YARN | ORIGINAL}),
    ("llama", VERSION_4 | {"rope_scaling": YARN | FINE_YARN | {"attention_factor": 0.9}}),
    ("llama", VERSION_4 | {"rope_scaling": YARN | {"mscale": 2.0, "mscale_all_dim": 0.5}}),
]
OPTIONS = f"--steps=20 --batch=3 --context={CONTEXT} --lr=0.01 --seed=3 --report-every=1"
RUNS = [("llama", OPTIONS), ("qwen2", OPTIONS), ("qwen2", OPTIONS + " --lora=3")]


def train_tokenizer(text: str, size: int) -> Tokenizer:
    """Byte-level BPE that begins a text with a special token, as Llama 3's does."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=size, special_tokens=["<s>"], initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator([text], trainer)
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    return tokenizer


def write_model(name: str) -> None:
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(name, **SHAPE | MODELS[name]))
    for key, weight in model.named_parameters():  # Large enough that each part shows in the logits.
        torch.nn.init.normal_(weight, mean=1 if "norm" in key else 0, std=0.3)
    shutil.rmtree(RESOURCES / name, ignore_errors=True)
    model.bfloat16().save_pretrained(RESOURCES / name, max_shard_size="16KB")


def copy_model(name: str, changes: dict[str, Any], parent: str) -> Path:
    folder = Path(shutil.copytree(RESOURCES / name, Path(parent, name)))
    shutil.copy(RESOURCES / "tokenizer.json", folder)
    config = json.loads((folder / "config.json").read_text()) | changes
    kept = {key: value for key, value in config.items() if changes.get(key, 0) is not None}
    (folder / "config.json").write_text(json.dumps(kept))
    return folder


def sample(model: peer.Logits, tokens: Tensor) -> list[float]:
    """Every 20th logit that follows the text's first row."""
    return [round(logit, 6) for logit in model(tokens[None, :CONTEXT])[0, -1, ::20].tolist()]


def main() -> None:
    tokenizer = train_tokenizer(TEXT.read_text(encoding="utf-8"), VOCABULARY)
    assert tokenizer.token_to_id("Ġ") == SPACE
    tokenizer.enable_truncation(8)  # Published files often have these two, which must be ignored.
    tokenizer.enable_padding(length=4096)
    tokenizer.save(str(RESOURCES / "tokenizer.json"), pretty=False)
    tokens = peer.tokenize(RESOURCES, TEXT)
    for name in MODELS:
        write_model(name)
    variants, runs = [], []
    for name, changes in VARIANTS:
        with tempfile.TemporaryDirectory() as parent:
            logits = sample(peer.Logits(copy_model(name, changes, parent)), tokens)
        variants.append({"model": name, "changes": changes, "logits": logits})
    for name, options in RUNS:
        with tempfile.TemporaryDirectory() as parent:
            folder = copy_model(name, {}, parent)
            model, log = peer.train(peer.parse([str(folder), str(TEXT), *options.split()]))
        curves = {key: [round(row[key], 6) for row in log] for key in ("loss", "held_out_loss")}
        runs.append({"model": name, "options": options, **curves, "logits": sample(model, tokens)})
    recording = {
        "versions": f"transformers {transformers.__version__}, PyTorch {torch.__version__}",
        "tokens": tokens.tolist(),
        "variants": variants,
        "runs": runs,
    }
    text = json.dumps(recording).replace(' {"model"', '\n{"model"')
    (RESOURCES / "recording.json").write_text(text + "\n", encoding="ascii")


if __name__ == "__main__":
    main()
