"""One PyTorch worker on one thread: DDP's all-reduce, then ZeroRedundancyOptimizer's step.

There is no backward pass to time, so the all-reduce is done here as DDP does it at its best:
gradients are views of buckets of 25 MiB, and all buckets are in flight at once. In bf16 its sums
and its state are bf16 too, and it has no master weights.
"""

import os

import torch
import torch.distributed as dist
from timing import Sampler, Timing, time_call
from torch.distributed.optim import ZeroRedundancyOptimizer

BUCKET_BYTES = 25 * 2**20
TYPES = {"F32": torch.float32, "BF16": torch.bfloat16}
VALUE = 0.0115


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


def join_workers() -> None:
    torch.set_num_threads(1)
    # A file, since PyTorch's TCP store would listen on every interface.
    dist.init_process_group(
        "gloo",
        store=dist.FileStore(os.environ["STORE_FILE"], -1),
        rank=int(os.environ["RANK"]),
        world_size=int(os.environ["WORLD_SIZE"]),
    )


class Peer:
    about = f"PyTorch {torch.__version__}"
    settle_seconds = 0.0

    def __init__(self) -> None:
        join_workers()
        self.state_bytes = 0

    def prepare(self, dtype: str, lengths: str) -> dict[str, Sampler]:
        sizes = [int(length) for length in lengths.split(",")]
        return {
            "ZeRO, bucket view": self._sampler(TYPES[dtype], sizes, bucket_view=True),
            "ZeRO": self._sampler(TYPES[dtype], sizes, bucket_view=False),
        }

    def _sampler(self, dtype: torch.dtype, sizes: list[int], bucket_view: bool) -> Sampler:
        weights = [torch.nn.Parameter(torch.full((size,), VALUE, dtype=dtype)) for size in sizes]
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

        def sample() -> Timing:
            dist.barrier()  # All start together.
            return time_call(step)

        step()  # Allocates the state.
        states = optimizer.optim.state.values()
        self.state_bytes = sum(tensor.nbytes for state in states for tensor in state.values())
        return sample
