"""How a flat index into the output becomes one into an operand."""

from math import prod
from typing import NamedTuple

from vkiln.kernels.postops.notation import Stage
from vkiln.kernels.tensors import Shape, reorder
from vkiln.runtime.errors import ArgumentError


class Run(NamedTuple):
    """Neighbouring axes along which an operand varies. It adds `index // step % length * operand_step`."""

    step: int
    length: int
    operand_step: int


def find_runs(stage: Stage, operand: Shape, out: Shape, layout: str) -> list[Run]:
    """The runs of an operand, innermost first."""
    order = stage.layout or layout
    if order != layout and not _fits(stage, operand, reorder(out, layout, order), order):
        # Where both orders mean the same memory, as for one value per channel, a tag changes nothing.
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
    return (outer.step, outer.operand_step) == (inner.step * inner.length, inner.operand_step * inner.length)
