"""The parts of the manual that the benchmarks write."""

from .common import ROOT

END = "<!-- end -->"


def replace(group: str, tables: str) -> None:
    page = ROOT / "docs" / "performance.md"
    start = f"<!-- scripts/bench {group} -->"
    before, found, rest = page.read_text().partition(start)
    _, closed, after = rest.partition(END)
    if not (found and closed):
        raise SystemExit(f"{page} has no place for the tables: expected {start}, and later {END}")
    page.write_text(f"{before}{start}\n{tables.strip()}\n{END}{after}")
