"""Running egrad's command and examples, and comparing arrays."""

import json
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import tensorflow as tf
from google.protobuf import text_format

ROOT = Path(__file__).parents[2]


@cache
def executable(program):
    """The command or an example, freshly built."""
    build = ["cargo", "build", "--bin" if program == "egrad" else "--example", program, "--message-format=json"]
    messages = subprocess.run(build, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    return next(it["executable"] for it in map(json.loads, messages) if it.get("executable"))


def run(program, *arguments, status=0, cwd=None):
    done = subprocess.run([executable(program), *map(str, arguments)], capture_output=True, cwd=cwd)
    assert done.returncode == status, done.stderr.decode()
    return done.stdout if status == 0 else done.stderr.decode()


def egrad_results(folder, source, inputs, *options):
    """What `egrad run` computes, by name."""
    np.savez(folder / "inputs.npz", **inputs)
    run("egrad", "run", source, "--at", folder / "inputs.npz", "-o", folder / "results.npz", *options)
    return dict(np.load(folder / "results.npz"))


def parse_text(text):
    return text_format.Parse(text, tf.compat.v1.GraphDef())


def session_on(graph_def):
    with tf.Graph().as_default() as graph:
        tf.graph_util.import_graph_def(graph_def, name="")
    return tf.compat.v1.Session(graph=graph)


def noise(dtype, *shape, low=-2.0, high=2.0, seed=0):
    """Floats within the bounds, integers that are not zero, or truth values."""
    random = np.random.default_rng([seed, *shape])
    if dtype == np.bool_:
        return np.asarray(random.random(shape) < 0.5)
    if np.issubdtype(dtype, np.integer):
        return np.asarray(random.integers(1, 100, shape) * random.choice([-1, 1], shape)).astype(dtype)
    return np.asarray(random.uniform(low, high, shape)).astype(dtype)


def assert_same(found, wanted, name=""):
    """The same dtype and shape; and the same values, floats to about a hundred roundings."""
    found, wanted = np.asarray(found), np.asarray(wanted)
    assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape), name
    if np.issubdtype(wanted.dtype, np.floating):
        tolerance = 100 * np.finfo(wanted.dtype).eps
        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0.0)
        np.testing.assert_allclose(found, wanted, rtol=tolerance, atol=tolerance * scale, err_msg=name)
    else:
        np.testing.assert_array_equal(found, wanted, err_msg=name)
