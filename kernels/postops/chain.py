"""The host side of postops.glsl and postops.h, for built-in kernels and users' own alike."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from vkiln.kernels.headers import DEFINES
from vkiln.kernels.launch import constant_names, divisor, storage_bindings
from vkiln.kernels.postops.broadcast import Run, find_runs
from vkiln.kernels.postops.notation import MAX_STAGES, Operand, Stage, parse_chain
from vkiln.kernels.postops.tags import axis_order, parse_tag
from vkiln.kernels.tensors import check_array, element_type, same_elements
from vkiln.runtime.array import Array
from vkiln.runtime.device import Device
from vkiln.runtime.dtypes import DTYPES
from vkiln.runtime.errors import ArgumentError, UnsupportedError
from vkiln.runtime.library import Library, Shader
from vkiln.runtime.specialisation import module_of

_FIRST_CONSTANT_ID, _BINDINGS_CONSTANT_ID = 1000, 1032
_ANY_LENGTH_FROM = 4  # the fewest STAGES with which an OpenCL C variant is given a longer chain
_FIRST_MAX_RUNS = 3  # MAX_RUNS in what vkiln 0.1 built


@dataclass(frozen=True)
class Fusion:
    """What a chain adds to `dev.kernel(shader, constants=...)` and to `kernel.bind(...)`."""

    constants: dict[int | str, Any]
    arguments: dict[str, Any]


class _Source(NamedTuple):
    """An array that a stage reads, the type as which it is read, and how it is indexed."""

    array: Array
    dtype: str
    runs: list[Run]


class _Step(NamedTuple):
    """One of a kernel's STAGES."""

    operation: str
    stage: Stage
    source: _Source | None


