"""Two TensorFlow workers train with an exported graph, and get the result of one process."""

import subprocess
import sys

import numpy as np

from support import ROOT, run

# The workers listen on every interface, so they get a network namespace that has only loopback.
TWO_WORKERS = """
    set -e
    ip link set lo up
    "$@" --index 0 & first=$!
    "$@" --index 1
    wait $first
"""


def test_two_workers_get_the_result_of_one_process(tmp_path):
    run("distributed", tmp_path)
    isolated = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "sh", "-c", TWO_WORKERS, "sh"]
    worker = [
        sys.executable,
        ROOT / "examples/distributed/train.py",
        tmp_path,
        "--workers=127.0.0.1:2001,127.0.0.1:2002",
    ]
    subprocess.run(isolated + worker, check=True, timeout=300)

    wanted, start = np.load(tmp_path / "one_process.npz"), np.load(tmp_path / "start.npz")
    assert not np.allclose(wanted["hidden"], start["hidden"])
    for index in (0, 1):
        found = np.load(tmp_path / f"worker_{index}.npz")
        for name in wanted:
            np.testing.assert_allclose(found[name], wanted[name], rtol=1e-10, atol=1e-12)
