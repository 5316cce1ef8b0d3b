"""Runs a job in the background, and watches it through its job directory."""

import json
import os
import signal
import subprocess
import time
import urllib.parse
import urllib.request
import uuid
import xml.etree.ElementTree as xml
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .common import Bench, Json, output_of

EVENT_TIMEOUT_SECONDS = 180.0
ENDLESS = ["--iterations", 10**9]
# CG saves three vectors, so this grid makes 400 MB of state.
LARGE = ["cg", "--laplace", 256, "--preconditioner", "none"]
SMALL = ["cg", "--laplace", 30, "--preconditioner", "none"]


class Job:
    """A job on two containers of one rank each."""

    def __init__(self, bench: Bench, arguments: list[object], on_yarn: bool) -> None:
        self.on_yarn = on_yarn
        self.directory = f"/tmp/newt-bench-{uuid.uuid4()}" if on_yarn else str(bench.scratch / str(uuid.uuid4()))
        options = ["--containers", 2, "--ranks", 2, "--job-dir", self.directory, "--quiet"]
        command = [str(word) for word in [bench.newt, "submit" if on_yarn else "run", *arguments, *options]]
        self.client = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def read(self, name: str) -> bytes:
        """Reads a file in the job directory."""
        if not self.on_yarn:
            return Path(self.directory, name).read_bytes()
        with urllib.request.urlopen(webhdfs(f"{self.directory}/{name}", op="OPEN")) as reply:
            return bytes(reply.read())

    def summary(self) -> Json:
        summary: Json = json.loads(self.read("summary.json"))
        return summary

    def events(self, kind: str) -> list[Json]:
        try:
            events = [json.loads(line) for line in self.read("events.jsonl").splitlines()]
        except OSError:  # The log does not exist yet, or is being replaced.
            return []
        return [event for event in events if event["event"] == kind]

    def await_event(self, kind: str, count: int = 1) -> Json:
        """Waits for the `count`th event of a kind, and returns it."""
        deadline = time.monotonic() + EVENT_TIMEOUT_SECONDS
        while len(events := self.events(kind)) < count:
            if time.monotonic() > deadline or self.client.poll() is not None:
                raise SystemExit(f"no {kind} in {self.directory}: {self.summary()}")
            time.sleep(0.5 if self.on_yarn else 0.1)
        return events[count - 1]

    def workers(self) -> list[int]:
        """The ids of the processes that run ranks in the current epoch."""
        while not (epochs := self.events("epoch_started")) or not (started := self.events("container_started")):
            self.await_event("epoch_started")
        return [event["pid"] for event in started if event["container"] in epochs[-1]["containers"]]

    def kill_a_worker(self) -> float:
        """Returns the time of the kill."""
        victim = self.workers()[-1]
        now = time.time()
        os.kill(victim, signal.SIGKILL)
        return now


@contextmanager
def running(bench: Bench, arguments: list[object], on_yarn: bool = False) -> Iterator[Job]:
    job = Job(bench, arguments, on_yarn)
    try:
        yield job
    finally:
        if on_yarn:
            output_of(bench.newt, "kill", job.summary()["application_id"])
        else:
            job.client.kill()
        job.client.wait()
        if on_yarn:
            request = urllib.request.Request(webhdfs(job.directory, op="DELETE", recursive="true"), method="DELETE")
            urllib.request.urlopen(request).close()
        else:
            output_of("rm", "-rf", job.directory)


def setting(file: str, name: str) -> str | None:
    return xml.parse(Path(os.environ["HADOOP_CONF_DIR"], file)).findtext(f"property[name='{name}']/value")


def webhdfs(location: str, **query: str) -> str:
    address, path = setting("hdfs-site.xml", "dfs.namenode.http-address"), urllib.parse.urlsplit(location).path
    user = {"user.name": os.environ.get("HADOOP_USER_NAME") or output_of("id", "-un").strip()}
    return f"http://{address}/webhdfs/v1{path}?{urllib.parse.urlencode(query | user)}"
