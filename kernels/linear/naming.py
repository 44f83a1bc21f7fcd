"""The name under which a linear layer's winner is stored. Linear and its notation both get it from here."""

from math import prod

from vkiln.kernels.conv.naming import Operands, Types, call_name
from vkiln.kernels.postops.chain import Chain


def layer_name(inputs: int, outputs: int) -> str:
    """The start of the name, which does not depend on the input."""
    return f"linear:{inputs}-{outputs}:"


def problem_name(inputs: int, outputs: int, rows: int, types: Types, chain: Chain, operands: Operands) -> str:
    """All axes but the last count as one, in the operands too."""
    flat = [((prod(shape[:-1]), shape[-1]), dtype) for shape, dtype in operands]
    return f"{layer_name(inputs, outputs)}mb{rows} {call_name(types, chain, flat)}"
