"""Compares reading text with the released build. Each command does as little as it can with what it has read."""

import json
import os
from pathlib import Path

from .common import ROOT, SCALE, Bench, header, output_of, row, speedup, spread
from .processes import timed

RELEASE = "7f6fabb"
CLUSTER: list[object] = ["pam", "--k", 1, "--method", "alternating", "--init", "first", "--max-iterations", 0, "--input"]
SIDE = round(240 * SCALE ** (1 / 3))


def released() -> Path:
    """Builds the release from this repository's history, once."""
    source = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "newt" / f"release-{RELEASE}"
    executable = source / "target" / "release" / "newt"
    if not executable.exists():
        source.mkdir(parents=True, exist_ok=True)
        output_of("git", "-C", ROOT, "archive", "--output", source / "source.tar", RELEASE)
        output_of("tar", "-C", source, "-xf", source / "source.tar")
        output_of("cargo", "build", "--release", "--locked", "--manifest-path", source / "programs" / "Cargo.toml")
    return executable


def with_names(points: Path, named: Path) -> None:
    """Writes the points again as pandas would, with a header, an index and a column of text."""
    with named.open("w") as out:
        out.write(",name,a,b,c,d,e,f,g,h\n")
        lines = (line for part in sorted(points.glob("part-*")) for line in part.read_text().splitlines(keepends=True))
        out.writelines(f"{number},customer {number % 9973},{line}" for number, line in enumerate(lines))


def text(bench: Bench) -> None:
    points, named, matrix, edges, field = (bench.scratch / name for name in ["points", "named", "matrix", "edges", "field"])
    bench.run("generate", "points", "--count", round(6e6 * SCALE), "--dimensions", 8, "--output", points)
    with_names(points, named)
    bench.run("generate", "matrix", "--count", round(3e6 * SCALE), "--output", matrix)
    bench.run("generate", "graph", "--count", round(16e6 * SCALE), "--output", edges)
    bench.run("heat", "--size", SIDE, "--steps", 0, "--initial", "sine", "--output", field)
    commands: dict[str, tuple[list[object], Path, str]] = {
        "A table of numbers": (CLUSTER, points, "loss"),
        "A table with an index and names": (CLUSTER, named, "loss"),
        "A Matrix Market file": (["cg", "--iterations", 0, "--matrix"], matrix, "unknowns"),
        "An edge list": (["pagerank", "--iterations", 0, "--input"], edges, "edges"),
        "A vector": (["heat", "--size", SIDE, "--steps", 0, "--initial"], field, "max_temperature"),
    }
    builds = [bench.newt, released()]
    header("Text", "MB", "NEWT, seconds", "Version 0.1.0, seconds", "Speed-up")
    for title, (words, path, answer) in commands.items():
        seconds: list[list[float]] = [[], []]
        answers = set()
        for _ in range(bench.repeats):
            for build, times in zip(builds, seconds, strict=True):
                time, printed = timed(build, "run", *words, path, "--ranks", 2, "--json")
                times.append(time)
                answers.add(json.loads(printed)["result"][answer])
        if len(answers) != 1:
            raise SystemExit(f"{title}: the answers differ: {answers}")
        size = sum(file.stat().st_size for file in [path, *path.glob("part-*")] if file.is_file())
        row(title, f"{size / 1e6:.0f}", *map(spread, seconds), speedup(*seconds))
