"""The peer of benchmarks/checkpoint: reads a path from each line, and prints load_file's ms."""

import sys
import time

from safetensors.torch import load_file

if __name__ == "__main__":
    for line in sys.stdin:
        start = time.perf_counter()
        tensors = load_file(line.removesuffix("\n"))
        millis = 1e3 * (time.perf_counter() - start)
        del tensors  # Freeing them is not timed, and must not overlap the other side's turn.
        print(millis, flush=True)
