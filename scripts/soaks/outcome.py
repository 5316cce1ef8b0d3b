"""The results of a job that must be the same with and without faults."""

from pathlib import Path
from typing import Any

Json = dict[str, Any]


class Failure(Exception):
    """A job hung, failed, gave a wrong result or left a process behind."""


def outcome_of(summary: Json, output: Path) -> Json:
    """Collects the parts of a finished job's summary and output that must not depend on faults."""
    files = {str(file.relative_to(output)): file.read_bytes() for file in output.rglob("*") if file.is_file()}
    del files["_summary.json"]
    result = {name: value for name, value in summary["result"].items() if name != "ms_per_iteration"}
    return {**files, "result": result, "counters": summary["counters"], "supersteps": summary["supersteps"]}


def compare(outcome: Json, expected: Json) -> None:
    if wrong := sorted(name for name in outcome | expected if outcome.get(name) != expected.get(name)):
        raise Failure(f"its output differs in {wrong}")
