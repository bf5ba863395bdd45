"""The peers of the solvers: SciPy's and PyTorch's, timed without the objective."""

import time
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

import numpy as np
import scipy
import solve_fits
import torch
from scipy.optimize import minimize
from timing import Sampler, Timing, time_call

UNTIMED = 11  # After this many iterations, a history of 10 is full.
TIMED = 4

Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]


class Clock:
    """Stands still inside the objective."""

    def __init__(self) -> None:
        self.excluded = 0.0
        self.marks: list[float] = []

    def mark(self, _: object = None) -> None:
        self.marks.append(time.perf_counter() - self.excluded)

    def exclude(self, objective: Objective) -> Objective:
        def timed(x: np.ndarray) -> tuple[float, np.ndarray]:
            start = time.perf_counter()
            result = objective(x)
            self.excluded += time.perf_counter() - start
            return result

        return timed

    def median(self, last: int) -> Timing:
        """Returns the median of the last intervals between marks."""
        return {"millis": 1e3 * float(median(np.diff(self.marks)[-last:]))}


def scipy_iteration(method: str, n: int, untimed: int) -> Timing:
    weights = 1.0 + np.arange(n) % 1000

    def bowl(x: np.ndarray) -> tuple[float, np.ndarray]:
        offset = x - 1
        gradient = weights * offset
        return gradient @ offset / 2, gradient

    clock = Clock()
    options = {"maxiter": untimed + TIMED, "gtol": 0} | ({"ftol": 0} if "L-" in method else {})
    objective = clock.exclude(bowl)
    minimize(objective, np.zeros(n), method=method, jac=True, callback=clock.mark, options=options)
    return clock.median(TIMED)


def torch_iteration(type_name: str, n: int, device: str) -> Timing:
    """With no line search, which is its fastest form: one evaluation ends each iteration."""
    dtype = torch.float32 if type_name == "f32" else torch.float64
    weights = (1 + torch.arange(n, device=device) % 1000).to(dtype)
    x = torch.zeros(n, dtype=dtype, device=device, requires_grad=True)
    clock = Clock()

    def closure() -> float:
        if device == "cuda":
            torch.cuda.synchronize()
        clock.mark()
        start = time.perf_counter()
        offset = x.detach() - 1
        x.grad = weights * offset
        value = float(x.grad @ offset) / 2
        clock.excluded += time.perf_counter() - start
        return value

    limit = UNTIMED + TIMED + 1
    torch.optim.LBFGS(
        [x], max_iter=limit, history_size=10, tolerance_grad=0, tolerance_change=0
    ).step(closure)
    return clock.median(TIMED)


def scipy_rosenbrock(method: str) -> Timing:
    def rosenbrock(x: np.ndarray) -> tuple[float, np.ndarray]:
        a, b = x
        valley = b - a * a
        gradient = np.array([-400 * a * valley - 2 * (1 - a), 200 * valley])
        return 100 * valley**2 + (1 - a) ** 2, gradient

    clock = Clock()
    clock.mark()
    minimize(clock.exclude(rosenbrock), np.array([-1.2, 1]), method=method, jac=True)
    clock.mark()
    return clock.median(1)


def scipy_newton(n: int, c: float) -> Sampler:
    """A whole solve of the problem in Workloads.newton, less the objective and the Hessian."""
    index = np.arange(n)
    matrix = 1 / (1 + np.abs(index[:, None] - index))
    clock = Clock()

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        product = matrix @ x
        return x @ (product / 2 - 1 + c * x**3 / 4), product - 1 + c * x**3

    def hessian(x: np.ndarray) -> np.ndarray:
        start = time.perf_counter()
        result = matrix + np.diag(3 * c * x**2)
        clock.excluded += time.perf_counter() - start
        return np.asarray(result)

    def sample() -> Timing:
        clock.mark()
        timed = clock.exclude(objective)
        minimize(timed, np.zeros(n), method="trust-exact", jac=True, hess=hessian)
        clock.mark()
        return clock.median(1)

    return sample


class Peer:
    about = f"SciPy {scipy.__version__} and PyTorch {torch.__version__}"
    settle_seconds = 0.15  # OpenBLAS's threads spin for about 0.1 s.

    def __init__(self, device: str) -> None:
        self._device = device
        self.ends: dict[str, solve_fits.End] = {}

    def prepare(self, name: str, data: dict[str, Any] | None = None) -> dict[str, Sampler]:
        match name.split("/"):
            case ["fit", kind, *_] if data:
                runs = getattr(solve_fits, kind)(**data)
                self.ends = {path: run() for path, run in runs.items()}
                return {path: partial(time_call, run) for path, run in runs.items()}
            case ["lbfgs", n, "array"]:
                return {
                    "SciPy": partial(scipy_iteration, "L-BFGS-B", int(n), UNTIMED),
                    "PyTorch": partial(torch_iteration, "f64", int(n), "cpu"),
                }
            case ["lbfgs", n, type_name]:
                return {"PyTorch": partial(torch_iteration, type_name, int(n), self._device)}
            case ["bfgs", n, "array"]:  # PyTorch has no BFGS.
                return {"SciPy": partial(scipy_iteration, "BFGS", int(n), 2)}
            case ["newton", n, problem]:
                sample = scipy_newton(int(n), 1 if problem == "quartic" else 0)
            case ["rosenbrock", method]:
                sample = partial(scipy_rosenbrock, "BFGS" if method == "bfgs" else "L-BFGS-B")
            case _:
                return {}
        sample()  # The first call loads code.
        return {"SciPy": sample}
