"""Problems whose derivatives are mostly zeros, beside CasADi's virtual machine."""

import ast
import math
import textwrap
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import casadi
import numpy as np
from numpy.typing import NDArray

from peers import seconds_of
from small import ListsAsArrays, column, symbols

Inputs = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class SparseProblem:
    """A formula of the unknowns `x` and of data. A call gives the entries of the Jacobian or the Hessian of `y`."""

    name: str
    derivative: str
    formula: str
    # For about this many unknowns. The integers among them are constants.
    inputs: Callable[[int], Inputs]


def uniform(*shape: int) -> NDArray[np.float64]:
    return np.random.default_rng(shape).uniform(0.2, 1.2, shape)


def graph(unknowns: int) -> Inputs:
    nodes, random = unknowns // 3, np.random.default_rng(0)
    i = random.integers(nodes, size=3 * nodes)
    return {
        "x": uniform(nodes, 3),
        "rest": uniform(i.size),
        "i": i,
        "j": (i + random.integers(1, nodes, i.size)) % nodes,
    }


def trajectory(unknowns: int) -> Inputs:
    return {"x": uniform(unknowns // 17, 17)}


def weighted_trajectory(unknowns: int) -> Inputs:
    return trajectory(unknowns) | {"multipliers": uniform(unknowns // 17 - 1, 13)}


def scene(unknowns: int) -> Inputs:
    """Nine numbers for each camera and three for each point, which four cameras see."""
    rows = unknowns // 3
    cameras, random = rows // 100, np.random.default_rng(0)
    point = np.repeat(np.arange(3 * cameras, rows), 4)
    camera = 3 * random.integers(cameras, size=point.size)
    indices = {"turn": camera, "shift": camera + 1, "lens": camera + 2, "point": point}
    return {"x": uniform(rows, 3), "seen": uniform(point.size, 2), **indices}


def quadrotor(k: str, state: str) -> str:
    """The slope `k` of a state: position, attitude as a quaternion, velocity and rate of turn."""
    lines = """\
        x# = STATE
        s# = x#[:, 3:4]
        q# = x#[:, 4:7]
        w# = x#[:, 10:13]
        t# = 2*cross(q#, thrust)
        force# = (thrust + s#*t# + cross(q#, t#))/0.3 - [0, 0, 9.81] - 0.1*x#[:, 7:10]
        torque# = x[:-1, 14:17] - cross(w#, inertia*w#)
        turn# = 0.5*concat([-sum(q#*w#, 1, keepdims=true), s#*w# + cross(q#, w#)], 1)
        k# = concat([x#[:, 7:10], turn#, force#, torque#/inertia], 1)
    """
    return textwrap.dedent(lines).replace("#", k).replace("STATE", state)


STEP = (
    "inertia = [0.02, 0.03, 0.04]\nthrust = x[:-1, 13:14]*[0, 0, 1]\n"
    + quadrotor("1", "x[:-1, :13]")
    + quadrotor("2", "x1 + 0.01*k1")
    + quadrotor("3", "x1 + 0.01*k2")
    + quadrotor("4", "x1 + 0.02*k3")
)
GAPS = "x1 + 0.02/6*(k1 + 2*k2 + 2*k3 + k4) - x[1:, :13]"
STENCIL = """\
u = x[1:-1, 1:-1]
east = (1 + (x[1:-1, 2:] + u)**2)*(x[1:-1, 2:] - u)
west = (1 + (x[1:-1, :-2] + u)**2)*(x[1:-1, :-2] - u)
south = (1 + (x[2:, 1:-1] + u)**2)*(x[2:, 1:-1] - u)
north = (1 + (x[:-2, 1:-1] + u)**2)*(x[:-2, 1:-1] - u)
y = east + west + south + north + 0.01*exp(u)
"""
BORDERED = """\
u = x[:-2]
band = (3 - 2*u[1:-1])*u[1:-1] - x[-2]*u[:-2] - 2*u[2:] + x[-1]*sin(u[1:-1])
y = concat([band, stack([sum(u**2) - 1, sum(cos(u))*x[-1]])])
"""
SPRINGS = """\
d = gather(x, i) - gather(x, j)
y = sum((sqrt(sum(d**2, 1)) - rest)**2)
"""
BUNDLE = """\
w = gather(x, turn)
offset = gather(x, point) - gather(x, shift) + [0, 0, 9]
angle = sqrt(sum(w**2, 1, keepdims=true))
axis = w/angle
along = sum(axis*offset, 1, keepdims=true)*(1 - cos(angle))
p = offset*cos(angle) + cross(axis, offset)*sin(angle) + axis*along
uv = p[:, :2]/(p[:, 2:] + 20)
r2 = sum(uv**2, 1, keepdims=true)
f = gather(x, lens)
y = f[:, :1]*(1 + f[:, 1:2]*r2 + f[:, 2:]*r2**2)*uv - seen
"""

SPARSE = [
    SparseProblem("diffusion", "jacobian", STENCIL, lambda n: {"x": uniform(math.isqrt(n), math.isqrt(n))}),
    SparseProblem("bordered", "jacobian", BORDERED, lambda n: {"x": uniform(n)}),
    SparseProblem("arrowhead", "hessian", "y = sum((x[:-1]**2 + x[-1]**2)**2 - 4*x[:-1])", lambda n: {"x": uniform(n)}),
    SparseProblem("springs", "hessian", SPRINGS, graph),
    SparseProblem("shooting", "jacobian", f"{STEP}y = {GAPS}", trajectory),
    SparseProblem("lagrangian", "hessian", f"{STEP}y = sum(x**2) + sum(multipliers*({GAPS}))", weighted_trajectory),
    SparseProblem("bundle", "jacobian", BUNDLE, scene),
]


class Interpreted:
    """The entries by CasADi's `SX`, which is the faster of its virtual machines, with common subexpressions merged."""

    def __init__(self, problem: SparseProblem, inputs: Inputs) -> None:
        floats = {name: array for name, array in inputs.items() if array.dtype.kind == "f"}
        vectors = {name: casadi.SX.sym(name, array.size) for name, array in floats.items()}
        scope = vars(np) | inputs | {"true": True, "gather": lambda table, indices: table[indices]}
        scope |= {name: symbols(vector).reshape(floats[name].shape) for name, vector in vectors.items()}
        exec(ast.unparse(ListsAsArrays().visit(ast.parse(problem.formula))), scope)
        y, x = column(scope["y"]), vectors["x"]

        start = time.perf_counter()
        matrix = casadi.hessian(y, x)[0] if problem.derivative == "hessian" else casadi.jacobian(y, x)
        self.buffers, self.run = casadi.Function("f", list(vectors.values()), [matrix], {"cse": True}).buffer()
        self.compile = time.perf_counter() - start

        self.arrays = [array.ravel() for array in floats.values()]
        self.values = np.zeros(matrix.nnz())
        self.places = matrix.sparsity().get_triplet()
        for position, array in enumerate(self.arrays):
            self.buffers.set_arg(position, array.data)
        self.buffers.set_res(0, self.values.data)

    def call_seconds(self, seconds: float) -> float:
        samples: list[float] = []
        while sum(samples) < seconds or len(samples) < 3:
            samples.append(seconds_of(self.run, 1))
        return float(np.median(samples))

    def agrees(self, values: NDArray[Any], rows: NDArray[Any], columns: NDArray[Any]) -> bool:
        """An entry that only one of the two has must be zero."""
        ours = dict(zip(zip(rows.tolist(), columns.tolist(), strict=True), values.tolist(), strict=True))
        theirs = dict(zip(zip(*self.places, strict=True), self.values.tolist(), strict=True))
        differences = [ours.get(place, 0) - theirs.get(place, 0) for place in ours.keys() | theirs.keys()]
        return bool(np.all(np.abs(differences) <= 1e-11 * np.abs(self.values).max()))
