"""One case as a PyTorch user would write it: its tensors, and its whole step on each path."""

import functools
import inspect
import itertools
import math
from collections.abc import Callable
from typing import Any

import torch
from step_rules import AdEMAMix, CountingRule, ForeachRule, Lamb, Lion, ScheduleFreeAdamW
from torch import Tensor, optim

RATE = 1e-4
BLOCK = 1 << 20

RULES: dict[str, tuple[Any, dict[str, Any]]] = {
    "sgd": (optim.SGD, {}),
    "momentum": (optim.SGD, {"momentum": 0.9}),
    # The foreach path adds the velocity into the gradient, which at 0.9 would soon overflow.
    "nesterov": (optim.SGD, {"momentum": 1e-4, "nesterov": True}),
    "adagrad": (optim.Adagrad, {}),
    "rmsprop": (optim.RMSprop, {}),
    "adadelta": (optim.Adadelta, {}),
    "adam": (optim.Adam, {}),
    "adamw": (optim.AdamW, {}),
    "adamax": (optim.Adamax, {}),
    "nadam": (optim.NAdam, {}),
    "radam": (optim.RAdam, {}),
    "asgd": (optim.ASGD, {}),
    "rprop": (optim.Rprop, {}),
    "ademamix": (AdEMAMix, {}),
    "schedulefreeadamw": (ScheduleFreeAdamW, {}),
    "lion": (Lion, {}),
    "lamb": (Lamb, {}),
    "adafactor": (getattr(optim, "Adafactor", None), {}),
    "muon": (getattr(optim, "Muon", None), {}),
}


@functools.cache
def random_block(device: str) -> Tensor:
    """Values of 0.005 to 0.015 with either sign, whose squares and averages stay normal."""
    values = torch.rand(BLOCK, device=device) - 0.5
    return 0.01 * (2 * values.abs() + 0.5).copysign(values)


class Job:
    def __init__(
        self,
        device: str,
        rule: str,
        variant: str,
        shapes: list[list[int]],
        offset: int,
        rows: int,
        batches: int,
    ) -> None:
        self._device = device
        self._variant = variant
        self._offset = offset
        self._cursor = 0
        self._state: dict[tuple[Tensor, str], Tensor] = {}
        self.sparse = variant in ("sparse", "row_wise")
        self._kind, self._settings = RULES.get(rule, (None, {}))
        if self._kind is None:
            raise RuntimeError(f"PyTorch {torch.__version__} has no {rule}")
        if self.sparse and rule == "adam":
            self._kind = optim.SparseAdam
        self._options = inspect.signature(self._kind.__init__).parameters

        self._weights = [torch.nn.Parameter(self._random(shape)) for shape in shapes]
        if self.sparse:
            height, width = shapes[0]
            values = self._random([rows, width])
            indices = torch.randint(height, (batches, 1, rows), device=device)
            self._batches = itertools.cycle(
                [torch.sparse_coo_tensor(each, values, shapes[0]) for each in indices]
            )
        else:
            self._gradients = [self._random(shape) for shape in shapes]
            for weight, gradient in zip(self._weights, self._gradients, strict=True):
                weight.grad = gradient
        if variant in ("measure", "clip_measure", "average"):
            self._copies = [weight.detach().clone() for weight in self._weights]
        if variant == "bf16":
            self._model = [weight.detach().bfloat16() for weight in self._weights]
            self._model_gradients = [gradient.bfloat16() for gradient in self._gradients]
            self._fresh = [gradient.clone() for gradient in self._model_gradients]

    def paths(self) -> list[str]:
        """Lists the eager paths, the likeliest winner first."""
        if self.sparse:
            return ["loop"]  # The others refuse sparse gradients, or fall back to it.
        order = ["foreach", "loop"] if self._device == "cuda" else ["loop", "foreach"]
        return [path for path in ["fused", *order] if path == "loop" or path in self._options]

    def label(self, path: str) -> str:
        if self.sparse:
            return "sparse"
        return path + "*" if issubclass(self._kind, ForeachRule) else path

    def refill(self) -> None:
        """Stands in for the backward pass, outside the timing, where a step zeroes gradients."""
        if self._variant == "bf16":
            torch._foreach_copy_(self._model_gradients, self._fresh)

    def step(self, path: str) -> Callable[[], object]:
        """Returns the whole step in a form that torch.compile can trace."""
        return self._whole_step(self._optimizer(path, capturable=True))

    def started(self, path: str, capturable: bool = False) -> Callable[[], object]:
        """Returns the whole step, having taken it once. All paths then share one state."""
        optimizer = self._optimizer(path, capturable)
        step = self._whole_step(optimizer)
        self.refill()
        step()
        for weight, state in optimizer.state.items():
            for name, value in state.items():
                if torch.is_tensor(value) and value.ndim > 0:
                    state[name] = self._state.setdefault((weight, name), value)
        return step

    def _optimizer(self, path: str, capturable: bool) -> optim.Optimizer:
        options = {
            "fused": path == "fused",
            "foreach": path == "foreach",
            "capturable": capturable
            and (self._device == "cuda" or issubclass(self._kind, CountingRule)),
        }
        known = {name: value for name, value in options.items() if name in self._options}
        return self._kind(self._weights, lr=RATE, **self._settings, **known)

    def _whole_step(self, optimizer: optim.Optimizer) -> Callable[[], object]:
        def plain() -> None:
            optimizer.step()

        def clipped() -> None:
            torch.nn.utils.clip_grad_norm_(self._weights, 1.0, foreach=True)
            optimizer.step()

        def mixed() -> None:
            torch._foreach_copy_(self._gradients, self._model_gradients)
            clipped()
            torch._foreach_copy_(self._model, list(self._weights))
            torch._foreach_zero_(self._model_gradients)

        def sparse() -> None:
            self._weights[0].grad = next(self._batches)
            optimizer.step()

        def with_new_betas() -> None:
            group = optimizer.param_groups[0]
            group["betas"] = (0.85, 0.99) if group["betas"][0] == 0.9 else (0.9, 0.999)
            optimizer.step()

        def measured(step: Callable[[], None]) -> None:
            weights: list[Tensor] = list(self._weights)
            torch._foreach_copy_(self._copies, weights)
            step()
            torch._foreach_sub_(self._copies, weights)
            torch._foreach_norm(self._gradients + weights + self._copies)

        def averaged() -> None:
            optimizer.step()
            torch._foreach_lerp_(self._copies, list(self._weights), 0.001)

        steps: dict[str, Callable[[], object]] = {
            "clip": clipped,
            "set_rule": with_new_betas,
            "measure": lambda: measured(plain),
            "clip_measure": lambda: measured(clipped),
            "average": averaged,
            "bf16": mixed,
            "sparse": sparse,
        }
        return steps.get(self._variant, plain)

    def _random(self, shape: list[int]) -> Tensor:
        """Repeats one block, since drawing every element would take longer than the timing."""
        size = math.prod(shape)
        values = torch.empty(self._offset + size, device=self._device)[self._offset :]
        for part in values.split(BLOCK):
            start = self._cursor if self._cursor + len(part) <= BLOCK else 0
            self._cursor = start + len(part)
            part.copy_(random_block(self._device)[start : self._cursor])
        return values.view(shape)
