"""Records the loss curve that TrainingTest.java must follow, with torch.optim.

    python examples/gpt/test/python/record_losses.py

The model and the settings are the example's. Each batch goes through in one pass with a mean loss,
so the recording also checks how the example weights its micro-batches.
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
        self.attention_norm = nn.LayerNorm(WIDTH)
        self.attention_in = nn.Linear(WIDTH, 3 * WIDTH)
        self.attention_out = nn.Linear(WIDTH, WIDTH)
        self.mlp_norm = nn.LayerNorm(WIDTH)
        self.mlp_in = nn.Linear(WIDTH, 4 * WIDTH)
        self.mlp_out = nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        packed = self.attention_in(self.attention_norm(x))
        q, k, v = (part.unflatten(2, (HEADS, -1)).transpose(1, 2) for part in packed.chunk(3, 2))
        attended = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.attention_out(attended.transpose(1, 2).flatten(2))
        return x + self.mlp_out(functional.gelu(self.mlp_in(self.mlp_norm(x)), approximate="tanh"))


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
                nn.init.normal_(weight, std=0.02 / math.sqrt(2 * LAYERS if "_out" in name else 1))
            elif name.endswith("bias"):
                nn.init.zeros_(weight)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.block1(self.block0(self.tokens(tokens) + self.positions.weight))
        return functional.linear(self.norm(x), self.tokens.weight)


def schedule(step: int) -> float:
    if step < WARMUP:
        return (step + 1) / WARMUP
    return 0.1 + 0.9 * (1 + math.cos(math.pi * (step - WARMUP) / (STEPS - WARMUP))) / 2


def main() -> None:
    text = torch.tensor(list((RESOURCES / "text.txt").read_bytes()))
    model = Gpt()
    groups = [
        {"params": [p for p in model.parameters() if p.dim() >= 2], "weight_decay": 0.1},
        {"params": [p for p in model.parameters() if p.dim() < 2], "weight_decay": 0},
    ]
    optimizer = torch.optim.AdamW(groups, lr=RATE, betas=(0.9, 0.95))
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, schedule)
    lines = [f"# Written by {Path(__file__).name} with PyTorch {torch.__version__}: loss, norm."]
    for step in range(STEPS):
        for name, steps in FROZEN.items():
            model.get_submodule(name).requires_grad_(step not in steps)
        starts = [(step * BATCH + row) * 37 % 500 for row in range(BATCH)]
        batch = torch.stack([text[start : start + CONTEXT + 1] for start in starts])
        logits = model(batch[:, :-1])
        loss = functional.cross_entropy(logits.flatten(0, 1), batch[:, 1:].flatten())
        loss.backward()
        norm = nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
        scheduler.step()
        lines.append(f"{loss.item():.7f} {norm.item():.7f}")
    (RESOURCES / "losses.txt").write_text("\n".join(lines) + "\n", encoding="ascii")


if __name__ == "__main__":
    main()
