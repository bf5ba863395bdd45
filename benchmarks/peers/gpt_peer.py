"""One PyTorch worker on one thread that trains examples/gpt's model with DDP and a sharded AdamW.

It takes the example's options, and prints the tokens a second of its last --report-every steps.
"""

import argparse
import time

import torch
import torch.distributed as dist
from sharded_peer import join_workers
from torch import Tensor, nn
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.nn import functional
from torch.nn.parallel import DistributedDataParallel

VOCABULARY, HEADS = 256, 4


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(width)
        self.attention_in = nn.Linear(width, 3 * width)
        self.attention_out = nn.Linear(width, width)
        self.mlp_norm = nn.LayerNorm(width)
        self.mlp_in = nn.Linear(width, 4 * width)
        self.mlp_out = nn.Linear(4 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        packed = self.attention_in(self.attention_norm(x))
        q, k, v = packed.unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4).unbind()
        attended = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.attention_out(attended.transpose(1, 2).flatten(2))
        return x + self.mlp_out(functional.gelu(self.mlp_in(self.mlp_norm(x)), approximate="tanh"))


class Gpt(nn.Module):
    def __init__(self, layers: int, width: int, context: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(VOCABULARY, width)
        self.positions = nn.Embedding(context, width)
        self.blocks = nn.Sequential(*(Block(width) for _ in range(layers)))
        self.norm = nn.LayerNorm(width)
        for weight in self.parameters():
            if weight.dim() == 2:
                nn.init.normal_(weight, std=0.02)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.blocks(self.tokens(tokens) + self.positions.weight)
        return functional.linear(self.norm(x), self.tokens.weight)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=argparse.FileType("rb"))
    for name in ("layers", "width", "context", "batch", "micro-batch", "steps", "report-every"):
        parser.add_argument(f"--{name}", type=int, required=True)
    options = parser.parse_args()
    join_workers()
    text = torch.tensor(list(options.text.read()))
    rows = options.batch // dist.get_world_size()
    assert rows <= options.micro_batch, "The peer takes a worker's rows in one pass"
    model = DistributedDataParallel(
        Gpt(options.layers, options.width, options.context), gradient_as_bucket_view=True
    )
    groups = [
        {"params": [p for p in model.parameters() if p.dim() >= 2], "weight_decay": 0.1},
        {"params": [p for p in model.parameters() if p.dim() < 2], "weight_decay": 0},
    ]
    optimizer = ZeroRedundancyOptimizer(
        groups, torch.optim.AdamW, parameters_as_bucket_view=True, lr=1e-3, fused=True
    )
    start = 0.0
    for step in range(options.steps):
        if step == options.steps - options.report_every:
            start = time.perf_counter()
        starts = torch.randint(len(text) - options.context, (rows, 1))
        batch = text[starts + torch.arange(options.context + 1)]
        loss = functional.cross_entropy(model(batch[:, :-1]).flatten(0, 1), batch[:, 1:].flatten())
        loss.backward()
        loss.item()
        nn.utils.clip_grad_norm_(model.parameters(), 1, foreach=True)
        optimizer.step()
        optimizer.zero_grad()
    tokens = options.report_every * options.batch * options.context
    if dist.get_rank() == 0:
        print(f"{tokens / (time.perf_counter() - start):,.0f} tokens/s")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
