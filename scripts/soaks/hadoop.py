"""A cluster with a host per node, whose nodes can lose their power."""

import os
import subprocess
from pathlib import Path
from typing import Self

SCRIPT = Path(__file__).resolve().parent.parent / "mini-hadoop"
SETTINGS = [
    # YARN replaces a coordinator only after declaring its node lost, which by default takes ten minutes.
    "yarn.nm.liveness-monitor.expiry-interval-ms=20000",
    "yarn.resourcemanager.am.max-attempts=1000",
]
WORKER, COORDINATOR = "__yarn-worker", "__yarn-appmaster"


class Hadoop:
    """A context manager that starts the cluster on entry and takes it down on exit."""

    def __init__(self, directory: Path, nodes: int) -> None:
        self.directory = directory
        self.nodes = [f"node{number}" for number in range(1, nodes + 1)]
        self.environment = os.environ | {
            "MINI_HADOOP_DIR": str(directory),
            "MINI_HADOOP_BLOCK_SIZE": "1m",
            "MINI_HADOOP_SETTINGS": "\n".join(SETTINGS),
        }

    def __enter__(self) -> Self:
        self.run("up", "--hosts", str(len(self.nodes)))
        return self

    def __exit__(self, *_: object) -> None:
        self.run("down")

    def run(self, *arguments: str) -> None:
        subprocess.run([SCRIPT, *arguments], env=self.environment, check=True)

    def start_client(self, command: list[str], directory: Path) -> subprocess.Popen[bytes]:
        """Starts a command on the masters' host. It writes `stdout` and `log` in its working directory."""
        with open(directory / "stdout", "w") as stdout, open(directory / "log", "a") as log:
            print("$", *command, file=log, flush=True)
            entered = [str(SCRIPT), "enter", "--", *command]
            return subprocess.Popen(entered, cwd=directory, env=self.environment, stdout=stdout, stderr=log)

    def containers(self, role: str) -> dict[int, str]:
        """Maps the id of each of this cluster's processes in `role` to the node that it runs on."""
        found = {}
        for process in Path("/proc").glob("[0-9]*"):
            try:
                daemon = (process / "cwd").readlink().relative_to(self.directory / "data").parts[0]
                if (process / "cmdline").read_text().split("\0")[1:2] == [role]:
                    found[int(process.name)] = daemon.replace("nm", "node")
            except (OSError, ValueError):
                continue
        return dict(sorted(found.items()))
