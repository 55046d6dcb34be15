"""Writes small .anakin.bin files."""

import struct
from dataclasses import dataclass

import numpy as np

INT8, INT32, FLOAT, BOOL, LIST, TENSOR = 2, 4, 13, 20, 30, 31


def varint(number):
    number &= 2**64 - 1
    encoded = b""
    while number >= 128:
        encoded += bytes([number & 127 | 128])
        number >>= 7
    return encoded + bytes([number])


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    if isinstance(value, float):
        return varint(number << 3 | 5) + struct.pack("<f", value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def floats(values):
    return field(3, np.asarray(values, "<f4").tobytes()) + field(6, FLOAT) + field(7, int(np.size(values)))


def stored_list(contents, size):
    return field(8, contents + field(7, size)) + field(14, LIST)


def tensor_shape(number, shape):
    padded = [1] * (4 - len(shape)) + list(shape)
    return field(number, field(3, field(1, b"".join(map(varint, padded)))))


@dataclass
class Shared:
    node: str

    def encode(self):
        return field(2, 1) + field(3, self.node)


@dataclass
class Quantized:
    stored: np.ndarray
    scales: list[float]

    def encode(self):
        data = field(6, INT8) + field(8, self.stored.astype("int8").tobytes())
        return tensor_shape(8, self.stored.shape) + field(10, data) + field(11, floats(self.scales))


@dataclass
class Rearranged:
    stored: np.ndarray
    logical_shape: tuple[int, ...]

    def encode(self):
        shapes = tensor_shape(8, self.stored.shape) + tensor_shape(9, self.logical_shape)
        return shapes + field(10, floats(self.stored))


def attribute(value):
    match value:
        case str():
            return field(1, value)
        case bool():
            return field(4, int(value)) + field(14, BOOL)
        case int():
            return field(2, value) + field(14, INT32)
        case float():
            return field(3, value) + field(14, FLOAT)
        case [str(), *_]:
            return stored_list(b"".join(field(1, text) for text in value), len(value))
        case [int(), *_]:
            return stored_list(field(2, b"".join(map(varint, value))) + field(6, INT32), len(value))
        case []:
            return field(14, LIST)
        case list():
            # Like Anakin's converters, this leaves an earlier list's elements behind.
            return stored_list(field(1, "stale") + floats(value), len(value))
        case np.ndarray():
            return field(10, tensor_shape(8, value.shape) + field(10, floats(value))) + field(14, TENSOR)
    return field(10, value.encode()) + field(14, TENSOR)


class Graph:
    def __init__(self):
        self.nodes = {}

    def add(self, name, kind, producers=(), /, **attributes):
        self.nodes[name] = (kind, list(producers), attributes)
        return name

    def encode(self, old_edges=False):
        """With `old_edges`, in the encoding of Anakin 0.1."""

        def edges(number, name, neighbours):
            entries = [field(1, each) if old_edges else field(2, field(1, each)) for each in neighbours]
            return field(number, field(1, name) + field(2, b"".join(entries)))

        message = field(1, "test")
        for name, (kind, _, attributes) in self.nodes.items():
            entries = [field(10, field(1, key) + field(2, attribute(v))) for key, v in attributes.items()]
            message += field(2, field(1, name) + b"".join(entries) + field(15, field(1, kind)))
        for name, (_, producers, _) in self.nodes.items():
            message += edges(3, name, producers)
            message += edges(4, name, [other for other, node in self.nodes.items() if name in node[1]])
        for number, wanted in ((6, "Input"), (7, "Output")):
            message += b"".join(field(number, name) for name, node in self.nodes.items() if node[0] == wanted)
        return message
