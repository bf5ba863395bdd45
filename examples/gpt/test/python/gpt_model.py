"""Gpt.java in PyTorch, with the same parameter names and the same first weights."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

VOCABULARY, HEADS = 256, 4


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.attentionNorm = nn.LayerNorm(width)
        self.attentionIn = nn.Linear(width, 3 * width)
        self.attentionOut = nn.Linear(width, width)
        self.mlpNorm = nn.LayerNorm(width)
        self.mlpIn = nn.Linear(width, 4 * width)
        self.mlpOut = nn.Linear(4 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        packed = self.attentionIn(self.attentionNorm(x))
        q, k, v = packed.unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4).unbind()
        attended = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.attentionOut(attended.transpose(1, 2).flatten(2))
        return x + self.mlpOut(functional.gelu(self.mlpIn(self.mlpNorm(x)), approximate="tanh"))


class Gpt(nn.Module):
    def __init__(self, layers: int, width: int, context: int, seed: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(VOCABULARY, width)
        self.positions = nn.Embedding(context, width)
        self.blocks = [Block(width) for _ in range(layers)]
        for index, block in enumerate(self.blocks):
            self.add_module(f"block{index}", block)
        self.norm = nn.LayerNorm(width)
        torch.manual_seed(seed)
        for name, weight in self.named_parameters():
            if weight.dim() == 2:
                nn.init.normal_(weight, std=0.02 / math.sqrt(2 * layers if "Out" in name else 1))
            elif name.endswith("bias"):
                nn.init.zeros_(weight)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.tokens(tokens) + self.positions.weight
        for block in self.blocks:
            x = block(x)
        return functional.linear(self.norm(x), self.tokens.weight)
