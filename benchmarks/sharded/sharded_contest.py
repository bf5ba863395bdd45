"""Times sharded training on loopback, with one process and one thread for each worker.

step:    an AdamW step, beside PyTorch's all-reduce and ZeroRedundancyOptimizer
gpt:     a whole iteration of examples/gpt, beside the same under DDP
overlap: how much of the reduction hides behind backward, on a link slowed until both take as long.
         The link is the loopback of a new network namespace, so this needs unshare, ip and tc.
"""

import argparse
import os
import random
import re
import shlex
import socket
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
WIDTH = 768
LAYER = [WIDTH * n for n in (1, 1, 2304, 3, 768, 1, 1, 1, 3072, 4, 3072, 1)]
WORKLOADS = {
    "gpt2": [50_257 * WIDTH, 1024 * WIDTH, *LAYER * 12, WIDTH, WIDTH],
    "lora": [8 * WIDTH] * 192,
    "tiny": [1024] * 1000,
    "odd": [length | 1 for length in random.Random(1).sample(range(400_000), 150)],
}
# Layers, width, context, rows for each worker, and steps to time. The first is the default model.
GPTS = {"120K": (2, 64, 64, 8, 200), "11M": (6, 384, 128, 4, 6)}
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def java(main_class: str) -> list[str]:
    return [
        f"{os.environ['JAVA_HOME']}/bin/java",
        "--add-modules=jdk.incubator.vector",
        "--enable-native-access=ALL-UNNAMED",
        "-Dorg.bytedeco.javacpp.maxPhysicalBytes=0",
        f"--class-path={HERE}/target/sharded.jar:{ROOT}/examples/gpt/target/gpt.jar",
        main_class,
    ]


def python(script: str) -> list[str]:
    return [sys.executable, str(HERE / script)]


def run_workers(command: list[str], workers: int, bits_a_second: float | None = None) -> list[str]:
    """Returns each worker's output. With a rate, they run in a namespace whose link has it."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        shared = {
            "WORLD_SIZE": str(workers),
            "MASTER_ADDR": "127.0.0.1",
            "MASTER_PORT": str(port),
            "GLOO_SOCKET_IFNAME": "lo",
            "STORE_FILE": f"{folder}/store",
        }
        lines = [f"RANK={r} {shlex.join(command)} >{r} & p{r}=$!" for r in range(workers)]
        lines += [f"wait $p{r}" for r in range(workers)]
        shell = ["sh", "-ec"]
        if bits_a_second is not None:
            shell = ["unshare", "--net", "--map-root-user", *shell]
            slow = f"tc qdisc add dev lo root tbf rate {bits_a_second:.0f} burst 1mb latency 1s"
            lines = ["ip link set lo up", slow, *lines]
        environment = os.environ | ONE_THREAD | shared
        if subprocess.run([*shell, "\n".join(lines)], env=environment, cwd=folder).returncode != 0:
            sys.exit(f"A worker of {command[0]} failed")
        return [Path(folder, str(rank)).read_text() for rank in range(workers)]


def worst_results(outputs: list[str]) -> list[list[float]]:
    """Returns, for each line of results, the greatest of the workers' figures."""
    by_worker = [re.findall("^result (.*)", output, re.MULTILINE) for output in outputs]
    return [
        [max(map(float, figures)) for figures in zip(*map(str.split, lines), strict=True)]
        for lines in zip(*by_worker, strict=True)
    ]


def spread(values: Iterable[float], form: str) -> str:
    """Formats the median, and the range."""
    ordered = sorted(values)
    return f"{statistics.median(ordered):{form}} ({ordered[0]:{form}} to {ordered[-1]:{form}})"


def print_table(header: list[str], rows: list[list[str]]) -> None:
    for row in [header, ["---"] * len(header), *rows]:
        print(f"| {' | '.join(row)} |")


def compared(ours: list[float], peers: list[float]) -> list[str]:
    ratios = (peer / own for own, peer in zip(ours, peers, strict=True))
    medians = (f"{statistics.median(times):.1f}" for times in (ours, peers))
    return [*medians, spread(ratios, ".2f")]


