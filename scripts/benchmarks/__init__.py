"""The benchmarks that scripts/bench runs, in named groups."""
