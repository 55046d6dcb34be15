"""The server, through NVIDIA's tritonclient and plain HTTP."""

import itertools
import json
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from api_support import DENSE, FIXTURES, RECORDED, ROOT, code_blocks, run, with_python_path
from cli_support import CLASSIFIER
from corpus_support import CORPUS, needs_corpus, read_cases

pytest.importorskip("tritonclient")

import grpc
import ml_dtypes
from serve_support import BEST, SUM, listening_hosts, serving, wait_until
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException

import oarlock
from oarlock.serve.__main__ import name_and_path

PROTOCOLS = ["rest", "json", "grpc"]
DENSE_INPUTS = {"x": RECORDED["x"], "y": RECORDED["y"]}
INFER = "/v2/models/dense/infer"


@pytest.fixture(scope="module")
def server():
    models = [DENSE, f"rows={FIXTURES / 'sequence'}", FIXTURES / "identity" / "model.pdmodel"]
    with serving(*models, "--clones", 2, "--max-request-mib", 1) as server:
        yield server


def dense_request(**changes_to_x):
    x, y = (
        {"name": name, "datatype": "FP32", "shape": array.shape, "data": array.tolist()}
        for name, array in DENSE_INPUTS.items()
    )
    return json.dumps({"inputs": [x | changes_to_x, y]}).encode()


def refusal(server, *request, **options):
    with pytest.raises(InferenceServerException) as caught:
        server.infer(*request, **options)
    return caught.value.status().removeprefix("StatusCode."), caught.value.message()


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_answers_are_paddles(server, protocol):
    result = server.infer(protocol, "dense", DENSE_INPUTS, [BEST, SUM], request_id="7")
    np.testing.assert_array_equal(result.as_numpy(SUM), RECORDED["sum"])
    np.testing.assert_array_equal(result.as_numpy(BEST), RECORDED["best"].ravel())
    assert (result.get_response().id if protocol == "grpc" else result.get_response()["id"]) == "7"
    assert server.infer(protocol, "dense", DENSE_INPUTS, [BEST]).as_numpy(SUM) is None


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_every_type_comes_back_unchanged(server, protocol):
    arrays = {"bool": np.array([[True, False, True]])}  # Its three bytes misalign the others.
    for dtype in ("uint8", "int8", "int16", "int32", "int64"):
        arrays[dtype] = np.array([[np.iinfo(dtype).min, 1], [2, np.iinfo(dtype).max]], dtype)
    arrays["float16"] = np.array([[0.1, -65504]], np.float16)
    arrays["float32"] = np.array([[0.1, np.inf, -np.inf, np.nan]], np.float32)
    arrays["float64"] = np.zeros((0, 3))
    arrays["complex64"] = np.arange(8, dtype=np.float32).reshape(2, 2, 2)
    arrays["complex128"] = np.array([[[0.1, -1e300]]])
    arrays["bfloat16"] = np.array([[0.5, -3]], ml_dtypes.bfloat16)
    if protocol == "json":  # The client has no text for bfloat16.
        arrays, bfloat16 = (
            {name: array for name, array in arrays.items() if name != "bfloat16"},
            arrays["bfloat16"],
        )
        inputs = [
            {
                "name": name,
                "datatype": port["datatype"],
                "shape": arrays[name].shape,
                "data": arrays[name].tolist(),
            }
            for port in json.loads(server.http("/v2/models/identity")[1])["inputs"]
            if (name := port["name"]) in arrays
        ]
        inputs.append(
            {"name": "bfloat16", "datatype": "BF16", "shape": [1, 2], "parameters": {"binary_data_size": 4}}
        )
        text = json.dumps({"inputs": inputs}).encode()
        headers = {"Inference-Header-Content-Length": len(text)}
        status, body = server.http("/v2/models/identity/infer", text + bfloat16.tobytes(), headers)
        assert status == 200, body
        outputs = {output["name"]: output for output in json.loads(body)["outputs"]}
        for name, array in (arrays | {"bfloat16": bfloat16}).items():
            output = outputs[f"same_{name}"]
            assert np.array(output["data"], array.dtype).reshape(output["shape"]).tobytes() == array.tobytes()
        return
    result = server.infer(protocol, "identity", arrays)
    for name, array in arrays.items():
        same = result.as_numpy(f"same_{name}")
        assert (same.dtype, same.shape, same.tobytes()) == (array.dtype, array.shape, array.tobytes())


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_lod_goes_in_and_comes_out(server, protocol):
    doubled, sums = (port["name"] for port in json.loads(server.http("/v2/models/rows")[1])["outputs"])
    inputs = {"rows": np.arange(5, dtype=np.float32).reshape(5, 1), "rows.lod": np.array([0, 3, 5])}
    result = server.infer(protocol, "rows", inputs)
    assert result.as_numpy(sums).tolist() == [[3], [7]]
    assert result.as_numpy(f"{doubled}.lod").tolist() == [0, 3, 5]

    inputs |= {"rows.lod": np.array([0, 2, 3]), "rows.lod1": np.array([0, 1, 3, 5])}
    result = server.infer(protocol, "rows", inputs, [sums, f"{sums}.lod", f"{doubled}.lod1"])
    assert result.as_numpy(sums).tolist() == [[0], [3], [7]]
    assert result.as_numpy(f"{sums}.lod").tolist() == [0, 2, 3]
    assert result.as_numpy(f"{doubled}.lod1").tolist() == [0, 1, 3, 5]


