"""Times SciPy's and PyTorch's solvers for benchmarks/solvers, in seconds, objective excluded."""

import sys
import time
from collections.abc import Callable
from statistics import median

import numpy as np
from scipy.optimize import minimize

WARM = 12  # By then a history of 10 is full.
TIMED = 8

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

    def median(self, last: int) -> float:
        return median(np.diff(self.marks)[-last:])


def scipy_iteration(method: str, n: int, warm: int) -> float:
    weights = 1.0 + np.arange(n) % 1000

    def bowl(x: np.ndarray) -> tuple[float, np.ndarray]:
        offset = x - 1
        gradient = weights * offset
        return gradient @ offset / 2, gradient

    clock = Clock()
    timed = 3 if n > 1_000_000 else TIMED
    options = {"maxiter": warm + timed, "gtol": 0} | ({"ftol": 0} if "L-" in method else {})
    objective = clock.exclude(bowl)
    minimize(objective, np.zeros(n), method=method, jac=True, callback=clock.mark, options=options)
    return clock.median(timed)


def torch_iteration(type_name: str, n: int, device: str) -> float:
    """With no line search, which is its fastest form: one evaluation ends each iteration."""
    import torch

    dtype = torch.float32 if type_name == "F32" else torch.float64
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

    limit = WARM + TIMED + 1
    torch.optim.LBFGS(
        [x], max_iter=limit, history_size=10, tolerance_grad=0, tolerance_change=0
    ).step(closure)
    return clock.median(TIMED)


def scipy_rosenbrock(method: str) -> float:
    def rosenbrock(x: np.ndarray) -> tuple[float, np.ndarray]:
        a, b = x
        valley = b - a * a
        gradient = np.array([-400 * a * valley - 2 * (1 - a), 200 * valley])
        return 100 * valley**2 + (1 - a) ** 2, gradient

    clock = Clock()
    for _ in range(100):
        minimize(clock.exclude(rosenbrock), np.array([-1.2, 1]), method=method, jac=True)
        clock.mark()
    return clock.median(50)


def scipy_newton(n: int, c: float) -> float:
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

    runs = 21 if n <= 1000 else 5
    clock.mark()
    for _ in range(runs):
        timed = clock.exclude(objective)
        minimize(timed, np.zeros(n), method="trust-exact", jac=True, hess=hessian)
        clock.mark()
    return clock.median(runs)


def main() -> None:
    match sys.argv[1:]:
        case ["lbfgs", n, device]:
            print(f"SciPy\t{scipy_iteration('L-BFGS-B', int(n), WARM)}")
            for type_name in ("F64", "F32"):
                print(f"{type_name}\t{torch_iteration(type_name, int(n), device)}")
        case ["bfgs", n, _]:
            print(f"SciPy\t{scipy_iteration('BFGS', int(n), 2)}")
        case ["newton", n, c]:
            print(f"SciPy\t{scipy_newton(int(n), float(c))}")
        case ["rosenbrock"]:
            print(f"BFGS\t{scipy_rosenbrock('BFGS')}")
            print(f"L-BFGS\t{scipy_rosenbrock('L-BFGS-B')}")
        case _:
            sys.exit("usage: solve_speed.py (lbfgs|bfgs) N (cpu|cuda) | newton N C | rosenbrock")


if __name__ == "__main__":
    main()
