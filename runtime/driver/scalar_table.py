"""Lets a call be replayed although its scalars keep changing.

Push constants are part of a recording, so such a call has to be recorded every time, and that takes longer
than a tiny kernel runs. Once it has come often enough, its kernel is compiled again to read them from a
uniform buffer: one row of a table. The call is then replaced by a stand-in, one for each row. Stand-ins never
change, so the recorder replays them, and only the update of the table is new in each submission.
"""

import struct
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import cast
from weakref import WeakKeyDictionary, WeakSet

from vkiln.runtime.driver.commands import Command, Dispatch, Series, Update
from vkiln.runtime.driver.context import Context
from vkiln.runtime.driver.descriptors import Bindings, LayoutBinding
from vkiln.runtime.driver.errors import DriverError
from vkiln.runtime.driver.memory import Block, Region
from vkiln.runtime.driver.pipeline import Compiler, Pipeline
from vkiln.runtime.spirv.push_constants import move_to_uniform_buffer

ROWS = 128
RECORDED_FIRST = 1024  # by then, recording a call has cost about as much as compiling its kernel again
MAX_SERIES = 32  # that have stand-ins at one time, each with descriptor sets for every row
_MAX_MODULE_BYTES = 16 << 10  # a larger kernel compiles slowly, and seldom runs for just microseconds
_MAX_DESCRIPTORS = 11  # so that one more uniform buffer is within every device's limits


class ScalarTable:
    """The table, and the kernels that read it. Its callers hold the lock."""

    def __init__(self, context: Context, compiler: Compiler) -> None:
        self._context, self._compiler = context, compiler
        self._row_bytes = max(128, context.info.limits.min_uniform_buffer_offset_alignment)
        self._table: Region | None = None
        self._pipelines = WeakKeyDictionary[Pipeline, Pipeline | None]()
        self._served = WeakSet[Series]()

    def substitute(self, commands: Sequence[Command]) -> tuple[list[Command], list[Command]]:
        """For up to ROWS commands, return the update of the table, if any, and what to run after it."""
        substituted, rows = list(commands), list[bytes]()
        for index, call in enumerate(cast("Sequence[Dispatch]", commands)):  # only dispatches have a series
            if series := call.series:
                if series.stand_ins:
                    substituted[index] = series.stand_ins[len(rows)]
                    rows.append(call.push)
                else:
                    self._count(series, call)
        if not (rows and self._table):
            return [], substituted
        data = struct.pack(f"{self._row_bytes}s" * len(rows), *rows)
        return [Update(self._table.part(0, len(data)), data)], substituted

    def _count(self, series: Series, call: Dispatch) -> None:
        """Note that a call is recorded once more, and make its stand-ins when that is due."""
        series.recorded += 1
        if series.recorded == RECORDED_FIRST and len(self._served) < MAX_SERIES:
            with suppress(DriverError):  # such as a lack of memory; the call works as it is
                series.stand_ins = self._stand_ins(call)
            if series.stand_ins:
                self._served.add(series)

    def _stand_ins(self, call: Dispatch) -> list[Dispatch]:
        """Return one for each row, or none if the kernel does not suit."""
        if call.pipeline not in self._pipelines:
            self._pipelines[call.pipeline] = self._compile(call.pipeline)
        if not (pipeline := self._pipelines[call.pipeline]):
            return []
        size = self._row_bytes
        if not self._table:
            block = Block(self._context, ROWS * size, on_host=False, image_types=0, spill=True)
            self._table = Region(block, 0, block.size)
        rows = (self._table.part(row * size, size) for row in range(ROWS))
        bindings = (Bindings(pipeline.layout, [*call.bindings.uses, (row, False)]) for row in rows)
        return [
            Dispatch(pipeline, each, b"", call.groups, None, call.indirect, call.reached) for each in bindings
        ]

    def _compile(self, pipeline: Pipeline) -> Pipeline | None:
        source = pipeline.source
        suits = (
            len(source.spirv) <= _MAX_MODULE_BYTES
            and source.push_bytes <= self._row_bytes
            and sum(each.length for each in source.bindings) <= _MAX_DESCRIPTORS
            and "uniformBufferStandardLayout" in self._context.info.features
        )
        if not (suits and (moved := move_to_uniform_buffer(source.spirv))):
            return None
        spirv, binding = moved
        bindings = (*source.bindings, LayoutBinding(0, binding, "uniform", 1))
        return self._compiler.compile(replace(source, spirv=spirv, bindings=bindings, push_bytes=0))
