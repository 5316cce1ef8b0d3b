"""Helpers that run commands and print measurements as Markdown tables."""

import json
import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
PEERS = ROOT.parent / "shared" / "peers"

SCALE = float(os.environ.get("NEWT_BENCH_SCALE", "1"))

Json = dict[str, Any]


@dataclass(frozen=True)
class Bench:
    """The settings that every group of benchmarks receives."""

    newt: Path
    scratch: Path
    repeats: int
    writes_docs: bool

    def words(self, *arguments: object) -> list[object]:
        """The command for a local job."""
        return [self.newt, "run", *arguments, "--json"]

    def run(self, *arguments: object) -> Json:
        """Runs a local job, and returns its summary."""
        summary: Json = json.loads(output_of(*self.words(*arguments)))
        return summary


def output_of(*command: object) -> str:
    """The standard output of a command that must succeed."""
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise SystemExit(f"{' '.join(words)} failed:\n{done.stderr}")
    return done.stdout


def build_newt() -> Path:
    targets = ["--bin", "newt", "--bin", "halo", "--bin", "shortest-paths", "--example", "stand_ins"]
    output_of("cargo", "build", "--release", "--manifest-path", ROOT / "Cargo.toml", *targets)
    return ROOT / "target" / "release" / "newt"


def spread(values: Sequence[float]) -> str:
    """The median, followed by the minimum and the maximum."""
    return f"{figure(median(values))} ({figure(min(values))}-{figure(max(values))})"


def figure(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def ratio(ours: Sequence[float], theirs: Sequence[float]) -> str:
    return f"{median(ours) / median(theirs):.2f}"


def speedup(ours: Sequence[float], theirs: Sequence[float]) -> str:
    """The peer's median time divided by NEWT's."""
    return figure(median(theirs) / median(ours))


def header(*titles: str) -> None:
    print()
    row(*titles)
    print("|" + "---|" * len(titles))


def row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)
