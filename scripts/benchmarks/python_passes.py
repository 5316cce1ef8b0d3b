"""A script for NEWT that times an empty pass of `newt.range`, and a barrier."""

import time

import newt

CALLS = 1_000_000

start = time.perf_counter()
for _ in range(CALLS):
    newt.comm.Barrier()
middle = time.perf_counter()
for _ in newt.range(CALLS):
    pass
end = time.perf_counter()
if newt.comm.rank == 0:
    print(f"barrier_us={(middle - start) / CALLS * 1e6} pass_us={(end - middle) / CALLS * 1e6}")
