"""Compares the conjugate gradient solver with PETSc and plain C, and its matrix reader with SciPy."""

import json
import math
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median

from .common import PEERS, SCALE, Bench, figure, header, output_of, row, speedup, spread
from .peers import HUGE_PAGES, built, mpirun, pairs_of, read_bandwidth
from .processes import peak_megabytes, seconds_of, timed

ITERATIONS, FINE_ITERATIONS = 30, 1000
# The sizes at which `generate matrix` makes 20 million entries, and a file of 1 GB.
IRREGULAR_ROWS, GIGABYTE_ROWS = 2_600_000, 10_000_000
# A solve reads x, r, p and Ap in every iteration, and the diagonal for Jacobi. A stencil can do without Ap.
VECTOR_BYTES, STENCIL_BYTES, JACOBI_BYTES, VALUE_BYTES, INDEX_BYTES = 32, 24, 8, 8, 2
NATURAL = ["-ksp_norm_type", "natural"]

TO_PETSC = """
import sys, numpy, scipy.io
a = scipy.io.mmread(sys.argv[1]).tocsr()
a.sort_indices()
with open(sys.argv[2], "wb") as out:
    for part in [[1211216, *a.shape, a.nnz], numpy.diff(a.indptr), a.indices]:
        out.write(numpy.asarray(part, ">i4").tobytes())
    out.write(a.data.astype(">f8").tobytes())
print(a.shape[0], a.nnz)
"""
MMREAD = """
import sys, time, scipy.io, scipy.sparse
start = time.perf_counter()
a = scipy.io.mmread(sys.argv[1]).tocsr()
print(time.perf_counter() - start, a.shape[0])
"""

Words = Sequence[object]
Settings = Mapping[str, Words]


def compare(
    bench: Bench, work: str, job: Words, peers: Mapping[str, Settings], min_bytes: float | None, within: float = 1e-4
) -> None:
    """Runs each peer with the settings that a first trial finds fastest."""
    fastest = {
        peer: min(settings.items(), key=lambda item: float(pairs_of(*item[1])["ms_per_iter"]))
        for peer, settings in peers.items()
    }
    job, ours, bounds = ["cg", *job, "--ranks", 2], [], []
    theirs: dict[str, list[float]] = {peer: [] for peer in peers}
    for _ in range(bench.repeats):
        result = bench.run(*job)["result"]
        ours.append(result["ms_per_iteration"])
        for peer, (_, command) in fastest.items():
            printed = pairs_of(*command)
            if abs(math.log(float(printed["rel_residual"]) / result["relative_residual"])) > within:
                raise SystemExit(f"the residuals of {work} differ: {printed} and {result}")
            theirs[peer].append(float(printed["ms_per_iter"]))
        if min_bytes:
            bounds.append(1e3 * min_bytes / read_bandwidth(bench))
    mine = [work, spread(ours), figure(median(bounds)) if bounds else "", figure(peak_megabytes(*bench.words(*job)))]
    for peer, (settings, _) in fastest.items():
        row(*mine, f"{peer}, {settings}", spread(theirs[peer]), speedup(ours, theirs[peer]))
        mine = [""] * len(mine)


def either_page_size(command: Words) -> Settings:
    return {"small pages": command, "huge pages": [*HUGE_PAGES, *command]}


def laplace(bench: Bench, side: int) -> None:
    job, rows = ["--laplace", side, "--iterations", ITERATIONS, "--preconditioner", "none"], side**3
    size, in_c = [side, ITERATIONS, 1], [*mpirun("shm"), built(bench, "cg_mpi")]
    stored = {
        "PETSc": either_page_size([*mpirun("shm"), built(bench, "cg_petsc"), *size, *NATURAL]),
        "C with MPI": either_page_size([*in_c, "csr", *size]),
    }
    # Three of a row's seven values mirror those of earlier rows.
    compare(bench, f"Stored, {side} cubed", [*job, "--assembled"], stored, rows * (VECTOR_BYTES + 4 * VALUE_BYTES))
    matrix_free = {"C with MPI": either_page_size([*in_c, "stencil", *size])}
    compare(bench, f"Matrix-free, {side} cubed", job, matrix_free, rows * STENCIL_BYTES)


