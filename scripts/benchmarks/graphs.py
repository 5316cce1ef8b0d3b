"""Compares the graph programs with NetworKit and GraphFrames, and measures how they grow on three shapes of graph."""

import json
import os
import sys
from pathlib import Path
from statistics import median

from .common import PEERS, SCALE, Bench, figure, header, output_of, ratio, row, speedup, spread
from .peers import pairs_of
from .processes import peak_megabytes, timed

EDGES = round(16_000_000 * SCALE)
GRAPHFRAMES = "0.11.0"


def made(bench: Bench, shape: str, edges: int) -> tuple[Path, int]:
    """A file with a graph of this shape, and the vertex that searches start from."""
    parts, path = bench.scratch / f"rmat-{edges}", bench.scratch / f"{shape}.tsv"
    if "rmat" in shape and not parts.exists():
        bench.run("generate", "graph", "--count", edges, "--vertices", edges * 2**20 // 16_000_000, "--output", parts)
    return path, int(output_of(sys.executable, Path(__file__).with_name("graph_files.py"), shape, edges, parts, path))


def programs(source: int) -> dict[str, list[object]]:
    searches: dict[str, list[object]] = {name: [name, "--source", source] for name in ("bfs", "sssp")}
    return searches | {"wcc": ["wcc"], "cdlp": ["cdlp"], "lcc": ["lcc"], "pagerank": ["pagerank", "--iterations", 20]}


def graphframes(bench: Bench, edges: Path) -> dict[str, str]:
    environment, jars = bench.scratch / "spark", bench.scratch / "jars"
    output_of(sys.executable, "-m", "venv", environment)
    output_of(environment / "bin/pip", "install", "pyspark==3.5.*", f"graphframes-py=={GRAPHFRAMES}", "numpy", "typing-extensions")
    for name in ("graphframes-spark3_2.12", "graphframes-graphx-spark3_2.12"):
        output_of("mvn", "-B", "dependency:copy", f"-Dartifact=io.graphframes:{name}:{GRAPHFRAMES}", f"-DoutputDirectory={jars}")
    os.environ.update(PYSPARK_PYTHON=str(environment / "bin/python"), SPARK_LOCAL_IP="127.0.0.1")
    return pairs_of(environment / "bin/python", PEERS / "graphs_graphframes.py", edges, jars)


def vertex_program(bench: Bench, inputs: dict[str, Path], source: int) -> None:
    header("Shortest paths, `compute_seconds`", "`sssp`", "The vertex program", "Ratio")
    for title, edges in inputs.items():
        options = ["--input", edges, "--undirected", "--source", source, "--ranks", 2, "--json"]
        commands = [[bench.newt, "run", "sssp"], [bench.newt.with_name("shortest-paths"), "run"]]
        rounds = [[json.loads(output_of(*command, *options)) for command in commands] for _ in range(bench.repeats)]
        built_in, own = ([runs[at]["result"]["compute_seconds"] for runs in rounds] for at in (0, 1))
        row(title, spread(built_in), spread(own), ratio(own, built_in))


def peers(bench: Bench) -> None:
    edges, source = made(bench, "rmat", EDGES)
    output = ["--output", bench.scratch / "out", "--overwrite"]
    commands = {
        name: bench.words(*words, "--input", edges, "--undirected", "--ranks", 2, *output)
        for name, words in programs(source).items()
    }
    ours: dict[str, list[tuple[float, str]]] = {name: [] for name in commands}
    theirs, spark = [], graphframes(bench, edges)
    for _ in range(bench.repeats):
        theirs.append(pairs_of(sys.executable, PEERS / "graphs_networkit.py", edges, source))
        for name, command in commands.items():
            ours[name].append(timed(*command))
    results = {name: [json.loads(printed)["result"] for _, printed in runs] for name, runs in ours.items()}
    header("Program", "`read_seconds`", "`compute_seconds`", "NetworKit", "Speed-up", "Peak MB")
    for name, command in commands.items():
        read, compute = ([result[field] for result in results[name]] for field in ("read_seconds", "compute_seconds"))
        field = f"{name.replace('pagerank', 'pagerank20')}_s"
        peer = [float(run[field]) for run in theirs if field in run]
        compared = [spread(peer), speedup(compute, peer)] if peer else ["", ""]
        row(f"`{name}`", figure(median(read)), spread(compute), *compared, figure(peak_megabytes(*command)))

    whole = [seconds for seconds, _ in ours["wcc"]]
    if int(spark["components"]) != results["wcc"][0]["components"]:
        raise SystemExit(f"GraphFrames finds {spark['components']} components, and NEWT {results['wcc'][0]}")
    header("Components, from the file", "Seconds", "NEWT's speed-up")
    row("`wcc`, the whole command", spread(whole), "")
    networkit = [float(run["read_s"]) + float(run["wcc_s"]) for run in theirs]
    for name, seconds in {"NetworKit": networkit, "GraphFrames, one run": [float(spark["wcc_s"])]}.items():
        row(name, spread(seconds), speedup(whole, seconds))
    weighted, _ = made(bench, "weighted-rmat", EDGES)
    vertex_program(bench, {"No weights": edges, "Weights from 1 to 255": weighted}, source)


def shapes(bench: Bench) -> None:
    sizes = {"A shuffled path": ("path", 1_000_000), "A star": ("star", 10_000_000), "R-MAT": ("rmat", 16_000_000)}
    header("Graph", "Edges", "Program", "Seconds", "Times those of a tenth", "MB", "Times those of a tenth")
    for title, (shape, edges) in sizes.items():
        found: dict[str, list[tuple[float, float]]] = {}
        for path, source in (made(bench, shape, round(size * SCALE)) for size in (edges // 10, edges)):
            options = ["--input", path, "--undirected", "--ranks", 2]
            for name, words in programs(source).items():
                command = bench.words(*words, *options)
                found.setdefault(name, []).append((timed(*command)[0], peak_megabytes(*command)))
        for name, (small, large) in found.items():
            cells = [figure(value) for at in (0, 1) for value in (large[at], large[at] / small[at])]
            row(title, f"{round(edges * SCALE):,}", f"`{name}`", *cells)
