"""The steps for Ray Data and Ray Serve. Those that start a cluster are long runs."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from api_support import DENSE, FIXTURES, RECORDED, ROOT, run, with_python_path
from corpus_support import CORPUS, needs_corpus

pytest.importorskip("ray")

import psutil
import ray
from serve_support import BEST, PATIENCE, SUM, http, listening_hosts, wait_until

import oarlock
from oarlock.ray import Predict, cpu_share, local_cluster

EXAMPLE = ROOT / "examples" / "ocr_ray.py"


def ragged(*rows):
    column = np.empty(len(rows), object)
    for index, row in enumerate(rows):
        column[index] = np.array(row)
    return column


def test_a_batch_gains_the_outputs_and_keeps_its_other_columns():
    batch = {
        "id": np.array(["a", "b"]),
        "pixels": RECORDED["x"].astype(np.float64),
        "y": ragged(*RECORDED["y"]),
    }
    result = Predict(DENSE, columns={"x": "pixels"})(batch)
    assert {name: column.tolist() for name, column in result.items()} == {
        "id": ["a", "b"],
        SUM: RECORDED["sum"].tolist(),
        BEST: RECORDED["best"].ravel().tolist(),
    }
    result = Predict(DENSE, outputs=["hidden"], keep_inputs=True)({"x": RECORDED["x"]})
    assert list(result) == ["x", "hidden"] and result["hidden"].tolist() == RECORDED["hidden"].tolist()


def test_rows_of_several_shapes_keep_their_order():
    result = Predict(FIXTURES / "identity", outputs=["same_uint8"])({"uint8": ragged([1, 2], [3], [4, 5])})
    assert [row.tolist() for row in result["same_uint8"]] == [[1, 2], [3], [4, 5]]


def test_rows_become_sequences_and_come_back_as_rows():
    doubled, sums = Predict(FIXTURES / "sequence", sequences=["rows"])(
        {"rows": ragged([1, 2, 3], [], [4])}
    ).values()
    assert [row.ravel().tolist() for row in doubled] == [[2, 4, 6], [], [8]]
    assert sums.tolist() == [[6], [0], [4]]


def test_a_batch_that_does_not_fit_is_told_why():
    with pytest.raises(oarlock.Error, match='no input "z"'):
        Predict(DENSE, columns={"z": "x"})
    with pytest.raises(oarlock.Error, match=r"has the columns \['id'\]"):
        Predict(DENSE)({"id": np.arange(2)})
    for value in (256, 0.5):
        with pytest.raises(oarlock.Error, match="does not fit uint8"):
            Predict(FIXTURES / "identity", outputs=["same_uint8"])({"uint8": np.array([[value]])})


def test_the_example_will_not_mix_rows_with_old_ones(tmp_path):
    (tmp_path / "page.png").touch()
    assert (
        "is not empty"
        in run(sys.executable, EXAMPLE, tmp_path, tmp_path, status=1, env=with_python_path()).stderr
    )


@pytest.mark.full
def test_data_and_serve_on_a_cluster_that_keeps_to_loopback(monkeypatch):
    from ray import serve

    from oarlock.ray.serve import Deployment

    monkeypatch.setenv("PYTHONPATH", with_python_path()["PYTHONPATH"])
    monkeypatch.setenv("RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S", str(PATIENCE))  # For a busy machine.
    with local_cluster(cpus=2):
        assert ray.get([ray.remote(cpu_share).options(num_cpus=cpus).remote() for cpus in (0.5, 2)]) == [1, 2]

        rows = [
            {"id": id, "x": RECORDED["x"][id % 2], "y": RECORDED["y"][id % 2].tolist()} for id in range(20)
        ]
        one = ray.data.ActorPoolStrategy(size=1)
        results = ray.data.from_items(rows).map_batches(
            Predict, fn_constructor_args=[DENSE], batch_size=8, compute=one
        )
        sums = sorted((row["id"], row[SUM].tolist()) for row in results.take_all())
        assert sums == [(id, RECORDED["sum"][id % 2].tolist()) for id in range(20)]

        with socket.create_server(("127.0.0.1", 0)) as unused:
            port = unused.getsockname()[1]
        serve.start(http_options={"port": port})
        handle = serve.run(Deployment.bind(DENSE))
        outputs = handle.run.remote({"x": RECORDED["x"], "y": RECORDED["y"]}).result()
        assert outputs[SUM].array.tolist() == RECORDED["sum"].tolist()

        inputs = [
            {"name": name, "datatype": "FP32", "shape": RECORDED[name].shape, "data": RECORDED[name].tolist()}
            for name in "xy"
        ]
        url = f"http://127.0.0.1:{port}/v2/models/default/infer"
        status, body = http(url, json.dumps({"inputs": inputs}).encode())
        assert (status, json.loads(body)["outputs"][0]["data"]) == (200, RECORDED["sum"].ravel().tolist())
        status, body = http(url, json.dumps({"inputs": inputs[:1]}).encode())
        assert status == 400 and '"y" has no data' in json.loads(body)["error"]

        assert listening_hosts(os.getpid()) == {"127.0.0.1"}
        serve.shutdown()


def reader_of(path, pid):
    """Return the descendant of a process that has `path` open."""
    for process in psutil.Process(pid).children(recursive=True):
        with contextlib.suppress(OSError):
            if str(path) in map(os.readlink, Path(f"/proc/{process.pid}/fd").iterdir()):
                return process
    return None


@pytest.mark.full
@needs_corpus
def test_the_example_gives_each_row_once_when_a_worker_is_killed(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE.parent)
    import cv2
    import ocr
    import pyarrow.parquet

    pictures, output = tmp_path / "pictures", tmp_path / "rows"
    (pictures / "more").mkdir(parents=True)
    detector, recogniser = (CORPUS / f"ppocr_v4_{kind}" / "model" for kind in ("det", "rec"))
    dictionary = tmp_path / "keys.txt"  # The corpus lacks the real one, so the text is in cipher.
    dictionary.write_text("".join(f"{chr(0x4E00 + index)}\n" for index in range(6623)), encoding="utf-8")
    models = oarlock.load(detector), oarlock.load(recogniser), ocr.read_characters(recogniser, dictionary)
    texts = {}
    for number in range(1000, 1028):
        page = np.full((64, 256, 3), 255, np.uint8)
        cv2.putText(page, f"Page {number}", (16, 44), cv2.FONT_HERSHEY_DUPLEX, 1, (0, 0, 0), 2, cv2.LINE_AA)
        cv2.imwrite(str(pictures / f"more/{number}.PNG"), page)
        texts[f"more/{number}.PNG"] = "\n".join(line.text for line in ocr.read_lines(page, *models))
    assert len(set(texts.values())) == len(texts)
    (pictures / "empty.jpg").touch()
    (pictures / "cut.png").write_bytes((pictures / "more/1000.PNG").read_bytes()[:60])
    (pictures / os.fsdecode(b"caf\xe9.png")).symlink_to("absent")
    (pictures / "notes.txt").touch()

    # A pipe in place of a picture holds one worker in the middle of the last block.
    pipe = pictures / "more/1026.PNG"
    picture = pipe.rename(tmp_path / "picture")
    os.mkfifo(pipe)

    command = [sys.executable, EXAMPLE, pictures, output, "--nodes=2"]
    command += ["--det", detector, "--rec", recogniser, "--dictionary", dictionary]
    with open(pipe, "r+b", 0), subprocess.Popen(command, env=with_python_path()) as example:
        try:
            wait_until(lambda: example.poll() is not None or any(output.glob("*.parquet")))
            assert listening_hosts(example.pid) == {"127.0.0.1"}
            worker = wait_until(lambda: reader_of(pipe, example.pid))
            picture.replace(pipe)
            worker.kill()
            assert example.wait() == 0
        finally:
            example.send_signal(signal.SIGINT)

    rows = pyarrow.parquet.read_table(output).to_pylist()
    assert sorted(row["path"] for row in rows if row["error"]) == ["caf\\xe9.png", "cut.png", "empty.jpg"]
    assert sorted((row["path"], row["text"]) for row in rows if not row["error"]) == list(texts.items())