class Chain:
    """A chain of post-ops to fuse into a kernel of your own. See docs/post-ops.md.

    Args:
        text: Up to 32 stages in oneDNN's notation, such as "add+relu". It may be empty.
        layout: The order of the axes of the output and the operands. "abx" (channels second) and "axb"
            (channels last) fit 1 to 6 axes. A tag such as "nchw", "nwc" or "acdb" fits only its own number.
        matmul: Whether the policy `per_oc` means the last axis, as in oneDNN's matrix product.
    """

    def __init__(self, text: str, layout: str = "abx", *, matmul: bool = False) -> None:
        self.stages = parse_chain(text)
        self.layout = parse_tag(layout, "layout")
        self.matmul = matmul

    def __len__(self) -> int:
        """The STAGES that the chain takes: one for each stage, and two for `select`."""
        return sum(stage.length for stage in self.stages)

    def __str__(self) -> str:
        return "+".join(stage.text for stage in self.stages)

    @property
    def reads_output(self) -> bool:
        """Whether a `sum` stage reads what the output held before."""
        return any(stage.operation == "sum" for stage in self.stages)

    @property
    def loads_operands(self) -> bool:
        """Whether any stage reads an array."""
        return self.reads_output or any(stage.operands for stage in self.stages)

    def variant(self, library: Library, name: str, /, **axes: object) -> Shader:
        """Return the variant of the kernel `name` that has `axes`, and the fewest STAGES that hold this
        chain.
        """
        return _shortest(library, name, axes, len(self))

    def variant_for(self, dev: Device, library: Library, name: str, /, **axes: object) -> Shader:
        """As `variant`. But if an OpenCL C variant takes more bindings than `dev` has, return the one with
        the fewest STAGES that hold the chain's operands.
        """
        shader = self.variant(library, name, **axes)
        if storage_bindings(shader) <= dev.info.limits.max_per_stage_descriptor_storage_buffers:
            return shader
        return _shortest(library, name, axes, self._least_length(shader))

    def fuse(
        self, shader: Shader, out: Array, operands: Sequence[Array] = (), *, aligned: bool = False
    ) -> Fusion:
        """Return the constants and arguments that make `shader` apply this chain when it writes `out`.

        `operands` has the device arrays of the binary, prelu and select stages, in order. `aligned` allows
        wide loads. It promises that the kernel only passes `post_ops` the indices i to i + 3, with i a
        multiple of 4.
        """
        axis_order(self.layout, check_array(out, "out").shape, "out")
        steps = self._steps(out, operands)
        length = self._built_length(shader)
        if not length:
            return Fusion({}, {})
        is_current = _is_current(shader)
        max_runs = DEFINES["MAX_RUNS"] if is_current else _FIRST_MAX_RUNS
        # One more entry than stages, as OpenCL C stops at a code of 0.
        entries = np.zeros((max(length, len(self) + 1), 1 + 2 * max_runs, 4), np.uint32)
        bound: list[Array | None] = []
        for at, (entry, (operation, stage, source)) in enumerate(zip(entries, steps, strict=False)):
            if source and (len(source.runs) > max_runs or (operation == "condition" and not is_current)):
                raise UnsupportedError(
                    f"{shader.label} was built by an earlier vkiln, and cannot run {stage.text!r} on these"
                    " operands. Build its library again."
                )
            code = DEFINES[f"OP_{operation.upper()}"] | (stage.scale != 1) << 31
            if source:
                code |= _operand_code(source, out, aligned, max_runs)
                code |= _runs_back(steps[:at], source) << 12 | len(bound) << 18 if is_current else 0
                for i, run in enumerate(source.runs if out.size else []):
                    entry[2 * i + 1 : 2 * i + 3] = (
                        (*divisor(run.stride)[:3], run.operand_stride),
                        divisor(run.length),
                    )
            if source or not is_current:
                bound.append(source.array if source else None)
            entry[0] = *np.array([stage.a, stage.b, stage.scale], np.float32).view(np.uint32), code

        parameters, is_opencl = out.device.array(entries), module_of(shader).language == "opencl"
        # Every binding needs a buffer, even one that no stage reads.
        bindings = max(1, len(bound)) if is_current and not is_opencl else length
        buffers = [parameters if array is None else array.words() for array in bound]
        buffers += [parameters] * (bindings - len(bound))
        table = {"stage_table" if is_current else "stage_parameters": parameters}
        codes = entries[:length, 0, 3].tolist()
        if is_opencl:
            prefix = "operands" if is_current else "operand"
            named = {f"{prefix}_{i:05b}": buffer for i, buffer in enumerate(buffers)}
            return Fusion(_opencl_constants(shader, codes, len(self)), table | named)
        constants: dict[int | str, Any] = dict(enumerate(codes, _FIRST_CONSTANT_ID))
        constants |= {_BINDINGS_CONSTANT_ID: bindings} if is_current else {}
        return Fusion(constants, {**table, "operands": buffers})

    def _built_length(self, shader: Shader) -> int:
        """The shader's STAGES, checked against this chain."""
        length = int(shader.variant.get("STAGES", 0))
        least = self._least_length(shader)
        if not least <= length <= MAX_STAGES:
            raise ArgumentError(
                f"{shader.label} needs an axis STAGES, from {least} to {MAX_STAGES}, for {self}."
            )
        return length

    def _least_length(self, shader: Shader) -> int:
        """The fewest STAGES with which a kernel such as `shader` holds this chain."""
        if module_of(shader).language != "opencl" or not _is_current(shader):
            return len(self)
        with_operand = sum(len(stage.operands) + (stage.operation == "sum") for stage in self.stages)
        return min(len(self), max(with_operand, _ANY_LENGTH_FROM))

    def _steps(self, out: Array, operands: Sequence[Array]) -> list[_Step]:
        """What each of the kernel's stages does, and what it reads: an operand, the old output or nothing."""
        if not isinstance(operands, Sequence):
            raise ArgumentError(f"operands must be a list of device arrays, not {type(operands).__name__}.")
        with_operand = [stage.text for stage in self.stages for _ in stage.operands]
        if len(operands) != len(with_operand):
            named = f" (for {', '.join(with_operand)})" if with_operand else ""
            raise ArgumentError(
                f"The chain {str(self)!r} takes {len(with_operand)} operands{named}, not {len(operands)}."
            )
        given = iter(operands)
        steps = []
        for stage in self.stages:
            what = f"The operand of {stage.text!r}"
            source = self._source(stage.operands[0], next(given), out, what) if stage.operands else None
            if stage.operation == "sum":
                source = _old_output(stage, out)
            if stage.operation == "select":
                what = f"The condition of {stage.text!r}"
                condition = self._source(stage.operands[1], next(given), out, what)
                element_type(condition.array.dtype, f"{what}, which follows its operand,", ("s8", "u8"))
                steps.append(_Step("condition", stage, condition))
            steps.append(_Step(stage.operation, stage, source))
        return steps

    def _source(self, operand: Operand, array: Array, out: Array, what: str) -> _Source:
        if operand.dtype not in (None, dtype := element_type(check_array(array, what).dtype, what)):
            raise ArgumentError(f"{what} has the type {dtype}, not {operand.dtype}.")
        runs = find_runs(operand, array.shape, out.shape, self.layout, what, self.matmul)
        if array.overlaps(out) and not (same_elements(array, out) and runs == _all_of(out)):
            raise ArgumentError(f"{what} overlaps out, so results would overwrite it before it is read.")
        return _Source(array, dtype, runs)


