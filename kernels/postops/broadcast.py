"""Broadcasting: maps a flat index in the output to one in an operand."""

from math import prod
from typing import NamedTuple

from vkiln.kernels.postops.notation import Operand
from vkiln.kernels.postops.tags import axis_order
from vkiln.kernels.tensors import Shape
from vkiln.runtime.errors import ArgumentError

Order = tuple[int, ...]  # the logical number of each axis in memory


class Run(NamedTuple):
    """Adjacent output axes along which an operand varies, merged into one axis.

    An operand's index is the sum over its runs of `output_index // stride % length * operand_stride`.
    """

    stride: int
    length: int
    operand_stride: int


def find_runs(
    operand: Operand, shape: Shape, out: Shape, layout: str, what: str, matmul: bool = False
) -> list[Run]:
    """The runs of an operand of `shape`, innermost first. `what` names it in errors."""
    if len(shape) != len(out):
        raise ArgumentError(
            f"{what} must have {len(out)} axes, as the output {out} has, but has the shape {shape}."
            " Reshape it, with a size of 1 along each axis that is broadcast."
        )
    out_order, tag = axis_order(layout, out, "out"), operand.tag or layout
    order, sizes = axis_order(tag, shape, what), dict(zip(out_order, out, strict=True))
    mask = _mask(operand.policy, len(out), matmul)
    if mask is not None and mask >> len(out):
        raise ArgumentError(
            f"{what} varies along axis {mask.bit_length() - 1}, but the output {out} has no such axis."
        )

    def fits(order: Order) -> bool:
        if mask is None:
            return all(size in (1, sizes[axis]) for axis, size in zip(order, shape, strict=True))
        return shape == _masked(sizes, order, mask)

    # Ignore the operand's tag where both orders describe the same memory, as with one value per channel.
    varying = [axis for axis, size in zip(out_order, shape, strict=True) if size > 1]
    if not fits(order) and fits(out_order) and varying == sorted(varying, key=order.index):
        order = out_order
    if not fits(order):
        wanted = "sizes of 1 or as in" if mask is None else "the shape"
        full = _masked(sizes, order, -1 if mask is None else mask)
        raise ArgumentError(f"{what} has the shape {shape}, but needs {wanted} {full} ({tag.upper()}).")

    runs: list[Run] = []
    for at in reversed(range(len(out))):
        own = order.index(out_order[at])
        if shape[own] == 1:
            continue
        run = Run(prod(out[at + 1 :]), shape[own], prod(shape[own + 1 :]))
        if runs and _continues(runs[-1], run):
            runs[-1] = runs[-1]._replace(length=runs[-1].length * run.length)
        else:
            runs.append(run)
    return runs


def _mask(policy: int | str | None, ndim: int, matmul: bool) -> int | None:
    """A bit for each logical axis along which the operand varies."""
    if not isinstance(policy, str):
        return policy
    every = (1 << ndim) - 1
    if matmul:
        return {"per_tensor": every, "per_oc": every - (every >> 1), "per_ocic": every - (every >> 2)}[policy]
    return {"per_tensor": every, "per_oc": 0b10, "per_ocic": 0b11}[policy]


def _masked(sizes: dict[int, int], order: Order, mask: int) -> Shape:
    return tuple(sizes[axis] if mask >> axis & 1 else 1 for axis in order)


def _continues(inner: Run, outer: Run) -> bool:
    """Whether two runs are contiguous in both the output and the operand, and so can merge."""
    return (outer.stride, outer.operand_stride) == (
        inner.stride * inner.length,
        inner.operand_stride * inner.length,
    )
