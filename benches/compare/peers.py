"""Each peer at its best: compiled, warmed up, with its inputs in place. Each runs in a process of its own."""

import ctypes
import os
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from workloads import Array, Workload

BUILD = Path(__file__).parents[2] / "target/peers"

# Returns the loss and the gradients, and waits until they are computed.
Call = Callable[[], Sequence[Any]]


@dataclass(frozen=True)
class Timing:
    """In seconds. `compile` is what the first call took more than a later one."""

    compile: float
    call: float
    results: list[Array]


def evaluate(formula: str, names: dict[str, Any]) -> Any:
    *definitions, result = formula.splitlines()
    scope = {"true": True, **names}
    exec("\n".join(definitions), scope)
    return eval(result, scope)


def jax_call(workload: Workload) -> Call:
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    functions = {**vars(jnp), **vars(jax.nn), "erf": jax.lax.erf}
    arrays = {name: jax.device_put(array) for name, array in workload.arrays().items()}

    def loss(*values: Any) -> Any:
        return evaluate(workload.formula, functions | dict(zip(arrays, values, strict=True)))

    both, values = jax.jit(jax.value_and_grad(loss, range(len(workload.variables)))), list(arrays.values())

    def call() -> Sequence[Any]:
        value, gradients = both(*values)
        return [value.block_until_ready(), *gradients]

    return call


def tensorflow_call(workload: Workload) -> Call:
    import tensorflow as tf

    reductions = {name: getattr(tf, f"reduce_{name}") for name in ("sum", "mean", "min", "logsumexp")}
    functions = {**vars(tf), **vars(tf.math), **vars(tf.nn), **reductions}
    arrays = {name: tf.constant(array) for name, array in workload.arrays().items()}

    def both(*values: Any) -> Any:
        loss = evaluate(workload.formula, functions | dict(zip(arrays, values, strict=True)))
        return [loss, *tf.gradients(loss, values[: len(workload.variables)])]

    compiled, values = tf.function(both, jit_compile=True, autograph=False), list(arrays.values())
    return lambda: compiled(*values)


def pytorch_call(workload: Workload) -> Call:
    """The loss and its gradients are traced into one graph, so that Inductor can fuse across the two."""
    import torch
    from torch.fx.experimental.proxy_tensor import make_fx

    renamed = {"expand_dims": torch.unsqueeze, "min": torch.amin, "transpose": torch.permute}
    functions = {**vars(torch), "softplus": torch.nn.functional.softplus, **renamed}
    arrays = {name: torch.from_numpy(array).clone() for name, array in workload.arrays().items()}

    def loss(*values: Any) -> Any:
        return evaluate(workload.formula, functions | dict(zip(arrays, values, strict=True)))

    def both(*values: Any) -> Any:
        gradients, value = torch.func.grad_and_value(loss, tuple(range(len(workload.variables))))(*values)
        return [value, *gradients]

    # Dynamo compiles one piece of code only a few times, and every traced graph is called through the same.
    torch.compiler.reset()
    values = list(arrays.values())
    compiled = torch.compile(make_fx(both)(*values), fullgraph=True, dynamic=False)
    return lambda: compiled(*values)


def casadi_call(workload: Workload) -> Call:
    """Its generated C, through the buffers that spare it the conversion of arguments."""
    import casadi

    os.chdir(BUILD)
    [(name, array)] = workload.arrays().items()
    x = casadi.MX.sym(name, array.size)
    loss = evaluate(workload.formula, {"sum": casadi.sum1, name: x})
    options = {"jit": True, "compiler": "shell", "jit_options": {"flags": ["-O3", "-march=native"]}}
    buffers, run = casadi.Function("f", [x], [loss, casadi.gradient(loss, x)], options).buffer()
    results = [np.zeros(()), np.zeros_like(array)]
    buffers.set_arg(0, array.reshape(-1).data)
    for position, result in enumerate(results):
        buffers.set_res(position, result.reshape(-1).data)

    def call(_kept: object = (buffers, array)) -> Sequence[Any]:
        run()
        return results

    return call


def by_hand_call(workload: Workload) -> Call:
    inputs = list(workload.arrays().values())
    results = [np.zeros((), workload.dtype), *map(np.zeros_like, inputs[: len(workload.variables)])]
    function = ctypes.CDLL(str(BUILD / "by_hand.so"))[workload.name]
    pointers = [array.ctypes.data_as(ctypes.c_void_p) for array in inputs + results]

    def call() -> Sequence[Any]:
        function(*pointers)
        return results

    return call


PEERS = {
    "JAX": jax_call,
    "TensorFlow": tensorflow_call,
    "PyTorch": pytorch_call,
    "CasADi": casadi_call,
    "by hand": by_hand_call,
}
prepared: dict[str, tuple[Call, float]] = {}


def seconds_of(call: Call, calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        call()
    return (time.perf_counter() - start) / calls


def measure(peer: str, workload: Workload, seconds: float) -> Timing:
    if workload.name not in prepared:
        prepared.clear()
        call = PEERS[peer](workload)
        prepared[workload.name] = call, seconds_of(call, 1)
    call, first = prepared[workload.name]
    batch, samples = max(1, int(50e-6 / seconds_of(call, 3))), list[float]()
    while sum(samples) * batch < seconds or len(samples) < 3:
        samples.append(seconds_of(call, batch))
    median = statistics.median(samples)
    return Timing(first - median, median, [np.asarray(result).copy() for result in call()])
