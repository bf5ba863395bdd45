"""One PyTorch worker on one thread that trains examples/gpt's model with DDP and a sharded AdamW.

It takes the example's options, and prints the tokens a second of its last --report-every steps.
"""

import argparse
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
from sharded_peer import join_workers
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.nn.parallel import DistributedDataParallel

sys.path.append(str(Path(__file__).parents[2] / "examples/gpt/test/python"))
import recipe
from gpt_model import Gpt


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
        Gpt(options.layers, options.width, options.context, seed=0), gradient_as_bucket_view=True
    )
    optimizer = ZeroRedundancyOptimizer(
        recipe.groups(model), torch.optim.AdamW, parameters_as_bucket_view=True, lr=1e-3, fused=True
    )
    start = 0.0
    for step in range(options.steps):
        if step == options.steps - options.report_every:
            start = time.perf_counter()
        starts = torch.randint(len(text) - options.context, (rows, 1))
        batch = text[starts + torch.arange(options.context + 1)]
        loss, _ = recipe.backward(model, batch)
        loss.item()
        optimizer.step()
        optimizer.zero_grad()
    tokens = options.report_every * options.batch * options.context
    if dist.get_rank() == 0:
        print(f"{tokens / (time.perf_counter() - start):,.0f} tokens/s")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
