"""SciPy's side of the whole fits. Each function takes the data of the Java class that it names."""

from collections.abc import Callable
from functools import partial
from math import isqrt
from typing import Literal

import numpy as np
from scipy.ndimage import correlate1d
from scipy.optimize import Bounds, least_squares, minimize

End = dict[str, float]


def deblur(picture: list[float], blur: list[float], ridge: float) -> dict[str, Callable[[], End]]:
    """LbfgsFit.deblur."""
    seen = np.array(picture)
    side = isqrt(seen.size)

    def blurred(x: np.ndarray) -> np.ndarray:
        rows = correlate1d(x.reshape(side, side), blur, axis=1, mode="constant")
        return np.ravel(correlate1d(rows, blur, axis=0, mode="constant"))

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        residuals = blurred(x) - seen
        return (residuals @ residuals + ridge * (x @ x)) / 2, blurred(residuals) + ridge * x

    def run() -> End:
        start = np.zeros(seen.size)
        result = minimize(objective, start, method="L-BFGS-B", jac=True, bounds=Bounds(0, np.inf))
        return {"value": float(result.fun), "evaluations": int(result.nfev)}

    return {"SciPy": run}


def peaks(t: list[float], y: list[float], start: list[float]) -> dict[str, Callable[[], End]]:
    """PeakFit. The arrays hold a row for each variable, which is the faster layout."""
    positions, seen = np.array(t), np.array(y)
    end = len(start) // 3 * 3
    powers = positions ** np.arange(len(start) - end)[:, None]

    def shapes(b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        u = (positions - b[1:end:3, None]) * (1 / b[2:end:3, None])
        return u, 1 / (1 + u * u)

    def residuals(b: np.ndarray) -> np.ndarray:
        return np.asarray(b[0:end:3] @ shapes(b)[1] + b[end:] @ powers - seen)

    def jacobian(b: np.ndarray) -> np.ndarray:
        u, shape = shapes(b)
        columns = np.empty((len(b), len(positions)))
        columns[0:end:3] = shape
        columns[1:end:3] = (2 * b[0:end:3] / b[2:end:3])[:, None] * u * shape * shape
        columns[2:end:3] = columns[1:end:3] * u
        columns[end:] = powers
        return columns.T

    def run(method: Literal["trf", "lm"]) -> End:
        result = least_squares(residuals, np.array(start), jacobian, method=method)
        return {"value": 2 * float(result.cost), "evaluations": int(result.nfev)}

    return {"SciPy trf": partial(run, "trf"), "SciPy lm": partial(run, "lm")}
