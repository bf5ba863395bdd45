"""Records what PyTorch does for each row of RuleTable.java.

    python src/core/test/python/record_trajectories.py

It also needs transformers, for T5's Adafactor. Where neither has a rule or a variant, the row is
written with tensor operations, or recorded by record_optax.py.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, optim
from transformers.optimization import Adafactor

TARGET = Path(__file__).parents[1] / "resources/dev/descent/contract/trajectories.properties"
STEPS = 40
RATE_CHANGE = 20
RECORDED = (1, 10, STEPS)

Direction = Callable[[Tensor, Tensor, Tensor, Tensor, int], Tensor]


class Written(optim.Optimizer):
    """Steps along direction(weight, gradient, m, v, t), which updates m and v in place."""

    def __init__(self, params: list[Tensor], lr: float, direction: Direction) -> None:
        super().__init__(params, {"lr": lr})
        self.direction = direction
        self.m, self.v, self.t = torch.zeros_like(params[0]), torch.zeros_like(params[0]), 0

    def step(self, closure: Any = None) -> Any:
        group = self.param_groups[0]
        weight = group["params"][0]
        self.t += 1
        weight.sub_(self.direction(weight, weight.grad, self.m, self.v, self.t), alpha=group["lr"])


def lion(beta1: float, beta2: float, decay: float) -> Direction:
    def direction(w: Tensor, g: Tensor, m: Tensor, v: Tensor, t: int) -> Tensor:
        sign = m.lerp(g, 1 - beta1).sign()
        m.lerp_(g, 1 - beta2)
        return sign + decay * w

    return direction


def lamb(beta1: float, beta2: float, eps: float, decay: float) -> Direction:
    def direction(w: Tensor, g: Tensor, m: Tensor, v: Tensor, t: int) -> Tensor:
        first = m.lerp_(g, 1 - beta1) / (1 - beta1**t)
        second = v.lerp_(g * g, 1 - beta2) / (1 - beta2**t)
        r = first / (second.sqrt() + eps) + decay * w
        return r * w.norm() / r.norm()

    return direction


def cautious_adamw(w: Tensor, g: Tensor, m: Tensor, v: Tensor, t: int) -> Tensor:
    first, second = m.lerp_(g, 0.1) / (1 - 0.9**t), v.lerp_(g * g, 0.001) / (1 - 0.999**t)
    u = first / (second.sqrt() + 1e-8)
    return u + 0.3 * w * (u * w >= 0)


def rprop_with_decay(params: list[Tensor]) -> optim.Optimizer:
    """PyTorch's Rprop has no weight decay, so a hook adds it to the gradient."""

    def decay(*_: Any) -> None:
        params[0].grad.add_(params[0], alpha=0.1)

    optimizer = optim.Rprop(params, lr=0.02, etas=(0.7, 1.5), step_sizes=(0.01, 0.04))
    optimizer.register_step_pre_hook(decay)
    return optimizer


def adagrad_inside(w: Tensor, g: Tensor, m: Tensor, v: Tensor, t: int) -> Tensor:
    return g / (v.add_(g * g) + 0.01).sqrt()


def rmsprop_inside(w: Tensor, g: Tensor, m: Tensor, v: Tensor, t: int) -> Tensor:
    return g / (v.lerp_(g * g, 0.01) + 0.01).sqrt()


def adam_inside(w: Tensor, g: Tensor, m: Tensor, v: Tensor, t: int) -> Tensor:
    return m.lerp_(g, 0.1) / (1 - 0.9**t) / (v.lerp_(g * g, 0.001) / (1 - 0.999**t) + 0.01).sqrt()


def adam_uncorrected(w: Tensor, g: Tensor, m: Tensor, v: Tensor, t: int) -> Tensor:
    return m.lerp_(g, 0.1) / (v.lerp_(g * g, 0.001).sqrt() + 1e-8)


def newton_schulz(x: Tensor, steps: list[tuple[float, float, float]]) -> Tensor:
    for a, b, c in steps:
        gram = x @ x.T
        x = a * x + (b * gram + c * gram @ gram) @ x
    return x


