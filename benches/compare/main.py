"""Times egrad beside its peers, after checking that their results agree, and prints the ratios."""

import argparse
import json
import multiprocessing
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from statistics import median

import numpy as np

import report
from peers import PEERS, measure
from report import COMPILERS, Ours, Row
from workloads import LARGE, OTHERS, SMALL, Array, Workload

SECONDS = 0.15
# What the caches are outgrown by, for the test of ten times the work.
OUT_OF_CACHE_BYTES = 96 << 20


@cache
def timer() -> str:
    build = ["cargo", "build", "--release", "--bench", "timer", "--message-format=json"]
    messages = subprocess.run(build, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    return str(
        next(it["executable"] for it in map(json.loads, messages) if it.get("target", {}).get("name") == "timer")
    )


def time_egrad(workload: Workload, folder: Path) -> Ours:
    arguments = [workload.formula, folder / "inputs.npz", folder / "results.npz", SECONDS, *workload.variables]
    return Ours(**json.loads(subprocess.check_output([timer(), *map(str, arguments)])))


def save_inputs(workload: Workload, folder: Path) -> None:
    np.savez(folder / "inputs.npz", allow_pickle=False, **workload.arrays())


def check(workload: Workload, peer: str, theirs: Sequence[Array], folder: Path) -> None:
    """Peers add up in the inputs' own precision, so that bounds the agreement."""
    tolerance = 1e-3 if workload.dtype == "float32" else 1e-9
    for (name, ours), wanted in zip(np.load(folder / "results.npz").items(), theirs, strict=True):
        if ours.shape != wanted.shape or not np.abs(ours - wanted).max() <= tolerance * np.abs(wanted).max():
            sys.exit(f"{workload.name}: {name} is not that of {peer}")


def compare(workload: Workload, rounds: int, processes: dict[str, ProcessPoolExecutor], folder: Path) -> Row:
    """A machine's speed drifts, so all take turns several times."""
    print(f"timing {workload.name}", file=sys.stderr)
    has_hand = workload in LARGE and workload.name != "mlp"
    peers = [*COMPILERS] + ["CasADi"] * (workload in SMALL) + ["by hand"] * has_hand
    save_inputs(workload, folder)
    ours, theirs = [], []
    for _ in range(rounds):
        ours.append(time_egrad(workload, folder))
        theirs.append({peer: processes[peer].submit(measure, peer, workload, SECONDS).result() for peer in peers})
        for peer, timing in theirs[-1].items():
            check(workload, peer, timing.results, folder)
    calls = {peer: median(timings[peer].call for timings in theirs) for peer in peers}
    return Row(workload.name, Ours.median(ours), calls, theirs[0]["JAX"].compile)


def scale(workload: Workload, folder: Path) -> tuple[Ours, Ours]:
    """At a size whose inputs, or whose pairs, are out of cache; and with ten times that work."""
    size = sum(array.nbytes for array in workload.arrays().values())
    work = -(-OUT_OF_CACHE_BYTES // size) if workload.order == 1 else 10

    def at(work: int) -> Ours:
        save_inputs(workload.scaled(work), folder)
        return Ours.median([time_egrad(workload, folder) for _ in range(3)])

    return at(work), at(10 * work)


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/compare/run", description=__doc__)
    parser.add_argument("names", nargs="*", help="the workloads to time; all, and how they scale, unless told")
    parser.add_argument("--chart", type=Path, help="draw the ratios into this SVG file")
    parser.add_argument("--rounds", type=int, default=5, help="how many turns each takes")
    options = parser.parse_args()
    if unknown := set(options.names) - {workload.name for workload in SMALL + LARGE + OTHERS}:
        parser.error(f"there is no workload {', '.join(sorted(unknown))}")

    processes = {peer: ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) for peer in PEERS}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        small, large, others = (
            [
                compare(it, options.rounds, processes, folder)
                for it in group
                if it.name in options.names or not options.names
            ]
            for group in (SMALL, LARGE, OTHERS)
        )
        report.tables(small, large, others)
        if options.chart:
            report.chart(large + others, options.chart)
        if not options.names:
            report.scaling({it.name: scale(it, folder) for it in LARGE if it.name != "mlp"})


if __name__ == "__main__":
    main()
