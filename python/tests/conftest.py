"""Runs the `newt` of the environment in which the wheel is installed, each test in a directory of its own."""

import json
import os
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

NEWT = Path(sys.executable).with_name("newt")
TESTS = Path(__file__).parent
TIMEOUT = 300


def skip(reason):
    assert "CI" not in os.environ, f"CI may skip nothing, but {reason}"
    pytest.skip(reason)


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


class Sandbox:
    def __init__(self, path):
        self.path, self.started = path, []

    def write(self, source, name="script.py"):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(source))
        return name

    def start(self, *words, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        self.started.append(subprocess.Popen([NEWT, *map(str, words)], **pipes, **options))
        return self.started[-1]

    def finish(self, process, status=0):
        stdout, stderr = process.communicate(timeout=TIMEOUT)
        assert process.returncode == status, stdout + stderr
        return subprocess.CompletedProcess(process.args, status, stdout, stderr)

    def newt(self, *words, status=0, **options):
        return self.finish(self.start(*words, **options), status)

    def summary(self, options, *script, verb="run", status=0):
        """Runs script.py, or the given script with its arguments."""
        done = self.newt(verb, "python", "--json", *options.split(), *(script or ["script.py"]), status=status)
        return json.loads(done.stdout) | {"stderr": done.stderr}

    def result(self, source, options="--ranks 2"):
        return self.summary(options, self.write(source))["result"]

    def error(self, source, options="--ranks 2"):
        """The message of a job that fails at its first attempt."""
        summary = self.summary(options, self.write(source), status=1)
        assert not summary.get("failures") and not summary.get("recoveries"), summary
        return summary["error"]

    def plain(self, *words):
        return subprocess.run([sys.executable, *words], capture_output=True, text=True, timeout=TIMEOUT, check=False)


@pytest.fixture
def sandbox(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / ".state"))
    shutil.copy(TESTS / "scripts/faults.py", tmp_path)
    sandbox = Sandbox(tmp_path)
    yield sandbox
    for process in sandbox.started:
        process.send_signal(signal.SIGKILL)
        process.wait()


@pytest.fixture
def hadoop():
    if "NEWT_TEST_HADOOP" not in os.environ:
        skip("NEWT_TEST_HADOOP is not set")
