"""Restates the chain of a convolution with one or three spatial axes for the 2-D one that runs it."""

from vkiln.kernels.postops.notation import Operand, Stage, parse_chain
from vkiln.kernels.postops.tags import axis_order

# Each logical axis as an axis of NCHW. A depth, which must be 1, has none.
_AXES = {3: ("a", "b", "d"), 4: ("a", "b", "c", "d"), 5: ("a", "b", "", "c", "d")}


def in_four_axes(chain: str, ndim: int) -> str:
    """`chain`, whose masks and tags are for an output of `ndim` axes, with masks and tags for NCHW.

    As in benchdnn, a mask's bits beyond `ndim` are ignored. A stage that needs no change keeps its text.
    """
    return "+".join(_restated(stage, ndim) for stage in parse_chain(chain))


def _restated(stage: Stage, ndim: int) -> str:
    operands = tuple(_moved(operand, ndim) for operand in stage.operands)
    if operands == stage.operands:
        return stage.text
    separator = "." if stage.operation == "select" else ":"
    fields = ([each.dtype, each.policy, each.tag] for each in operands)
    texts = (separator.join(str(field) for field in each if field is not None) for each in fields)
    return ":".join([stage.operation, *filter(None, texts)])


def _moved(operand: Operand, ndim: int) -> Operand:
    axes, policy, tag = _AXES[ndim], operand.policy, operand.tag
    if isinstance(policy, int):
        policy = sum(1 << "abcd".index(axis) for bit, axis in enumerate(axes) if axis and policy >> bit & 1)
    if tag and "x" not in tag and ndim != 4:
        tag = "".join(axes[axis] for axis in axis_order(tag, (1,) * ndim, "An operand"))
        tag = tag.replace("d", "cd") if ndim == 3 else tag
    return Operand(operand.dtype, policy, tag)
