"""Broadcasting: maps a flat index in the output to one in an operand."""

from math import prod
from typing import NamedTuple

from vkiln.kernels.postops.notation import Stage
from vkiln.kernels.tensors import Shape, reorder
from vkiln.runtime.errors import ArgumentError


class Run(NamedTuple):
    """Adjacent output axes along which an operand varies, merged into one axis.

    An operand's index is the sum over its runs of `output_index // stride % length * operand_stride`.
    """

    stride: int
    length: int
    operand_stride: int


def find_runs(stage: Stage, operand: Shape, out: Shape, layout: str) -> list[Run]:
    """The runs of an operand, innermost first."""
    order = stage.layout or layout
    if order != layout and not _fits(stage, operand, reorder(out, layout, order), order):
        # Ignore the stage's layout tag where both orders describe the same memory, as they do for one value
        # per channel.
        varying = [axis for axis, size in zip(layout, operand, strict=True) if size > 1]
        if varying == sorted(varying, key=order.index):
            order = layout
    full = reorder(out, layout, order)
    if not _fits(stage, operand, full, order):
        wanted = (
            f"sizes of 1 or as in {full}"
            if stage.axes is None
            else f"the shape {_shape(stage.axes, full, order)}"
        )
        raise ArgumentError(
            f"The operand of {stage.text!r} has the shape {operand}, but needs {wanted} ({order.upper()})."
        )

    runs: list[Run] = []
    for axis in reversed(layout):
        length = operand[order.index(axis)]
        if length == 1:
            continue
        run = Run(prod(out[layout.index(axis) + 1 :]), length, prod(operand[order.index(axis) + 1 :]))
        if runs and _continues(runs[-1], run):
            runs[-1] = runs[-1]._replace(length=runs[-1].length * length)
        else:
            runs.append(run)
    return runs


def _shape(axes: str, full: Shape, order: str) -> Shape:
    return tuple(size if axis in axes else 1 for axis, size in zip(order, full, strict=True))


def _fits(stage: Stage, operand: Shape, full: Shape, order: str) -> bool:
    if stage.axes is not None:
        return operand == _shape(stage.axes, full, order)
    return all(size in (1, whole) for size, whole in zip(operand, full, strict=True))


def _continues(inner: Run, outer: Run) -> bool:
    """Whether two runs are contiguous in both the output and the operand, and so can merge."""
    return (outer.stride, outer.operand_stride) == (
        inner.stride * inner.length,
        inner.operand_stride * inner.length,
    )
