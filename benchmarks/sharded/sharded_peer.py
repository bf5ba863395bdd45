"""One PyTorch worker on one thread: DDP's all-reduce, then ZeroRedundancyOptimizer's step.

There is no backward pass to time, so the all-reduce is done here as DDP does it at its best:
gradients are views of buckets of 25 MiB, and all buckets are in flight at once. In bf16 its sums
and its state are bf16 too, and it has no master weights.
Arguments and output are those of ShardedStep.java.
"""

import os
import statistics
import sys
import time
from collections.abc import Callable

import torch
import torch.distributed as dist
from torch.distributed.optim import ZeroRedundancyOptimizer

BUCKET_BYTES = 25 * 2**20
TYPES = {"F32": torch.float32, "BF16": torch.bfloat16}
VALUE = 0.0115
FEWEST_STEPS = 3


def attach_gradients(weights: list[torch.nn.Parameter]) -> list[torch.Tensor]:
    """Gives each weight a gradient, and returns the buckets that hold them."""
    groups: list[list[torch.nn.Parameter]] = []
    filled = BUCKET_BYTES
    for weight in reversed(weights):
        if filled >= BUCKET_BYTES:
            groups.append([])
            filled = 0
        groups[-1].append(weight)
        filled += weight.nbytes
    buckets = []
    for group in groups:
        lengths = [weight.numel() for weight in group]
        buckets.append(torch.full((sum(lengths),), VALUE, dtype=group[0].dtype))
        for weight, view in zip(group, buckets[-1].split(lengths), strict=True):
            weight.grad = view
    return buckets


def median_millis(step: Callable[[], None], seconds: float) -> float:
    times: list[float] = []
    while True:
        total = torch.tensor(float(sum(times)))
        dist.all_reduce(total)
        if total / dist.get_world_size() >= seconds and len(times) >= FEWEST_STEPS:
            return 1000 * statistics.median(times)
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)


def measure(workload: str, seconds: float, bucket_view: bool) -> tuple[float, int]:
    dtype, lengths = workload.split(":")
    weights = [
        torch.nn.Parameter(torch.full((int(length),), VALUE, dtype=TYPES[dtype]))
        for length in lengths.split(",")
    ]
    optimizer = ZeroRedundancyOptimizer(
        weights, torch.optim.AdamW, parameters_as_bucket_view=bucket_view, lr=1e-3, fused=True
    )
    buckets = attach_gradients(weights)

    def step() -> None:
        size = dist.get_world_size()
        for work in [dist.all_reduce(bucket.div_(size), async_op=True) for bucket in buckets]:
            assert work is not None
            work.wait()
        optimizer.step()

    step()  # Allocates the state.
    millis = median_millis(step, seconds)
    states = optimizer.optim.state.values()
    return millis, sum(tensor.nbytes for state in states for tensor in state.values())


def join_workers() -> None:
    torch.set_num_threads(1)
    # A file, since PyTorch's TCP store would listen on every interface.
    dist.init_process_group(
        "gloo",
        store=dist.FileStore(os.environ["STORE_FILE"], -1),
        rank=int(os.environ["RANK"]),
        world_size=int(os.environ["WORLD_SIZE"]),
    )


def main() -> None:
    join_workers()
    for workload in sys.argv[2:]:
        millis, state = min(measure(workload, float(sys.argv[1]), view) for view in (True, False))
        print(f"\nresult {millis} {state}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
