"""Compares k-medoids with the kmedoids package, C with MPI, and R's clara. The times include reading the input."""

import json
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from .common import PEERS, SCALE, Bench, figure, header, output_of, row, speedup, spread
from .peers import built, mpirun, printed_pairs
from .processes import peak_megabytes, timed

SAMPLES, SAMPLE_SIZE = 24, 240

# The peers' own script and generator handle only two dimensions. Like that script, this passes the matrix by columns.
FASTERPAM = """
import sys, kmedoids, numpy, scipy.spatial.distance as distance
points = numpy.fromfile(sys.argv[1], "<f8").reshape(-1, int(sys.argv[2]))
found = kmedoids.fasterpam(distance.cdist(points, points).T, numpy.arange(int(sys.argv[3])), n_cpu=1)
print(f"loss={found.loss}")
"""
BLOBS = """
import sys, numpy
stem, (count, blobs, dimensions, sigma) = sys.argv[1], map(int, sys.argv[2:])
random = numpy.random.default_rng(1)
centres = random.uniform(0, 1000, (blobs, dimensions))
points = (centres[random.integers(blobs, size=count)] + random.normal(0, sigma, (count, dimensions))).round(6)
points.astype("<f8").tofile(stem + ".f64")
numpy.savetxt(stem + ".csv", points, "%.6f", ",")
"""
# The peers' R script reads its input three times, which would count against it here.
CLARA = """
given <- commandArgs(TRUE); number <- as.integer(given[-1]); set.seed(1)
x <- as.matrix(read.csv(given[1], header = FALSE, colClasses = "numeric"))
fit <- cluster::clara(x, number[1], samples = number[2], sampsize = number[3],
                      rngR = TRUE, pamLike = TRUE, keep.data = FALSE)
cat(sprintf("loss=%.2f", fit$objective * nrow(x)))
"""


@dataclass(frozen=True)
class Command:
    """A process to measure, and how to find the loss in what it prints."""

    words: Sequence[object]
    loss: Callable[[str], float] = lambda printed: float(printed_pairs(printed)["loss"])


@dataclass(frozen=True)
class Blobs:
    """An input of k Gaussian blobs, as STEM.csv for NEWT and R, and as STEM.f64 for the others."""

    stem: Path
    k: int
    dimensions: int


def blobs(bench: Bench, count: int, k: int, dimensions: int = 2, sigma: int = 20) -> Blobs:
    stem, count = bench.scratch / f"blobs-{count}-{dimensions}-{sigma}", round(count * SCALE)
    if dimensions == 2:
        output_of(sys.executable, PEERS / "gen_blobs.py", count, k, stem, "--sigma", sigma, "--csv")
    else:
        output_of(sys.executable, "-c", BLOBS, stem, count, k, dimensions, sigma)
    return Blobs(stem, k, dimensions)


def newt(bench: Bench, program: str, data: Blobs, *options: object) -> Command:
    words = bench.words(program, "--input", f"{data.stem}.csv", "--k", data.k, *options, "--ranks", 2)
    return Command(words, lambda printed: float(json.loads(printed)["result"]["loss"]))


def fasterpam(data: Blobs) -> Command:
    return Command([sys.executable, "-c", FASTERPAM, f"{data.stem}.f64", data.dimensions, data.k])


def run_timed(command: Command) -> tuple[float, float]:
    """The seconds and the loss of one run."""
    seconds, printed = timed(*command.words)
    return seconds, command.loss(printed)


def compare(bench: Bench, work: str, ours: Command, name: str, theirs: Command, same_input: bool = True) -> None:
    runs = [(*run_timed(ours), *run_timed(theirs)) for _ in range(bench.repeats)]
    our_seconds, our_losses, their_seconds, their_losses = zip(*runs, strict=True)
    row(
        work,
        spread(our_seconds),
        figure(peak_megabytes(*ours.words)),
        name,
        spread(their_seconds),
        figure(peak_megabytes(*theirs.words)),
        speedup(our_seconds, their_seconds),
        f"{median(our_losses) / median(their_losses):.5f}" if same_input else "",
    )


def medoids(bench: Bench) -> None:
    header("Work", "NEWT, s", "NEWT, MB", "Peer", "Peer, s", "Peer, MB", "Speed-up", "NEWT's loss / peer's")
    small = blobs(bench, 20_000, 32)
    for work, data in [
        ("Swap, 20,000 points, k = 32", small),
        ("The same in 32 dimensions, separate blobs", blobs(bench, 20_000, 32, dimensions=32)),
        ("The same, overlapping blobs", blobs(bench, 20_000, 32, dimensions=32, sigma=400)),
    ]:
        compare(bench, work, newt(bench, "pam", data), "FasterPAM", fasterpam(data))

    large = newt(bench, "pam", blobs(bench, 250_000, 64))
    compare(bench, "Swap, 250,000 points, k = 64", large, "FasterPAM on 20,000", fasterpam(small), same_input=False)

    data = blobs(bench, 80_000, 32)
    in_c = Command([*mpirun("shm"), built(bench, "kmedoids_mpi"), "simd", f"{data.stem}.f64", data.k, 1])
    ours = newt(bench, "pam", data, "--method", "alternating", "--init", "first")
    compare(bench, "Alternating, 80,000 points, k = 32", ours, "C with MPI", in_c)

    data = blobs(bench, 4_000_000, 16)
    script = bench.scratch / "clara.R"
    script.write_text(CLARA)
    in_r = Command(["Rscript", script, f"{data.stem}.csv", data.k, SAMPLES, SAMPLE_SIZE])
    ours = newt(bench, "clara", data, "--samples", SAMPLES, "--sample-size", SAMPLE_SIZE)
    compare(bench, "CLARA, 4 million points, k = 16", ours, "R's `clara`", in_r)
