"""Scripts on real YARN, whose containers get their Python from the job."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import newt

pytestmark = pytest.mark.usefixtures("hadoop")


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """An environment with NumPy alone. It keeps the upload small, and gets the package `newt` from the executable's."""
    directory = tmp_path_factory.mktemp("environment")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", directory], check=True)
    [packages] = directory.glob("lib/*/site-packages")
    for name in ("numpy", "numpy.libs"):
        (packages / name).symlink_to(Path(np.__file__).parents[1] / name)
    return directory / "bin/python"


def test_a_job_without_python_on_its_nodes_loses_a_container_and_has_the_bits_of_a_local_run(sandbox, python):
    sandbox.write("from . import scale\n", "model/__init__.py")
    sandbox.write("import helper\nFACTOR = helper.FACTOR\n", "model/scale.py")
    sandbox.write("FACTOR = 0.01\n", "helper.py")
    sandbox.write("SECRET = 1\n", "unrelated.py")
    sandbox.write("""
        import ctypes, os, shutil, signal, sqlite3, ssl, subprocess, sys
        import numpy as np
        import model, newt
        from faults import pace
        comm = newt.comm
        x = newt.fixed(lambda: newt.read_table(sys.argv[1]).values)
        s = newt.state(w=np.ones(3))
        for i in newt.range(150):
            pace()
            s.w -= model.scale.FACTOR * comm.allreduce(x.T @ np.tanh(x @ s.w + np.random.rand()))
            if i == 120 and comm.rank == 2 and "CRASHES" in os.environ and not os.path.exists(os.environ["CRASHES"]):
                open(os.environ["CRASHES"], "w").close()
                os.kill(os.getppid(), signal.SIGKILL)
        print("printed by rank", comm.rank)
        if comm.rank == 0:
            np.save("weights.npy", s.w)
        mapped = {line.split()[-1] for line in open("/proc/self/maps") if "/" in line}
        child = subprocess.run([sys.executable, "-c", "import numpy; print(numpy.__file__)"], capture_output=True, text=True)
        paths = [*mapped, *sys.path, shutil.which("python3"), child.stdout or None]
        newt.result({"w": s.w, "paths": paths, "files": os.listdir()})
    """)
    pd.DataFrame(np.random.default_rng(1).normal(size=(90, 3)), columns=list("abc")).to_parquet("x.parquet")
    script = ["script.py", f"file://{sandbox.path}/x.parquet"]
    local = sandbox.summary("--ranks 3", *script)
    options = f"--ranks 3 --memory 1G --python {python} --env PATH=/nowhere"
    crashing = f"--env CRASHES={sandbox.path}/crashed --checkpoint-every 10steps --output file://{sandbox.path}/out"
    remote = sandbox.summary(f"{options} {crashing}", *script, verb="submit")

    assert remote["result"]["w"] == local["result"]["w"] == np.load("out/weights.npy").tolist()
    assert remote["recoveries"] == 1 and "from superstep 0" not in remote["stderr"]
    homes = (sys.base_prefix, sys.prefix, str(python.parents[1]))
    assert [
        path for path in remote["result"]["paths"] if path.startswith(tuple(set(homes) - {"/usr"})) or "/usr/lib/python" in path
    ] == []
    assert not [path for path in remote["result"]["paths"] if "libssl" in path and path.startswith(("/usr/", "/lib"))]
    assert "helper.py" in remote["result"]["files"] and "unrelated.py" not in remote["result"]["files"]
    assert "printed by rank 0" in remote["stderr"] and "printed by rank 1" not in remote["stderr"]
    logs = sandbox.newt("logs", remote["application_id"]).stdout
    assert all(f"printed by rank {rank}" in logs for rank in range(3))
    assert "uploading the Python environment" in remote["stderr"]

    sandbox.write("import numpy, newt\nprint('hello', newt.comm.rank)\nnewt.comm.Barrier()\nassert newt.comm.rank == 0, 'why'")
    second = sandbox.newt("submit", "python", *options.split(), "script.py", status=1)
    assert second.stdout == "hello 0\n" and "AssertionError: why" in second.stderr and "uploading" not in second.stderr


def test_a_notebook_submits_its_data_and_a_local_script_reads_hdfs(sandbox, python):
    folder = f"hdfs:///tmp/{sandbox.path.name}"
    sandbox.write("""
        import sys, newt
        with newt.open() as part:
            for row in newt.read_table(sys.argv[1]).values:
                print(*row * 2, file=part)
    """)
    newt.submit("script.py", np.arange(6.0).reshape(3, 2), output=folder, overwrite=True, python=python, memory="1G")
    assert sandbox.result(f"import newt\nnewt.result(newt.comm.allreduce(newt.read_lines({folder!r})))") == [
        "0.0 2.0",
        "4.0 6.0",
        "8.0 10.0",
    ]
    done = sandbox.plain("-c", f"import newt; newt.result(newt.read_table({folder!r}).values)")
    assert json.loads(done.stdout) == [[0, 2], [4, 6], [8, 10]], done.stderr
