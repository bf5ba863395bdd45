"""Runs examples/finetune and peer.py on one model, and compares their losses, speed and memory.

    python examples/finetune/test/python/compare.py [--model FOLDER] [options of both]

Without --model it makes a model of SmolLM2-135M's shape, with random weights. It also opens the
example's output in transformers, which must find the held-out loss that the example logged.
"""

import argparse
import csv
import multiprocessing
import os
import shlex
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).parents[4]
TEXT = ROOT / "LICENSE"
DEFAULTS = "--steps=4 --report-every=2 --batch=1 --context=256 --lr=2e-5"
SMOLLM2_135M = {
    "vocab_size": 49152,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "max_position_embeddings": 8192,
    "rms_norm_eps": 1e-5,
    "rope_theta": 1e5,
    "tie_word_embeddings": True,
}


def write_model(folder: Path) -> None:
    import record
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

    torch.manual_seed(0)
    LlamaForCausalLM(LlamaConfig(**SMOLLM2_135M)).bfloat16().save_pretrained(folder)
    tokenizer = record.train_tokenizer(TEXT.read_text(encoding="utf-8"), 1000)
    PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(folder)


def check_round_trip(arguments: list[str], logged: float) -> None:
    import peer
    import torch
    from transformers import AutoTokenizer

    options = peer.parse(arguments)
    AutoTokenizer.from_pretrained(options.model, local_files_only=True)
    tokens = peer.tokenize(options.model, options.text)
    with torch.no_grad():
        rows = peer.recipe.held_out_batch(tokens, 4 * options.batch, options.context)
        loss = peer.recipe.mean_loss(peer.Logits(options.model), rows).item()
    print(f"The output's held-out loss in transformers is {loss:.6f}; logged: {logged:.6f}")


def in_child(function: Callable[..., None], *arguments: object) -> None:
    """Keeps PyTorch out of this process, whose memory would count towards each child's peak."""
    process = multiprocessing.Process(target=function, args=arguments)
    process.start()
    process.join()
    assert process.exitcode == 0


def measure(name: str, command: list[str], out: Path) -> list[dict[str, str]]:
    _, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, command[0], [*command, f"--out={out}"]), 0)
    assert status == 0, f"{name} failed"
    with open(out / "log.csv", encoding="ascii") as file:
        log = list(csv.DictReader(file))
    speed = float(log[-1]["tokens_per_second"])
    print(f"{name}: {speed:.0f} tokens/s, peak {usage.ru_maxrss * 1024 / 1e9:.2f} GB", flush=True)
    return log


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--descent", default="", help="More options for the example alone")
    options, shared = parser.parse_known_args()
    values = dict(word.split("=") for word in [*DEFAULTS.split(), *shared])  # Each is --name=value.
    arguments = [str(TEXT), *map("=".join, values.items())]
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        model = options.model or work / "model"
        if not model.exists():
            in_child(write_model, model)
        example = [str(ROOT / "examples/finetune/run"), "--save-every=" + values["--steps"]]
        example += shlex.split(options.descent)
        peer = [sys.executable, str(Path(__file__).with_name("peer.py"))]
        ours = measure("Descent", [*example, str(model), *arguments], work / "descent")
        theirs = measure("Python", [*peer, str(model), *arguments], work / "python")
        gap = max(
            abs(float(a[column]) - float(b[column]))
            for a, b in zip(ours, theirs, strict=True)
            for column in ("loss", "held_out_loss")
        )
        print(f"The losses differ by at most {gap:.1e}", flush=True)
        logged = float(ours[-1]["held_out_loss"])
        in_child(check_round_trip, [str(work / "descent"), *arguments], logged)


if __name__ == "__main__":
    main()