def nesterov(g: Tensor, m: Tensor) -> Tensor:
    return g.lerp(m.lerp_(g, 0.05), 0.95)


def muon_by_rows(w: Tensor, g: Tensor, m: Tensor, v: Tensor, t: int) -> Tensor:
    rows = [newton_schulz(x / x.norm(), JORDAN) for x in nesterov(g, m).split(1)]
    return torch.cat(rows) + 0.1 * w


def polar_express_normuon(w: Tensor, g: Tensor, m: Tensor, v: Tensor, t: int) -> Tensor:
    x = nesterov(g, m)
    steps = [(a / 1.01, b / 1.01**3, c / 1.01**5) for a, b, c in POLAR_EXPRESS]
    x = newton_schulz(x / (1.01 * x.norm()), steps)
    evened = x / (v.lerp_((x * x).mean(1, keepdim=True), 0.8).sqrt() + 1e-8)
    return (5 / 3) ** 0.5 * evened * x.norm() / evened.norm() + 0.1 * w


def low_threshold(params: list[Tensor]) -> optim.Optimizer:
    optimizer = optim.Adafactor(params, 0.2, -0.5, (0.9, 1.5), weight_decay=0.1)
    optimizer.param_groups[0]["d"] = 0.9  # The constructor takes none below 1.
    return optimizer


JORDAN = [(3.4445, -4.7750, 2.0315)] * 5
POLAR_EXPRESS = [
    (8.28721201814563, -23.595886519098837, 17.300387312530933),
    (4.107059111542203, -2.9478499167379106, 0.5448431082926601),
    (3.9486908534822946, -2.908902115962949, 0.5518191394370137),
    (3.3184196573706015, -2.488488024314874, 0.51004894012372),
    (2.300652019954817, -1.6689039845747493, 0.4188073119525673),
]
ADAFACTOR = partial(optim.Adafactor, lr=0.02)
T5 = partial(Adafactor, lr=0.02, scale_parameter=False, relative_step=False)
BETAS = (0.8, 0.9)
SGD = partial(optim.SGD, lr=0.05)
RMSPROP = partial(optim.RMSprop, lr=0.01)
ADAM = partial(optim.Adam, lr=0.02)
NADAM = partial(optim.NAdam, lr=0.02)
RADAM = partial(optim.RAdam, lr=0.02)
MUON = partial(optim.Muon, lr=0.02)
DECOUPLED: dict[str, Any] = {"eps": 0.01, "weight_decay": 0.1, "decoupled_weight_decay": True}

