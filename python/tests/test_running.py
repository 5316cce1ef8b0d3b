"""Starting and ending a script: its arguments, its output, its errors and its processes."""

import json
import os
import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from conftest import NEWT, is_alive, wait_until


def test_a_script_has_the_users_directory_arguments_and_modules(sandbox):
    sandbox.write("NAME = 'helper'", "code/helper.py")
    script = sandbox.write(
        """
        import os, sys, helper
        from mpi4py import MPI
        pids = MPI.COMM_WORLD.gather(os.getpid())
        if pids:
            print(__name__, sys.argv, os.getcwd(), __file__, helper.NAME, len(set(pids)), repr(sys.stdin.read()))
        """,
        "code/main.py",
    )
    done = sandbox.newt("run", "python", "--ranks", 3, script, "--ranks", "--help", "a b", "--json")
    argv = [script, "--ranks", "--help", "a b", "--json"]
    assert done.stdout == f"__main__ {argv} {sandbox.path} {sandbox.path / script} helper 3 ''\n"


def test_lines_stay_whole_and_json_has_standard_output_to_itself(sandbox):
    sandbox.write("""
        import sys, newt
        for _ in range(20):
            for _ in range(20):
                sys.stdout.write(str(newt.comm.rank) * 1000)
                sys.stdout.flush()
            print()
        print("warning", file=sys.stderr)
        print("unfinished", end="")
    """)
    expected = Counter({str(rank) * 20_000: 20 for rank in range(4)} | {"unfinished": 4})
    done = sandbox.newt("run", "python", "--quiet", "--ranks", 4, "--containers", 2, "script.py")
    assert Counter(done.stdout.splitlines()) == expected and done.stderr == "warning\n" * 4
    summary = sandbox.summary("--quiet --ranks 4 --containers 2")
    assert Counter(summary["stderr"].splitlines()) == expected + Counter(warning=4)


def test_a_script_ends_as_under_plain_python(sandbox):
    sandbox.result("""
        import atexit, ctypes, multiprocessing, sys, newt
        def square(number):
            return number * number
        unclosed = open(f"unclosed-{newt.comm.rank}", "w")
        with multiprocessing.get_context("fork").Pool(2) as pool:
            unclosed.write(str(pool.map(square, [2, 3])))
        atexit.register(lambda: unclosed.write(str(newt.comm.allreduce(1))))
        newt.comm.isend("never received", 0)
        newt.comm.irecv(tag=5)
        newt.result(0)
        sys.exit(0)
    """)
    assert Path("unclosed-1").read_text() == "[4, 9]2"


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("1 / 0", ["rank 1 ", "ZeroDivisionError", 'script.py", line 7, in fail', "    1 / 0"]),
        ("sys.exit(3)", ["rank 1 ", "sys.exit(3)"]),
        ("os._exit(4)", ["rank 1 ", "status 4"]),
        ("comm.Abort(5)", ["rank 1 ", "Abort(5)", "script.py:7"]),
        ("comm.allreduce(1)", ["called Barrier", "called allreduce with SUM"]),
        ("sys.exit()", ["called Barrier", "reached the script's end"]),
        ("comm.recv(source=0, tag=4)", ["deadlock", "from rank 0 with tag 4", "called Barrier"]),
        ("comm.Bcast(np.ones(2), 1)", ["called Barrier"]),
    ],
)
def test_a_mistake_ends_the_job_and_is_named(sandbox, fault, words):
    error = sandbox.error(f"""
        import os, sys
        import numpy as np
        from mpi4py import MPI
        comm = MPI.COMM_WORLD
        def fail():
            {fault}
        if comm.rank == 1:
            fail()
        comm.Barrier()
    """)
    assert all(word in error for word in words) and "_script.py" not in error, error


def test_ranks_that_reduce_differently_are_told_how(sandbox):
    error = sandbox.error("""
        import newt, numpy as np
        a = np.ones(3 + newt.comm.rank, ["d", "f"][newt.comm.rank])
        newt.comm.Allreduce(a, a.copy())
    """)
    assert "Allreduce of float64 with SUM on 3 elements" in error and "float32 with SUM on 4" in error


