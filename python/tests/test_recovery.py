"""After a failure, a script gives the bits of a run without one."""

import json
import re
import shutil
import signal
import sys
import textwrap
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import xarray
from conftest import TESTS, wait_until

import newt

HEAD = """
import hashlib, pickle, random
import numpy as np
import newt
from faults import crash_once, mark, pace
comm = newt.comm
def report(*values):
    newt.result(comm.allgather(repr([(it.tobytes().hex(), it.strides) if isinstance(it, np.ndarray) else it for it in values])))
"""
CRASHING = "--ranks 3 --containers 2 --env CRASHES=1 --checkpoint-every 4steps"


def marks():
    return Counter(Path("marks").read_text().splitlines())


def recovers(sandbox, source, recoveries=1):
    """Runs a script without and with its crashes, and returns the marks of the second run."""
    sandbox.write(HEAD + textwrap.dedent(source))
    clean = sandbox.summary("--ranks 3 --checkpoint-every never")
    Path("marks").unlink()
    crashed = sandbox.summary(CRASHING)
    assert (crashed["result"], crashed["counters"]) == (clean["result"], clean["counters"])
    assert crashed["recoveries"] == recoveries
    return marks()


def test_an_unchanged_script_starts_over(sandbox):
    source = """
        mark("top")
        total = 0.0
        for i in range(20):
            total += comm.allreduce(np.random.rand())
            if i == 10:
                crash_once()
        report(total)
    """
    assert recovers(sandbox, source)["top"] == 2


def test_loops_in_a_row_go_on_from_their_checkpoints(sandbox):
    found = recovers(
        sandbox,
        """
        rng = np.random.default_rng(comm.rank)
        def load():
            mark("load")
            return rng.normal(size=(50, 8)).T[::2], comm.Split(comm.rank % 2), random.random()
        x, half, drawn = newt.fixed(load)
        offset = rng.normal() + np.random.rand()
        s = newt.state(w=np.zeros(50))
        for i in newt.range(100):
            mark(f"first {i}"), pace(), newt.count("passes")
            g = x.T @ np.tanh(x @ s.w + offset + np.random.rand() + random.random())
            comm.Allreduce(newt.MPI.IN_PLACE, g)
            s.w -= 0.01 * g
            if i == 50:
                crash_once("in the first")
            if i == 60:
                break
        middle, last = s.w.copy(), i
        late = newt.fixed(lambda: (mark("late"), middle * 2)[1])
        other = comm.Dup()
        for i in newt.range(10, 130, 2):
            mark(f"second {i}"), pace()
            g = half.allreduce(s.w * late) + other.allreduce(rng.normal())
            s.w = np.sin(g)
        else:
            mark("else")
        for i in newt.range(60):
            pace()
            for j in newt.range(3):
                s.w += j
            if i == 50:
                crash_once("in the third")
        report(s.w, middle, last, g, drawn)
        """,
        recoveries=2,
    )
    assert [found[name] for name in ("load", "late", "first 0", "second 10", "second 128", "else")] == [1, 1, 1, 1, 1, 2]


def test_what_a_loop_changes_outside_its_state_is_saved_too(sandbox):
    sandbox.write("calls = []\ndef call(i):\n    calls.append(i)\n", "helper.py")
    found = recovers(
        sandbox,
        """
        import collections, helper, scipy.sparse
        class Model:
            steps = 0
            def __init__(self):
                self.w = np.zeros(4)
        def counter():
            count = 0
            def add(step, seen=[]):
                nonlocal count
                count += step
                seen.append(step)
                return count, len(seen)
            return add
        def main():
            global outer
            model, add, total, history, table = Model(), counter(), 0.0, [], {"a": [0]}
            grid, spare = np.zeros((6, 6), order="F"), np.ones((6, 6), order="F")
            inner, alias, draw = grid[1:-1, ::-2], model.w, np.random.default_rng(1).random
            pair, many = (scipy.sparse.eye(3, format="csr"), 1), [[0] for _ in range(3000)]
            first, numbers, recent = many[0], iter(range(1000)), collections.deque(maxlen=3)
            for i in newt.range(60):
                mark(f"pass {i}"), pace(), helper.call(i)
                if i == 0:
                    row, temporary = grid[2], lambda: 0
                total, outer, Model.steps = total + draw(), outer + i, Model.steps + 1
                history.append(add(i)), recent.append(next(numbers))
                table["a"][0] += 1
                inner += total
                row *= 0.5
                alias += comm.allreduce(grid.sum())
                grid, spare = spare, grid
                pair[0].data *= 1.5
                many[i % 2][0] += i
                if i == 50:
                    crash_once()
            values = (model.w, grid, spare, inner, row, pair[0].data)
            report(*values, total, outer, Model.steps, history, table, many[:2], first, recent, helper.calls, alias is model.w)
        outer = 0
        main()
        """,
    )
    assert found["pass 0"] == 1


