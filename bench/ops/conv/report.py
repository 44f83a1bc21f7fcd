"""What convolution adds to a report."""

from collections.abc import Iterator, Sequence
from statistics import geometric_mean

from vkiln.bench.core.results import Result
from vkiln.bench.ops.conv.tables import ratios_by_set
from vkiln.bench.report.content import Highlight

AXIS_LABELS = {"bias": lambda _dtype: "bias"}


def highlights(results: Sequence[Result]) -> Iterator[Highlight]:
    for label, ratios in ratios_by_set(results).get("the unseen set", {}).items():
        if label.endswith("cuDNN"):
            yield Highlight(
                f"{geometric_mean(ratios):.2f}", "×", f"{label}, over {len(ratios)} unseen layers"
            )
