"""The workloads. Each is a scalar loss, in the formulas that egrad and Python both read."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.floating]
M = 1 << 20


@dataclass(frozen=True)
class Input:
    """Its elements are uniform from `low` to `high`."""

    shape: tuple[int, ...]
    low: float = -2
    high: float = 2
    # That of its workload, unless given.
    dtype: str | None = None


@dataclass(frozen=True)
class Workload:
    name: str
    dtype: str
    formula: str
    variables: dict[str, Input]
    data: dict[str, Input]
    # The power of the number of rows that its work grows with.
    order: int = 1

    def arrays(self) -> dict[str, Array]:
        """The variables, and then the data."""
        random = np.random.default_rng(0)
        inputs = (self.variables | self.data).items()
        return {
            name: np.asarray(random.uniform(it.low, it.high, it.shape), it.dtype or self.dtype) for name, it in inputs
        }

    def with_batch(self, factor: int) -> "Workload":
        """With `factor` times as many examples in its data."""
        data = {name: replace(it, shape=(factor * it.shape[0], *it.shape[1:])) for name, it in self.data.items()}
        return replace(self, data=data)

    def scaled(self, work: int) -> "Workload":
        """With `work` times as much to do, through longer first axes of its largest inputs."""
        inputs = self.variables | self.data
        rows = max(inputs.values(), key=lambda it: math.prod(it.shape)).shape[0]
        longer = round(rows * work ** (1 / self.order))

        def grown(group: dict[str, Input]) -> dict[str, Input]:
            return {
                k: replace(v, shape=(longer, *v.shape[1:])) if v.shape[:1] == (rows,) else v for k, v in group.items()
            }

        return replace(self, variables=grown(self.variables), data=grown(self.data))


CUBIC = "sum(3*x**3 - 2*x**2 + x)"
CROSS_ENTROPY = "-mean(sum(p*log_softmax(z, -1), -1))"
NORMALIZED = "d = x - mean(x, {0}, keepdims=true)\nsum(c*(d/sqrt(mean(d**2, {0}, keepdims=true) + 1e-5)*g + b))"
DISTANCES = "d = sum((expand_dims(p, 1) - p)**2, -1)"

SMALL = [
    Workload("poly_scalar", "float64", CUBIC, {"x": Input(())}, {}),
    Workload("rosenbrock", "float64", "sum(100*(x[1:] - x[:-1]**2)**2 + (1 - x[:-1])**2)", {"x": Input((1000,))}, {}),
]

LARGE = [
    Workload("poly", "float32", CUBIC, {"x": Input((M,))}, {}),
    Workload("gelu", "float32", "sum(0.5*x*(1 + tanh(0.79788456*(x + 0.044715*x**3))))", {"x": Input((M,))}, {}),
    Workload(
        "black_scholes",
        "float64",
        "w = v*sqrt(t)\nd = (log(s/k) + (0.03 + v**2/2)*t)/w\n"
        "sum(s*(0.5 + 0.5*erf(d*0.7071067811865476)) - k*exp(-0.03*t)*(0.5 + 0.5*erf((d - w)*0.7071067811865476)))",
        {"s": Input((M,), 50, 150), "t": Input((M,), 0.1, 2), "v": Input((M,), 0.1, 0.5)},
        {"k": Input((M,), 50, 150)},
    ),
    Workload(
        "cross_entropy", "float32", CROSS_ENTROPY, {"z": Input((4096, 1000))}, {"p": Input((4096, 1000), 0, 0.002)}
    ),
    Workload(
        "layer_norm",
        "float32",
        NORMALIZED.format(-1),
        {"x": Input((4096, 768)), "g": Input((768,)), "b": Input((768,))},
        {"c": Input((4096, 768))},
    ),
    Workload("n_body", "float64", DISTANCES + "\nsum(1/sqrt(d + 0.01))", {"p": Input((1024, 3))}, {}, order=2),
    Workload(
        "logistic",
        "float32",
        "z = matmul(x, w)\nmean(softplus(z) - y*z)",
        {"w": Input((64, 1), -0.2, 0.2)},
        {"x": Input((100_000, 64)), "y": Input((100_000, 1), 0, 1)},
    ),
    Workload(
        "mlp",
        "float32",
        "z = matmul(relu(matmul(x, w1) + b1), w2) + b2\n" + CROSS_ENTROPY,
        {
            "w1": Input((784, 256), -0.05, 0.05),
            "b1": Input((256,)),
            "w2": Input((256, 10), -0.1, 0.1),
            "b2": Input((10,)),
        },
        {"x": Input((128, 784)), "p": Input((128, 10), 0, 0.2)},
    ),
]

# Other functions of the same kinds, at sizes that are multiples of nothing.
OTHERS = [
    Workload("mish", "float32", "sum(x*tanh(softplus(x)))", {"x": Input((1_000_003,))}, {}),
    Workload("swiglu", "float32", "sum(a*sigmoid(a)*b)", {"a": Input((1021, 1103)), "b": Input((1021, 1103))}, {}),
    Workload(
        "rms_norm",
        "float32",
        "sum(c*x/sqrt(mean(x**2, -1, keepdims=true) + 1e-6)*g)",
        {"x": Input((13, 331, 517)), "g": Input((517,))},
        {"c": Input((13, 331, 517))},
    ),
    Workload(
        "batch_norm",
        "float32",
        NORMALIZED.format(0),
        {"x": Input((4099, 771)), "g": Input((771,)), "b": Input((771,))},
        {"c": Input((4099, 771))},
    ),
    Workload("ten_classes", "float32", CROSS_ENTROPY, {"z": Input((200_003, 10))}, {"p": Input((200_003, 10), 0, 0.2)}),
    Workload(
        "damped_fit",
        "float64",
        "mean((a*exp(-b*t)*sin(w*t + c) - y)**2)",
        {name: Input(()) for name in "abwc"},
        {"t": Input((1_000_003,)), "y": Input((1_000_003,))},
    ),
    Workload(
        "hill_fit",
        "float64",
        "mean((a*t**n/(k**n + t**n) - y)**2)",
        {name: Input((), 1, 2) for name in "ank"},
        {"t": Input((500_009,), 0.1, 5), "y": Input((500_009,))},
    ),
    Workload(
        "mixture",
        "float32",
        "d = sum(((expand_dims(x, 1) - m)*exp(-s))**2, -1)\n"
        "-mean(logsumexp(log_softmax(a, 0) - sum(s, -1) - 0.5*d, 1))",
        {"a": Input((7,)), "m": Input((7, 3)), "s": Input((7, 3), -0.5, 0.5)},
        {"x": Input((50_021, 3))},
    ),
    Workload(
        "nearest",
        "float32",
        "mean(min(sum((expand_dims(x, 1) - m)**2, -1), axis=1))",
        {"m": Input((53, 6))},
        {"x": Input((20_011, 6))},
    ),
    Workload(
        "embedding",
        "float32",
        DISTANCES + "\nq = 1/(1 + d)\nsum((q/sum(q))**2)*1e6",
        {"p": Input((1499, 2))},
        {},
        order=2,
    ),
    Workload(
        "laplace",
        "float32",
        "sum((u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4*u[1:-1, 1:-1] - f)**2)",
        {"u": Input((1003, 1021))},
        {"f": Input((1001, 1019))},
    ),
    Workload(
        "denoise",
        "float32",
        "sum(sqrt((u[1:, :-1] - u[:-1, :-1])**2 + (u[:-1, 1:] - u[:-1, :-1])**2 + 0.001)) + sum((u - f)**2)",
        {"u": Input((1003, 1021))},
        {"f": Input((1003, 1021))},
    ),
    Workload(
        "attention",
        "float32",
        "sum(c*matmul(softmax(matmul(q, transpose(k, [0, 2, 1]))/8, -1), v))",
        {name: Input((8, 251, 64)) for name in "qkv"},
        {"c": Input((8, 251, 64))},
    ),
]
