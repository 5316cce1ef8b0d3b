"""Measures how each program's cost grows when its input grows tenfold."""

import shutil
from collections.abc import Callable
from functools import cache
from itertools import count as counting
from math import isqrt
from pathlib import Path
from statistics import median

from .common import SCALE, Bench, figure, header, row
from .processes import peak_megabytes, seconds_of

# Maps an input size to the program and its options.
Job = Callable[[int], list[object]]


def side(points: int) -> int:
    return round(float(points ** (1 / 3)))


def cases(bench: Bench) -> list[tuple[str, str, int, Job]]:
    @cache
    def made(kind: str, count: int) -> Path:
        output = bench.scratch / f"{kind}-{count}"
        bench.run("generate", kind, "--count", count, *(["--clusters", 32] if kind == "points" else []), "--output", output)
        return output

    def points(program: str, *options: object) -> Job:
        return lambda n: [program, "--input", made("points", n), "--k", 32, *options]

    def reading(program: str, kind: str, *options: object) -> Job:
        return lambda n: [program, "--matrix" if kind == "matrix" else "--input", made(kind, n), *options]

    def inverting(n: int) -> list[object]:
        return ["invert", "--matrix", made("matrix", 1000), "--rows", f"1-{n}", "--epsilon", 100, "--delta", 0.01, *output]

    def factoring(n: int) -> list[object]:
        prime = next(odd for odd in counting(n | 1, 2) if all(odd % divisor for divisor in range(3, isqrt(odd) + 1, 2)))
        return ["factor", prime * (2**61 - 1)]

    scripts = ["-mapper", "cat", "-reducer", "uniq"]

    def streaming(n: int) -> list[object]:
        return ["streaming", "-input", made("records", n), *scripts, *output]

    fifty, output = ["--iterations", 50], ["--output", bench.scratch / "out", "--overwrite"]
    return [
        ("`cg --laplace`, 50 iterations", "n; n", 8_000_000, lambda n: ["cg", "--laplace", side(n), *fifty]),
        ("`cg --matrix`, 50 iterations", "entries, here 11.4; the same", 500_000, reading("cg", "matrix", *fifty)),
        ("`heat`, 5 steps", "n; n", 2_000_000, lambda n: ["heat", "--size", side(n), "--steps", 5]),
        ("`pam`", "n² at most; n", 100_000, points("pam")),
        ("`pam --method alternating`", "n² at most; n", 200_000, points("pam", "--method", "alternating")),
        ("`clara`", "n; n", 4_000_000, points("clara")),
        ("`wordcount`", "n; bounded", 3_000_000, reading("wordcount", "text", *output)),
        ("`sort`", "n log n; bounded", 4_000_000, reading("sort", "records", *output)),
        ("`pagerank`, 50 iterations", "n; n", 5_000_000, reading("pagerank", "graph", *fifty)),
        ("`streaming`, `cat` and `uniq`", "n log n; bounded", 1_000_000, streaming),
        ("`factor`", "n; bounded", 3_000_000_000, factoring),
        ("`invert`", "n; bounded", 100, inverting),
        ("`generate records`", "n; bounded", 2_000_000, lambda n: ["generate", "records", "--count", n, *output]),
    ]


def growth(bench: Bench) -> None:
    header("Program", "n", "Seconds at n", "At 10 n", "Factor", "MB at n", "At 10 n", "Factor", "Expected: time; memory")
    for title, expected, count, job in cases(bench):
        count, seconds, megabytes = round(count * SCALE), [], []
        for size in [count, 10 * count]:
            words = bench.words(*job(size), "--ranks", 2)
            megabytes.append(peak_megabytes(*words))
            seconds.append(median(seconds_of(*words) for _ in range(bench.repeats if size == count else 1)))
        cells = [figure(value) for small, large in [seconds, megabytes] for value in [small, large, large / small]]
        row(title, f"{count:,}", *cells, expected)
        shutil.rmtree(bench.scratch / "out", ignore_errors=True)
