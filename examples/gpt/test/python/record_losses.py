"""Records the loss curve that TrainingTest.java must follow, with torch.optim.

    python examples/gpt/test/python/record_losses.py

The model, its parameters' names and the settings are the example's. Each batch goes through in one
pass with a mean loss, so the recording also checks how the example weights its micro-batches.
"""

from pathlib import Path

import recipe
import torch
from gpt_model import Gpt

RESOURCES = Path(__file__).parents[1] / "resources/dev/descent/examples/gpt"
CONTEXT, WIDTH, LAYERS = 16, 32, 2
STEPS, BATCH, RATE, SEED = 60, 7, 3e-3, 5
# The steps during which each of these modules is frozen.
FROZEN = {"block0": range(0, 15), "block1": range(25, 40), "tokens": range(35, 50)}


def start() -> tuple[Gpt, torch.optim.AdamW]:
    model = Gpt(LAYERS, WIDTH, CONTEXT, SEED)
    return model, torch.optim.AdamW(recipe.groups(model), lr=RATE, betas=recipe.BETAS)


def main() -> None:
    text = torch.tensor(list((RESOURCES / "text.txt").read_bytes()))
    model, optimizer = start()
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda t: recipe.schedule(t, STEPS))
    lines = [f"# Written by {Path(__file__).name} with PyTorch {torch.__version__}: loss, norm."]
    for step in range(STEPS):
        for name, steps in FROZEN.items():
            model.get_submodule(name).requires_grad_(step not in steps)
        starts = [(step * BATCH + row) * 37 % 500 for row in range(BATCH)]
        batch = torch.stack([text[first : first + CONTEXT + 1] for first in starts])
        loss, norm = recipe.backward(model, batch)
        optimizer.step()
        optimizer.zero_grad()
        scheduler.step()
        lines.append(f"{loss.item():.7f} {norm.item():.7f}")
    (RESOURCES / "losses.txt").write_text("\n".join(lines) + "\n", encoding="ascii")


if __name__ == "__main__":
    main()
