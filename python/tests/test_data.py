"""Input, output, and jobs that are started from Python."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xarray
from conftest import TESTS

import newt

TABLE = pd.DataFrame({"name": list("abcdefg"), "x": np.arange(7) / 4, "user_id": range(10, 17), "label": [0, 1] * 3 + [1]})


def test_the_shares_make_up_the_table_in_any_format(sandbox):
    TABLE.to_parquet("t.parquet")
    TABLE.to_csv("t.csv.gz", index=False)
    Path("t.txt").write_text("\ufeffA title\r\n\r\n" + TABLE.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n"))
    np.save("t.npy", TABLE.iloc[:, 1:].to_numpy(float))
    Path("lines.gz").write_bytes(gzip.compress("é\r\n\nlast".encode()))
    Path("bad.csv").write_text("x,y\n1,2\n3,oops\n5,6\n")
    found = sandbox.result(
        """
        import newt
        whole = lambda share: newt.comm.allreduce(share.tolist())
        tables = {path: newt.read_table(path) for path in ["t.parquet", "t.csv.gz", "t.txt", "t.npy"]}
        chosen, good = newt.read_table("t.csv.gz", ["LABEL", 1]), newt.read_table("bad.csv", skip_bad_rows=True)
        try:
            newt.read_table("bad.csv")
        except newt.Error as error:
            message = str(error)
        newt.result({
            "tables": [whole(table.values) for table in tables.values()],
            "chosen": [chosen.names, whole(chosen.values), whole(chosen["x"]), whole(chosen.rows)],
            "good": [whole(good.values), whole(good.rows), message],
            "lines": newt.comm.allreduce(newt.read_lines("lines.gz")),
        })
        """,
        "--ranks 5",
    )
    assert found["tables"] == [TABLE.iloc[:, 1:].to_numpy().tolist()] * 4
    assert found["chosen"] == [["label", "x"], TABLE[["label", "x"]].to_numpy().tolist(), list(TABLE.x), list(range(7))]
    assert found["good"][:2] == [[[1, 2], [5, 6]], [0, 2]] and "bad.csv, line 3" in found["good"][2]
    assert found["lines"] == ["é", "", "last"]


def test_files_arrays_and_reports_survive_a_failure(sandbox):
    sandbox.write("""
        import newt, numpy as np
        from faults import crash_once, pace
        rank = newt.comm.rank
        with newt.open() as part:
            print("part", rank, file=part)
        newt.save_array("rows", np.full((rank, 2), rank, "i") if rank else None, axes=["row", "column"])
        newt.notice("a notice"), newt.count("ranks")
        for i in newt.range(40):
            pace()
            if i % 16 == 0 and rank == 1:
                with newt.open(f"steps/{i}.bin", "wb") as file:
                    file.write(bytes([i]))
            if i == 35:
                crash_once()
        newt.save_array("columns", [[rank], [-rank]], shape=(2, 3), start=(0, rank))
        newt.result({"nan": float("nan"), np.int64(1): np.arange(2)})
    """)
    summary = sandbox.summary("--ranks 3 --env CRASHES=1 --checkpoint-every 4steps --output out")
    assert (summary["recoveries"], summary["counters"], summary["result"]) == (1, {"ranks": 3}, {"nan": None, "1": [0, 1]})
    assert summary["stderr"].count("a notice") == 1
    assert [part.read_text() for part in sorted(Path("out").glob("part-*"))] == ["part 0\n", "part 1\n", "part 2\n"]
    assert {file.name: file.read_bytes() for file in Path("out/steps").iterdir()} == {f"{i}.bin": bytes([i]) for i in (0, 16, 32)}
    arrays = xarray.open_zarr("out")
    assert arrays["rows"].dims == ("row", "column") and arrays["rows"].values.tolist() == [[1, 1], [2, 2], [2, 2]]
    assert arrays["columns"].values.tolist() == [[0, 1, 2], [0, -1, -2]]
    assert "there is no --output" in sandbox.summary("--ranks 3")["stderr"]


def test_a_notebook_passes_its_data_to_scripts_and_programs(sandbox):
    x = np.random.default_rng(0).normal(size=(200, 2))
    labelled = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "label": x @ [2, -1] > 0})
    fit = newt.run(TESTS.parent / "examples/regression.py", labelled, "--passes", 200, ranks=2, quiet=True)
    assert fit.ranks == 2 and fit.result["accuracy"] > 0.97 and fit.result["weights"][0] > 0 > fit.result["weights"][1]

    assert newt.run("pam", input=np.array([[0, 0], [0, 1], [9, 9], [9, 8]]), k=2, ranks=1).result["loss"] == 2
    matrix, wanted = scipy.sparse.diags([-1.0, 2 + 1 / 3, -1.0], [-1, 0, 1], shape=(9, 9)), np.arange(9.0)
    for given in (matrix, matrix.toarray()):
        newt.run("solve", matrix=given, rhs=matrix @ wanted, output="x", overwrite=True, output_format="parquet")
        assert np.allclose(pd.read_parquet("x").sort_values("row")["value"], wanted, atol=1e-5)

    sandbox.write("import os\nraise ValueError(os.environ['WHY'])")
    with pytest.raises(newt.JobError, match="ValueError: a reason") as failure:
        newt.run("script.py", env={"WHY": "a reason"}, shared_memory=False)
    assert json.loads(json.dumps(failure.value.summary))["status"] == "failed"
    with pytest.raises(newt.JobError, match="--no-such-option"):
        newt.run("cg", no_such_option=1)
