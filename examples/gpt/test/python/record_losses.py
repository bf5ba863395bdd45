"""Records the loss curve that TrainingTest.java must follow, with torch.optim.

    python examples/gpt/test/python/record_losses.py

The model, its parameters' names and the settings are the example's. Each batch goes through in one
pass with a mean loss, so the recording also checks how the example weights its micro-batches.
"""

import math
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

RESOURCES = Path(__file__).parents[1] / "resources/dev/descent/examples/gpt"
VOCABULARY, CONTEXT, WIDTH, LAYERS, HEADS = 256, 16, 32, 2, 4
STEPS, WARMUP, BATCH, RATE, SEED = 60, 6, 7, 3e-3, 5
# The steps during which each of these modules is frozen.
FROZEN = {"block0": range(0, 15), "block1": range(25, 40), "tokens": range(35, 50)}


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.attentionNorm = nn.LayerNorm(WIDTH)
        self.attentionIn = nn.Linear(WIDTH, 3 * WIDTH)
        self.attentionOut = nn.Linear(WIDTH, WIDTH)
        self.mlpNorm = nn.LayerNorm(WIDTH)
        self.mlpIn = nn.Linear(WIDTH, 4 * WIDTH)
        self.mlpOut = nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        packed = self.attentionIn(self.attentionNorm(x))
        q, k, v = (part.unflatten(2, (HEADS, -1)).transpose(1, 2) for part in packed.chunk(3, 2))
        attended = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.attentionOut(attended.transpose(1, 2).flatten(2))
        return x + self.mlpOut(functional.gelu(self.mlpIn(self.mlpNorm(x)), approximate="tanh"))


class Gpt(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(VOCABULARY, WIDTH)
        self.positions = nn.Embedding(CONTEXT, WIDTH)
        self.block0, self.block1 = Block(), Block()
        self.norm = nn.LayerNorm(WIDTH)
        torch.manual_seed(SEED)
        for name, weight in self.named_parameters():
            if weight.dim() == 2:
                nn.init.normal_(weight, std=0.02 / math.sqrt(2 * LAYERS if "Out" in name else 1))
            elif name.endswith("bias"):
                nn.init.zeros_(weight)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.block1(self.block0(self.tokens(tokens) + self.positions.weight))
        return functional.linear(self.norm(x), self.tokens.weight)


def schedule(step: int, warmup: int = WARMUP, steps: int = STEPS) -> float:
    if step < warmup:
        return (step + 1) / warmup
    return 0.1 + 0.9 * (1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2


def adamw(model: nn.Module) -> torch.optim.AdamW:
    groups = [
        {"params": [p for p in model.parameters() if p.dim() >= 2], "weight_decay": 0.1},
        {"params": [p for p in model.parameters() if p.dim() < 2], "weight_decay": 0},
    ]
    return torch.optim.AdamW(groups, lr=RATE, betas=(0.9, 0.95))


def backward(model: nn.Module, batch: Tensor) -> tuple[Tensor, Tensor]:
    """Leaves clipped gradients, and returns the loss and their norm before clipping."""
    loss = functional.cross_entropy(model(batch[:, :-1]).flatten(0, 1), batch[:, 1:].flatten())
    loss.backward()
    return loss, nn.utils.clip_grad_norm_(model.parameters(), 1)


def main() -> None:
    text = torch.tensor(list((RESOURCES / "text.txt").read_bytes()))
    model = Gpt()
    optimizer = adamw(model)
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, schedule)
    lines = [f"# Written by {Path(__file__).name} with PyTorch {torch.__version__}: loss, norm."]
    for step in range(STEPS):
        for name, steps in FROZEN.items():
            model.get_submodule(name).requires_grad_(step not in steps)
        starts = [(step * BATCH + row) * 37 % 500 for row in range(BATCH)]
        batch = torch.stack([text[start : start + CONTEXT + 1] for start in starts])
        loss, norm = backward(model, batch)
        optimizer.step()
        optimizer.zero_grad()
        scheduler.step()
        lines.append(f"{loss.item():.7f} {norm.item():.7f}")
    (RESOURCES / "losses.txt").write_text("\n".join(lines) + "\n", encoding="ascii")


if __name__ == "__main__":
    main()
