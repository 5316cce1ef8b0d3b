"""Writes an edge list, and prints the vertex to search from.  usage: graph_files.py SHAPE EDGES RMAT_PARTS FILE"""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]
from pyarrow import csv

shape, edges, random = sys.argv[1], int(sys.argv[2]), np.random.default_rng(0)
if shape == "path":
    order = random.permutation(edges + 1)
    table = pa.table({"source": order[:-1], "target": order[1:]})
elif shape == "star":
    table = pa.table({"source": np.zeros(edges, int), "target": np.arange(1, edges + 1)})
else:
    options = csv.ReadOptions(column_names=["source", "target"]), csv.ParseOptions(delimiter="\t")
    table = pa.concat_tables(csv.read_csv(part, *options) for part in sorted(Path(sys.argv[3]).glob("part-*")))
if shape == "weighted-rmat":
    table = table.append_column("weight", [random.integers(1, 256, edges)])
csv.write_csv(table, sys.argv[4], csv.WriteOptions(include_header=False, delimiter="\t"))
print(table["source"][0] if shape == "path" else np.bincount(table["source"]).argmax())
