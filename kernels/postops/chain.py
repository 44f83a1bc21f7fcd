"""The host side of postops.glsl and postops.h, for built-in kernels and users' own alike."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from vkiln.kernels.headers import DEFINES, type_id
from vkiln.kernels.launch import divisor, storage_bindings
from vkiln.kernels.postops.broadcast import Run, find_runs
from vkiln.kernels.postops.notation import MAX_STAGES, Stage, parse_chain
from vkiln.kernels.tensors import LAYOUTS, check_tensor, element_type, same_elements
from vkiln.runtime.array import Array
from vkiln.runtime.device import Device
from vkiln.runtime.errors import ArgumentError
from vkiln.runtime.library import Library, Shader
from vkiln.runtime.parsing import one_of
from vkiln.runtime.specialisation import module_of

_FIRST_CONSTANT_ID, _BINDINGS_CONSTANT_ID = 1000, 1032
_ANY_LENGTH_FROM = 4  # see LONGEST_CHAIN in postops.h


@dataclass(frozen=True)
class Fusion:
    """What a chain adds to `dev.kernel(shader, constants=...)` and to `kernel.bind(...)`."""

    constants: dict[int | str, Any]
    arguments: dict[str, Any]


class Chain:
    """A chain of post-ops to fuse into a kernel of your own. See docs/post-ops.md.

    Args:
        text: Up to 32 stages in oneDNN's notation, such as "add+relu". It may be empty.
        layout: "nchw" or "nhwc": the order of the axes of the output and the operands.
    """

    def __init__(self, text: str, layout: str = "nchw") -> None:
        self.stages = parse_chain(text)
        self.layout = one_of(layout, LAYOUTS, "layout")

    def __len__(self) -> int:
        return len(self.stages)

    def __str__(self) -> str:
        return "+".join(stage.text for stage in self.stages)

    @property
    def reads_output(self) -> bool:
        """Whether a `sum` stage reads what the output held before."""
        return any(stage.operation == "sum" for stage in self.stages)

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

        `operands` has one device array for each binary or prelu stage, in order. `aligned` allows wide loads.
        It promises that the kernel only passes `post_ops` the indices i to i + 3, with i a multiple of 4.
        """
        check_tensor(out, "out", self.layout)
        sources = self._stage_inputs(out, operands)
        length = self._built_length(shader)
        if not length:
            return Fusion({}, {})
        is_packed = _packs_operands(shader)
        # One more entry than stages, as OpenCL C stops at a code of 0.
        entries = np.zeros((max(length, len(self) + 1), DEFINES["STAGE_ENTRIES"], 4), np.uint32)
        bound: list[Array | None] = []
        for entry, stage, source in zip(entries, self.stages, sources, strict=False):
            code = DEFINES[f"OP_{stage.operation.upper()}"] | (stage.scale != 1) << 31
            if source is not None:
                runs = find_runs(stage, source.shape, out.shape, self.layout)
                code |= _operand_code(source, runs, out, aligned) | (len(bound) << 18 if is_packed else 0)
                for i, run in enumerate(runs if out.size else []):
                    entry[2 * i + 1 : 2 * i + 3] = (
                        (*divisor(run.stride)[:3], run.operand_stride),
                        divisor(run.length),
                    )
            if source is not None or not is_packed:
                bound.append(source)
            entry[0] = *np.array([stage.a, stage.b, stage.scale], np.float32).view(np.uint32), code

        parameters, is_opencl = out.device.array(entries), module_of(shader).language == "opencl"
        # Every binding needs a buffer, even one that no stage reads.
        bindings = max(1, len(bound)) if is_packed and not is_opencl else length
        buffers = [parameters if source is None else source.words() for source in bound]
        buffers += [parameters] * (bindings - len(bound))
        if is_opencl:
            prefix = "operands" if is_packed else "operand"
            named = {f"{prefix}_{i:05b}": buffer for i, buffer in enumerate(buffers)}
            return Fusion({}, {"stage_parameters": parameters, **named})
        codes: dict[int | str, Any] = dict(enumerate(entries[:length, 0, 3].tolist(), _FIRST_CONSTANT_ID))
        codes |= {_BINDINGS_CONSTANT_ID: bindings} if is_packed else {}
        return Fusion(codes, {"stage_parameters": parameters, "operands": buffers})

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
        if module_of(shader).language != "opencl" or not _packs_operands(shader):
            return len(self)
        with_operand = sum(stage.takes_operand or stage.operation == "sum" for stage in self.stages)
        return min(len(self), max(with_operand, _ANY_LENGTH_FROM))

    def _stage_inputs(self, out: Array, operands: Sequence[Array]) -> list[Array | None]:
        """What each stage reads: an operand, the old output or nothing."""
        if not isinstance(operands, Sequence):
            raise ArgumentError(f"operands must be a list of device arrays, not {type(operands).__name__}.")
        with_operand = [stage.text for stage in self.stages if stage.takes_operand]
        if len(operands) != len(with_operand):
            named = f" (for {', '.join(with_operand)})" if with_operand else ""
            raise ArgumentError(
                f"The chain {str(self)!r} takes {len(with_operand)} operands{named}, not {len(operands)}."
            )
        given = iter(operands)
        sources: list[Array | None] = []
        for stage in self.stages:
            if stage.takes_operand:
                sources.append(self._checked(stage, next(given), out))
            else:
                sources.append(out if stage.operation == "sum" else None)
        return sources

    def _checked(self, stage: Stage, operand: Array, out: Array) -> Array:
        what = f"The operand of {stage.text!r}"
        check_tensor(operand, what, self.layout)
        if stage.dtype not in (None, dtype := element_type(operand.dtype, what)):
            raise ArgumentError(f"{what} has the type {dtype}, not {stage.dtype}.")
        in_place = same_elements(operand, out) and stage.layout in (None, self.layout)
        if operand.overlaps(out) and not in_place:
            raise ArgumentError(f"{what} overlaps out, so results would overwrite it before it is read.")
        return operand


def _shortest(library: Library, name: str, axes: dict[str, object], least: int) -> Shader:
    for length in sorted(int(value) for value in library.axes(name).get("STAGES", [])):
        if length >= least:
            with suppress(LookupError):
                return library.get(name, **axes, STAGES=length)
    return library.get(name, **axes, STAGES=least)  # raises, and says what was built


def _packs_operands(shader: Shader) -> bool:
    """Whether only stages with an operand take a binding. In what vkiln 0.1 built, every stage takes one."""
    entries = module_of(shader).entry_points
    return any(
        constant.id == _BINDINGS_CONSTANT_ID for entry in entries for constant in entry.constants
    ) or any("operands_00000" in buffer.names for entry in entries for buffer in entry.buffers)


def _operand_code(operand: Array, runs: list[Run], out: Array, aligned: bool) -> int:
    """The bytes of a stage's code that describe its operand (see stages.h)."""
    whole = runs == [Run(1, out.size, 1)]
    if not runs or (aligned and runs[0].stride % 4 == 0):
        access = "SAME"
    elif aligned and runs[0].stride == runs[0].operand_stride == 1 and runs[0].length % 4 == 0:
        access = "WIDE"
    else:
        access = "GATHER"
    run_count = DEFINES["RUNS_ALL"] if whole else len(runs)
    return type_id(operand) << 8 | DEFINES[f"ACCESS_{access}"] << 16 | run_count << 24
