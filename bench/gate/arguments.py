"""What the gate's command lines share."""

from argparse import ArgumentParser, ArgumentTypeError
from contextlib import suppress

from vkiln.bench.gate.comparison import THRESHOLD


def add_threshold(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--threshold",
        type=share,
        default=THRESHOLD,
        metavar="SHARE",
        help="the change that matters, such as 0.1 or 10%% (default: %(default)s)",
    )


def share(text: str) -> float:
    """A bare 5 is refused: whoever meant 5% would get a gate that never closes."""
    with suppress(ValueError):
        number = float(text.removesuffix("%"))
        if text.endswith("%") and 0 <= number <= 1e6:
            return number / 100
        if 0 <= number <= 1:
            return number
    raise ArgumentTypeError(
        f"{text!r} is neither a share from 0 to 1, such as 0.05, nor a percentage, such as 5%"
    )
