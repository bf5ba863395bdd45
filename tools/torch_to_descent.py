"""Saves a PyTorch model and its torch.optim state as a checkpoint that Descent loads.

Copy this file next to the training script. It needs torch, safetensors, numpy and packaging. See
docs/checkpoints.md.
"""

import json
import os
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import torch
from safetensors.torch import save_file
from torch import Tensor, nn, optim
from torch.nn.parallel import DataParallel, DistributedDataParallel
from torch.optim.swa_utils import AveragedModel

# A module, or its parameters by name.
Weights: TypeAlias = nn.Module | Mapping[str, Tensor]

DTYPES = {torch.float32: "F32", torch.bfloat16: "BF16", torch.float16: "F16"}
BUFFER_DTYPES = {
    *DTYPES,
    *(torch.float64, torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64),
}
MODEL_BUFFER = "model-buffer"
MOMENTS = {"firstMoment": "exp_avg", "secondMoment": "exp_avg_sq"}
VELOCITY = {"velocity": "momentum_buffer"}
# Adafactor's states, and the axis that each is a mean over.
FACTORED_AXES = {"rowVariance": -1, "columnVariance": -2}


def export(
    path: str | os.PathLike[str],
    model: nn.Module,
    *optimizers: optim.Optimizer,
    steps: int,
    loss_scale: float | None = None,
    metadata: Mapping[str, str] | None = None,
    average: Weights | None = None,
    masters: Weights | None = None,
) -> None:
    """Writes each parameter that an optimizer trains, and the buffers, under their bare names.

    steps: the steps taken so far, which becomes the position in Descent's schedule
    loss_scale: GradScaler.get_scale(), if the run has one
    metadata: text for Optimizer.load to return
    average: the averaged weights, such as an AveragedModel
    masters: the fp32 copies of a 16-bit model's weights, which the optimizers train
    """
    if not optimizers:
        raise ValueError("export writes what the optimizers train, so pass at least one")
    weights, precise = by_name(model), by_name(masters)
    has_started = not isinstance(average, AveragedModel) or average.n_averaged > 0
    averages = by_name(average) if has_started else {}
    check_average(averages, weights)
    tensors: dict[str, Tensor] = {}
    parameters: dict[str, Any] = {}
    for name, trained, optimizer, group in trained_parameters(optimizers, weights, precise):
        weight = weights[name]
        if weight.dtype not in DTYPES:
            raise ValueError(f"Parameter '{name}' is {weight.dtype}; use one of {[*DTYPES]}")
        rule, keys = rule_of(optimizer, group, weight.dim())
        state = optimizer.state.get(trained, {})
        buffers = _weight_buffers(precise.get(name, weight), weight.dtype)
        buffers |= _state_buffers(optimizer, trained, keys)
        if rule == "asgd":
            buffers["rateHistory"] = _rate_history(state, group)
        if name in averages:
            buffers["average"] = _copy(averages[name], torch.float32)
        tensors |= {f"{buffer}/{name}": values for buffer, values in buffers.items()}
        parameters[name] = {
            "rule": rule,
            "dtype": DTYPES[weight.dtype],
            "shape": list(weight.shape),
            "steps": _count(state, keys, steps),
        }
    for name, values in buffers_by_name(model).items():
        dtype = torch.uint8 if values.dtype == torch.bool else values.dtype
        tensors[f"{MODEL_BUFFER}/{name}"] = _copy(values, dtype)
    progress = {"steps": steps} | ({} if loss_scale is None else {"lossScale": loss_scale})
    frozen = [name for name, weight in weights.items() if not weight.requires_grad]
    fields = {
        "descent.version": "3",
        "descent.checksums": "none",
        "descent.progress": json.dumps(progress),
        "descent.parameters": json.dumps(parameters),
        "descent.frozen": json.dumps(frozen),
    }
    save_file(tensors, path, fields | {f"user.{k}": v for k, v in (metadata or {}).items()})


def by_name(weights: Weights | None) -> dict[str, Tensor]:
    """Names parameters as the bare model does. A tied one appears under each of its names."""
    if not isinstance(weights, nn.Module):
        return dict(weights or {})
    return {
        prefix + name: weight
        for prefix, module in _bare_modules(weights)
        for name, weight in module.named_parameters(recurse=False, remove_duplicate=False)
    }


def buffers_by_name(model: nn.Module) -> dict[str, Tensor]:
    """Returns the buffers that a checkpoint can hold, such as batch-norm statistics."""
    return {
        prefix + name: values
        for prefix, module in _bare_modules(model)
        if not isinstance(module, AveragedModel)
        for name, values in module.named_buffers(recurse=False, remove_duplicate=False)
        if values.dtype in BUFFER_DTYPES
    }


def check_average(averages: Mapping[str, Tensor], weights: Mapping[str, Tensor]) -> None:
    """Refuses an average that lacks a trainable weight, as one with a wrapper's prefix does."""
    averaged = {weight for name, weight in weights.items() if name in averages}
    for name, weight in weights.items():
        if averages and weight.requires_grad and weight not in averaged:
            raise ValueError(
                f"The average has no parameter '{name}'; its first is '{next(iter(averages))}'. "
                "Pass the module itself, or a dict with the bare model's names"
            )


def trained_parameters(
    optimizers: tuple[optim.Optimizer, ...],
    weights: Mapping[str, Tensor],
    masters: Mapping[str, Tensor],
) -> Iterator[tuple[str, Tensor, optim.Optimizer, dict[str, Any]]]:
    """Yields each tensor that an optimizer trains, with its first name, optimizer and group."""
    for name in masters.keys() - weights.keys():
        raise ValueError(f"The model has no parameter '{name}', for which masters has a copy")
    names = {tensor: name for name, tensor in reversed([*weights.items(), *masters.items()])}
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            for tensor in group["params"]:
                if tensor not in names:
                    raise ValueError(
                        f"A parameter of shape {list(tensor.shape)} is not part of the model. "
                        "If the optimizer trains fp32 copies, pass those as masters"
                    )
                yield names[tensor], tensor, optimizer, group


