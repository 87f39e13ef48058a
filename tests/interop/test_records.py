"""TensorFlow reads the records that we write, and we read its."""

import numpy as np
import pytest
import tensorflow as tf

from support import run

COMPRESSIONS = {"none": "", "gzip": "GZIP", "zlib": "ZLIB"}


def examples():
    random = np.random.default_rng(0)
    for count in range(40):
        example = tf.train.Example()
        features = example.features.feature
        features["integers"].int64_list.value.extend([-(2**63), 2**63 - 1, *random.integers(-300, 300, count)])
        features["floats"].float_list.value.extend([np.inf, -0.0, 1e-45, *random.normal(size=count)])
        features["größe/bytes"].bytes_list.value.extend([b"", random.bytes(count**3)])
        features["empty"].float_list.SetInParent()
        yield example
    yield tf.train.Example(features={})


@pytest.mark.parametrize(("theirs", "ours"), [("none", "gzip"), ("gzip", "zlib"), ("zlib", "none")])
def test_examples_survive_both_directions(tmp_path, theirs, ours):
    with tf.io.TFRecordWriter(str(tmp_path / "theirs"), COMPRESSIONS[theirs]) as writer:
        for example in examples():
            writer.write(example.SerializeToString())
    described = run("egrad", "records", tmp_path / "theirs").decode()
    assert described.startswith("41 records")
    assert "bytes  2 values of 0 to 59319 bytes, in 40 records" in described

    run("copy_records", tmp_path / "theirs", tmp_path / "ours", ours)
    records = tf.data.TFRecordDataset(str(tmp_path / "ours"), COMPRESSIONS[ours]).as_numpy_iterator()
    assert [tf.train.Example.FromString(record) for record in records] == list(examples())


def test_tensorflow_parses_the_classifiers_data(tmp_path):
    run("classifier", tmp_path)
    records = next(iter(tf.data.TFRecordDataset(str(tmp_path / "strokes.tfrecord"), "GZIP").batch(5000)))
    features = {"picture": tf.io.FixedLenFeature([], tf.string), "label": tf.io.FixedLenFeature([], tf.int64)}
    parsed = tf.io.parse_example(records, features)
    assert parsed["label"].numpy().tolist() == [0, 1, 2, 3] * 500
    assert tf.io.decode_raw(parsed["picture"], tf.uint8).shape == (2000, 64)
