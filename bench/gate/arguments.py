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


def add_strict(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--strict", action="store_true", help="also fail on inconclusive, new and skipped benchmarks"
    )


def share(text: str) -> float:
    """Parse 0.05 or 5%. A bare 5 is refused, as it would mean 500% and no slowdown would ever fail."""
    with suppress(ValueError):
        number = float(text.removesuffix("%"))
        if text.endswith("%") and 0 <= number <= 1e6:
            return number / 100
        if 0 <= number <= 1:
            return number
    raise ArgumentTypeError(
        f"{text!r} is neither a share from 0 to 1, such as 0.05, nor a percentage, such as 5%"
    )
