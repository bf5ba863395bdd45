"""Prints SciPy's solved runs and evaluations on a folder of NIST files, for benchmarks/run nist."""

import ast
import operator
import re
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import sympy  # PyTorch depends on it.
from scipy.optimize import least_squares, minimize

OPERATORS: dict[type, Callable[..., sympy.Expr]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
}
FUNCTIONS = {
    "exp": sympy.exp,
    "log": sympy.log,
    "sin": sympy.sin,
    "cos": sympy.cos,
    "arctan": sympy.atan,
}


def expression(node: ast.expr) -> sympy.Expr:
    """Accepts arithmetic alone, so that a file's text is never run."""
    match node:
        case ast.BinOp(left, op, right):
            return OPERATORS[type(op)](expression(left), expression(right))
        case ast.UnaryOp(ast.USub(), operand):
            return -expression(operand)
        case ast.Call(ast.Name(function), [argument]):
            return FUNCTIONS[function](expression(argument))
        case ast.Name(name):
            return sympy.pi if name == "pi" else sympy.Symbol(name)
        case ast.Constant(int() | float() as number):
            return sympy.Number(number)
    raise ValueError(f"Cannot read the model at {ast.unparse(node)}")


class Regression:
    """A sum of squares with exact derivatives."""

    def __init__(self, file: Path) -> None:
        text = file.read_text(encoding="latin-1")
        ((response, model),) = re.findall(r"^ +(y|log\[y]) +=([^=]*?)\+ +e *$", text, re.M)
        _, header, data = re.split(r"^Data: +(y .*)$", text, flags=re.M)
        rows = re.findall(r"^ +b\d+ += +(\S+) +(\S+) +(\S+) +\S+ *$", text, re.M)
        *self.starts, self.certified = np.array(rows, dtype=float).T
        self.columns = np.loadtxt(data.splitlines()).T
        source = f"({model}-{response})".replace("[", "(").replace("]", ")")
        residual = expression(ast.parse(source, mode="eval").body)
        b = sympy.symbols(f"b1:{len(rows) + 1}")
        first = [residual.diff(each) for each in b]
        second = [slope.diff(each) for slope in first for each in b]
        arguments = [*b, *sympy.symbols(header.split())]
        self.first = sympy.lambdify(arguments, [residual, *first], cse=True)
        self.second = sympy.lambdify(arguments, second, cse=True)

    def terms(self, function: Callable[..., list[np.ndarray]], b: np.ndarray) -> np.ndarray:
        return np.array(np.broadcast_arrays(self.columns[0], *function(*b, *self.columns))[1:])

    def evaluate(self, b: np.ndarray) -> tuple[float, np.ndarray]:
        terms = self.terms(self.first, b)
        return terms[0] @ terms[0], 2 * terms[1:] @ terms[0]

    def hessian(self, b: np.ndarray) -> np.ndarray:
        terms = self.terms(self.first, b)
        curvature = self.terms(self.second, b) @ terms[0]
        return 2 * (terms[1:] @ terms[1:].T + curvature.reshape(len(b), len(b)))


def run(method: str, problem: Regression, start: np.ndarray) -> tuple[bool, int]:
    """Returns whether the run was solved, and its evaluations. One that throws keeps its last x."""
    calls = 0
    path = [start]

    def objective(b: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal calls
        calls += 1
        return problem.evaluate(b)

    options = {"maxiter": 5000, "gtol": 0} | (
        {"ftol": 0, "maxfun": 10**6} if "L-" in method else {}
    )
    try:
        minimize(
            objective,
            start,
            method=method,
            jac=True,
            hess=problem.hessian if method == "trust-exact" else None,
            callback=lambda b: path.append(b.copy()),
            options=options,
        )
    except (ValueError, np.linalg.LinAlgError):
        pass
    return bool(np.all(np.abs(path[-1] / problem.certified - 1) <= 1e-4)), calls


def fit(jacobian: str | None, problem: Regression, start: np.ndarray) -> tuple[bool, int]:
    """Does the same for least_squares, with differences of the named kind or the exact Jacobian."""
    calls = 0

    def residuals(b: np.ndarray) -> np.ndarray:
        nonlocal calls
        calls += 1
        return np.asarray(problem.terms(problem.first, b)[0])

    def exact(b: np.ndarray) -> np.ndarray:
        return problem.terms(problem.first, b)[1:].T

    b = least_squares(residuals, start, jac=jacobian or exact, max_nfev=10_000).x
    return bool(np.all(np.abs(b / problem.certified - 1) <= 1e-4)), calls


def main() -> None:
    warnings.simplefilter("ignore")
    problems = [Regression(file) for file in sorted(Path(sys.argv[1]).glob("*.dat"))]
    methods = {method: partial(run, method) for method in ("trust-exact", "BFGS", "L-BFGS-B")}
    methods |= {"trf": partial(fit, None), "trf, 2-point": partial(fit, "2-point")}
    for name, method in methods.items():
        runs = [method(problem, start) for problem in problems for start in problem.starts]
        print(f"{name}\t{sum(solved for solved, _ in runs)} {sum(calls for _, calls in runs)}")


if __name__ == "__main__":
    main()