def test_a_script_that_cannot_start_is_refused_before_the_job_does(sandbox):
    assert "cannot read the script" in sandbox.summary("", "missing.py", status=2)["error"]
    assert "--python" in sandbox.summary("--python /no/python", sandbox.write(""), status=2)["error"]
    error = sandbox.error("x = 1\ndef\n")
    assert "SyntaxError" in error and "line 2" in error
    assert not Path(".state/newt/jobs").exists()


def test_a_spawned_interpreter_is_one_rank_of_its_own(sandbox):
    assert sandbox.result("""
        import multiprocessing, newt
        from mpi4py import MPI
        def vendor(_):
            return MPI.get_vendor()[0], MPI.COMM_WORLD.size
        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                newt.result(pool.map(vendor, [0]))
    """) == [["NEWT", 1]]


def test_output_that_cannot_be_written_fails_the_job(sandbox):
    with open("/dev/full", "w") as full:
        job = subprocess.run([NEWT, "run", "python", sandbox.write("print(1)")], stdout=full, stderr=subprocess.PIPE, check=False)
    assert job.returncode == 1 and b"cannot write to standard output" in job.stderr


def test_a_script_that_always_crashes_is_given_up(sandbox):
    summary = sandbox.summary("--ranks 2", sandbox.write("import ctypes\nctypes.string_at(0)"), status=1)
    assert "crashed 3 times" in summary["error"] and 'script.py", line 2' in summary["stderr"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_job_leaves_no_process(sandbox, stop):
    sandbox.write("""
        import os, subprocess, time, newt
        helper = subprocess.Popen(["sleep", "1000"])
        pids = newt.comm.allreduce([os.getpid(), os.getppid(), helper.pid])
        if newt.comm.rank == 0:
            print(pids)
            newt.comm.recv(source=1)
        while True:
            pass
    """)
    job = sandbox.start("run", "python", "--ranks", 2, "script.py")
    pids = json.loads(job.stdout.readline())
    job.send_signal(stop)
    done = sandbox.finish(job, 1 if stop == signal.SIGINT else -stop)
    assert "no last checkpoint came in time" not in done.stderr
    wait_until(lambda: not any(map(is_alive, pids)))


def test_plain_python_is_one_rank(sandbox):
    sandbox.write("""
        import newt
        s = newt.state(total=newt.fixed(lambda: 0))
        for i in newt.range(4):
            s.total += newt.comm.allreduce(i)
        newt.result([newt.comm.rank, newt.comm.size, s.total, newt.comm.sendrecv("echo", 0)])
        newt.comm.recv()
    """)
    done = sandbox.plain("script.py")
    assert done.stdout == '[0, 1, 6, "echo"]\n' and "deadlock" in done.stderr
    sandbox.write("from mpi4py import MPI\nprint(MPI.get_vendor()[0], MPI.COMM_WORLD.size)")
    assert sandbox.plain("-m", "newt", "script.py").stdout == "NEWT 1\n"


def test_the_sources_of_differences_between_runs_are_fixed(sandbox, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "7")
    monkeypatch.setenv("PYTHONHASHSEED", "random")
    sandbox.write("""
        import os, random, newt, threadpoolctl
        import numpy as np
        [blas] = threadpoolctl.threadpool_info()
        features = np._core._multiarray_umath.__cpu_features__
        used = [name for name in np._core._multiarray_umath.__cpu_dispatch__ if features[name]]
        drawn = newt.comm.allgather([hash("text"), random.random(), np.random.rand()])
        newt.result({"threads": blas["num_threads"], "core": blas["architecture"], "used": used, "drawn": drawn})
    """)
    first, second = (sandbox.summary(f"--ranks 2 {it}")["result"] for it in ("--cpu v2", "--containers 2"))
    assert (first["threads"], first["core"], first["used"]) == (1, "Nehalem", [])
    assert not any("512" in name or "V4" in name for name in second["used"])
    [hash_0, *draws_0], [hash_1, *draws_1] = first["drawn"]
    assert first["drawn"] == second["drawn"] and hash_0 == hash_1 and not set(draws_0) & set(draws_1)
    assert sandbox.summary("--ranks 2 --seed 1")["result"]["drawn"][0][1:] != draws_0


def test_the_wheel_holds_the_whole_command(sandbox):
    assert json.loads(sandbox.newt("run", "cg", "--laplace", 4, "--json", env={"HOME": os.getcwd()}).stdout)["result"][
        "converged"
    ]
