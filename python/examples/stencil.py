"""Jacobi's iteration for Laplace's equation on a square, whose top edge is held at 1 and whose other edges at 0.

    newt run python --ranks 4 --output plate stencil.py [SIZE]

Each rank has a strip of rows, with one more row on either side for its neighbours' edges.
"""

import sys

import numpy as np
from mpi4py import MPI

import newt

size = int(sys.argv[1]) if len(sys.argv) > 1 else 32
line = MPI.COMM_WORLD.Create_cart([MPI.COMM_WORLD.size])
above, below = line.Shift(0, 1)

s = newt.state(u=np.zeros((len(np.array_split(range(size), line.size)[line.rank]) + 2, size + 2)))
if above == MPI.PROC_NULL:
    s.u[0] = 1

for sweep in newt.range(100_000):
    line.Sendrecv(s.u[1], above, recvbuf=s.u[-1], source=below)
    line.Sendrecv(s.u[-2], below, recvbuf=s.u[0], source=above)
    new = (s.u[:-2, 1:-1] + s.u[2:, 1:-1] + s.u[1:-1, :-2] + s.u[1:-1, 2:]) / 4
    change = line.allreduce(float(np.abs(new - s.u[1:-1, 1:-1]).max()), MPI.MAX)
    s.u[1:-1, 1:-1] = new
    if change < 1e-6:
        break

newt.save_array("temperature", s.u[1:-1, 1:-1], axes=["y", "x"])
newt.result({"sweeps": sweep + 1, "mean": line.allreduce(s.u[1:-1, 1:-1].sum()) / size**2})