@pytest.mark.parametrize("swaps", [0, 1])
def test_objects_of_libraries_and_workspace_come_back_right(sandbox, swaps):
    sandbox.write("calls = 0\ndef call():\n    global calls\n    calls += 1\n    return calls\n", "late.py")
    np.savez("arrays.npz", a=np.ones(2))
    Path("numbers.txt").write_text("".join(f"{number}\n" for number in range(100)))
    recovers(
        sandbox,
        f"""
        import concurrent.futures, logging, scipy.sparse
        from scipy.stats import norm
        class Particle:
            energy = 0
        arrays, pool, handler = np.load("arrays.npz"), concurrent.futures.ThreadPoolExecutor(1), logging.FileHandler("log")
        logging.root.addHandler(handler)
        w, numbers = np.zeros(4), open("numbers.txt")
        unsorted = lambda: scipy.sparse.csr_matrix(([1.0, -2.0], [1, 0], [0, 2, 2]))
        start, first, matrix = newt.fixed(lambda: (w[:2], numbers.readline(), unsorted()))
        a, b, c, d = np.ones(3), newt.workspace(np.zeros(3)), np.ones(3), np.zeros(3)
        newt.workspace("d"), newt.workspace("log")
        s, particles = newt.state(log=[]), [Particle() for _ in range(3000)]
        masked = np.ma.masked_array(np.zeros(5), [1, 0, 0, 0, 1])
        inner = masked[1:-1]
        for rate in (1, 2):
            for i in newt.range(30):
                import late
                mark("pass"), pace(), logging.warning("pass")
                scaled = lambda x: rate * x
                w += [norm.rvs(), np.random.rand(), pool.submit(scaled, late.call()).result(), int(numbers.readline())]
                if (rate, i) > (2, 0) or {swaps}:
                    b[:], d[:] = a + 1, c + 1
                    a, b, c, d = b, a, d, c
                s.log.append(abs(matrix.T).max())
                inner += 1
                if i == 3:
                    best = particles[rate]
                if (rate, i) == (2, 25):
                    crash_once()
        best.energy = 5
        report(w, start, a, c, s.log, masked.sum(), particles[2].energy)
        """,
    )


def test_a_result_that_a_skipped_pass_has_set_is_kept(sandbox):
    source = """
        for i in newt.range(40):
            mark(f"pass {i}"), pace()
            if i == 1:
                report(i)
            if i == 35:
                crash_once()
    """
    assert recovers(sandbox, source)["pass 1"] == 1


def test_a_loop_that_a_recovery_cannot_skip_is_repeated(sandbox):
    found = recovers(
        sandbox,
        """
        def search():
            for i in newt.range(100):
                if comm.allreduce(i) > 20:
                    return i
            return -1
        for i in newt.range(5):
            if i == 2:
                break
        else:
            i = "not broken"
        found, pairs = search(), [(k, v) for k, v in enumerate(newt.range(5, 25))]
        squares = [v * v for v in newt.range(20)]
        for k in newt.range(3):
            if k == 2:
                comm.isend("across the loop's end", (comm.rank + 1) % 3)
                break
        got = comm.recv(source=(comm.rank - 1) % 3)
        for k in newt.range(60):
            mark(f"pass {k}"), pace()
            if k == 50:
                crash_once()
        report(i, found, pairs, squares, got)
        """,
    )
    assert found["pass 0"] == 1


@pytest.mark.parametrize(
    ("before", "inside", "words"),
    [
        ("s = newt.state(lock=threading.Lock())", "pass", ["`s.lock`", "cannot be pickled"]),
        ("s = newt.state(f=None)", "s.f = lambda: 0", ["`s.f`", "cannot be pickled"]),
        ("batches = (it for it in range(9))", "next(batches)", ["`batches`", "newt.workspace"]),
        ("g = (lambda: (yield from range(9)))(); next(g)", "next(g)", ["`g`"]),
        ("h = __import__('hashlib').sha256()", "h.update(b'1')", ["`h`"]),
        ("log = open('log', 'w')", "log.write('line')", ["`log`", "open file"]),
        ("rule = abs", "rule = lambda x: x", ["`rule`", "newt.state"]),
        ("x = newt.fixed(lambda: {'a': np.ones(9)[::2]})", "x['a'][0] = 1", ["read-only"]),
        ("pass", "newt.comm.isend(1, 0, 7)", ["tag 7", "did not receive"]),
    ],
)
def test_what_cannot_be_saved_is_named_in_the_first_pass(sandbox, before, inside, words):
    error = sandbox.error(f"""
        import threading, newt, numpy as np
        {before}
        for i in newt.range(9):
            assert i == 0
            {inside}
    """)
    assert all(word in error for word in words), error