def test_grpc_reads_typed_contents(server):
    request = service_pb2.ModelInferRequest(model_name="dense")
    for name, array in DENSE_INPUTS.items():
        request.inputs.add(name=name, datatype="FP32", shape=array.shape).contents.fp32_contents.extend(
            array.flat
        )
    with grpc.insecure_channel(server.grpc) as channel:
        infer = service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelInfer
        assert infer(request).raw_output_contents[0] == RECORDED["sum"].tobytes()
        request.raw_input_contents.append(b"")
        with pytest.raises(grpc.RpcError, match="one entry for each input"):
            infer(request)


@pytest.mark.parametrize("protocol", ["rest", "grpc"])
def test_health_and_metadata(server, protocol):
    as_json = {"as_json": True} if protocol == "grpc" else {}
    with server.client(protocol) as client:
        assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("dense")
        assert client.get_server_metadata(**as_json)["name"] == "oarlock"
        metadata = client.get_model_metadata("dense", **as_json)
        with pytest.raises(InferenceServerException, match='no model "absent"'):
            client.get_model_metadata("absent")
        with pytest.raises(InferenceServerException, match="restart to change them"):
            client.unload_model("dense")
    ports = [(each["name"], each["datatype"], list(map(int, each["shape"]))) for each in metadata["inputs"]]
    assert ports == [("y", "FP32", [-1, 2]), ("x", "FP32", [-1, 3])]
    assert [(each["name"], each["datatype"]) for each in metadata["outputs"]] == [
        (SUM, "FP32"),
        (BEST, "INT64"),
    ]


@pytest.mark.parametrize("protocol", ["rest", "grpc"])
@pytest.mark.parametrize(
    ("model", "inputs", "outputs", "cause"),
    [
        ("dense", {"x": RECORDED["x"]}, [], '"y" has no data'),
        ("dense", DENSE_INPUTS | {"z": RECORDED["x"]}, [], 'no input "z"'),
        ("dense", DENSE_INPUTS | {"x": RECORDED["y"]}, [], "matmul"),
        ("dense", DENSE_INPUTS | {"x": RECORDED["x"].astype(np.int32)}, [], "int32"),
        ("dense", DENSE_INPUTS | {"x": np.array([b"text"], object)}, [], 'datatype "BYTES"'),
        ("dense", DENSE_INPUTS, ["total"], 'no output "total"'),
        ("rows", {"rows": np.ones((2, 1), np.float32), "rows.lod": np.array([0, 3])}, [], "LoD"),
        ("rows", {"rows": np.ones((2, 1), np.float32), "rows.lod": np.array([0.0, 2])}, [], "INT64 offsets"),
        ("identity", {"complex64": np.ones((1, 3), np.float32)}, [], "last extent of 2"),
    ],
)
def test_a_bad_request_is_told_its_cause(server, protocol, model, inputs, outputs, cause):
    status, message = refusal(server, protocol, model, inputs, outputs)
    assert status in ("400", "INVALID_ARGUMENT") and cause in message
    assert server.infer(protocol, "dense", DENSE_INPUTS).as_numpy(SUM).tolist() == RECORDED["sum"].tolist()


