"""Measures what a batch job of many tasks costs its coordinator and the NameNode."""

import json
import os
import re
import time
import urllib.request
from pathlib import Path
from xml.etree import ElementTree

from .cluster import hadoop
from .common import SCALE, Bench, figure, header, output_of, row
from .processes import peak_megabytes, timed

RECORD_BYTES = 100
# With one such word in each split, a map task's output just fits its descriptor, which is the coordinator's worst case.
WORD_BYTES, SPLIT_BYTES = 950, 1024
# Maps, reducers and containers.
SHAPES = [(8000, 8, 8), (8000, 8, 64), (8000, 8, 256), (40000, 8, 64), (8, 40000, 8)]
LARGEST_SHAPE = (40000, 40000, 4096)
# 1 KiB of a task's output with its file's name, in Base64.
FULL_DESCRIPTOR_BYTES = 1420

SHUFFLE_MAPS, SHUFFLE_REDUCERS, SHUFFLE_CONTAINERS = round(2000 * SCALE), 256, 8
# Nearly every map then has lines for every reducer.
SHUFFLE_SPLIT_BYTES = 128_000
# Hadoop also counts the calls of DataNodes, each call a second time as "Overall", and failed calls by their exception.
OTHER_METRICS = re.compile("SendHeartbeat|BlockReceived|BlockReport|CacheReport|Overall|Exception")
# The NameNode refreshes the metrics that it shows only this often.
METRICS_SECONDS = 11


def coordinator(bench: Bench) -> None:
    header("Maps", "Reducers", "Containers", "The coordinator's peak, MB")
    text, output = bench.scratch / "text", bench.scratch / "counts"
    for full_maps, full_reducers, containers in SHAPES:
        maps, reducers = (max(1, round(count * SCALE)) for count in (full_maps, full_reducers))
        text.write_text("".join(f"{word:0{WORD_BYTES}}".ljust(SPLIT_BYTES - 1) + "\n" for word in range(maps)))
        job = ["wordcount", "--input", text, "--output", output, "--overwrite", "--split-size", SPLIT_BYTES]
        shape = ["--reducers", reducers, "--containers", containers, "--min-containers", containers, "--cores", 1]
        # A local job's coordinator is the command's own process.
        own = peak_megabytes(*bench.words(*job, *shape), with_descendants=False)
        row(str(maps), str(reducers), str(containers), figure(own))


def limits(bench: Bench) -> None:
    header("Maps", "Reducers", "Containers", "The coordinator's peak, MB", "Seconds")
    shape = [max(1, round(count * SCALE)) for count in LARGEST_SHAPE]
    command = [bench.newt.parent / "examples" / "stand_ins", bench.scratch / "job", *shape, FULL_DESCRIPTOR_BYTES]
    own = peak_megabytes(*command, with_descendants=False)
    summary = json.loads((bench.scratch / "job" / "summary.json").read_text())
    if summary["counters"]["records"] != shape[0] + shape[1] or summary["containers"] != shape[2]:
        raise SystemExit(f"the job has not run all tasks on all containers: {summary['tasks']}")
    row(*map(str, shape), figure(own), figure(summary["seconds"]["total"]))


def name_node_calls() -> int:
    """How many calls the NameNode has had from clients."""
    time.sleep(METRICS_SECONDS)
    settings = ElementTree.parse(Path(os.environ["HADOOP_CONF_DIR"]) / "hdfs-site.xml")
    address = settings.findtext("property[name='dfs.namenode.http-address']/value")
    url = f"http://{address}/jmx?qry=Hadoop:service=NameNode,name=RpcDetailedActivity*"
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
        metrics = json.load(reply)["beans"][0]
    return sum(int(count) for name, count in metrics.items() if name.endswith("NumOps") and not OTHER_METRICS.search(name))


def shuffle(bench: Bench) -> None:
    header("Maps", "Reducers", "Containers", "Calls", "Two for each map and reducer", "Ratio", "Seconds")
    with hadoop(bench):
        count = SHUFFLE_MAPS * SHUFFLE_SPLIT_BYTES // RECORD_BYTES
        output_of(bench.newt, "submit", "generate", "records", "--count", count, "--output", "/records")
        job = ["sort", "--input", "/records", "--output", "/sorted", "--split-size", SHUFFLE_SPLIT_BYTES, "--json"]
        before = name_node_calls()
        seconds, summary = timed(
            bench.newt, "submit", *job, "--reducers", SHUFFLE_REDUCERS, "--containers", SHUFFLE_CONTAINERS, "--memory", "1G"
        )
        calls = name_node_calls() - before
    if json.loads(summary)["counters"]["lines"] != count:
        raise SystemExit(f"the sort has lost lines: {summary}")
    pairs = 2 * SHUFFLE_MAPS * SHUFFLE_REDUCERS
    row(*map(str, [SHUFFLE_MAPS, SHUFFLE_REDUCERS, SHUFFLE_CONTAINERS, calls, pairs]), f"1/{pairs / calls:.0f}", figure(seconds))
