"""A model as a step of Ray Data."""

import itertools
import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oarlock import Error, LodArray, Port
from oarlock._model import converted
from oarlock.ray._worker import load

Column = NDArray[Any]


class Predict:
    """For `map_batches`: gives each input the column of its name, and adds a column for each output.

    `columns` maps an input to a column of another name. The rows of the inputs in `sequences` become the
    sequences of a LoD. The inputs' columns are dropped unless `keep_inputs` is set; the others pass through.
    """

    def __init__(
        self,
        model: str | os.PathLike[str],
        params: str | os.PathLike[str] = "",
        *,
        outputs: Sequence[str] = (),
        columns: Mapping[str, str] | None = None,
        sequences: Collection[str] = (),
        keep_inputs: bool = False,
    ) -> None:
        self._model = load(model, params, outputs=outputs)
        self._columns = {name: name for name in self._model.input_names} | dict(columns or {})
        for name in (*self._columns, *sequences):
            if name not in self._model.input_names:
                raise Error(
                    f'the model has no input "{name}"; its inputs are {list(self._model.input_names)}'
                )
        self._sequences = set(sequences)
        self._keep_inputs = keep_inputs

    def __call__(self, batch: Mapping[str, Column]) -> dict[str, Column]:
        ports = [port for port in self._model.inputs if self._columns[port.name] in batch]
        if not ports:
            raise Error(
                f"the batch has the columns {list(batch)}, but the model reads {list(self._columns.values())}"
            )
        columns = {port: batch[self._columns[port.name]] for port in ports}
        results: dict[str, list[Any]] = {
            name: [None] * len(columns[ports[0]]) for name in self._model.output_names
        }
        for rows in self._rows_of_one_shape(columns):
            inputs = {port.name: self._gather(port, column[rows]) for port, column in columns.items()}
            for name, output in self._model.run(inputs).items():
                for row, value in zip(rows, _split(name, output, len(rows)), strict=True):
                    results[name][row] = value
        dropped = () if self._keep_inputs else self._columns.values()
        kept = {name: column for name, column in batch.items() if name not in dropped}
        return kept | {name: _as_column(values) for name, values in results.items()}

    def _rows_of_one_shape(self, columns: Mapping[Port, Column]) -> list[list[int]]:
        stacked = [column for port, column in columns.items() if port.name not in self._sequences]
        groups: dict[tuple[tuple[int, ...], ...], list[int]] = {}
        for row in range(len(next(iter(columns.values())))):
            groups.setdefault(tuple(np.shape(column[row]) for column in stacked), []).append(row)
        return list(groups.values())

    def _gather(self, port: Port, rows: Column) -> LodArray:
        lod = []
        if port.name in self._sequences:
            lod = [[0, *itertools.accumulate(map(len, rows))]]
            array = np.concatenate([row for row in rows if len(row)] or [np.empty(0, port.dtype)])
        else:
            array = np.stack(list(rows)) if rows.dtype == object else rows
        if len(port.shape) == array.ndim + 1 and port.shape[-1] == 1:
            array = array[..., np.newaxis]  # Paddle declares a number a row as [-1, 1].
        # Tables hold int64 and float64, whatever was meant.
        return LodArray(converted(array, port.dtype, f'the column "{self._columns[port.name]}"'), lod)


def _split(name: str, output: LodArray, rows: int) -> Sequence[Any]:
    array, lod = output
    if lod and len(lod[0]) == rows + 1:
        offsets = list(lod[0])
        for level in lod[1:]:
            offsets = [level[offset] for offset in offsets]
        return np.split(array, offsets[1:-1])
    if array.shape[:1] == (rows,):
        return list(array)
    if rows == 1:
        return [array]
    raise Error(
        f'the output "{name}" is {list(array.shape)}, not one for each of {rows} rows; set batch_size=1'
    )


def _as_column(values: list[Any]) -> Column:
    if len({np.shape(value) for value in values}) == 1:
        return np.stack(values)
    column = np.empty(len(values), object)
    for row, value in enumerate(values):
        column[row] = value
    return column
