"""Records SciPy's least-squares fits, which SciPyLeastSquaresTest repeats.

Run it with SciPy installed. It rewrites resources/dev/descent/solve/scipy-least-squares.properties.
"""

from pathlib import Path
from typing import Any

import numpy as np
import scipy
from scipy.optimize import curve_fit, least_squares

OUTPUT = Path(__file__).parents[1] / "resources/dev/descent/solve/scipy-least-squares.properties"
START = np.array([3.0, 1.0, 0.0])
TIGHT: dict[str, Any] = {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15, "method": "trf"}
FREE = ([-np.inf] * 3, [np.inf] * 3)
ONE_ACTIVE = ([0, 0, -np.inf], [np.inf, 1.1, np.inf])
TWO_ACTIVE = ([-np.inf, -np.inf, -np.inf], [4.5, np.inf, 0.7])

# A name gives the loss, whether there are sigmas, and the bounds.
CASES = {
    "plain": ("linear", False, FREE),
    "sigma": ("linear", True, FREE),
    "inactive-bounds": ("linear", False, ([0, 0, -5], [10, 10, 5])),
    "one-bound": ("linear", False, ONE_ACTIVE),
    "two-bounds-sigma": ("linear", True, TWO_ACTIVE),
    "huber": ("huber", False, FREE),
    "soft-l1": ("soft_l1", False, FREE),
    "cauchy": ("cauchy", False, FREE),
    "huber-sigma-bound": ("huber", True, ONE_ACTIVE),
    "soft-l1-bounds": ("soft_l1", False, TWO_ACTIVE),
    "cauchy-sigma": ("cauchy", True, FREE),
}


def decay(t: np.ndarray, a: float, b: float, c: float) -> np.ndarray:
    return np.asarray(a * np.exp(-b * t) + c)


def fit(seed: int, loss: str, has_sigma: bool, bounds: Any) -> dict[str, Any]:
    random = np.random.default_rng(seed)
    t = np.linspace(0, 4, 25)
    sigma = random.uniform(0.03, 0.15, t.size).round(3)
    y = (decay(t, 5, 1.3, 1) + sigma * random.standard_normal(t.size)).round(3)
    if loss != "linear":
        y[3::8] += 3
    divisor = sigma if has_sigma else 1
    scale = 1.5 if has_sigma else 0.15
    result = least_squares(
        lambda b: (decay(t, *b) - y) / divisor,
        START,
        jac="cs",
        bounds=bounds,
        loss=loss,
        f_scale=scale,
        **TIGHT,
    )
    record = {"y": y, "lower": bounds[0], "upper": bounds[1], "x": result.x}
    record["value"] = 2 * result.cost
    if has_sigma:
        record["sigma"] = sigma
    if loss == "linear":
        weights = {"sigma": sigma, "absolute_sigma": True} if has_sigma else {}
        covariance = curve_fit(decay, t, y, START, bounds=bounds, jac="cs", **weights, **TIGHT)[1]
        record["covariance"] = covariance
    else:
        record[loss] = scale
    return record


def main() -> None:
    lines = [f"# Written by record_least_squares.py with SciPy {scipy.__version__}."]
    for seed, (name, case) in enumerate(CASES.items()):
        for key, numbers in fit(seed, *case).items():
            words = (f"{each:.13g}".replace("inf", "Infinity") for each in np.ravel(numbers))
            lines.append(f"{name}.{key}={' '.join(words)}")
    OUTPUT.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
