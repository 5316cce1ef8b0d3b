"""Builds and runs the peers (the programs that NEWT is compared with) that are written in C."""

import shutil
from pathlib import Path

from .common import PEERS, Bench, output_of

TRIAD_ELEMENTS = 40_000_000
# NEWT's workers run with huge pages, so the peers may too.
HUGE_PAGES = ["env", "HUGE=1", "GLIBC_TUNABLES=glibc.malloc.hugetlb=1"]


def built(bench: Bench, program: str) -> Path:
    copy = bench.scratch / "peers"
    if not copy.exists():
        copy.mkdir()
        for source in PEERS.iterdir():
            shutil.copy(source, copy)
    output_of("make", "-C", copy, f"bin/{program}")
    return copy / "bin" / program


def mpirun(transport: str, ranks: int = 2) -> list[object]:
    return ["bash", PEERS / "mpi.sh", transport, ranks]


def transport_option(transport: str) -> str:
    """NEWT's option for the transport that `mpirun` gives Open MPI."""
    return f"--shared-memory={'true' if transport == 'shm' else 'false'}"


def printed_pairs(printed: str) -> dict[str, str]:
    return {name: value for name, _, value in (pair.partition("=") for pair in printed.split())}


def pairs_of(*command: object) -> dict[str, str]:
    """The name=value pairs that a peer prints."""
    return printed_pairs(output_of(*command))


def read_bandwidth(bench: Bench) -> float:
    """The bytes per second that two cores read from memory."""
    triad = ["env", "OMP_PROC_BIND=true", "HUGE=1", built(bench, "triad"), 2, TRIAD_ELEMENTS, 5]
    return float(pairs_of(*triad)["read_gbs"]) * 1e9


def one_way_us(bench: Bench, transport: str) -> float:
    """Half a bare round trip between two cores."""
    mode = {"shm": "shm", "tcp": "tcp-poll"}[transport]
    return float(pairs_of(built(bench, "pingpong"), mode, 2, 10_000, 3)["rtt_us"]) / 2
