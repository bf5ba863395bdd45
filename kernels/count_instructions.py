"""Counts the instructions that each update kernel issues for an element, and fails over budget.

    python3 kernels/count_instructions.py [--record] < LISTING

kernels/check makes the listing. A count is one thread's shortest path through the sm_90 machine
code on which each iteration loads and stores wide, and calls no slow routine. That is the path of a
whole, aligned chunk with no optional stage or state. It is a count, not a timing.
"""

import math
import re
import sys
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

BUDGETS = Path(__file__).with_name("budgets.txt")
ELEMENTS = 16  # For one thread: kChunk / kThreads.
HEADROOM = 1.05
# A user's AdamW has no row of its own: it may issue 15% more than the built-in one's budget.
CUSTOM, BUILT_IN, CUSTOM_ALLOWANCE = "custom update_2", "adam update_2", 1.15
LINE = re.compile(r"^\s+/\*([0-9a-f]+)\*/\s+(@\S+ )?([^\s;]+) *([^;]*?) *;", re.MULTILINE)
# Only the tensors' data is marked "evict first".
WIDE_ACCESS = re.compile(r"(LDG|STG)\.E\.EF\.(64|128)")
FORMATS = [
    "F32_FULL",
    "BF16_RESIDUAL_FULL",
    "F16_MASTER_FULL",
    "F32_BF16",
    "BF16_STOCHASTIC_BF16",
    "F16_MASTER_BF16",
    "F32_COMPACT",
    "BF16_CORRECTION_COMPACT",
    "F16_MASTER_COMPACT",
]
END = -1


@dataclass(frozen=True)
class Instruction:
    is_predicated: bool
    opcode: str
    operands: str

    def is_wide(self, access: str) -> bool:
        return self.opcode.startswith(access) and bool(WIDE_ACCESS.match(self.opcode))


Kernel = dict[int, Instruction]
# An address, and whether the path has made a wide store.
Position = tuple[int, bool]


def parse(listing: str) -> Iterator[tuple[str, str, Kernel]]:
    """Yields each update kernel's row in budgets.txt, its format and its code."""
    for module in re.split(r"(?m)^module ", listing)[1:]:
        for architecture in module.split("code for sm_")[1:]:
            for function in architecture.split("Function : ")[1:]:
                name = re.match(rf"(update\w*?)_({'|'.join(FORMATS)})(_\d)?\s", function)
                if name and architecture.startswith("90"):
                    code = {
                        int(address, 16): Instruction(bool(predicate), opcode, operands)
                        for address, predicate, opcode, operands in LINE.findall(function)
                    }
                    yield f"{module.split(maxsplit=1)[0]} {name[1]}", name[2], code


def successors(instruction: Instruction, position: Position) -> Iterator[Position]:
    address, has_stored = position
    name = instruction.opcode.split(".")[0]
    if instruction.is_predicated or (name == "BRA" and "," in instruction.operands):
        yield address + 16, has_stored
    if name == "BRA":
        yield int(instruction.operands.split()[-1], 16), has_stored
    elif name == "EXIT":
        yield END, has_stored
    elif name not in ("CALL", "RET", "BRX"):
        yield address + 16, has_stored or instruction.is_wide("STG")


def distances(kernel: Kernel, start: int) -> dict[Position, int]:
    """A breadth-first search: how many instructions lead to each position, nearest first."""
    found = {(start, False): 0}
    queue = deque(found)
    while queue:
        position = queue.popleft()
        if position[0] in kernel:
            for after in successors(kernel[position[0]], position):
                if after not in found:
                    found[after] = found[position] + 1
                    queue.append(after)
    return found


def count(kernel: Kernel, is_sparse: bool, form: str) -> float:
    """Adds the way to the first wide load, the iterations that return to it, and the way out."""
    each_iteration = 4 if form in ("F32_FULL", "F16_MASTER_FULL") else 8
    elements = each_iteration if is_sparse else ELEMENTS
    for (address, _), before in distances(kernel, 0).items():
        if address in kernel and kernel[address].is_wide("LDG"):
            after = distances(kernel, address)
            repeats = [after.get((address, True), math.inf)] * (elements // each_iteration - 1)
            return (before + sum(repeats) + after.get((END, True), math.inf)) / elements
    return math.inf


def read_budgets() -> dict[str, dict[str, int]]:
    rows = [line.split() for line in BUDGETS.read_text().splitlines() if not line.startswith("#")]
    return {" ".join(row[:2]): dict(zip(FORMATS, map(int, row[2:]), strict=False)) for row in rows}


def record(counts: dict[str, dict[str, float]], budgets: dict[str, dict[str, int]]) -> None:
    """Keeps each budget that still holds, and sets the others a little above their counts."""
    lines = [line for line in BUDGETS.read_text().splitlines() if line.startswith("#")]
    for row, of_formats in sorted(counts.items()):
        line = f"{row:26}"
        for form in FORMATS:
            old = budgets.get(row, {}).get(form, 0)
            issued = of_formats.get(form, 0)
            line += f"{old if 0 < issued <= old else math.ceil(issued * HEADROOM):5}"
        lines.append(line)
    BUDGETS.write_text("\n".join(lines) + "\n")


def main() -> None:
    counts: dict[str, dict[str, float]] = {}
    for row, form, kernel in parse(sys.stdin.read()):
        counts.setdefault(row, {})[form] = count(kernel, "_rows_" in row, form)
    if counts and "--record" in sys.argv:
        record({row: forms for row, forms in counts.items() if row != CUSTOM}, read_budgets())
    budgets = read_budgets()
    budgets[CUSTOM] = {
        form: int(most * CUSTOM_ALLOWANCE) for form, most in budgets[BUILT_IN].items()
    }
    results = []
    for row, of_formats in sorted(counts.items()):
        for form, issued in of_formats.items():
            budget = budgets.get(row, {}).get(form, 0)
            results.append(issued <= budget)
            figures = f"{issued:6.1f} instructions an element, of at most {budget:3}"
            print(f"{row + '_' + form:50}{figures} {'ok' if results[-1] else 'FAILED'}")
    print(f"{len(results)} update kernels for sm_90, {results.count(False)} over budget")
    if not all(results):
        sys.exit("If a kernel is new or must grow, run kernels/check --record.")


if __name__ == "__main__":
    main()
