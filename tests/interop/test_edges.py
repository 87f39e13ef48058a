"""Imported ops at their edges: zeros, NaN, empty tensors, unusual attributes and gradients of their own."""

import numpy as np
import pytest
import tensorflow as tf

from support import egrad_results, parse_text, run, session_on

raw, v1 = tf.raw_ops, tf.compat.v1
inf, nan = np.inf, np.nan

SPECIAL = np.array([0, 1, -1, 2.5, -3, inf, -inf, nan])
PAIRS = [it.ravel() for it in np.meshgrid(SPECIAL, SPECIAL)]
ROWS = np.array([[1, nan, 3], [2, 2, 0], [-inf, -inf, -inf], [inf, 1, 0], [nan, 1, nan], [nan, nan, nan]])
LOWER, MATRIX = np.array([[4, nan], [2, 5]]), np.arange(6.0).reshape(2, 3)
SINGULAR = np.array([[1.0, 2], [2, 4]])
STRAY_POINTS = np.int32([[0, 1], [0, 3], [-1, 2], [1, 2], [2, 0]])
BOTH = [False, True]


def overridden(overrides, function):
    def build(*operands):
        with v1.get_default_graph().gradient_override_map(overrides):
            return function(*operands)

    return build


def truncating(x):
    """As an `f64` again, so that the comparison sees the last bit."""
    return tf.cast(raw.Cast(x=x, DstT=tf.float32, Truncate=True), tf.float64)


