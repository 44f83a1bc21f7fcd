"""oneDNN's plain format tags, which give the order of a tensor's axes in memory."""

import re

from vkiln.runtime.errors import ArgumentError, UnsupportedError

MAX_AXES = 6
_LETTERS = "abcdef"
_NAMED_AXES = ("x", "nc", "ncw", "nchw", "ncdhw")


def parse_tag(tag: object, what: str) -> str:
    """Check a tag, and return it in lower case. `what` names it in the error."""
    word = str(tag).lower()
    if any(_order(word, ndim) for ndim in range(1, MAX_AXES + 1)):
        return word
    if re.fullmatch(r"([a-lx]{1,12}|nc(d?h)?w)(\d{1,4}[a-ln])+", word):
        raise UnsupportedError(f"The blocked {what} {tag!r} is not supported.")
    raise ArgumentError(
        f"Unknown {what} {tag!r}. Choose from: abx, axb, nc, ncw, nwc, nchw, nhwc, ncdhw, ndhwc,"
        " or an order of letters such as acdb."
    )


def axis_order(tag: str, shape: tuple[int, ...], what: str) -> tuple[int, ...]:
    """For each axis in memory, outermost first, its logical number: (0, 2, 3, 1) for "nhwc".

    `what` names the tensor in the error for a `shape` that the tag does not fit.
    """
    if len(shape) <= MAX_AXES and (order := _order(tag, len(shape))):
        return order
    wanted = f"1 to {MAX_AXES} axes" if {"a", "x"} <= set(tag) else f"the {len(tag)} axes {tag.upper()}"
    raise ArgumentError(f"{what} must have {wanted}, but has the shape {shape}.")


def _order(tag: str, ndim: int) -> tuple[int, ...] | None:
    axes = _LETTERS[:ndim]
    if re.fullmatch("a?b?xb?a?", tag) and tag.count("a") == tag.count("b") == 1:
        tag = tag.replace("x", axes[2:]) if ndim > 1 else axes  # x stands for all the spatial axes
    for names in (axes, *_NAMED_AXES):
        if len(names) == ndim and sorted(tag) == sorted(names):
            return tuple(map(names.index, tag))
    return None
