"""The rules that PyTorch lacks, on its foreach operations and in the manner of its own rules.

Without foreach they take one tensor at a time, which on the CPU keeps temporaries in the cache.
"""

from typing import Any

import torch
from torch import Tensor


class ForeachRule(torch.optim.Optimizer):
    def __init__(self, weights: list[Tensor], lr: float, foreach: bool, moments: int) -> None:
        super().__init__(weights, {"lr": lr})
        self.rate = lr
        self.names = [f"moment{index}" for index in range(moments)]
        self.batches = [weights] if foreach else [[weight] for weight in weights]
        for weight in weights:
            self.state[weight] = {name: torch.zeros_like(weight) for name in self.names}

    def step(self, closure: Any = None) -> Any:
        for weights in self.batches:
            moments = [[self.state[weight][name] for weight in weights] for name in self.names]
            self.update(weights, [weight.grad for weight in weights], moments)

    def update(
        self, weights: list[Tensor], gradients: list[Any], moments: list[list[Tensor]]
    ) -> None:
        raise NotImplementedError


class Lion(ForeachRule):
    def __init__(self, weights: list[Tensor], lr: float, foreach: bool) -> None:
        super().__init__(weights, lr, foreach, moments=1)

    def update(
        self, weights: list[Tensor], gradients: list[Any], moments: list[list[Tensor]]
    ) -> None:
        directions = torch._foreach_lerp(moments[0], gradients, 1 - 0.9)
        torch._foreach_sign_(directions)
        torch._foreach_add_(weights, directions, alpha=-self.rate)
        torch._foreach_lerp_(moments[0], gradients, 1 - 0.99)


class CountingRule(ForeachRule):
    """With capturable, scalars stay tensors, as a graph or a trace needs. Floats are quicker."""

    def __init__(
        self, weights: list[Tensor], lr: float, foreach: bool, capturable: bool, moments: int
    ) -> None:
        super().__init__(weights, lr, foreach, moments)
        self.capturable = capturable
        self.count: Any = torch.zeros((), device=weights[0].device) if capturable else 0

    def step(self, closure: Any = None) -> Any:
        self.count += 1
        super().step()

    def divisors(self, second: list[Tensor], gradients: list[Any], epsilon: float) -> Any:
        """Updates the second moments, and returns Adam's divisors."""
        torch._foreach_mul_(second, 0.999)
        torch._foreach_addcmul_(second, gradients, gradients, 1 - 0.999)
        divisors = torch._foreach_sqrt(second)
        torch._foreach_div_(divisors, (1 - 0.999**self.count) ** 0.5)
        torch._foreach_add_(divisors, epsilon)
        return divisors


class AdEMAMix(CountingRule):
    def __init__(self, weights: list[Tensor], lr: float, foreach: bool, capturable: bool) -> None:
        super().__init__(weights, lr, foreach, capturable, moments=3)

    def update(
        self, weights: list[Tensor], gradients: list[Any], moments: list[list[Tensor]]
    ) -> None:
        first, second, slow = moments
        torch._foreach_lerp_(first, gradients, 1 - 0.9)
        torch._foreach_lerp_(slow, gradients, 1 - 0.9999)
        mixed = torch._foreach_div(first, 1 - 0.9**self.count)
        torch._foreach_add_(mixed, slow, alpha=5)
        torch._foreach_addcdiv_(weights, mixed, self.divisors(second, gradients, 1e-8), -self.rate)


class ScheduleFreeAdamW(CountingRule):
    def __init__(self, weights: list[Tensor], lr: float, foreach: bool, capturable: bool) -> None:
        super().__init__(weights, lr, foreach, capturable, moments=2)
        for weight in weights:
            self.state[weight]["moment1"].copy_(weight.detach())

    def update(
        self, weights: list[Tensor], gradients: list[Any], moments: list[list[Tensor]]
    ) -> None:
        second, iterates = moments
        steps = torch._foreach_div(gradients, self.divisors(second, gradients, 1e-8))
        torch._foreach_sub_(iterates, steps, alpha=self.rate)
        share = 1 / self.count
        if self.capturable:
            torch._foreach_lerp_(weights, iterates, [share] * len(weights))
            torch._foreach_sub_(weights, torch._foreach_mul(steps, self.rate * 0.1 * (1 - share)))
        else:
            torch._foreach_lerp_(weights, iterates, share)
            torch._foreach_sub_(weights, steps, alpha=self.rate * 0.1 * (1 - share))


class Lamb(CountingRule):
    def __init__(self, weights: list[Tensor], lr: float, foreach: bool, capturable: bool) -> None:
        super().__init__(weights, lr, foreach, capturable, moments=2)

    def update(
        self, weights: list[Tensor], gradients: list[Any], moments: list[list[Tensor]]
    ) -> None:
        first, second = moments
        torch._foreach_lerp_(first, gradients, 1 - 0.9)
        divisors = self.divisors(second, gradients, 1e-6)
        steps = torch._foreach_mul(weights, 0.01)
        if self.capturable:
            torch._foreach_mul_(divisors, 1 - 0.9**self.count)
            torch._foreach_addcdiv_(steps, first, divisors)
        else:
            torch._foreach_addcdiv_(steps, first, divisors, 1 / (1 - 0.9**self.count))
        weight_norms = torch.stack(torch._foreach_norm(weights))
        step_norms = torch.stack(torch._foreach_norm(steps))
        trust = torch.where(weight_norms * step_norms > 0, weight_norms / step_norms, 1.0)
        torch._foreach_mul_(steps, trust.unbind() if self.capturable else trust.tolist())
        torch._foreach_add_(weights, steps, alpha=-self.rate)