# Each has a function and its operands. Both the value and the gradients are compared.
DIFFERENTIABLE = {
    "second result in a function": (tf.function(lambda a: tf.linalg.slogdet(a)[1]), np.diag([2.0, -3.0])),
    "list of results in a function": (tf.function(lambda x: tf.unstack(x, axis=1)[2]), MATRIX),
    "multiply_no_nan": (tf.math.multiply_no_nan, *PAIRS),
    "multiply_no_nan that broadcasts": (tf.math.multiply_no_nan, MATRIX, np.array([0.0, 2, 0])),
    "root of multiply_no_nan": (lambda x: tf.sqrt(tf.math.multiply_no_nan(x, [0.0, 1])), np.array([3.0, 4])),
    "divide_no_nan": (tf.math.divide_no_nan, *PAIRS),
    "xlogy": (tf.math.xlogy, *PAIRS),
    "xlog1py": (tf.math.xlog1py, *PAIRS),
    **{it.__name__: (it, SPECIAL) for it in [tf.asinh, tf.acosh, tf.atanh, tf.math.erfinv]},
    "ndtri": (tf.math.ndtri, np.array([0, 1e-100, 1e-20, 1e-3, 0.0499, 0.05, 0.5, 1 - 1e-12, 1, -1, 2, nan])),
    "det of a singular matrix": (tf.linalg.det, SINGULAR),
    **{
        f"cumprod through a zero, {exclusive=}, {reverse=}": (
            lambda x, exclusive=exclusive, reverse=reverse: tf.math.cumprod(x, 0, exclusive, reverse),
            np.array([2.0, 0, -3, 5]),
        )
        for exclusive in BOTH
        for reverse in BOTH
    },
    "empty cumprod": (lambda x: tf.math.cumprod(x, exclusive=True), np.zeros(0)),
    "straight through": (overridden({"Round": "Identity"}, lambda x: 3 * tf.round(x)), SPECIAL),
    **{it.__name__: (it, np.array([0.0, -3, 30])) for it in [tf.tanh, tf.nn.silu]},
    "tanh and silu in a function": (tf.function(lambda x: tf.nn.silu(tf.tanh(x), 2.0)), MATRIX),
    "override by itself": (overridden({"Sin": "Sin"}, tf.sin), SPECIAL),
    "override by nothing": (overridden({"Sin": "StopGradient"}, lambda x: x * tf.sin(x)), SPECIAL[:5]),
    "cholesky beside NaN": (tf.linalg.cholesky, LOWER),
    "cholesky beside a large number": (tf.linalg.cholesky, np.array([[4, 1e20], [2, 5]])),
    "band beside NaN": (lambda a: tf.linalg.band_part(a, -1, 0), LOWER),
    **{
        f"triangular solve beside NaN, {lower=}, {adjoint=}": (
            lambda a, b, lower=lower, adjoint=adjoint: tf.linalg.triangular_solve(a, b, lower, adjoint),
            LOWER if lower else LOWER.T,
            MATRIX,
        )
        for lower in BOTH
        for adjoint in BOTH
    },
    "truncating cast": (truncating, np.array([0.1, -0.1, 1 - 1e-12, 2, 3.4028236e38, -1e39, inf, nan, 0])),
    "ties of a maximum": (lambda x: tf.reduce_max(x, 1), ROWS[1:4]),
    "zeros in a product": (lambda x: tf.reduce_prod(x, 1), np.array([[0.0, 2, 3], [0, 0, 3]])),
    "leaky_relu that is steeper below": (lambda x: tf.nn.leaky_relu(x, 2.0), SPECIAL),
    "kinks": (lambda x: tf.abs(x) + tf.nn.relu(x) + tf.nn.relu6(x) + tf.nn.selu(x), np.array([0.0, 6, -1])),
    "empty batch, flattened": (lambda x: tf.reshape(x, [0, -1]), np.zeros((0, 2, 3))),
    "empty cholesky": (tf.linalg.cholesky, np.zeros((0, 0))),
    "empty mean": (lambda x: tf.reduce_mean(x, 0), np.zeros((0, 2))),
}
# TensorFlow has no gradient for these, or not the true one.
VALUES = {
    **{it.__name__: (it, SPECIAL) for it in [tf.math.is_nan, tf.math.is_inf, tf.math.is_finite]},
    "slogdet": (lambda a: tf.stack(tf.linalg.slogdet(a)), np.array([SINGULAR, LOWER, np.diag([-1e200, 1e200])])),
    "slogdet of no rows": (lambda a: tf.stack(tf.linalg.slogdet(a)), np.zeros((0, 0))),
    "xdivy": (tf.math.xdivy, *PAIRS),
    **{op: (lambda y, dy, op=op: getattr(raw, op)(y=y, dy=dy), *PAIRS) for op in ["SqrtGrad", "RsqrtGrad", "InvGrad"]},
    "SeluGrad": (lambda dy, y: raw.SeluGrad(gradients=dy, outputs=y), *PAIRS),
    **{it.__name__: (it, *PAIRS) for it in [tf.math.floordiv, tf.math.floormod, tf.pow, tf.maximum, tf.minimum]},
    **{it.__name__: (lambda x, it=it: it(x, 1), ROWS) for it in [tf.argmax, tf.argmin, tf.reduce_min]},
    "empty mean of integers": (lambda x: tf.reduce_mean(x, 0), np.zeros((0, 2), np.int32)),
    "truncating cast of an integer": (truncating, np.int64([2**30 - 1])),
    "cross entropy that broadcasts": (
        lambda x, labels: raw.SoftmaxCrossEntropyWithLogits(features=x, labels=labels)[0],
        np.array([[1.0], [2]]),
        np.array([[0, 1.0, 0]]),
    ),
    **{
        f"{op} of shapes that do not fit": (
            lambda x, y, op=op: getattr(raw, op)(x=x, y=y, incompatible_shape_error=False),
            MATRIX,
            MATRIX.T,
        )
        for op in ["Equal", "NotEqual"]
    },
    "gather that ignores points": (
        lambda x, points: raw.GatherNd(params=x + 1, indices=points, bad_indices_policy="IGNORE"),
        MATRIX,
        STRAY_POINTS,
    ),
    "scatter that ignores points": (
        lambda x, points: raw.TensorScatterAdd(tensor=MATRIX, indices=points, updates=x, bad_indices_policy="IGNORE"),
        SPECIAL[1:6],
        STRAY_POINTS,
    ),
}


