"""The small problems of `tests/data/small`, beside the C that CasADi generates for them."""

import ast
import ctypes
import operator
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import casadi
import numpy as np

from peers import seconds_of
from workloads import Array

FOLDER = Path(__file__).parents[2] / "tests/data/small"
# A loop in C around each generated function, since a call from Python costs more than the smallest of these do.
REPEAT_CASADI = """
int f(const double **, double **, long long *, double *, int);
void repeat(long calls, const double *z, double *y, double *derivative) {
  double *results[] = {y, derivative};
  while (calls--) f(&z, results, 0, 0, 0);
}
"""
REPEAT_EGRAD = """
int f(const double *, double *, double *, void *);
void repeat(long calls, const double *z, double *y, double *derivative) {
  while (calls--) f(z, y, derivative, 0);
}
"""
NATIVE = "-O2 -march=native"
# What both sides' C is built with.
FLAGS = ("-O2", NATIVE)
BATCH = 1000


@dataclass(frozen=True)
class Problem:
    """A formula of one vector `z`. A call gives `y`, and its Jacobian or Hessian."""

    name: str
    formula: str
    size: int
    derivative: str

    @staticmethod
    def read(path: Path) -> "Problem":
        [(size, derivative)] = re.findall(r"# z: (\d+) elements; --(\w+) z", path.read_text())
        return Problem(path.stem, path.read_text(), int(size), derivative)

    def point(self) -> Array:
        return np.random.default_rng(1).uniform(0.2, 1.2, self.size)


PROBLEMS = [Problem.read(path) for path in sorted(FOLDER.glob("*.txt"))]


class Symbol:
    """One of CasADi's scalars as an element of NumPy's arrays, which give a formula its meaning."""

    def __init__(self, value: Any) -> None:
        self.value: Any = value.value if isinstance(value, Symbol) else value

    def __neg__(self) -> "Symbol":
        return Symbol(-self.value)

    def __getattr__(self, function: str) -> Callable[[], "Symbol"]:
        if function not in ("sin", "cos", "sqrt", "exp", "log"):
            raise AttributeError(function)
        return lambda: Symbol(getattr(casadi, function)(self.value))


def add_operator(name: str) -> None:
    apply = getattr(operator, name)

    def left(self: Symbol, other: Any) -> Any:
        return NotImplemented if isinstance(other, np.ndarray) else Symbol(apply(self.value, Symbol(other).value))

    setattr(Symbol, f"__{name}__", left)
    setattr(Symbol, f"__r{name}__", lambda self, other: Symbol(apply(other, self.value)))


for name in ("add", "sub", "mul", "truediv", "pow"):
    add_operator(name)


def column(values: Any) -> Any:
    return casadi.vertcat(*(casadi.SX(Symbol(value).value) for value in np.ravel(values)))


def symbols(vector: Any) -> Any:
    return np.array([Symbol(vector[index]) for index in range(vector.numel())])


def matrix(values: Any) -> Any:
    return casadi.reshape(column(values), len(values), len(values)).T


class ListsAsArrays(ast.NodeTransformer):
    """In a formula, `2*[1, 0]` is a vector."""

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        left, right = (ast.Call(ast.Name("array", ast.Load()), [it], []) for it in (node.left, node.right))
        return ast.BinOp(left, node.op, right)


def casadi_function(problem: Problem) -> Any:
    z = casadi.SX.sym("z", problem.size)
    scope = vars(np) | {
        "z": symbols(z),
        "norm": lambda x: np.sqrt(np.sum(x * x)),
        "solve": lambda a, b: symbols(casadi.solve(matrix(a), column(b))),
        "det": lambda a: Symbol(casadi.det(matrix(a))),
    }
    exec(ast.unparse(ListsAsArrays().visit(ast.parse(problem.formula))), scope)
    y = column(scope["y"])
    derivative = casadi.hessian(y, z)[0] if problem.derivative == "hessian" else casadi.jacobian(y, z)
    # CasADi's matrices are by columns.
    return casadi.Function("f", [z], [casadi.densify(y), casadi.densify(derivative.T)], {"cse": True})


def casadi_source(problem: Problem) -> tuple[str, int]:
    """CasADi's C, and the operations in it."""
    function = casadi_function(problem)
    free = (casadi.OP_INPUT, casadi.OP_OUTPUT, casadi.OP_CONST)
    generator = casadi.CodeGenerator(problem.name)
    generator.add(function)
    return generator.dump(), sum(function.instruction_id(it) not in free for it in range(function.n_instructions()))


class Built:
    """Generated C, built with gcc. It has been called once."""

    def __init__(self, source: str, loop: str, flags: str, point: Array, sizes: Iterable[int]) -> None:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "f.c").write_text(source)
            (folder / "loop.c").write_text(loop)
            for command in (f"gcc {flags} -fPIC -c f.c", "gcc -O2 -fPIC -shared -Wl,-Bsymbolic loop.c f.o -o f.so -lm"):
                subprocess.run(command.split(), cwd=folder, check=True)
            # The code, the constants and the data.
            self.bytes = sum(map(int, subprocess.check_output(["size", "f.o"], cwd=folder).splitlines()[1].split()[:2]))
            self.repeat = ctypes.CDLL(str(folder / "f.so")).repeat
        self.arrays = [point, *(np.zeros(size) for size in sizes)]
        self.results = self.arrays[1:]
        self.call_seconds(0)

    def call_seconds(self, seconds: float) -> float:
        pointers = [array.ctypes.data_as(ctypes.c_void_p) for array in self.arrays]
        samples: list[float] = []
        while sum(samples) <= seconds:
            samples.append(seconds_of(lambda: self.repeat(ctypes.c_long(BATCH), *pointers), 1))
        return float(np.median(samples)) / BATCH


def operations(entries: str) -> int:
    """The arithmetic and the calls in egrad's entries. A whole power counts as its multiplications."""

    def count(node: ast.AST) -> int:
        match node:
            case ast.BinOp(op=ast.Pow(), right=ast.Constant(value=int(power))):
                return power.bit_length() + power.bit_count() - 2
            case ast.UnaryOp(operand=ast.Constant()):
                return 0
            case _:
                return isinstance(node, ast.BinOp | ast.UnaryOp | ast.Call | ast.Compare)

    return sum(map(count, ast.walk(ast.parse(entries.replace("^", "**").replace("not(", "negate(")))))
