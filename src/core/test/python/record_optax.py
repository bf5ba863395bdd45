"""Records what optax does for RuleTable.java and CustomRules.java, on the recorded gradients.

    python src/core/test/python/record_optax.py

It computes in float64, since optax works its bias corrections out in the weights' type.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import optax
from optax import contrib

FOLDER = Path(__file__).parents[1] / "resources/dev/descent/contract"
STEPS = 40
RATE_CHANGE = 20
RECORDED = (1, 10, STEPS)


def rate(steps_taken: jax.Array) -> jax.Array:
    return jnp.where(steps_taken < RATE_CHANGE, 0.02, 0.005)


OPTIONS = {"b1": 0.8, "b2": 0.9, "eps": 0.01, "weight_decay": 0.1}
ROWS: dict[str, Callable[[], optax.GradientTransformation]] = {
    "ademamix": lambda: contrib.ademamix(rate),
    "ademamix-options": lambda: contrib.ademamix(rate, b3=0.95, alpha=2, **OPTIONS),
    "schedule-free": lambda: contrib.schedule_free_adamw(rate),
    "schedule-free-options": lambda: contrib.schedule_free_adamw(rate, **OPTIONS),
    "adabelief": lambda: optax.adabelief(rate),
    "adopt": lambda: contrib.adopt(rate),
    "yogi": lambda: optax.yogi(rate),
}


def line(key: str, values: Any) -> str:
    return key + "=" + " ".join(f"{value:.9g}" for value in values.tolist())


def main() -> None:
    jax.config.update("jax_enable_x64", True)
    recorded = (FOLDER / "trajectories.properties").read_text("ascii").splitlines()[1:]
    inputs = {
        key: [float(word) for word in words.split()]
        for key, words in (each.split("=") for each in recorded)
    }
    lines = [f"# Written by {Path(__file__).name} with optax {optax.__version__}."]
    for name, make in ROWS.items():
        optimizer, weight = make(), jnp.array(inputs["start"])
        state = optimizer.init(weight)
        for t in range(1, STEPS + 1):
            update, state = optimizer.update(jnp.array(inputs[f"gradient@{t}"]), state, weight)
            weight = optax.apply_updates(weight, update)
            if t in RECORDED:
                lines.append(line(f"{name}@{t}", weight))
        if name.startswith("schedule-free"):
            lines.append(line(f"{name}@average", contrib.schedule_free_eval_params(state, weight)))
    (FOLDER / "optax.properties").write_text("\n".join(lines) + "\n", encoding="ascii")


if __name__ == "__main__":
    main()