def time_step(options: argparse.Namespace) -> None:
    cases = [(w, t) for w in options.workload or WORKLOADS for t in options.type or ["F32", "BF16"]]
    arguments = [str(options.seconds)]
    arguments += [f"{dtype}:{','.join(map(str, WORKLOADS[name]))}" for name, dtype in cases]
    sides = java("dev.descent.benchmarks.sharded.ShardedStep"), python("sharded_peer.py")
    rounds = [  # The sides take turns, since the machine's speed drifts.
        [worst_results(run_workers(side + arguments, options.workers)) for side in sides]
        for _ in range(options.rounds)
    ]
    rows = []
    for i, case in enumerate(cases):
        ours, peers = ([one[side][i][0] for one in rounds] for side in (0, 1))
        held = (f"{rounds[0][side][i][1] / 2**20:.0f}" for side in (0, 1))
        rows.append([*case, *compared(ours, peers), *held])
    header = "Workload|Type|Descent, ms|PyTorch, ms|Ratio|Descent holds, MiB|PyTorch holds, MiB"
    print_table(header.split("|"), rows)


def time_gpt(options: argparse.Namespace) -> None:
    sides = java("dev.descent.examples.gpt.Main"), python("gpt_peer.py")
    rows = []
    for name, (layers, width, context, own_rows, steps) in GPTS.items():
        batch = own_rows * options.workers
        arguments = [str(ROOT / "LICENSE"), f"--layers={layers}", f"--width={width}"]
        arguments += [f"--context={context}", f"--batch={batch}", f"--micro-batch={own_rows}"]
        arguments += [f"--steps={2 * steps}", f"--report-every={steps}"]
        times: list[list[float]] = [[], []]
        for _ in range(options.rounds):
            for side, millis in zip(sides, times, strict=True):
                output = run_workers(side + arguments, options.workers)[0]
                speed = re.findall(r"([\d,]+) tokens/s", output)[-1].replace(",", "")
                millis.append(1000 * batch * context / float(speed))
        rows.append([name, *compared(*times)])
    print_table(["Parameters", "Descent, ms", "PyTorch, ms", "Ratio"], rows)


def time_overlap(options: argparse.Namespace) -> None:
    *model, steps = map(str, GPTS["11M"])
    command = [*java("dev.descent.benchmarks.sharded.OverlappedIteration"), steps, *model]
    elements, backward, _, _ = worst_results(run_workers(command, options.workers))[0]
    rate = 32 * elements * (options.workers - 1) / (backward / 1000)  # All share the one link.
    rows = []
    for _ in range(1 + options.rounds):
        outputs = run_workers(command, options.workers, rate)
        _, backward, reduction, both = worst_results(outputs)[0]
        figures = (f"{value:.0f}" for value in (rate / 1e6, backward, reduction, both))
        rows.append([*figures, f"{(backward + reduction - both) / reduction:.0%}"])
        rate *= reduction / backward  # The first round serves only to correct the rate.
    header = ["Link, Mbit/s", "Backward, ms", "Reduction, ms", "Both, overlapped, ms", "Hidden"]
    print_table(header, rows[1:])


def main() -> None:
    cases = {"step": time_step, "gpt": time_gpt, "overlap": time_overlap}
    parser = argparse.ArgumentParser(
        prog="benchmarks/sharded/run",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("case", nargs="?", default="step", choices=cases)
    parser.add_argument("--workload", action="append", choices=WORKLOADS, help="default: all")
    parser.add_argument("--type", action="append", choices=["F32", "BF16"], help="default: both")
    parser.add_argument("--workers", type=int, default=2, choices=range(1, 65), metavar="N")
    parser.add_argument("--rounds", type=int, default=3, choices=range(1, 100), metavar="N")
    parser.add_argument("--seconds", type=float, default=1, help="for each timing of a step")
    options = parser.parse_args()
    if options.case == "overlap" and options.workers == 1:
        parser.error("overlap needs at least two workers")
    cases[options.case](options)


if __name__ == "__main__":
    main()
