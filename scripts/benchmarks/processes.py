"""Measures the time and the peak memory of whole commands."""

import subprocess
import time
from pathlib import Path

from .common import output_of

MEMORY_INTERVAL = 0.002


def timed(*command: object) -> tuple[float, str]:
    """The seconds from start to exit, and what was printed."""
    start = time.perf_counter()
    printed = output_of(*command)
    return time.perf_counter() - start, printed


def seconds_of(*command: object) -> float:
    return timed(*command)[0]


def note_peaks(pid: int, peaks: dict[int, int], with_descendants: bool = True) -> None:
    """Records in `peaks` the peak resident memory, in KiB, of a process, and by default of each of its descendants."""
    try:
        for line in Path(f"/proc/{pid}/status").read_text().splitlines():
            if line.startswith("VmHWM:"):
                peaks[pid] = int(line.split()[1])
        for children in Path(f"/proc/{pid}/task").glob("*/children") if with_descendants else []:
            for child in children.read_text().split():
                note_peaks(int(child), peaks)
    except (FileNotFoundError, ProcessLookupError):  # The process has just ended.
        pass


def peak_megabytes(*command: object, with_descendants: bool = True) -> float:
    """The sum of the peaks of a command's processes. Watching them takes CPU time, so this run is not timed."""
    peaks: dict[int, int] = {}
    words = [str(word) for word in command]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as job:
        while job.poll() is None:
            note_peaks(job.pid, peaks, with_descendants)
            time.sleep(MEMORY_INTERVAL)
    if job.returncode != 0:
        raise SystemExit(f"{' '.join(words)} failed")
    return sum(peaks.values()) * 1024 / 1e6
