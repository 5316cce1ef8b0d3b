"""Compares the times of DAMA's models with those of the programs that they model."""

from itertools import combinations, pairwise
from pathlib import Path
from statistics import median

from .common import ROOT, Bench, figure, header, row
from .processes import seconds_of

ENGINES = ["bsp", "iterative", "mapreduce"]
MODELS = ROOT / "dama" / "models"
# Times within this factor count as equal.
TIE = 1.1


def order(seconds: dict[str, float]) -> str:
    ranked = sorted(seconds, key=lambda engine: seconds[engine])
    signs = [" ≈ " if seconds[b] < TIE * seconds[a] else " < " for a, b in pairwise(ranked)]
    return "".join(engine + sign for engine, sign in zip(ranked, [*signs, ""], strict=True))


def validation(bench: Bench) -> None:
    def points(count: int) -> Path:
        output = bench.scratch / f"points-{count}"
        bench.run("generate", "points", "--count", count, "--clusters", 32, "--output", output)
        return output

    programs: dict[str, list[object]] = {
        "cg": ["cg", "--laplace", 147, "--iterations", 100],
        "pam": ["pam", "--input", points(2_000_000), "--k", 32, "--method", "alternating", "--init", "random", "--max-iterations", 10],
        "clara": ["clara", "--input", points(8_000_000), "--k", 16, "--samples", 24],
    }
    header("Algorithm", "Engine", "Program, s", "Model, s", "Program's ratio", "Model's ratio", "Off by")
    verdicts = []
    for name, program in programs.items():
        commands = [program, ["dama", "--model", MODELS / f"{name}.toml"]]
        times: dict[tuple[int, str], list[float]] = {(side, engine): [] for engine in ENGINES for side in (0, 1)}
        for _ in range(bench.repeats):
            for (side, engine), seconds in times.items():
                seconds.append(seconds_of(*bench.words(*commands[side], "--engine", engine, "--ranks", 2)))
        real, model = ({engine: median(times[side, engine]) for engine in ENGINES} for side in (0, 1))
        misses = {(a, b): (real[b] / real[a]) / (model[b] / model[a]) for a, b in combinations(ENGINES, 2)}
        off = {pair: max(miss, 1 / miss) for pair, miss in misses.items()}
        for engine in ENGINES:
            ratios = [real[engine] / real["bsp"], model[engine] / model["bsp"], off.get(("bsp", engine), 1)]
            row(f"`{name}`", engine, *map(figure, [real[engine], model[engine], *ratios]))
        verdicts.append([f"`{name}`", order(real), order(model), figure(max(off.values()))])
    header("Algorithm", "Program's order (≈ is within 10%)", "Model's order", "Worst ratio of two engines is off by")
    for verdict in verdicts:
        row(*verdict)