ROWS: dict[str, Callable[[list[Tensor]], optim.Optimizer]] = {
    "sgd": SGD,
    "sgd-decay-maximize": partial(SGD, weight_decay=0.1, maximize=True),
    "momentum": partial(SGD, momentum=0.9),
    "momentum-dampened": partial(SGD, momentum=0.8, dampening=0.3),
    "momentum-in-velocity": partial(SGD, momentum=0.9),
    "nesterov": partial(SGD, momentum=0.9, nesterov=True),
    "nesterov-decay": partial(SGD, momentum=0.7, nesterov=True, weight_decay=0.1),
    "nesterov-in-velocity": partial(SGD, momentum=0.9, nesterov=True),
    "adagrad": partial(optim.Adagrad, lr=0.05),
    "adagrad-options": partial(
        optim.Adagrad, lr=0.05, initial_accumulator_value=0.1, lr_decay=0.02, eps=0.01
    ),
    "adagrad-inside": partial(Written, lr=0.05, direction=adagrad_inside),
    "rmsprop": RMSPROP,
    "rmsprop-centered": partial(RMSPROP, centered=True),
    "rmsprop-momentum": partial(RMSPROP, momentum=0.5, alpha=0.9),
    "rmsprop-both": partial(RMSPROP, centered=True, momentum=0.5),
    "rmsprop-inside": partial(Written, lr=0.01, direction=rmsprop_inside),
    "adadelta": optim.Adadelta,
    "adadelta-options": partial(optim.Adadelta, lr=0.5, rho=0.8, eps=1e-3),
    "adam": ADAM,
    "adam-options": partial(ADAM, betas=BETAS, eps=0.01, weight_decay=0.1),
    "adam-amsgrad": partial(ADAM, betas=(0.9, 0.8), amsgrad=True),
    "adam-inside": partial(Written, lr=0.02, direction=adam_inside),
    "adam-uncorrected": partial(Written, lr=0.02, direction=adam_uncorrected),
    "adamw": partial(optim.AdamW, lr=0.02),
    "adamw-maximize": partial(optim.AdamW, lr=0.02, weight_decay=0.3, maximize=True),
    "adamw-cautious": partial(Written, lr=0.02, direction=cautious_adamw),
    "adamax": partial(optim.Adamax, lr=0.02),
    "adamax-options": partial(optim.Adamax, lr=0.02, betas=BETAS, eps=0.01, weight_decay=0.1),
    "nadam": NADAM,
    "nadam-decay": partial(NADAM, betas=BETAS, weight_decay=0.1),
    "nadam-decoupled": partial(NADAM, momentum_decay=0.5, **DECOUPLED),
    "radam": RADAM,
    "radam-decay": partial(RADAM, betas=BETAS, weight_decay=0.1),
    "radam-decoupled": partial(RADAM, **DECOUPLED),
    "asgd": partial(optim.ASGD, lr=0.05),
    "asgd-options": partial(optim.ASGD, lr=0.05, lambd=0.3, alpha=0.6, t0=5, weight_decay=0.1),
    "rprop": partial(optim.Rprop, lr=0.02),
    "rprop-options": rprop_with_decay,
    "lion": partial(Written, lr=0.01, direction=lion(0.9, 0.99, 0)),
    "lion-options": partial(Written, lr=0.01, direction=lion(0.5, 0.8, 0.1)),
    "lamb": partial(Written, lr=0.02, direction=lamb(0.9, 0.999, 1e-6, 0.01)),
    "lamb-options": partial(Written, lr=0.02, direction=lamb(*BETAS, 0.01, 0.2)),
    "muon": MUON,
    "muon-plain": partial(MUON, nesterov=False, adjust_lr_fn="match_rms_adamw"),
    "muon-iteration": partial(MUON, ns_coefficients=(1.5, -0.5, 0), ns_steps=3),
    "muon-options": partial(MUON, momentum=0.5, eps=200),
    "muon-large-runs": partial(Written, lr=0.02, direction=polar_express_normuon),
    "muon-split": partial(Written, lr=0.02, direction=muon_by_rows),
    "adafactor": ADAFACTOR,
    "adafactor-options": low_threshold,
    "adafactor-t5": partial(T5, eps=(0.01, 1e-3)),
}


def line(key: str, values: Tensor) -> str:
    return key + "=" + " ".join(f"{value:.9g}" for value in values.flatten().tolist())


def dense(name: str, start: Tensor, gradients: Tensor) -> list[str]:
    weight = start.clone()
    optimizer = ROWS[name]([weight])
    lines = []
    for t, gradient in enumerate(gradients, 1):
        weight.grad = gradient.clone()
        optimizer.step()
        if t in RECORDED:
            lines.append(line(f"{name}@{t}", weight))
        if t == RATE_CHANGE:
            optimizer.param_groups[0]["lr"] /= 4
            if name.endswith("in-velocity"):  # The old gradients keep the rate that they met.
                optimizer.state[weight]["momentum_buffer"] *= 4
    if isinstance(optimizer, optim.ASGD):
        lines.append(line(f"{name}@average", optimizer.state[weight]["ax"]))
    return lines


def sparse(start: Tensor, gradients: Tensor, rows: Tensor) -> str:
    weight = start.clone()
    optimizer = optim.SparseAdam([weight], lr=0.02, eps=0.01)
    for indices, values in zip(rows, gradients, strict=True):
        weight.grad = torch.sparse_coo_tensor(
            indices[None], values, start.shape, check_invariants=True
        )
        optimizer.step()
    return line("sparse-adam", weight)


