"""Times the passes of a logistic regression, with one NumPy kernel and the same data, on NEWT or on PySpark.

usage: python_regression.py ROWS FEATURES PASSES newt|blocks
"""

import importlib
import sys
import tempfile
import time

import numpy as np
from numpy.typing import NDArray

import newt

Array = NDArray[np.float64]
ROWS, FEATURES, PASSES = map(int, sys.argv[1:4])
RANKS = 2
# A block stays in the CPU's cache between its two products. Spark is also quickest with small blocks.
BLOCK_ROWS = 2048


def share(rank: int) -> list[tuple[Array, Array]]:
    generator, blocks = np.random.default_rng(rank), []
    for _ in range(ROWS // RANKS // BLOCK_ROWS):
        x = generator.random((BLOCK_ROWS, FEATURES)) - 0.5
        blocks.append((x, (x @ np.arange(FEATURES) > 0).astype(np.float64)))
    return blocks


def gradient(block: tuple[Array, Array], w: Array) -> Array:
    x, y = block
    return np.asarray((1 / (1 + np.exp(-(x @ w))) - y) @ x)


def on_newt() -> None:
    blocks = newt.fixed(lambda: share(newt.comm.rank))
    s = newt.state(w=np.zeros(FEATURES))
    newt.comm.Barrier()
    start = time.perf_counter()
    for _ in newt.range(PASSES):
        s.w -= newt.comm.allreduce(sum(gradient(block, s.w) for block in blocks)) / ROWS
    if newt.comm.rank == 0:
        print(f"seconds={time.perf_counter() - start} norm={np.linalg.norm(s.w)}")


def on_spark() -> None:
    pyspark = importlib.import_module("pyspark")
    with tempfile.TemporaryDirectory() as scratch:
        settings = {"driver.host": "127.0.0.1", "driver.bindAddress": "127.0.0.1", "driver.memory": "6g", "local.dir": scratch}
        settings |= {"ui.enabled": "false", "ui.showConsoleProgress": "false", "rdd.compress": "false"}
        settings |= {"python.unix.domain.socket.enabled": "true", "buffer.size": str(1 << 20)}
        conf = pyspark.SparkConf().setAll([(f"spark.{name}", value) for name, value in settings.items()])
        with pyspark.SparkContext(f"local[{RANKS}]", conf=conf) as context:
            blocks = context.parallelize(range(RANKS), RANKS).flatMap(share).cache()
            blocks.count()
            w, start = np.zeros(FEATURES), time.perf_counter()
            for _ in range(PASSES):
                w = w - blocks.map(lambda block, w=w: gradient(block, w)).sum() / ROWS
            print(f"seconds={time.perf_counter() - start} norm={np.linalg.norm(w)}")


if __name__ == "__main__":
    (on_newt if sys.argv[4] == "newt" else on_spark)()
