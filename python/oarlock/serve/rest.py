"""The bodies of the protocol's REST requests and responses, with the extension for binary tensors.

KServe's own reader turns binary tensors into Python lists, which takes longer than running a small model.
"""

import json
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

import numpy as np
import orjson
from pydantic import BaseModel, ConfigDict, NonNegativeInt, ValidationError
from starlette.responses import JSONResponse, Response

from oarlock import Error, ExhaustedError, Model
from oarlock.serve import tensors

JSON_LENGTH = "inference-header-content-length"


class Refusal(Exception):
    """A request that is turned away before the model sees it."""

    def __init__(self, status: HTTPStatus, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def status_of(error: Exception) -> HTTPStatus:
    if isinstance(error, Refusal):
        return error.status
    if isinstance(error, ExhaustedError):
        return HTTPStatus.REQUEST_ENTITY_TOO_LARGE
    return HTTPStatus.BAD_REQUEST if isinstance(error, Error) else HTTPStatus.INTERNAL_SERVER_ERROR


def error_response(error: Exception) -> Response:
    status = status_of(error)
    headers = {"retry-after": "1"} if status == HTTPStatus.SERVICE_UNAVAILABLE else {}
    return JSONResponse({"error": str(error)}, status, headers)


class _Message(BaseModel):
    model_config = ConfigDict(strict=True)


class _Parameters(_Message):
    binary_data_output: bool = False  # Of a request.
    binary_data_size: NonNegativeInt | None = None  # Of an input.
    binary_data: bool | None = None  # Of an output.

    # Triton's extensions, which would change the answer if they were not refused.
    classification: int = 0
    shared_memory_region: str = ""


class _Output(_Message):
    name: str
    parameters: _Parameters | None = None


class _Input(_Output):
    shape: list[int]
    datatype: str
    data: list[Any] | None = None


class _Request(_Message):
    id: str | None = None
    parameters: _Parameters | None = None
    inputs: list[_Input]
    outputs: list[_Output] | None = None


def answer(name: str, model: Model, body: bytes, headers: Mapping[str, str]) -> Response:
    """Run `model` on the body of an inference request."""
    if headers.get("content-encoding", "identity") != "identity":
        raise Refusal(
            HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "compressed requests are not read; send this one plain"
        )
    request, binary = _split(body, headers.get(JSON_LENGTH))
    for tensor in (*request.inputs, *(request.outputs or ())):
        if tensor.parameters:
            tensors.refuse_extensions(tensor.name, tensor.parameters.model_dump(exclude_defaults=True))
    wanted = [output.name for output in request.outputs or ()]
    return _respond(name, request, tensors.infer(model, _read_inputs(request, binary), wanted))


def _split(body: bytes, json_length: str | None) -> tuple[_Request, memoryview]:
    length = len(body)
    if json_length is not None:
        if not json_length.isdecimal() or len(json_length) > 20 or int(json_length) > len(body):
            raise Error(f"Inference-Header-Content-Length is {json_length}, but the body has {length} bytes")
        length = int(json_length)
    try:
        request = _Request.model_validate_json(body[:length].removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        fault = error.errors(include_input=False)[0]
        raise Error(f"{'.'.join(map(str, ('request', *fault['loc'])))}: {fault['msg']}") from None
    return request, memoryview(body)[length:]


def _read_inputs(request: _Request, binary: memoryview) -> list[tensors.Named]:
    inputs = []
    for tensor in request.inputs:
        size = tensor.parameters.binary_data_size if tensor.parameters else None
        if size is not None and tensor.data is None:
            inputs.append(tensors.from_bytes(tensor.name, tensor.datatype, tensor.shape, binary[:size]))
            binary = binary[size:]
        elif size is None and tensor.data is not None:
            inputs.append(tensors.from_numbers(tensor.name, tensor.datatype, tensor.shape, tensor.data))
        else:
            raise Error(f'the input "{tensor.name}" needs either "data" or the parameter "binary_data_size"')
    if binary:
        raise Error(f"the last {len(binary)} bytes of the request belong to no input")
    return inputs


def _respond(model_name: str, request: _Request, outputs: list[tensors.Named]) -> Response:
    binary_by_default = bool(request.parameters and request.parameters.binary_data_output)
    chosen = {
        output.name: output.parameters.binary_data for output in request.outputs or () if output.parameters
    }
    entries, blocks = [], []
    for name, array in outputs:
        entry: dict[str, Any] = {
            "name": name,
            "datatype": tensors.DATATYPES[array.dtype],
            "shape": array.shape,
        }
        if binary_by_default if chosen.get(name) is None else chosen[name]:
            entry["parameters"] = {"binary_data_size": array.nbytes}
            blocks.append(array.ravel().data)
        else:
            entry["data"] = _as_json(array.ravel())
        entries.append(entry)
    message = {"model_name": model_name, "id": request.id or "", "outputs": entries}
    text = orjson.dumps(message, option=orjson.OPT_SERIALIZE_NUMPY)
    if not blocks:
        return Response(text, media_type="application/json")
    return Response(
        b"".join([text, *blocks]),
        headers={JSON_LENGTH: str(len(text))},
        media_type="application/octet-stream",
    )


def _as_json(values: tensors.Array) -> tensors.Array | orjson.Fragment:
    if values.dtype == tensors.DTYPES["BF16"]:
        values = (values.astype(np.uint32) << 16).view(np.float32)
    # orjson would write null for both NaN and an infinity.
    return values if np.isfinite(values).all() else orjson.Fragment(json.dumps(values.tolist()))
