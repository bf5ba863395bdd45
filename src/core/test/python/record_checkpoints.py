"""Records the checkpoints that RecordedFilesTest loads. From the repository's root:

PYTHONPATH=tools python3 src/core/test/python/record_checkpoints.py
"""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import optim
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from torch_to_descent import export

FOLDER = Path(__file__).parent.parent / "resources" / "checkpoints"
STEPS_BEFORE = 7
STEPS_AFTER = 5

OPTIMIZERS: dict[str, Callable[..., optim.Optimizer]] = {
    "sgd": optim.SGD,
    "momentum": partial(optim.SGD, momentum=0.9, dampening=0.25),
    "nesterov": partial(optim.SGD, momentum=0.9, nesterov=True),
    "adagrad": partial(optim.Adagrad, lr_decay=0.1, initial_accumulator_value=0.5),
    "rmsprop": optim.RMSprop,
    "rmsprop-centered": partial(optim.RMSprop, centered=True, momentum=0.5),
    "adadelta": optim.Adadelta,
    "adam-amsgrad": partial(optim.Adam, amsgrad=True, betas=(0.9, 0.5)),
    "adamw": optim.AdamW,
    "adamax": optim.Adamax,
    "nadam": optim.NAdam,
    "radam": optim.RAdam,
    "asgd": partial(optim.ASGD, lambd=0.5, t0=3),
    "rprop": optim.Rprop,
    "adafactor": optim.Adafactor,
    "muon": optim.Muon,
}


def pattern(step: int) -> torch.Tensor:
    """RecordedFilesTest has the same formula."""
    return (((torch.arange(12) * 7 + step * 13) % 17 - 8) / 8).reshape(3, 4)


def text(values: torch.Tensor) -> str:
    return " ".join(f"{x:.9g}" for x in values.flatten().tolist())


def train(model: torch.nn.ParameterDict, optimizer: optim.Optimizer, steps: range) -> None:
    """The parameter 'late' has had no gradient when the checkpoint is taken."""
    for step in steps:
        model["early"].grad = pattern(step)
        model["late"].grad = pattern(step + 1) if step >= STEPS_BEFORE else None
        for group in optimizer.param_groups:
            group["lr"] = 0.1 * (1 - step / 20)
        optimizer.step()


def record(name: str) -> None:
    """The checkpoint's metadata holds the weights that PyTorch goes on to reach."""
    transposed = pattern(100).t().contiguous().t()
    model = torch.nn.ParameterDict({"early": transposed, "late": pattern(101)})
    optimizer = OPTIMIZERS[name](model.parameters())
    train(model, optimizer, range(STEPS_BEFORE))
    later, continued = deepcopy((model, optimizer))
    train(later, continued, range(STEPS_BEFORE, STEPS_BEFORE + STEPS_AFTER))
    reached = {name: text(weight) for name, weight in later.items()}
    path = FOLDER / "torch" / f"{name}.safetensors"
    export(path, model, optimizer, steps=STEPS_BEFORE, loss_scale=512.0, metadata=reached)


def record_adagrad_without_state() -> None:
    """A group that is added later gets its state at its first step."""
    model = torch.nn.ParameterDict({"first": torch.ones(1), "added": torch.ones(1)})
    optimizer = optim.Adagrad([model["first"]], lr=0.1, initial_accumulator_value=0.1)
    optimizer.add_param_group({"params": [model["added"]]})
    export(FOLDER / "torch" / "adagrad-no-state.safetensors", model, optimizer, steps=0)


def record_sparse_adam() -> None:
    model = torch.nn.ParameterDict({"table": pattern(100)})
    optimizer = optim.SparseAdam(model.parameters(), lr=0.1)
    for step in range(STEPS_BEFORE + STEPS_AFTER):
        if step == STEPS_BEFORE:
            saved = deepcopy((model, optimizer))
        rows = [[step % 3, 0, 0]]
        gradient = torch.sparse_coo_tensor(rows, pattern(step), (3, 4), check_invariants=True)
        model["table"].grad = gradient
        optimizer.step()
    path = FOLDER / "torch" / "sparse-adam.safetensors"
    export(path, *saved, steps=STEPS_BEFORE, metadata={"table": text(model["table"])})


def record_mixed_precision() -> None:
    """A wrapped 16-bit model with fp32 masters, an average, and two frozen parameters."""
    names = ("bf16", "f16", "frozenInOptimizer", "frozenOutside")
    masters = torch.nn.ParameterDict({name: pattern(100) / 3 for name in names})
    model = torch.nn.ParameterDict(
        {k: w.to(torch.half if k == "f16" else torch.bfloat16) for k, w in masters.items()}
    )
    model["frozenInOptimizer"].requires_grad = model["frozenOutside"].requires_grad = False
    optimizer = optim.AdamW([masters[name] for name in names[:3]], lr=0.1)
    average = AveragedModel(masters, multi_avg_fn=get_ema_multi_avg_fn(0.75))
    for step in range(STEPS_BEFORE + STEPS_AFTER):
        if step == STEPS_BEFORE:
            saved = deepcopy((optimizer, masters, average))
        masters["bf16"].grad = masters["f16"].grad = pattern(step)
        optimizer.step()
        average.update_parameters(masters)
    export(
        FOLDER / "torch" / "mixed-precision.safetensors",
        torch.compile(torch.nn.DataParallel(model)),
        saved[0],
        masters=saved[1],
        average=saved[2],
        steps=STEPS_BEFORE,
        metadata={"master": text(masters["f16"]), "average": text(average.module["f16"])},
    )


def rewrite() -> None:
    """Reads Descent's file with the safetensors library, and writes it again with that."""
    original = FOLDER / "version1.safetensors"
    with safe_open(original, "pt") as file:
        fields = file.metadata()
    tensors = load_file(original)
    del tensors["checksums"]
    save_file(tensors, FOLDER / "rewritten.safetensors", fields | {"descent.checksums": "none"})


if __name__ == "__main__":
    for case in OPTIMIZERS:
        record(case)
    record_adagrad_without_state()
    record_sparse_adam()
    record_mixed_precision()
    rewrite()
