"""Measures what the halo solver of the examples gains by computing while its edges cross a slow network."""

import json
from statistics import median

from .common import Bench, figure, header, output_of, row, speedup, spread
from .delay import distant_workers

DELAY_MS, STEPS, WIDTH, TRIAL_HEIGHT = 1, 1000, 1024, 2000


def overlap(bench: Bench) -> None:
    def step_ms(launcher: list[object], height: int, *options: object) -> float:
        job = ["run", "--json", "--width", WIDTH, "--height", height, "--steps", STEPS, "--ranks", 2, *options]
        summary = json.loads(output_of(*launcher, bench.newt.with_name("halo"), *job))
        return float(summary["seconds"]["run"]) * 1e3 / STEPS

    apart = ["--containers", 2, "--shared-memory=false"]
    with distant_workers(bench.scratch, 2, DELAY_MS / 1e3) as launcher:
        # A plate of one row per rank leaves only the exchange. The real plate is sized to compute for as long.
        exchange = median(step_ms(launcher(), 2, *apart, "--blocking") for _ in range(3))
        height = TRIAL_HEIGHT
        for _ in range(2):
            height = round(height * exchange / median(step_ms(launcher(), height) for _ in range(3)))
        computing, blocking, overlapped = [], [], []
        for _ in range(bench.repeats):
            computing.append(step_ms(launcher(), height))
            blocking.append(step_ms(launcher(), height, *apart, "--blocking"))
            overlapped.append(step_ms(launcher(), height, *apart))
    header("Exchange alone, ms", "Computing alone, ms", "Blocking, ms", "Overlapped, ms", "Speed-up")
    row(figure(exchange), spread(computing), spread(blocking), spread(overlapped), speedup(overlapped, blocking))
