"""What a job must give, whatever faults it meets."""

from pathlib import Path
from typing import Any

Json = dict[str, Any]


class Failure(Exception):
    """The product broke a promise."""


def outcome_of(summary: Json, output: Path) -> Json:
    """All of a finished job's summary and files that must not depend on faults."""
    files = {str(file.relative_to(output)): file.read_bytes() for file in output.rglob("*") if file.is_file()}
    del files["_summary.json"]
    result = {name: value for name, value in summary["result"].items() if name != "ms_per_iteration"}
    return {**files, "result": result, "counters": summary["counters"], "supersteps": summary["supersteps"]}


def compare(outcome: Json, right: Json) -> None:
    if wrong := sorted(name for name in outcome | right if outcome.get(name) != right.get(name)):
        raise Failure(f"its output differs in {wrong}")
