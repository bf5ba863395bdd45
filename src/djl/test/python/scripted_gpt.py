"""Scripts the GPT that TorchScriptTest trains: python scripted_gpt.py PATH/gpt.pt"""

import io
import sys
import zipfile

import torch
from torch import Tensor, nn
from torch.nn import functional

VOCABULARY = 16
CONTEXT = 8
WIDTH = 8


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.attention = nn.Linear(WIDTH, 3 * WIDTH)
        self.up = nn.Linear(WIDTH, 2 * WIDTH)
        self.down = nn.Linear(2 * WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.attention(self.norm(x)).chunk(3, dim=-1)
        x = x + functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        return x + torch.tanh(self.down(functional.gelu(self.up(x))))


class Gpt(nn.Module):
    """Has a tied output layer, and a buffer that counts the forward passes in training mode."""

    passes: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(VOCABULARY, WIDTH)
        self.positions = nn.Parameter(0.1 * torch.randn(CONTEXT, WIDTH))
        self.layers = nn.Sequential(Layer(), Layer())
        self.head = nn.Linear(WIDTH, VOCABULARY, bias=False)
        self.head.weight = self.tokens.weight
        self.register_buffer("passes", torch.zeros(1))

    def forward(self, tokens: Tensor) -> Tensor:
        if self.training:
            self.passes.add_(1)
        logits: Tensor = self.head(self.layers(self.tokens(tokens) + self.positions))
        return logits / (1 + 0.01 * self.passes)


if __name__ == "__main__":
    torch.manual_seed(0)
    scripted = io.BytesIO()
    torch.jit.save(torch.jit.script(Gpt()), scripted)
    with zipfile.ZipFile(scripted) as source, zipfile.ZipFile(sys.argv[1], "w") as target:
        for entry in source.infolist():
            if not entry.filename.endswith(".debug_pkl"):  # These hold the paths of the sources.
                target.writestr(entry, source.read(entry))
