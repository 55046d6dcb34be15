"""The protocol's gRPC inference messages."""

from kserve.protocol.grpc.grpc_predict_v2_pb2 import ModelInferRequest, ModelInferResponse
from kserve.protocol.infer_type import get_content

from oarlock import Error, Model
from oarlock.serve import tensors


def answer(model: Model, request: ModelInferRequest) -> ModelInferResponse:
    for tensor in (*request.inputs, *request.outputs):
        tensors.refuse_extensions(tensor.name, tensor.parameters)
    response = ModelInferResponse(model_name=request.model_name, id=request.id)
    for name, array in tensors.infer(
        model, _read_inputs(request), [output.name for output in request.outputs]
    ):
        response.outputs.add(name=name, datatype=tensors.DATATYPES[array.dtype], shape=array.shape)
        response.raw_output_contents.append(array.tobytes())
    return response


def _read_inputs(request: ModelInferRequest) -> list[tensors.Named]:
    blocks = request.raw_input_contents
    if not blocks:
        return [_from_contents(tensor) for tensor in request.inputs]
    if len(blocks) != len(request.inputs) or any(tensor.HasField("contents") for tensor in request.inputs):
        raise Error(
            "raw_input_contents must have one entry for each input, and then no input may have contents"
        )
    return [
        tensors.from_bytes(tensor.name, tensor.datatype, list(tensor.shape), block)
        for tensor, block in zip(request.inputs, blocks, strict=True)
    ]


def _from_contents(tensor: ModelInferRequest.InferInputTensor) -> tensors.Named:
    if tensor.datatype in ("FP16", "BF16"):
        raise Error(f'the input "{tensor.name}" is {tensor.datatype}, which must be in raw_input_contents')
    numbers = get_content(tensor.datatype, tensor.contents) if tensor.datatype in tensors.DTYPES else []
    return tensors.from_numbers(tensor.name, tensor.datatype, list(tensor.shape), numbers)
