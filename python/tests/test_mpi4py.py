"""NEWT's `MPI` beside the real one."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import TESTS, TIMEOUT, skip

CALLS = TESTS / "scripts/calls.py"


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    if not shutil.which("mpirun"):
        skip("mpirun is missing")
    directory = tmp_path_factory.mktemp("mpi")
    settings = {
        "pml": "ob1",
        "btl": "self,tcp",
        "btl_tcp_if_include": "lo",
        "oob_tcp_if_include": "lo",
        "mpi_yield_when_idle": "1",
    }
    variables = {f"OMPI_MCA_{name}": value for name, value in settings.items()}
    command = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-np", "4", sys.executable, "-m", "mpi4py", CALLS]
    subprocess.run(command, cwd=directory, env=os.environ | variables, check=True, timeout=TIMEOUT)
    return json.loads((directory / "calls.json").read_text())


@pytest.mark.parametrize("placement", ["--containers 1", "--containers 2 --shared-memory=false --encrypt"])
def test_every_call_gives_what_mpi4py_gives(sandbox, expected, placement):
    sandbox.summary(f"--ranks 4 {placement}", CALLS)
    found = json.loads(Path("calls.json").read_text())
    assert len(expected) > 1000
    assert {name: (found.get(name), it) for name, it in expected.items() if found.get(name) != it} == {}
    assert found.keys() == expected.keys()


def test_what_newt_lacks_is_named(sandbox):
    calls = {
        "MPI.Win": "MPI.Win.Create(None)",
        "MPI.File": "MPI.File.Open(MPI.COMM_WORLD, 'f')",
        "Spawn": "MPI.COMM_SELF.Spawn('python')",
        "Create_vector": "MPI.DOUBLE.Create_vector(1, 1, 1)",
        "Create_struct": "MPI.Datatype.Create_struct([], [], [])",
        "py2f": "MPI.COMM_WORLD.py2f()",
        "handle": "MPI.COMM_WORLD.handle",
        "_addressof": "MPI._addressof(MPI.COMM_WORLD)",
        "mpi4py.futures": "__import__('mpi4py.futures')",
        "derived datatype": "MPI.COMM_WORLD.Bcast(numpy.zeros(1, 'i,d'))",
    }
    messages = sandbox.result(f"""
        import newt, numpy
        from mpi4py import MPI
        def message(call):
            try:
                eval(call)
            except (NotImplementedError, ImportError) as error:
                return str(error).partition(". It has")[0]
        assert not hasattr(MPI, "Win")
        newt.result({{name: message(call) for name, call in {calls!r}.items()}})
    """)
    assert all("NEWT does not support" in messages[name] and name in messages[name] for name in calls), messages


def test_a_synchronous_send_finishes_only_once_it_is_received(sandbox):
    assert sandbox.result("""
        import newt
        comm = newt.comm
        sent = comm.issend("hello", 1 - comm.rank)
        comm.Barrier()
        early = sent.Test()
        comm.Barrier()
        received = comm.irecv(source=1 - comm.rank)
        sent.Wait()
        newt.result([early, received.wait()])
    """) == [False, "hello"]


def test_buffers_are_not_copied_in_python(sandbox):
    peaks = sandbox.result("""
        import newt, tracemalloc
        import numpy as np
        comm, a, b = newt.comm, np.ones(1 << 20), np.ones(1 << 20)
        def peak(call, *arguments):
            tracemalloc.start()
            call(*arguments)
            return tracemalloc.get_traced_memory()[1] // a.nbytes, tracemalloc.stop()
        other = 1 - comm.rank
        calls = [(comm.Allreduce, a, b), (comm.Bcast, a), (comm.Alltoall, a, b), (comm.Sendrecv, a, other, 0, b)]
        newt.result([peak(*call)[0] for call in [*calls, (comm.isend, a, other), (comm.recv,)]])
    """)
    assert peaks == [0, 0, 0, 0, 0, 1]


def test_liberties_that_mpi4py_allows(sandbox):
    found = sandbox.result("""
        import newt
        import numpy as np
        from mpi4py import MPI
        class Own(MPI.Intracomm):
            def __new__(cls, comm=None):
                return super().__new__(cls, comm)
        comm = Own(MPI.COMM_WORLD)
        other, freed, block, halved = 1 - comm.rank, np.zeros(1), np.ones(4), np.zeros(2)
        comm.Irecv(freed, other, 5).Free()
        comm.Send(np.ones(1), other, 5)
        comm.sendrecv(None, dest=other / 1, source=other / 1, recvtag=0)
        comm.Sendrecv(np.zeros((3, 3))[:, 0], MPI.PROC_NULL, 0, None, MPI.PROC_NULL)
        comm.Reduce_scatter_block([block, 2, MPI.DOUBLE], [halved, 2, MPI.DOUBLE])
        comm.Reduce_scatter_block(MPI.IN_PLACE, [block, 2, MPI.DOUBLE])
        newt.result([freed, halved, block[:2], MPI.Comm.Get_parent() == MPI.COMM_NULL])
    """)
    assert found == [[1], [2, 2], [2, 2], True]
