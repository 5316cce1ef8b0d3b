"""Compares NEWT's MapReduce with Hadoop's and a loop in C, by timing whole commands."""

import json
import sys
from collections.abc import Callable

from .cluster import MINI_HADOOP, hadoop, hdfs, jittered
from .common import PEERS, SCALE, Bench, header, output_of, row, speedup, spread
from .peers import built
from .processes import seconds_of, timed

# The mini-Hadoop's replication, which TeraSort would lower for its output.
REPLICATION = 2
TUNED = ["-Dmapreduce.job.running.map.limit=2", "-Dmapreduce.task.io.sort.mb=400", "-Dmapreduce.job.reduces=2"]
MEGABYTES = round(1000 * SCALE)
RECORD_BYTES = 100
SEMIPRIME, ITS_FACTOR = "1000000016000000063", "1000000007"


def table_header() -> None:
    header("Work", "NEWT", "Peer", "Peer's time", "Speed-up")


def table_row(work: str, ours: list[float], peer: str, theirs: list[float]) -> None:
    row(work, spread(ours), peer, spread(theirs), speedup(ours, theirs))


def same_records(ours: str, theirs: str) -> bool:
    return sorted(hdfs("-cat", f"{ours}/part-*").splitlines()) == sorted(hdfs("-cat", f"{theirs}/part-*").splitlines())


def same_size(ours: str, theirs: str) -> bool:
    sizes = [hdfs("-du", f"{output}/part-*").splitlines() for output in (ours, theirs)]
    return len({sum(int(line.split()[0]) for line in lines) for lines in sizes}) == 1


def compare(bench: Bench, ours: dict[str, list[str]], theirs: list[str], agree: Callable[[str, str], bool]) -> None:
    """Hadoop's jobs take minutes, so Hadoop's job runs once, and only NEWT's jobs are repeated."""
    their_seconds = seconds_of(MINI_HADOOP, "example", *theirs, "/theirs")
    for work, job in ours.items():
        submit = [bench.newt, "submit", *job, "--containers", 2, "--output", "/ours", "--overwrite"]
        our_seconds = [seconds_of(*submit) for _ in jittered(bench.repeats)]
        if not agree("/ours", "/theirs"):
            raise SystemExit(f"the outputs of {work} differ")
        table_row(work, our_seconds, f"Hadoop's `{theirs[0]}`", [their_seconds])
    hdfs("-rm", "-r", "-skipTrash", "/ours", "/theirs")


def on_yarn(bench: Bench) -> None:
    table_header()
    with hadoop(bench, mapreduce=True):
        line, text = "/line", "/text"
        (bench.scratch / "line").write_text("to be or not to be\n")
        output_of(sys.executable, PEERS / "gen_text.py", MEGABYTES, bench.scratch / "text")
        hdfs("-put", bench.scratch / "line", bench.scratch / "text", "/")
        tiny, words = ["wordcount", "--input", line], ["wordcount", "--input", text]
        compare(bench, {"Word count of one line, s": tiny}, ["wordcount", line], same_records)
        compare(bench, {f"Word count of {MEGABYTES} MB, s": words}, ["wordcount", *TUNED, text], same_records)


def sort_on_yarn(bench: Bench) -> None:
    table_header()
    with hadoop(bench, mapreduce=True):
        records, rows, count = "/records", "/rows", MEGABYTES * 10**6 // RECORD_BYTES
        output_of(bench.newt, "submit", "generate", "records", "--count", count, "--output", records)
        output_of(MINI_HADOOP, "example", "teragen", count, rows)
        sort = ["sort", "--input", records]
        sorts = {
            f"Sort of {MEGABYTES} MB, s": sort,
            "The same with `--intermediate-replication 1`": [*sort, "--intermediate-replication", "1"],
        }
        compare(bench, sorts, ["terasort", *TUNED, f"-Dmapreduce.terasort.output.replication={REPLICATION}", rows], same_size)


def local(bench: Bench) -> None:
    table_header()
    ours, theirs = [], []
    for _ in range(bench.repeats):
        our_seconds, summary = timed(*bench.words("factor", SEMIPRIME))
        their_seconds, printed = timed(built(bench, "trial_division"), SEMIPRIME, 1)
        if json.loads(summary)["result"]["factors"][0] != ITS_FACTOR or ITS_FACTOR not in printed:
            raise SystemExit(f"the factors differ: {summary} and {printed}")
        ours.append(our_seconds)
        theirs.append(their_seconds)
    table_row(f"`factor {SEMIPRIME}`, s", ours, "Trial division in C", theirs)
