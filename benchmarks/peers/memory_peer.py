"""Prints the peak memory, in bytes a parameter, of examples/gpt's model under fused AdamW.

BF16 is PyTorch's mixed precision: fp32 weights under autocast. With several workers it uses DDP
and ZeroRedundancyOptimizer.
"""

import argparse
import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from sharded_peer import join_workers
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.nn.parallel import DistributedDataParallel

sys.path.append(str(Path(__file__).parents[2] / "examples/gpt/test/python"))
from gpt_model import Gpt

STEPS = 4


def status_bytes(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * int(next(line for line in lines if line.startswith(field)).split()[1])


def step_in_backward(weight: torch.Tensor) -> None:
    """The recipe of PyTorch's tutorial: one optimizer for each tensor, called from a hook."""
    optimizer = torch.optim.AdamW([weight], fused=True)

    def step(_: torch.Tensor) -> None:
        optimizer.step()
        optimizer.zero_grad()

    weight.register_post_accumulate_grad_hook(step)


def train(model: torch.nn.Module, options: argparse.Namespace) -> None:
    optimizer: torch.optim.Optimizer | None = None
    if options.step == "backward":
        for weight in model.parameters():
            step_in_backward(weight)
    elif dist.get_world_size() > 1:
        model = DistributedDataParallel(model, gradient_as_bucket_view=True)
        optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.AdamW, fused=True)
    else:
        optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    tokens = torch.arange(options.context)
    for _ in range(STEPS):
        with torch.autocast("cpu", torch.bfloat16, enabled=options.type == "BF16"):
            loss = torch.nn.functional.cross_entropy(model(tokens[None])[0], tokens)
        loss.backward()
        if optimizer is not None:
            optimizer.step()
            optimizer.zero_grad()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("layers", "width", "context"):
        parser.add_argument(f"--{name}", type=int, required=True)
    parser.add_argument("--type", choices=("F32", "BF16"), required=True)
    parser.add_argument("--step", choices=("plain", "backward"), required=True)
    options = parser.parse_args()
    answer = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # What Gloo prints must not pass for the answer.
    join_workers()
    train(Gpt(2, 64, options.context, seed=0), options)  # Loads the code.
    before = status_bytes("VmRSS")
    model = Gpt(options.layers, options.width, options.context, seed=0)
    train(model, options)
    parameters = sum(weight.numel() for weight in model.parameters())
    print((status_bytes("VmHWM") - before) / parameters, file=answer, flush=True)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
