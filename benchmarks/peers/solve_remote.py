"""Runs SciPy's solvers on their defaults for `benchmarks/run evaluations`, which has the problems.

It reads a method, a start and the bounds, one line each. It then prints each point that it needs,
and reads the value and the gradient there, or the Hessian. Its last line for a run is the result.
"""

import sys
import warnings

import numpy as np
from scipy.optimize import Bounds, minimize


def receive() -> np.ndarray:
    return np.array([float(word) for word in input().split()])


def send(request: str, x: np.ndarray) -> None:
    words = (repr(float(each)).replace("inf", "Infinity").replace("nan", "NaN") for each in x)
    print(request, *words, flush=True)


def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
    send("objective", x)
    return receive()[0], receive()


def hessian(x: np.ndarray) -> np.ndarray:
    send("hessian", x)
    return receive().reshape(len(x), len(x))


def main() -> None:
    warnings.simplefilter("ignore")
    while method := sys.stdin.readline().strip():
        start, lower, upper = receive(), receive(), receive()
        result = minimize(
            objective,
            start,
            method=method,
            jac=True,
            hess=hessian if method == "trust-exact" else None,
            bounds=Bounds(lower, upper) if method == "L-BFGS-B" else None,
        )
        send("result", result.x)


if __name__ == "__main__":
    main()
