"""Logistic regression by gradient descent.

    newt run python --ranks 2 regression.py TABLE [--passes N]

The table's last column holds the labels, 0 or 1, and the others hold the features.
"""

import argparse

import numpy as np

import newt

parser = argparse.ArgumentParser()
parser.add_argument("table")
parser.add_argument("--passes", type=int, default=400)
options = parser.parse_args()

comm = newt.comm
share = newt.fixed(lambda: newt.read_table(options.table).values)
x, y = share[:, :-1], share[:, -1]
rows = comm.allreduce(len(y))

s = newt.state(w=np.zeros(x.shape[1]))
for i in newt.range(options.passes):
    gradient = x.T @ (1 / (1 + np.exp(-(x @ s.w))) - y)
    comm.Allreduce(newt.MPI.IN_PLACE, gradient)
    s.w -= gradient / rows
    newt.progress((i + 1) / options.passes, "gradient", np.linalg.norm(gradient) / rows)

right = comm.allreduce(np.count_nonzero((x @ s.w > 0) == y))
newt.result({"weights": s.w, "accuracy": right / rows})