@pytest.mark.parametrize(
    ("body", "headers", "status", "cause"),
    [
        (b"", {}, 400, "Invalid JSON"),
        (b"[" * 5000, {}, 400, "Invalid JSON"),
        (b"{}", {}, 400, "request.inputs: Field required"),
        (dense_request(shape="2,3"), {}, 400, "request.inputs.0.shape"),
        (dense_request(shape=[-1, 3]), {}, 400, "impossible shape"),
        (dense_request(shape=[0, 1 << 62], data=[]), {}, 400, "impossible shape"),
        (dense_request(shape=[1] * 99, data=[1]), {}, 400, "99 dimensions"),
        (dense_request(shape=[3, 3]), {}, 400, "6 values, but [3, 3] takes 9"),
        (dense_request(data=[[1, 2], [3, 4, 5, 6]]), {}, 400, "holds [1, 2]"),
        (dense_request(data=["1"] * 6), {}, 400, "holds '1'"),
        (dense_request(data=[1e39] * 6), {}, 400, "does not fit FP32"),
        (dense_request(datatype="INT8", data=[128] * 6), {}, 400, "does not fit INT8"),
        (dense_request(datatype="INT64", data=[1 << 63] * 6), {}, 400, "does not fit INT64"),
        (dense_request(datatype="INT64", data=[1.5] * 6), {}, 400, "holds 1.5"),
        (dense_request(name="y"), {}, 400, "given twice"),
        (dense_request(data=None), {}, 400, 'needs either "data"'),
        (dense_request(data=None, parameters={"binary_data_size": 24}), {}, 400, "has 0 bytes"),
        (dense_request(parameters={"shared_memory_region": "a"}), {}, 400, "shared_memory_region"),
        (
            dense_request() + b"abc",
            {"Inference-Header-Content-Length": len(dense_request())},
            400,
            "last 3 bytes",
        ),
        (dense_request(), {"Inference-Header-Content-Length": "-1"}, 400, "Length is -1"),
        (dense_request(), {"Content-Encoding": "gzip"}, 415, "compressed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_body_is_told_its_cause(server, body, headers, status, cause):
    actual_status, response = server.http(INFER, body, headers)
    assert actual_status == status and cause in json.loads(response)["error"]


def test_json_is_read_whatever_its_content_type_and_with_a_byte_order_mark(server):
    status, body = server.http(INFER, b"\xef\xbb\xbf" + dense_request())
    assert (status, json.loads(body)["outputs"][0]["data"]) == (200, RECORDED["sum"].ravel().tolist())


@pytest.mark.parametrize(
    ("protocol", "missing", "large"), [("rest", "404", "413"), ("grpc", "NOT_FOUND", "RESOURCE_EXHAUSTED")]
)
def test_unknown_models_and_large_requests_are_refused(server, protocol, missing, large):
    assert refusal(server, protocol, "absent", DENSE_INPUTS)[0] == missing
    assert refusal(server, protocol, "dense", DENSE_INPUTS, model_version="2")[0] == missing
    assert refusal(server, protocol, "dense", {"x": np.zeros((100_000, 3), np.float32)})[0] == large
    assert b"absent" not in server.http("/metrics")[1]


def test_the_limit_holds_for_a_body_of_unknown_length(server):
    with connect(server.rest) as connection:
        size = (1 << 20) + 1
        connection.sendall(
            f"POST {INFER} HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n{size:x}\r\n".encode()
        )
        connection.sendall(b" " * size)
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_callers_at_once_get_their_own_answers_and_are_counted(server):
    def call(rows):
        inputs = {"x": np.zeros((rows, 3), np.float32), "y": np.full((rows, 2), rows, np.float32)}
        return (server.infer("grpc", "dense", inputs).as_numpy(SUM) == inputs["y"]).all()

    series = 'oarlock_requests_total{model="dense",protocol="grpc",status="200"}'
    before = server.metric(series)
    with ThreadPoolExecutor(8) as threads:
        assert all(threads.map(call, range(1, 65)))
    assert server.metric(series) == before + 64
    assert server.metric('oarlock_run_seconds_count{model="dense"}') >= 64


def test_it_listens_only_on_loopback(server):
    assert listening_hosts(server.process.pid) == {"127.0.0.1"}


def connect(address):
    host, port = address.split(":")
    return socket.create_connection((host, int(port)))


def is_closed(address):
    try:
        connect(address).close()
    except ConnectionError:
        return True
    return False


# Serves with the example's operators, which here wait for the file that the first argument names.
GATED_SERVER = f"""
import os, sys, time
import oarlock
from oarlock.serve.__main__ import main
sys.path.append({str(ROOT / "examples" / "custom_operator")!r})
import custom_operator

gate, register = sys.argv.pop(1), oarlock.register_operator
def register_gated(name, function, *more, **options):
    def gated(*inputs, **attributes):
        while not os.path.exists(gate):
            time.sleep(0.01)
        return function(*inputs, **attributes)
    register(name, gated, *more, **options)
oarlock.register_operator = register_gated
custom_operator.register()
main()
"""


def test_overload_is_refused_and_sigterm_finishes_what_was_accepted(tmp_path):
    folder = ROOT / "tests" / "fixtures" / "custom" / "legacy"
    recorded = json.loads((folder / "values.txt").read_text())
    request = ("legacy", {"x": np.array(recorded["x"], np.float32)})
    gate = tmp_path / "gate"
    with (
        ThreadPoolExecutor(4) as threads,
        serving(
            gate, folder, "--clones", 1, "--queue", 3, "--grace", 600, python=("-c", GATED_SERVER)
        ) as server,
    ):
        output = json.loads(server.http("/v2/models/legacy")[1])["outputs"][0]["name"]
        accepted = [threads.submit(server.infer, protocol, *request) for protocol in ("rest", "grpc") * 2]
        wait_until(lambda: server.metric("oarlock_requests_in_flight") == 4)
        assert refusal(server, "rest", *request)[0] == "503"
        assert refusal(server, "grpc", *request)[0] == "UNAVAILABLE"
        assert server.http("/v2/health/live")[0] == 200

        server.process.send_signal(signal.SIGTERM)
        wait_until(lambda: is_closed(server.rest) and is_closed(server.grpc))
        gate.touch()
        for call in accepted:
            np.testing.assert_allclose(call.result().as_numpy(output), recorded["outputs"][0], rtol=1e-5)
        assert server.process.wait() == 0
        assert server.process.stderr.read() == ""


def test_a_body_that_stalls_loses_its_place():
    with (
        serving(DENSE, "--clones", 1, "--queue", 0, "--grace", 1) as server,
        connect(server.rest) as connection,
    ):
        connection.sendall(f"POST {INFER} HTTP/1.1\r\nHost: a\r\nContent-Length: 10\r\n\r\n{{".encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 408")
        assert server.metric("oarlock_requests_in_flight") == 0


def test_the_manuals_client_runs_and_its_ray_examples_compile():
    client, *others = code_blocks("docs/serving.md", "python")
    compile("".join(others), "serving.md", "exec")
    names = {"pixels": np.ones((1, 3, 8, 8), np.float32)}
    with serving(f"rec={CLASSIFIER}") as server:
        exec(client.replace("127.0.0.1:8080", server.rest), names)
    model = oarlock.load(CLASSIFIER, threads=1)
    np.testing.assert_array_equal(names["result"].as_numpy(model.output_names[0]), model(names["pixels"])[0])


def test_models_are_named_after_their_files_or_folders(tmp_path):
    (tmp_path / "a=b").mkdir()
    (tmp_path / "a=b" / "resnet.v2.pdmodel").touch()
    assert name_and_path(f"{DENSE}/") == ("dense", DENSE)
    assert name_and_path(f"{DENSE}/model")[0] == "dense"
    assert name_and_path(f"{tmp_path}/a=b/resnet.v2.pdmodel")[0] == "resnet.v2"
    assert name_and_path(f"{tmp_path}/a=b/resnet.v2")[0] == "resnet.v2"
    assert name_and_path(f"mine={tmp_path}/a=b") == ("mine", tmp_path / "a=b")


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["absent"], 1, "absent"),
        ([DENSE, DENSE], 2, 'two models are named "dense"'),
        ([f"a b={DENSE}"], 2, "cannot name a model"),
        ([DENSE, "--clones", 0], 2, "0 is not from 1"),
    ],
)
def test_a_bad_command_line_is_one_message(arguments, status, cause):
    message = run(
        sys.executable, "-m", "oarlock.serve", *arguments, status=status, env=with_python_path()
    ).stderr
    assert cause in message and "Traceback" not in message


def test_a_port_in_use_is_one_message(server):
    arguments = [DENSE, "--port", 0, "--grpc-port", server.grpc.split(":")[1]]
    message = run(sys.executable, "-m", "oarlock.serve", *arguments, status=1, env=with_python_path()).stderr
    assert "choose another --grpc-port" in message and "Traceback" not in message


CORPUS_MODELS = ["ppocr_v4_det", "ppocr_v4_rec", "ppocr_v5_mobile_rec", "ernie_6l", "lac_2018", "rumor_lstm"]


@pytest.mark.full
@needs_corpus
def test_real_models_give_paddles_answers():
    with serving(*(f"{name}={CORPUS / name / 'model'}" for name in CORPUS_MODELS)) as server:
        for model in CORPUS_MODELS:
            cases = list(read_cases(CORPUS / model))
            assert cases
            for case, protocol in itertools.product(cases, ["rest", "grpc"]):
                arrays = {name: array for name, (array, _) in case.inputs.items()}
                arrays |= {f"{name}.lod": np.array(lod[0]) for name, (_, lod) in case.inputs.items() if lod}
                result = server.infer(protocol, model, arrays)
                for output in case.outputs:
                    case.check(output, result.as_numpy(output["name"]))
                    if output.get("lod"):
                        assert result.as_numpy(output["name"] + ".lod").tolist() == output["lod"][0]
