"""Draws the chart of benchmarks/run --chart. Usage: chart.py FILE, with the bars on its input."""

import json
import sys
from itertools import groupby

from matplotlib import rcParams
from matplotlib.figure import Figure
from matplotlib.patches import Patch

FASTER, LEVEL, SLOWER = "#0072b2", "#999999", "#d55e00"
LEGEND = {
    FASTER: "Faster in every round",
    LEVEL: "Within the noise",
    SLOWER: "Slower in every round",
}


def main() -> None:
    bars = json.load(sys.stdin)["bars"]
    rcParams.update({"font.size": 10, "svg.fonttype": "none", "svg.hashsalt": "descent"})
    figure = Figure(layout="constrained")
    axes = figure.subplots()
    labels: list[str] = []
    for group, members in groupby(bars, lambda bar: bar["group"]):
        if group:
            labels.append(group)
        for bar in members:
            row = len(labels)
            labels.append(bar["label"])
            median, low, high = (bar["ratio"][key] for key in ("median", "min", "max"))
            colour = FASTER if low > 1 else SLOWER if high < 1 else LEVEL
            axes.barh(row, median - 1, left=1, height=0.7, color=colour)
            axes.plot([low, high], [row, row], color="black", linewidth=1, marker="|", markersize=4)
            text = f"{median:#.2g}" if median < 9.95 else f"{float(f'{median:.2g}'):.0f}"
            axes.text(1.06 * max(high, 1), row, text + "x", va="center")
    figure.set_size_inches(9, 1.2 + 0.25 * len(labels))
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    ends = [1, *(bar["ratio"][key] for bar in bars for key in ("min", "max"))]
    axes.set_xlim(min(ends) / 1.2, max(ends) * 1.6)
    axes.set_ylim(len(labels) - 0.4, -0.8)
    axes.set_yticks(range(len(labels)), labels)
    groups = {bar["group"] for bar in bars}
    for label in axes.get_yticklabels():
        label.set_fontweight("bold" if label.get_text() in groups else "normal")
    axes.tick_params(axis="y", length=0)
    axes.set_axisbelow(True)
    axes.grid(axis="x", color="#e5e5e5")
    axes.set_xlabel("The peer's time over Descent's: median, and range over the rounds")
    axes.spines[["top", "right", "left"]].set_visible(False)
    keys = [Patch(color=colour, label=label) for colour, label in LEGEND.items()]
    figure.legend(handles=keys, loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(sys.argv[1], dpi=110, metadata={"Date": None})


if __name__ == "__main__":
    main()