def row_wise_adagrad(start: Tensor, gradients: Tensor, rows: Tensor) -> str:
    weight, cache = start.clone(), torch.full((len(start), 1), 0.1)
    for indices, values in zip(rows, gradients, strict=True):
        g = torch.zeros_like(start).index_add_(0, indices, values)
        cache += g.square().mean(1, keepdim=True)
        weight -= 0.05 * g / (cache.sqrt() + 1e-10)
    return line("row-wise-adagrad", weight)


def steered(start: Tensor, gradients: Tensor) -> list[str]:
    """Runs whose settings change at every step. Mirrors SteeringContract.java."""
    weights = {name: start.clone() for name in ("one-cycle", "decay-schedule", "muon-warm-up")}
    cycled = optim.AdamW([weights["one-cycle"]])
    cycle = optim.lr_scheduler.OneCycleLR(cycled, max_lr=0.05, total_steps=STEPS)
    decayed = optim.AdamW([weights["decay-schedule"]], lr=0.02)
    muon = MUON([weights["muon-warm-up"]])
    for t, gradient in enumerate(gradients):
        for weight in weights.values():
            weight.grad = gradient.clone()
        decayed.param_groups[0]["weight_decay"] = max(0, 0.5 - abs(t - 15) / 20)
        muon.param_groups[0]["momentum"] = 0.85 + 0.1 * min(1, t / 30)
        for optimizer in (cycled, decayed, muon):
            optimizer.step()
        if t < STEPS - 1:
            cycle.step()
    return [line(name, weight) for name, weight in weights.items()]


def adafactor_shapes(gradients: Tensor) -> list[str]:
    """A vector and a stack, each made of two recorded gradients. Mirrors AdafactorContract.java."""
    lines = []
    for name, rule in (("adafactor", ADAFACTOR), ("adafactor-t5", T5)):
        for kind, shape in (("vector", (30,)), ("stack", (2, 5, 3))):
            weight, *steps = gradients.clone().view(-1, *shape)
            optimizer = rule([weight])
            for gradient in steps:
                weight.grad = gradient
                optimizer.step()
            lines.append(line(f"{name}-{kind}", weight))
    return lines


def orthogonality(rows: int, columns: int, power: int) -> str:
    """Muon's distances from UV^T and from float64. Mirrors MuonContract.java."""
    k = torch.arange(min(rows, columns), dtype=torch.float64)
    u, v = (
        (2 / n) ** 0.5
        * torch.cos(torch.pi / n * (torch.arange(n)[:, None] + 0.5).double() * (k + 0.5))
        for n in (rows, columns)
    )
    gradient = u * (k + 1) ** -power @ v.T
    weight = torch.zeros(rows, columns)
    weight.grad = gradient.float()
    optim.Muon([weight], lr=1, weight_decay=0).step()
    result = -weight / max(1, rows / columns) ** 0.5
    targets = (u @ v.T, newton_schulz(gradient / gradient.norm(), JORDAN))
    distances = torch.stack([(result - target).norm() / target.norm() for target in targets])
    return line(f"orthogonality-{rows}-{columns}-{power}", distances)


def main() -> None:
    torch.manual_seed(0)
    # Multiples of 1/256 are short to write down.
    start = (torch.randn(5, 3) * 256).round() / 256
    gradients = (torch.randn(STEPS, 5, 3) * 256).round() / 256
    rows = torch.randint(5, (STEPS, 5))
    lines = [
        f"# Written by {Path(__file__).name} with PyTorch {torch.__version__}.",
        line("start", start),
    ]
    for t in range(STEPS):
        lines += [line(f"gradient@{t + 1}", gradients[t]), line(f"rows@{t + 1}", rows[t])]
    for name in ROWS:
        lines += dense(name, start, gradients)
    lines.append(sparse(start, gradients, rows))
    lines.append(row_wise_adagrad(start, gradients, rows))
    lines += steered(start, gradients)
    lines += adafactor_shapes(gradients)
    lines += [orthogonality(*case) for case in ((24, 96, 0), (24, 96, 1), (96, 24, 2), (32, 32, 1))]
    TARGET.write_text("\n".join(lines) + "\n", encoding="ascii")


if __name__ == "__main__":
    main()
