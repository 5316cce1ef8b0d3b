"""Runs a mini-Hadoop cluster for the duration of one group of benchmarks."""

import os
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager

from .common import ROOT, Bench, output_of

MINI_HADOOP = ROOT / "scripts" / "mini-hadoop"


@contextmanager
def hadoop(bench: Bench, mapreduce: bool = False) -> Iterator[None]:
    os.environ.update(MINI_HADOOP_DIR=str(bench.scratch / "hadoop"), MINI_HADOOP_MAPREDUCE=str(mapreduce).lower())
    try:
        output_of(MINI_HADOOP, "up")
        exported = output_of("bash", "-c", 'eval "$("$0" env)"; env -0', MINI_HADOOP)
        os.environ.update(pair.partition("=")[::2] for pair in exported.split("\0") if pair)
        # The daemons' first job is slower than any other, whoever submits it.
        output_of(bench.newt, "submit", "cg", "--laplace", 1)
        yield
    finally:
        output_of(MINI_HADOOP, "down")


def jittered(runs: int) -> Iterator[None]:
    """Pauses randomly before each run, so that the runs do not all start at the same phase of YARN's heartbeats."""
    pauses = random.Random(1)
    for _ in range(runs):
        time.sleep(1 + pauses.random())
        yield


def hdfs(*words: object) -> str:
    return output_of(MINI_HADOOP, "hdfs", "dfs", *words)