def _all_of(out: Array) -> list[Run]:
    """The runs of an operand that is indexed as the output is."""
    return [Run(1, out.size, 1)] if out.size > 1 else []


def _old_output(stage: Stage, out: Array) -> _Source:
    dtype = stage.sum_dtype or element_type(out.dtype, "out")
    if DTYPES[dtype].itemsize != out.dtype.itemsize:
        raise UnsupportedError(
            f"{stage.text!r} cannot read a {out.dtype} output as {dtype}: their sizes differ."
        )
    return _Source(out, dtype, _all_of(out))


def _shortest(library: Library, name: str, axes: dict[str, object], least: int) -> Shader:
    for length in sorted(int(value) for value in library.axes(name).get("STAGES", [])):
        if length >= least:
            with suppress(LookupError):
                return library.get(name, **axes, STAGES=length)
    return library.get(name, **axes, STAGES=least)  # raises, and says what was built


def _is_current(shader: Shader) -> bool:
    """False for what vkiln 0.1 built. That has no `select`, fewer runs, and a binding for every stage."""
    entries = module_of(shader).entry_points
    return any("stage_table" in buffer.names for entry in entries for buffer in entry.buffers)


def _opencl_constants(shader: Shader, codes: list[int], length: int) -> dict[int | str, Any]:
    """Those of postops.h. With none, the kernel reads a chain of `length` stages at run time."""
    if length > len(codes) or "CHAIN_LENGTH" not in constant_names(shader):
        return {}
    return {"CHAIN_LENGTH": length, **{f"STAGE_CODE_{i:05b}": code for i, code in enumerate(codes[:length])}}


def _runs_back(earlier: list[_Step], source: _Source) -> int:
    """The distance to the first stage with the same runs, in this stage's block of RUNS_REACH."""
    for back in range(len(earlier) % DEFINES["RUNS_REACH"], 0, -1):
        if (other := earlier[-back].source) and other.runs == source.runs:
            return back
    return 0


def _operand_code(source: _Source, out: Array, aligned: bool, max_runs: int) -> int:
    """The fields of a stage's code that describe its operand (see stages.h)."""
    runs = source.runs
    if not runs or (aligned and runs[0].stride % 4 == 0):
        access = "SAME"
    elif aligned and runs[0].stride == runs[0].operand_stride == 1 and runs[0].length % 4 == 0:
        access = "WIDE"
    else:
        access = "GATHER"
    run_count = max_runs + 1 if runs and runs == _all_of(out) else len(runs)
    return DEFINES[f"id_{source.dtype}"] << 8 | DEFINES[f"ACCESS_{access}"] << 16 | run_count << 24