def test_a_late_change_is_named_at_the_next_checkpoint(sandbox):
    source = """
        import itertools, newt
        batches = (it for it in itertools.count())
        for i in newt.range(10**9):
            if i > 3:
                next(batches)
    """
    assert "`batches`" in sandbox.error(source, "--ranks 2 --checkpoint-every 20steps")


def test_workspace_and_fixed_data_stay_out_of_the_state(sandbox):
    sandbox.write("""
        import time, newt, numpy as np
        x = newt.fixed(lambda: np.ones(1 << 17))
        buffer, log = newt.workspace(np.empty(1 << 17)), open("log", "w")
        newt.workspace("log"), newt.workspace("square")
        for i in newt.range(30):
            buffer[:], square, rows = i, x * x, x[i:]
            log.write("line"), time.sleep(0.01)
    """)
    sandbox.summary("--ranks 1 --checkpoint-every 5steps --job-dir job")
    events = map(json.loads, Path("job/events.jsonl").read_text().splitlines())
    first, *later = [event for event in events if event["event"] == "checkpoint_committed"]
    assert first["fixed_bytes"] >> 20 == 1 and later
    assert all(event["bytes"] < 50_000 and not event["fixed_bytes"] for event in later)


@pytest.mark.parametrize("transport", ["true", "false"])
def test_the_stencil_has_the_same_bits_under_chaos(sandbox, transport):
    stencil = [TESTS.parent / "examples/stencil.py", 12]
    clean = sandbox.summary("--ranks 4 --output clean", *stencil)
    crashed = sandbox.summary(f"--ranks 4 --containers 2 --chaos 3 --shared-memory={transport} --output crashed", *stencil)
    assert crashed["recoveries"] >= 3 and crashed["result"] == clean["result"]
    assert clean["result"]["mean"] == pytest.approx(0.25, abs=1e-3)
    ours, theirs = (xarray.open_zarr(name)["temperature"].values for name in ("crashed", "clean"))
    assert ours.tobytes() == theirs.tobytes()


def test_a_frozen_rank_is_replaced_and_an_edit_does_not_reach_the_job(sandbox):
    sandbox.write("""
        import signal, newt
        from faults import crash_once
        open(__file__, "w").write("raise SystemExit('edited')")
        newt.comm.Barrier()
        crash_once(number=signal.SIGSTOP)
        newt.result(newt.comm.allreduce(1))
    """)
    summary = sandbox.summary("--ranks 2 --env CRASHES=1 --heartbeat-timeout 3s")
    assert summary["result"] == 2 and summary["recoveries"] >= 1


def test_an_interrupted_job_resumes_with_the_mended_script(sandbox):
    source = HEAD + textwrap.dedent("""
        import os
        s = newt.state(total=0)
        for i in newt.range(10**9):
            mark(f"pass {i}"), pace()
            s.total += comm.allreduce(i)
            if comm.bcast(os.path.exists("enough")):
                break
        newt.result(s.total == i * (i + 1) and MISTAKE)
    """)
    job = sandbox.start("run", "python", "--ranks", 2, "--env", "CRASHES=1", "--job-dir", "job", sandbox.write(source))
    wait_until(lambda: Path("marks").exists() and marks()["pass 60"])
    job.send_signal(signal.SIGINT)
    assert "resume" in sandbox.finish(job, 1).stderr
    Path("enough").touch()
    assert "NameError" in sandbox.newt("resume", "job", status=1).stderr
    sandbox.write(source.replace("newt.range(10**9)", "newt.range(1, 10**9)"))
    assert "same loops as before" in sandbox.newt("resume", "job", status=1).stderr
    sandbox.write(source.replace("MISTAKE", "'mended'"))
    assert sandbox.newt("resume", sandbox.path / "job", "--containers", 2, cwd="/").stdout == "mended\n"
    assert marks()["pass 0"] == marks()["pass 60"] == 1


def test_a_job_of_format_1_resumes(sandbox):
    shutil.copytree(TESTS / "fixtures/format-1", "job")
    spec, places = Path("job/job.json"), {"PYTHON": sys.executable, "PACKAGE": newt.__path__[0], "DIRECTORY": sandbox.path}
    spec.write_text(re.sub("@([A-Z]+)@", lambda name: str(places[name[1]]), spec.read_text()))
    summary = json.loads(sandbox.newt("resume", "job", "--json").stdout)
    assert summary["result"] == {"first pass of this run": 20, "total": [[1560.0, 1560.0], 3, 10]}