def generated(bench: Bench, rows: int) -> Path:
    output = bench.scratch / f"matrix-{rows}"
    bench.run("generate", "matrix", "--count", round(rows * SCALE), "--ranks", 1, "--output", output)
    return (output / "part-00000").rename(output / "a.mtx")


def for_petsc(bench: Bench, matrix: Path, iterations: int) -> tuple[Words, int, int]:
    """Returns mpirun's arguments for a solve with the Jacobi preconditioner, and the matrix's rows and entries."""
    solver, converted = bench.scratch / "cg_file", bench.scratch / f"{matrix.stem}.petsc"
    flags = output_of("pkg-config", "--cflags", "--libs", "petsc").split()
    output_of("mpicc", "-O3", "-march=native", Path(__file__).with_name("cg_file.c"), "-o", solver, *flags)
    rows, entries = map(int, output_of(sys.executable, "-c", TO_PETSC, matrix, converted).split())
    return [solver, converted, iterations, "-pc_type", "jacobi", *NATURAL], rows, entries


def irregular(bench: Bench) -> None:
    matrix = generated(bench, IRREGULAR_ROWS)
    solve, rows, entries = for_petsc(bench, matrix, ITERATIONS)
    command = [*HUGE_PAGES, *mpirun("shm"), *solve]
    settings = {"whole": command, "half stored": [*command, "-mat_type", "sbaij", "-mat_ignore_lower_triangular"]}
    min_bytes = rows * (VECTOR_BYTES + JACOBI_BYTES) + entries * (VALUE_BYTES + INDEX_BYTES)
    work = f"Irregular, {entries / 1e6:.0f} million entries, Jacobi"
    compare(bench, work, ["--matrix", matrix, "--iterations", ITERATIONS], {"PETSc": settings}, min_bytes)


def fine_grained(bench: Bench) -> None:
    matrix = PEERS.parent / "data" / "matrices" / "bcsstk13.mtx"
    command = [*mpirun("tcp"), *for_petsc(bench, matrix, FINE_ITERATIONS)[0]]
    # PETSc's pipelined CG breaks down on this matrix.
    settings = {"two reductions": command, "one reduction": [*command, "-ksp_cg_single_reduction"]}
    job = ["--matrix", matrix, "--iterations", FINE_ITERATIONS, "--containers", 2, "--shared-memory=false"]
    # The matrix is so ill-conditioned that rounding moves the residual by a factor.
    compare(bench, "bcsstk13, Jacobi, over TCP", job, {"PETSc": settings}, None, within=math.log(5))


def iterations(bench: Bench) -> None:
    header("Work", "NEWT, ms", "Memory's limit, ms", "NEWT, MB", "Peer", "Peer, ms", "Speed-up")
    laplace(bench, round(190 * SCALE ** (1 / 3)))
    laplace(bench, 100)
    irregular(bench)
    fine_grained(bench)


def reading(bench: Bench) -> None:
    matrix = generated(bench, GIGABYTE_ROWS)
    job = bench.words("cg", "--matrix", matrix, "--iterations", 0, "--ranks", 2)
    scipy = [sys.executable, "-c", MMREAD, matrix]
    reads, wholes, theirs, bare = [], [], [], []
    for _ in range(bench.repeats):
        (seconds, printed), (their_seconds, rows) = timed(*job), output_of(*scipy).split()
        result = json.loads(printed)["result"]
        if result["unknowns"] != int(rows):
            raise SystemExit(f"the sizes differ: {result} and {rows}")
        reads.append(result["read_seconds"])
        wholes.append(seconds)
        theirs.append(float(their_seconds))
        bare.append(seconds_of("wc", "-l", matrix))
    header(f"A file of {matrix.stat().st_size / 1e6:.0f} MB", "Seconds", "MB", "Speed-up")
    row("SciPy's `mmread` and `tocsr`", spread(theirs), figure(peak_megabytes(*scipy)), "")
    row("NEWT, to compressed rows", spread(reads), "", speedup(reads, theirs))
    row("NEWT's whole process, ready to iterate", spread(wholes), figure(peak_megabytes(*job)), speedup(wholes, theirs))
    row("`wc -l`", spread(bare), "", "")
