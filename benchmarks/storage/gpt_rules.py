"""Trains the tiny GPT with four rules, and compares their losses and their state.

    python3 benchmarks/storage/gpt_rules.py [--steps N] [--output PNG]

The text is Debian's licence files, joined. Every rule has the example's default rate.
"""

import argparse
import re
import subprocess

import matplotlib.pyplot as plt
import numpy as np
from gpt import HELD_OUT, LOGS, REPORT, ROOT, STEP, TRAINING, joined_licences

RULES = {
    "adamw": ("AdamW", "#333333", "o"),
    "muon": ("Muon", "#d55e00", "x"),
    "adafactor": ("Adafactor", "#009e73", "^"),
    "schedule_free": ("Schedule-free AdamW", "#0072b2", "s"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=500)
    parser.add_argument("--output", default=LOGS / "gpt-rules.png")
    options = parser.parse_args()
    LOGS.mkdir(parents=True, exist_ok=True)
    command = [str(ROOT / "examples/gpt/run"), str(joined_licences()), f"--steps={options.steps}"]
    figure, panels = plt.subplots(1, 2, figsize=(10, 3.8), sharey=True, layout="constrained")
    print("| Rule | Training loss | Held-out loss | State, bytes |\n| --- | --- | --- | --- |")
    for rule, (label, color, marker) in RULES.items():
        log = subprocess.check_output([*command, f"--rule={rule}", "--threads=1"], text=True)
        losses = np.array(REPORT.findall(log), dtype=float)
        held = re.findall(r"holds (\S+) bytes", log)[0]
        print(f"| {label} | {losses[-1, TRAINING]:.3f} | {losses[-1, HELD_OUT]:.3f} | {held} |")
        for panel, column in zip(panels, (TRAINING, HELD_OUT), strict=True):
            panel.plot(losses[:, STEP], losses[:, column], color=color, marker=marker, label=label)
    for panel, title in zip(panels, ("Training loss", "Held-out loss"), strict=True):
        panel.set(title=title, xlabel="Step")
        panel.grid(alpha=0.3)
    panels[0].set_ylabel("Nats a byte")
    panels[1].legend()
    figure.savefig(options.output, dpi=100)


if __name__ == "__main__":
    main()
