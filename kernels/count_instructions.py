"""Counts the instructions that AdamW's kernels issue for each element, and fails over budget.

    cuobjdump -sass adam.fatbin | python3 kernels/count_instructions.py

A count is the shortest path through the sm_90 machine code on which one thread moves all of its
elements in wide loads and stores, and calls no slow routine. That is the path of a whole, aligned
chunk with no optional stage. It is a count, not a timing.
"""

import re
import sys
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

ELEMENTS = 16  # For one thread: kChunk / kThreads.
LINE = re.compile(r"\s+/\*([0-9a-f]+)\*/\s+(@\S+ )?(\S+)\s*(.*?)\s*;")
# Only the tensors' data is marked "evict first".
WIDE_ACCESS = re.compile(r"(LDG|STG)\.E\.EF\.(64|128)")


@dataclass(frozen=True)
class Budget:
    """Each figure is for one element."""

    instructions: int
    bytes_read: int
    bytes_written: int


BUDGETS = {
    "update_2_F32_FULL": Budget(80, 16, 12),
    "update_2_BF16_RESIDUAL_FULL": Budget(90, 14, 14),  # With zeroGradients().
    "update_2_BF16_STOCHASTIC_BF16": Budget(95, 8, 6),
    "update_2_BF16_CORRECTION_COMPACT": Budget(115, 7, 5),
}


@dataclass(frozen=True)
class Instruction:
    is_predicated: bool
    opcode: str
    operands: list[str]


Kernel = dict[int, Instruction]
# An address, and the bytes read, the bytes written and the square roots taken so far.
Position = tuple[int, int, int, int]
END = -1


def parse(listing: str) -> dict[str, Kernel]:
    kernels: dict[str, Kernel] = {}
    for architecture in listing.split("code for sm_")[1:]:
        if architecture.startswith("90"):
            for function in architecture.split("Function : ")[1:]:
                kernels[function.split()[0]] = {
                    int(address, 16): Instruction(bool(predicate), opcode, operands.split(", "))
                    for address, predicate, opcode, operands in LINE.findall(function)
                }
    return kernels


def successors(instruction: Instruction, position: Position) -> Iterator[Position]:
    address, read, written, roots = position
    following = address + 16
    name = instruction.opcode.split(".")[0]
    access = WIDE_ACCESS.match(instruction.opcode)
    if instruction.is_predicated or (name == "BRA" and len(instruction.operands) > 1):
        yield following, read, written, roots
    if name == "BRA":
        yield int(instruction.operands[-1], 16), read, written, roots
    elif name == "EXIT":
        yield END, read, written, roots
    elif access and name == "LDG":
        yield following, read + int(access[2]) // 8, written, roots
    elif access:
        yield following, read, written + int(access[2]) // 8, roots
    elif name not in ("CALL", "RET"):
        yield following, read, written, roots + (instruction.opcode == "MUFU.RSQ")


def count(kernel: Kernel, budget: Budget) -> float:
    """A breadth-first search. The count is infinite if no path moves exactly the budget's bytes."""
    goal = (END, ELEMENTS * budget.bytes_read, ELEMENTS * budget.bytes_written, ELEMENTS)
    queue: deque[tuple[int, Position]] = deque([(0, (0, 0, 0, 0))])
    seen = set()
    while queue:
        issued, position = queue.popleft()
        if position == goal:
            return issued / ELEMENTS
        if position[0] in kernel:
            for after in successors(kernel[position[0]], position):
                within = after[1] <= goal[1] and after[2] <= goal[2] and after[3] <= goal[3]
                if within and after not in seen:
                    seen.add(after)
                    queue.append((issued + 1, after))
    return float("inf")


def main() -> None:
    kernels = parse(sys.stdin.read())
    if not kernels:
        print("There is no sm_90 code, so no instructions were counted.")
        return
    counts = {name: count(kernels[name], budget) for name, budget in BUDGETS.items()}
    over = [name for name, budget in BUDGETS.items() if counts[name] > budget.instructions]
    for name, budget in BUDGETS.items():
        figures = f"{counts[name]:6.1f} instructions an element, of at most {budget.instructions}"
        print(f"{name:34}{figures}{': FAILED' if name in over else ''}")
    sys.exit(bool(over))


if __name__ == "__main__":
    main()
