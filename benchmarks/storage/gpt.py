"""Trains a GPT of 5.4M parameters in each storage, and compares the losses.

    python3 benchmarks/storage/gpt.py [--text FILE] [--steps N] [--seeds N] [--output PNG]

The default text is Debian's licence files, joined. Finished runs stay in benchmarks/target/storage
and are not repeated, so delete that folder after a change to the library.
"""

import argparse
import re
import subprocess
import zlib
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

ROOT = Path(__file__).resolve().parents[2]
LOGS = ROOT / "benchmarks/target/storage"
LICENCES = Path("/usr/share/common-licenses")
MODEL = ("--width=384", "--layers=3", "--heads=6", "--batch=4", "--lr=6e-4")
STYLES = {"full": ("#333333", "o"), "bf16": ("#009e73", "^"), "compact": ("#d55e00", "x")}
REPORT = re.compile(r"^step +(\d+)  loss (\S+)  held-out loss (\S+)", re.MULTILINE)
STEP, TRAINING, HELD_OUT = range(3)


def joined_licences() -> Path:
    files = sorted(file for file in LICENCES.glob("*") if not file.is_symlink())
    if not files:
        raise SystemExit(f"There is no {LICENCES} here; name a text with --text.")
    text = LOGS / "licences.txt"
    text.write_bytes(b"".join(file.read_bytes() for file in files))
    return text


def log_of(text: Path, steps: int, storage: str, seed: int) -> str:
    kept = LOGS / f"gpt-{zlib.crc32(text.read_bytes()):08x}-{steps}-{storage}-{seed}.txt"
    if not kept.exists():
        print(f"{storage}, seed {seed}", flush=True)
        flags = [*MODEL, f"--steps={steps}", f"--storage={storage}", f"--seed={seed}"]
        flags += ["--report-every=50", "--threads=1"]  # PyTorch's sums depend on its threads.
        example = ROOT / "examples/gpt/run"
        kept.write_bytes(subprocess.check_output([str(example), *flags, "--", str(text)]))
    return kept.read_text()


def tabulate(losses: dict[str, np.ndarray]) -> None:
    """Each array is indexed by seed, report and column."""
    print("| Storage | Training loss | Against FULL | Held-out loss | Against FULL |")
    print("| --- | --- | --- | --- | --- |")
    for storage, reports in losses.items():
        row = f"| {storage.upper()} |"
        for column in (TRAINING, HELD_OUT):
            ends, exact = reports[:, -1, column], losses["full"][:, -1, column]
            row += f" {ends.mean():.4f} ({ends.min():.4f}-{ends.max():.4f}) |"
            row += f" {ends.mean() / exact.mean() - 1:+.2%} |"
        print(row)
    print("\nThe mean of the seeds, with their range. The training loss is of the last 50 steps.")


def draw(losses: dict[str, np.ndarray], output: Path) -> None:
    figure, (training, held_out, gap) = plt.subplots(1, 3, figsize=(12, 4), layout="constrained")
    exact = losses["full"][..., HELD_OUT].mean(axis=0)
    for storage, reports in losses.items():
        color, marker = STYLES[storage]
        steps = reports[0, :, STEP]
        for axes, seeds in (
            (training, reports[..., TRAINING]),
            (held_out, reports[..., HELD_OUT]),
            (gap, (reports[..., HELD_OUT] / exact - 1) * 100),
        ):
            axes.plot(steps, seeds.mean(0), color=color, marker=marker, ms=4, label=storage.upper())
            axes.fill_between(steps, seeds.min(0), seeds.max(0), color=color, alpha=0.12, lw=0)
    training.set_title("Training loss, nats a byte")
    held_out.set_title("Held-out loss, nats a byte")
    gap.set_title("Held-out loss against FULL's mean, %")
    for axes in figure.axes:
        axes.set_xlabel("step")
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    training.legend(frameon=False)
    figure.suptitle("The GPT example with AdamW: the mean and the range of the seeds")
    output.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(output, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description="Compares the storages on a language model.")
    parser.add_argument("--text", type=Path)
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--output", type=Path, default=ROOT / "docs/images/storage-gpt.png")
    options = parser.parse_args()
    LOGS.mkdir(parents=True, exist_ok=True)
    text = options.text or joined_licences()
    losses = {}
    for storage in STYLES:
        logs = [log_of(text, options.steps, storage, seed) for seed in range(options.seeds)]
        losses[storage] = np.array([REPORT.findall(log) for log in logs], dtype=float)
    tabulate(losses)
    draw(losses, options.output)


if __name__ == "__main__":
    main()
