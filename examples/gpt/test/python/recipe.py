"""The examples' training recipe in PyTorch: what Trainer.java and Corpus.java do by default."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

BETAS = (0.9, 0.95)


def groups(model: nn.Module) -> list[dict[str, Any]]:
    return [
        {"params": [p for p in model.parameters() if p.dim() >= 2], "weight_decay": 0.1},
        {"params": [p for p in model.parameters() if p.dim() < 2], "weight_decay": 0},
    ]


def schedule(step: int, steps: int) -> float:
    """The factor on the peak learning rate."""
    warmup = steps // 10
    if step < warmup:
        return (step + 1) / warmup
    return 0.1 + 0.9 * (1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2


def mean_loss(logits: Callable[[Tensor], Tensor], batch: Tensor) -> Tensor:
    predictions = logits(batch[:, :-1]).float().flatten(0, 1)
    return functional.cross_entropy(predictions, batch[:, 1:].flatten())


def backward(model: nn.Module, batch: Tensor) -> tuple[Tensor, Tensor]:
    """Leaves clipped gradients, and returns the loss and their norm before clipping."""
    loss = mean_loss(model, batch)
    loss.backward()
    return loss, nn.utils.clip_grad_norm_(model.parameters(), 1, foreach=True)


def training_batch(tokens: Tensor, rows: int, context: int, seed: int, step: int) -> Tensor:
    bound = len(tokens) - len(tokens) // 10 - context
    starts = itertools.islice(_java_random_ints((seed << 32) + step, bound), rows)
    return torch.stack([tokens[start : start + context + 1] for start in starts])


def held_out_batch(tokens: Tensor, rows: int, context: int) -> Tensor:
    held_out = tokens[len(tokens) - len(tokens) // 10 :]
    starts = [(len(held_out) - context) * row // rows for row in range(rows)]
    return torch.stack([held_out[start : start + context + 1] for start in starts])


def _java_random_ints(seed: int, bound: int) -> Iterator[int]:
    """The values of new java.util.SplittableRandom(seed).ints(0, bound)."""
    for draw in itertools.count(1):
        z = (seed + draw * 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 33) * 0x62A9D9ED799705F5 % 2**64
        bits = (z ^ z >> 28) * 0xCB24D0A5C88C35B3 % 2**64 >> 32
        if bound.bit_count() == 1:
            yield bits % bound
        elif bits // 2 < 2**31 // bound * bound:  # Java rejects the rest, which would be biased.
            yield bits // 2 % bound
