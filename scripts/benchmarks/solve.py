"""Compares the time to an answer of `solve`, without options, with that of hypre and GAMG, tuned for each system."""

import sys
from pathlib import Path
from statistics import geometric_mean, median

from .common import PEERS, SCALE, Bench, Json, figure, header, output_of, row, speedup, spread
from .peers import HUGE_PAGES, built, mpirun, pairs_of
from .processes import peak_megabytes

BOOMERAMG = {
    "coarsen_type": "HMIS",
    "interp_type": "ext+i",
    "P_max": "4",
    "relax_type_down": "l1-Gauss-Seidel",
    "relax_type_up": "backward-l1-Gauss-Seidel",
    "no_CF": "true",
}
HYPRE = ["-pc_type", "hypre", *(word for name, value in BOOMERAMG.items() for word in (f"-pc_hypre_boomeramg_{name}", value))]
SETTINGS = {"hypre": HYPRE, "hypre, aggressive": [*HYPRE, "-pc_hypre_boomeramg_agg_nl", "1"], "GAMG": ["-pc_type", "gamg"]}
# For each system, the settings that come within a factor of two of the best, and the options that all of them need.
SYSTEMS = {
    "poisson": (["hypre, aggressive"], []),
    "jumps": (["hypre", "hypre, aggressive"], []),
    "anisotropic": (["hypre", "hypre, aggressive"], []),
    "mesh": (["hypre, aggressive", "GAMG"], []),
    "elasticity": (["hypre, aggressive", "GAMG"], ["-elasticity", "-rigid"]),
    "convection": (["hypre", "hypre, aggressive"], ["-ksp_type", "bcgs"]),
}
MANY_RANKS = 64

RENUMBER = """
import sys, numpy, scipy.io, scipy.sparse.csgraph
a = scipy.io.mmread(sys.argv[1] + ".mtx").tocsr()
order = scipy.sparse.csgraph.reverse_cuthill_mckee(a, symmetric_mode=True)
scipy.io.mmwrite(sys.argv[2] + ".mtx", a[order][:, order], symmetry="symmetric")
numpy.savetxt(sys.argv[2] + ".rhs", numpy.loadtxt(sys.argv[1] + ".rhs")[order], "%.17g")
"""


def generated(bench: Bench, kind: str, scale: float) -> Path:
    stem = bench.scratch / f"{kind}-{round(1000 * scale)}"
    output_of(sys.executable, PEERS / "gen_systems.py", kind, stem, "--scale", scale)
    return stem


def job_for(stem: Path, ranks: int = 2) -> list[object]:
    nodes = stem.with_suffix(".xyz")
    files = ["--matrix", stem.with_suffix(".mtx"), "--rhs", stem.with_suffix(".rhs")]
    return ["solve", *files, *(["--coordinates", nodes] if nodes.exists() else []), "--ranks", ranks]


def seconds(result: Json) -> float:
    return float(result["setup_seconds"] + result["solve_seconds"])


def compare(bench: Bench, kind: str, stem: Path) -> tuple[float, int]:
    """Prints a system's row, and returns the speed-up and NEWT's iterations."""
    names, needed = SYSTEMS[kind]
    solver = [*HUGE_PAGES, *mpirun("shm"), built(bench, "solve_petsc"), stem.with_suffix(".petsc"), *needed]
    best = min(names, key=lambda name: float(pairs_of(*solver, *SETTINGS[name])["total_s"]))
    runs = [(bench.run(*job_for(stem))["result"], pairs_of(*solver, *SETTINGS[best])) for _ in range(bench.repeats)]
    result, printed = runs[0]
    if not result["converged"] or float(printed["rel_residual"]) > 2e-8:
        raise SystemExit(f"{kind} was not solved: {result} and {printed}")
    ours, theirs = [seconds(run) for run, _ in runs], [float(run["total_s"]) for _, run in runs]
    memory = [peak_megabytes(*bench.words(*job_for(stem))), float(printed["rss_mib"]) * 2**20 / 1e6]
    row(f"`{kind}`", spread(ours), figure(memory[0]), best, spread(theirs), figure(memory[1]), speedup(ours, theirs))
    return median(theirs) / median(ours), result["iterations"]


def against_itself(bench: Bench, mesh: Path) -> None:
    header("Work", "Seconds", "Compared with", "Its seconds", "Ratio")
    side, banded = round(200 * SCALE ** (1 / 3)), mesh.with_name("banded")
    output_of(sys.executable, "-c", RENUMBER, mesh, banded)
    cube = ["--laplace", side, "--ranks", 2]
    runs = [[bench.run(*job)["result"] for job in (["solve", *cube], ["cg", *cube])] for _ in range(bench.repeats)]
    ours, theirs = [seconds(run) for run, _ in runs], [run["iterations"] * run["ms_per_iteration"] / 1e3 for _, run in runs]
    row(f"`solve --laplace {side}`", spread(ours), "The iterations of `cg`", spread(theirs), f"{speedup(ours, theirs)} times as fast")
    runs = [[bench.run(*job_for(stem))["result"] for stem in (mesh, banded)] for _ in range(bench.repeats)]
    ours, theirs = ([seconds(pair[index]) for pair in runs] for index in (0, 1))
    row("`mesh`, numbered at random", spread(ours), "The same in a band", spread(theirs), f"{speedup(theirs, ours)} times as long")


def answers(bench: Bench) -> None:
    header("System", "NEWT, s", "NEWT, MB", "Best peer", "Peer, s", "Peer, MB", "Speed-up")
    stems = {kind: generated(bench, kind, SCALE) for kind in SYSTEMS}
    found = {kind: compare(bench, kind, stem) for kind, stem in stems.items()}
    row("Geometric mean", *[""] * 5, figure(geometric_mean(ratio for ratio, _ in found.values())))
    against_itself(bench, stems["mesh"])
    header("Iterations", "A tenth of the unknowns", "All unknowns", f"All, on {MANY_RANKS} ranks")
    for kind, stem in stems.items():
        small, many = job_for(generated(bench, kind, SCALE / 10)), job_for(stem, MANY_RANKS)
        counts = [bench.run(*small)["result"]["iterations"], found[kind][1], bench.run(*many)["result"]["iterations"]]
        row(f"`{kind}`", *map(str, counts))
