"""Compares reading a compressed text file with the codec's own command."""

import json
import sys

from .common import PEERS, SCALE, Bench, header, output_of, ratio, row, spread
from .processes import seconds_of, timed

PIECE_MEGABYTES = max(1, round(100 * SCALE))
# Each codec's command, its suffix, and how many copies of the piece keep it busy for a few seconds.
CODECS = [("gzip", ".gz", 5), ("bzip2", ".bz2", 1), ("zstd", ".zst", 20), ("lz4", ".lz4", 20)]


def decompression(bench: Bench) -> None:
    """Times whole commands, from their start to their exit. The peer is `COMMAND -t`, which decompresses and drops
    the result. NEWT runs a Streaming job whose mapper, `true`, reads nothing. So its time is that of starting a job,
    decompressing the file in one task, and finding and counting its lines.

    A file is several copies of one compressed stream, which keeps the preparation short."""
    header("Compressed text", "NEWT, s", "Peer", "Peer's time, s", "Ratio")
    text = bench.scratch / "text"
    output_of(sys.executable, PEERS / "gen_text.py", PIECE_MEGABYTES, text)
    lines = len(text.read_bytes().splitlines())
    for command, suffix, copies in CODECS:
        piece, packed = text.with_suffix(suffix), bench.scratch / f"copies{suffix}"
        # Without a second name, `lz4` writes to its standard output when that is no terminal.
        output_of(command, "-k", text, *([piece] if command == "lz4" else []))
        with packed.open("wb") as out:
            out.writelines([piece.read_bytes()] * copies)
        job = bench.words("streaming", "-input", packed, "-mapper", "true", "-reducer", "NONE")
        ours, theirs = [], []
        for _ in range(bench.repeats):
            seconds, summary = timed(*job, "--output", bench.scratch / "nothing", "--overwrite")
            if json.loads(summary)["counters"]["map_input_records"] != lines * copies:
                raise SystemExit(f"NEWT did not find the {lines * copies} lines of {packed}")
            ours.append(seconds)
            theirs.append(seconds_of(command, "-t", packed))
        size = round(text.stat().st_size * copies / 1e6)
        row(f"{size} MB in {command}", spread(ours), f"`{command} -t`", spread(theirs), ratio(ours, theirs))
        packed.unlink()
