"""TensorBoard's own reader, as its server uses it, on the logs of the examples and the command."""

import fcntl
import io
import os
import resource
import signal
import subprocess
import time
import wave

import numpy as np
import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

from support import executable, parse_text, run, session_on


def read(logdir):
    log = EventAccumulator(str(logdir), size_guidance={"tensors": 0})
    log.Reload()
    return log


def series(log, plugin, tag):
    """The values by step. A dashboard shows only the tags of its plugin."""
    assert tag in log.PluginTagToContent(plugin)
    return {event.step: tf.make_ndarray(event.tensor_proto) for event in log.Tensors(tag)}


def ripples(step):
    across = np.arange(-1, 1, 1 / 32)
    radius = (step + 1) * np.hypot(across[:, None], across)
    return np.cos(2 * np.pi * radius) / (1 + radius)


@pytest.fixture(scope="module")
def logdir(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs") / "new"
    assert run("tensorboard", folder).split() == [b"0", b"2", b"4"]
    return folder


def test_the_curves_and_the_graph(logdir):
    log = read(logdir)
    assert series(log, "scalars", "X_SCALAR") == {0: 0, 1: 1, 2: 2}
    assert series(log, "scalars", "Y_SCALAR") == {0: 0, 1: 2, 2: 4}
    nodes = {node.name: node for node in log.Graph().node}
    assert nodes["NS_X_INCREMENTER/X_INCREMENTER"].op == "Assign"
    assert nodes["Merge/MergeSummary"].input == ["X_SCALAR", "Y_SCALAR"]
    assert len(nodes["Y"].attr["_output_shapes"].list.shape) == 1


def test_the_histogram(logdir):
    for step, buckets in series(read(logdir), "histograms", "waves/heights").items():
        counts, edges = np.histogram(ripples(step), 30)
        np.testing.assert_allclose(buckets, np.stack([edges[:-1], edges[1:], counts], 1), atol=1e-6)
    assert step == 2


def test_the_image(logdir):
    width, height, png = series(read(logdir), "images", "waves/ripples")[2]
    assert (width, height) == (b"64", b"64")
    np.testing.assert_allclose(tf.io.decode_png(png)[..., 0], (ripples(2) + 1) / 2 * 255, atol=0.501)


def test_the_sound(logdir):
    [wav] = series(read(logdir), "audio", "waves/tone")[1]
    with wave.open(io.BytesIO(wav)) as sound:
        assert (sound.getframerate(), sound.getnchannels()) == (8000, 1)
        samples = np.frombuffer(sound.readframes(10**6), np.int16)
    np.testing.assert_allclose(samples, 16384 * np.sin(2 * np.pi * 440 * np.arange(4000) / 8000), atol=0.51)


def test_the_text(logdir):
    assert series(read(logdir), "text", "waves/about")[0].item().startswith(b"The **ripples** are `cos(")


@pytest.mark.parametrize(
    ("file", "tags"),
    [
        ("graph_output.dat", ["X_SCALAR", "Y_SCALAR"]),
        ("waves.pbtxt", ["waves/heights", "waves/ripples/image", "waves/tone/audio", "waves/about"]),
    ],
)
def test_tensorflow_runs_the_exported_summaries(logdir, file, tags):
    session = session_on(parse_text((logdir / file).read_text()))
    session.run("init")
    summary = tf.compat.v1.Summary.FromString(session.run("Merge/MergeSummary:0"))
    assert [value.tag for value in summary.value] == tags


def test_show_logs_both_stages(tmp_path):
    run("egrad", "show", "3x^3 - 2x^2 + x", "--grad", "x", "--logdir", tmp_path)
    traced, optimized = (read(tmp_path / stage).Graph() for stage in ("traced", "optimized"))
    assert len(optimized.node) < len(traced.node)
    for graph in (traced, optimized):
        assert session_on(parse_text(str(graph))).run("dy_dx:0", {"x:0": 2.0}) == 29


def test_the_classifiers_loss_can_be_watched_and_outlasts_a_kill(tmp_path):
    def losses():
        log = read(tmp_path)
        return series(log, "scalars", "loss") if "loss" in log.Tags()["tensors"] else {}

    # With its output full, it stops at its last print, before it flushes or drops the writer.
    unread, output = os.pipe()
    os.write(output, bytes(fcntl.fcntl(output, fcntl.F_GETPIPE_SZ)))
    with subprocess.Popen([executable("classifier"), tmp_path], stdout=output) as training:
        deadline = time.monotonic() + 120
        while len(losses()) < 400 and time.monotonic() < deadline:
            time.sleep(0.1)
        training.kill()
    os.close(unread)
    os.close(output)
    assert training.returncode == -signal.SIGKILL
    assert list(losses()) == list(range(400))
    assert losses()[399] < losses()[0] / 10


def test_a_full_disk_is_reported_and_leaves_whole_events(tmp_path):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    done = subprocess.run([executable("tensorboard"), tmp_path], preexec_fn=limit_files, capture_output=True, text=True)
    [events] = tmp_path.glob("events.*")
    assert done.returncode == 1
    assert f"cannot write {events}: File too large" in done.stderr
    run("egrad", "records", events)
    assert list(series(read(tmp_path), "scalars", "Y_SCALAR")) == [0, 1, 2]