def written(folder, function, arrays):
    """Writes the graph of `y = function(x0, x1, ...)`. Returns its file, its inputs and its result."""
    with tf.Graph().as_default() as graph:
        inputs = [v1.placeholder(it.dtype, it.shape, f"x{n}") for n, it in enumerate(arrays)]
        y = tf.identity(function(*inputs), "y")
    (folder / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    return folder / "graph.pb", inputs, y


def by_name(arrays):
    return {f"x{n}": it for n, it in enumerate(arrays)}


def assert_close(found, wanted):
    assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
    np.testing.assert_allclose(found, wanted, rtol=1e-13)


@pytest.mark.parametrize("name", DIFFERENTIABLE | VALUES)
def test_an_edge(tmp_path, name):
    function, *arrays = (DIFFERENTIABLE | VALUES)[name]
    file, inputs, y = written(tmp_path, function, arrays)
    sources = inputs if name in DIFFERENTIABLE else []
    with y.graph.as_default():
        value, *gradients = v1.Session().run([y, *tf.gradients(y, sources)], dict(zip(inputs, arrays, strict=True)))
    found = egrad_results(tmp_path, file, by_name(arrays), "--fetch=y", *(f"--grad={it.op.name}" for it in sources))
    assert_close(found.pop("y"), value)
    for ours, theirs in zip(found.values(), gradients, strict=True):
        # TensorFlow makes a NaN of many a zero that egrad keeps exact.
        assert_close(ours[~np.isnan(theirs)], theirs[~np.isnan(theirs)])


@pytest.mark.parametrize(
    ("function", "hessian"),
    [
        (tf.math.multiply_no_nan, [[0, 1], [1, 0]]),
        (lambda x, y: tf.math.multiply_no_nan(y, x), [[0, 1], [1, 0]]),
        (tf.math.xlogy, [[0, 1 / 2], [1 / 2, 0]]),
        (tf.math.xlog1py, [[0, 1 / 3], [1 / 3, 0]]),
        (tf.math.xdivy, [[0, -1 / 4], [-1 / 4, 0]]),
        (lambda x, y: raw.SqrtGrad(y=y, dy=x), [[0, -1 / 8], [-1 / 8, 0]]),
    ],
)
def test_a_zero_that_absorbs_keeps_its_second_derivatives(tmp_path, function, hessian):
    at = [np.array([0.0, 2.0])]
    file, *_ = written(tmp_path, lambda x: function(x[0], x[1]), at)
    assert_close(egrad_results(tmp_path, file, by_name(at), "--hessian=x0")["hessian_y_x0"], np.float64(hessian))


@tf.custom_gradient
def step(x):
    return tf.cast(x > 0, x.dtype), lambda dy: dy


@tf.custom_gradient
def tanh_of_slope_one(x):
    return tf.tanh(x), lambda dy: dy


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (step, "CustomGradient-"),
        (tanh_of_slope_one, "CustomGradient-"),
        (tf.function(step), "CustomGradient-"),
        (overridden({"Relu": "GuidedRelu"}, tf.nn.relu), "GuidedRelu"),
        (overridden({"PartitionedCall": "Mine"}, tf.function(tf.sin)), "Mine"),
        (lambda x: raw.PreventGradient(input=x, message="not today"), "not today"),
    ],
)
def test_a_gradient_that_is_not_in_the_file_is_refused(tmp_path, function, cause):
    x, weight = arrays = [np.array([-1.0, 2.0]), np.array(3.0)]
    file, inputs, y = written(tmp_path, lambda x, weight: weight * function(x), arrays)
    wanted = v1.Session(graph=y.graph).run(y, {inputs[0]: x, inputs[1]: weight})
    # The value needs no such gradient, and nor does a derivative that does not pass through it.
    found = egrad_results(tmp_path, file, by_name(arrays), "--grad=x1")
    assert_close(found["y"], wanted)
    assert_close(found["dy_dx1"], wanted.sum() / weight)
    assert cause in run("egrad", "run", file, "--at", tmp_path / "inputs.npz", "--grad=x0", status=1)

    session = session_on(parse_text(run("egrad", "show", file, "--stage=traced", "--format=pbtxt")))
    assert_close(session.run("y:0", {"x0:0": x, "x1:0": weight}), wanted)
    with session.graph.as_default(), pytest.raises(LookupError):
        tf.gradients(*map(session.graph.get_tensor_by_name, ["y:0", "x0:0"]))


def test_an_export_that_tensorflow_has_extended_has_the_new_results(tmp_path):
    source = "y = 2 x; unused = y + 1"
    graph = session_on(parse_text(run("egrad", "show", source, "--fetch=y", "--stage=traced", "--format=pbtxt"))).graph

    def results():
        (tmp_path / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
        return egrad_results(tmp_path, tmp_path / "graph.pb", {"x": np.array(3.0)})

    assert results() == {"y": 6}
    with graph.as_default():
        tf.square(graph.get_tensor_by_name("y:0"), "loss")
    assert results() == {"loss": 36}


def test_a_custom_gradient_neither_adds_nor_hides_a_result(tmp_path):
    function = tf.function(lambda x: (x, tf.tanh(x))).get_concrete_function(tf.TensorSpec([], tf.float64, "x"))
    (tmp_path / "graph.pb").write_bytes(function.graph.as_graph_def().SerializeToString())
    found = egrad_results(tmp_path, tmp_path / "graph.pb", {"x": np.array(0.5)})
    assert list(found) == [it.op.name for it in function.outputs]