def rule_of(
    optimizer: optim.Optimizer, group: dict[str, Any], axes: int
) -> tuple[str, dict[str, str]]:
    """Returns Descent's name for the rule, and PyTorch's name for each of Descent's states."""
    match optimizer:
        case optim.SGD() if not group["momentum"]:
            return "sgd", {}
        case optim.SGD():
            return ("nesterov" if group["nesterov"] else "momentum"), VELOCITY
        case optim.Adagrad():
            return "adagrad", {"cache": "sum"}
        case optim.RMSprop():
            centered = {"variance": "square_avg", "mean": "grad_avg"}
            keys = centered if group["centered"] else {"cache": "square_avg"}
            return "rmsprop", keys | (VELOCITY if group["momentum"] else {})
        case optim.Adadelta():
            return "adadelta", {"cache": "square_avg", "delta": "acc_delta"}
        case optim.Adam() | optim.AdamW():
            largest = {"maxSecondMoment": "max_exp_avg_sq"}
            return "adam", MOMENTS | (largest if group["amsgrad"] else {})
        case optim.SparseAdam():
            return "adam", MOMENTS
        case optim.Adamax():
            return "adamax", {"firstMoment": "exp_avg", "infinityNorm": "exp_inf"}
        case optim.NAdam():
            return "nadam", MOMENTS  # Descent works mu_product out from the step count.
        case optim.RAdam():
            return "radam", MOMENTS
        case optim.ASGD():
            return "asgd", {"iterateAverage": "ax"}
        case optim.Rprop():
            return "rprop", {"previousSign": "prev", "stepSize": "step_size"}
        case _ if isinstance(optimizer, getattr(optim, "Adafactor", ())):  # Since PyTorch 2.5.
            factors = {"rowVariance": "row_var", "columnVariance": "col_var"}
            return "adafactor", factors if axes > 1 else {"variance": "variance"}
        case _ if isinstance(optimizer, getattr(optim, "Muon", ())):  # Since PyTorch 2.9.
            return "muon", VELOCITY
    raise ValueError(f"Descent has no rule for {type(optimizer).__name__}")


def state_shape(state: str, weight: Tensor) -> list[int]:
    """Returns the shape that PyTorch gives one of Descent's states."""
    shape = list(weight.shape)
    if state in FACTORED_AXES:
        shape[FACTORED_AXES[state]] = 1
    return shape


def _bare_modules(module: nn.Module, prefix: str = "") -> Iterator[tuple[str, nn.Module]]:
    """Yields each module with the prefix of its names, to which a wrapper adds nothing."""
    yield prefix, module
    wraps = isinstance(module, DistributedDataParallel | DataParallel | AveragedModel)
    wrapped = {"module"} if wraps else {"_orig_mod", "_checkpoint_wrapped_module"}
    for key, child in module._modules.items():  # named_children omits a module's second name.
        if child is not None:
            yield from _bare_modules(child, prefix if key in wrapped else f"{prefix}{key}.")


def _weight_buffers(source: Tensor, dtype: torch.dtype) -> dict[str, Tensor]:
    """Returns a weight of the given type, and what Descent needs to restore an fp32 source."""
    if source.dtype == dtype:
        return {"weight": _copy(source, dtype)}
    master = _copy(source, torch.float32)
    if dtype != torch.bfloat16:
        return {"weight": master.to(dtype)} | ({"master": master} if dtype == torch.half else {})
    bits = master.view(torch.int32)
    high = ((bits + 0x8000) >> 16).to(torch.int16)  # Rounds half away from zero.
    return {"weight": high.view(torch.bfloat16), "residual": bits.to(torch.int16)}


def _state_buffers(
    optimizer: optim.Optimizer, trained: Tensor, keys: dict[str, str]
) -> dict[str, Tensor]:
    """PyTorch may keep no state for a parameter until its first gradient."""
    state = optimizer.state.get(trained, {})
    initial = optimizer.defaults.get("initial_accumulator_value", 0)
    buffers = {
        ours: torch.full(state_shape(ours, trained), initial, dtype=torch.float32, device="cpu")
        if state.get(theirs) is None
        else _copy(state[theirs], torch.float32)
        for ours, theirs in keys.items()
    }
    if "mean" in buffers:
        buffers["variance"].sub_(buffers["mean"].square()).clamp_(min=0)
    if "previousSign" in buffers:
        buffers["previousSign"].sign_()
    return buffers


def _rate_history(state: dict[str, Any], group: dict[str, Any]) -> Tensor:
    """ASGD keeps its next step size, eta. Descent keeps the rate from which that was worked out."""
    eta, steps = float(state.get("eta", 0)), float(state.get("step", 0))
    rate = eta
    for _ in range(200):  # Each pass shrinks the error by a factor below alpha.
        rate = eta * (1 + group["lambd"] * rate * steps) ** group["alpha"]
    return torch.tensor([rate, rate, steps], dtype=torch.float64, device="cpu")


def _count(state: dict[str, Any], keys: dict[str, str], steps: int) -> int:
    """SGD and Muon keep no count, so a parameter that has trained is given the run's."""
    if "step" in state:
        return int(state["step"])
    if not keys:
        return steps
    return max(steps, 1) if any(state.get(key) is not None for key in keys.values()) else 0


def _copy(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """Safetensors takes only dense, row-major tensors that share no memory."""
    dense = tensor.detach().to_dense()
    return dense.to("cpu", dtype, copy=True, memory_format=torch.contiguous_format)
