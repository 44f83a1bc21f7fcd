"""The host side of postops.glsl and postops.h, for built-in kernels and users' own alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from vkiln.kernels.headers import DEFINES, type_id
from vkiln.kernels.launch import divisor
from vkiln.kernels.postops.broadcast import Run, find_runs
from vkiln.kernels.postops.notation import MAX_STAGES, Stage, parse_chain
from vkiln.kernels.tensors import LAYOUTS, check_tensor, element_type, same_elements
from vkiln.runtime.array import Array
from vkiln.runtime.errors import ArgumentError, UnsupportedError
from vkiln.runtime.library import Library, Shader
from vkiln.runtime.parsing import one_of
from vkiln.runtime.specialisation import module_of

_FIRST_CONSTANT_ID = 1000
_KERNEL_BINDINGS = 6  # the most that a built-in kernel has of its own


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
        for length in sorted(int(value) for value in library.axes(name).get("STAGES", [])):
            if length >= len(self):
                try:
                    return library.get(name, **axes, STAGES=length)
                except LookupError:
                    continue
        return library.get(name, **axes, STAGES=len(self))  # raises, and says what was built

    def fuse(
        self, shader: Shader, out: Array, operands: Sequence[Array] = (), *, aligned: bool = False
    ) -> Fusion:
        """Return the constants and arguments that make `shader` apply this chain when it writes `out`.

        `operands` has one device array for each binary or prelu stage, in order. `aligned` allows wide loads.
        It promises that the kernel only passes `post_ops` the indices i to i + 3, with i a multiple of 4.
        """
        check_tensor(out, "out", self.layout)
        sources = self._stage_inputs(out, operands)
        length = self._built_length(shader, out)
        if not length:
            return Fusion({}, {})
        entries = np.zeros((length, DEFINES["STAGE_ENTRIES"], 4), np.uint32)
        for entry, stage, source in zip(entries, self.stages, sources, strict=False):
            code = DEFINES[f"OP_{stage.operation.upper()}"] | (stage.scale != 1) << 31
            if source is not None:
                runs = find_runs(stage, source.shape, out.shape, self.layout)
                code |= _operand_code(source, runs, out, aligned)
                for i, run in enumerate(runs if out.size else []):
                    entry[2 * i + 1 : 2 * i + 3] = (
                        (*divisor(run.stride)[:3], run.operand_stride),
                        divisor(run.length),
                    )
            entry[0] = *np.array([stage.a, stage.b, stage.scale], np.float32).view(np.uint32), code

        parameters = out.device.array(entries)
        # Every binding needs a buffer, even one that no stage reads.
        buffers = [parameters if source is None else source.words() for source in sources]
        buffers += [parameters] * (length - len(self))
        if module_of(shader).language == "opencl":
            named = {f"operand_{i:05b}": buffer for i, buffer in enumerate(buffers)}
            return Fusion({}, {"stage_parameters": parameters, **named})
        codes: dict[int | str, Any] = dict(enumerate(entries[:, 0, 3].tolist(), _FIRST_CONSTANT_ID))
        return Fusion(codes, {"stage_parameters": parameters, "operands": buffers})

    def _built_length(self, shader: Shader, out: Array) -> int:
        """The shader's STAGES, checked against this chain and the device's limit on bindings."""
        length = int(shader.variant.get("STAGES", 0))
        if not len(self) <= length <= MAX_STAGES:
            raise ArgumentError(
                f"{shader.label} needs an axis STAGES, from {len(self)} to {MAX_STAGES}, for {self}."
            )
        limit = out.device.info.limits.max_per_stage_descriptor_storage_buffers
        if length + _KERNEL_BINDINGS > limit and length:
            raise UnsupportedError(
                f"The chain {self} takes {length} bindings beside the kernel's own, but the device's "
                f"maxPerStageDescriptorStorageBuffers is {limit}. Split the chain, or build its exact length."
            )
        return length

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
