"""Fits the cycle counts of the matrix kernel's tile rule to measured times. It needs no device.

    python -m vkiln.bench.ops.conv.fit_tiles results/tiles-h200.csv

Each row of the file has a problem in benchdnn's notation, a tile and microseconds, all measured on an H200.
"""

import csv
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from vkiln.bench.ops.conv.batch import expand
from vkiln.bench.ops.conv.descriptors import ConvDescriptor
from vkiln.kernels.conv.epilogue import Epilogue
from vkiln.kernels.conv.geometry import ConvGeometry, Extent
from vkiln.kernels.conv.matrix import Matrix
from vkiln.kernels.conv.matrix_cost import Cycles
from vkiln.kernels.conv.tile import Tile
from vkiln.kernels.postops.chain import Chain
from vkiln.runtime.dtypes import DTYPES

_CYCLES_PER_MICROSECOND, _DISPATCH_MICROSECONDS = 1755, 2.5
_H200: Any = SimpleNamespace(
    info=SimpleNamespace(
        limits=SimpleNamespace(
            max_compute_shared_memory_size=48 << 10,
            max_compute_work_group_invocations=1024,
            max_compute_work_group_size=[1024],
        ),
        driver="NVIDIA",
        subgroup_size=32,
        compute_units=132,
        matrix_shapes_for=lambda operand, sums: [(16, 16, 32 if operand == "s8" else 16)],
    )
)


@dataclass(frozen=True)
class Sweep:
    """The measured tiles of one problem."""

    algorithm: Matrix
    extent: Extent
    tiles: list[Tile]
    times: NDArray[np.float64]

    def predicted(self, cycles: Cycles) -> NDArray[np.float64]:
        costs: NDArray[np.float64] = np.array(
            [self.algorithm.cost(tile, self.extent, cycles) for tile in self.tiles]
        )
        return costs / _CYCLES_PER_MICROSECOND + _DISPATCH_MICROSECONDS

    def errors(self, cycles: Cycles) -> NDArray[np.float64]:
        """Only the fastest tiles' order matters, so slow tiles count less, as does a common error."""
        weights = np.minimum(1, 1.15 * self.times.min() / self.times) ** 2
        errors = np.log(self.predicted(cycles) / self.times)
        return np.asarray(weights * (errors - 0.85 * np.average(errors, weights=weights)))

    def loss(self, cycles: Cycles) -> float:
        """The time of the tile that the rule picks, over the best time."""
        return float(self.times[self.predicted(cycles).argmin()] / self.times.min())


def read(path: Path) -> list[Sweep]:
    times: dict[str, dict[Tile, float]] = defaultdict(dict)
    with path.open(encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file):
            times[row["problem"]][Tile.parse(row["tile"])] = float(row["microseconds"])
    return [Sweep(*_problem(text), list(each), np.array([*each.values()])) for text, each in times.items()]


def _problem(text: str) -> tuple[Matrix, Extent]:
    [spec] = expand(text.split())
    p, dtype = spec.problem, DTYPES[spec.dtype]
    assert isinstance(p, ConvDescriptor)
    strides, dilations = (p.h.stride, p.w.stride), (p.h.gaps + 1, p.w.gaps + 1)
    shape, padding = (p.oc, p.ic // p.g, p.h.kernel, p.w.kernel), (*p.h.padding, *p.w.padding)
    geometry = ConvGeometry.of(shape, strides, padding, dilations, p.g, spec.layout)
    unscaled = Epilogue(np.zeros((1, 1, 1, 1), dtype), None, 1, 0, 1, 1, 0)
    algorithm = Matrix(_H200, geometry, dtype, unscaled, Chain(""))
    return algorithm, geometry.extent(p.mb, p.ic, p.h.input, p.w.input)


def fit(sweeps: list[Sweep]) -> Cycles:
    start = np.log(Cycles())

    def errors(logarithms: NDArray[np.float64]) -> NDArray[np.float64]:
        cycles = Cycles(*np.exp(logarithms).tolist())
        # The last term holds a count in place if the measurements say nothing about it.
        return np.concatenate([*(sweep.errors(cycles) for sweep in sweeps), 0.02 * (logarithms - start)])

    found = least_squares(errors, start, loss="soft_l1", f_scale=0.05, max_nfev=20).x
    return Cycles(*(float(f"{each:.2g}") for each in np.exp(found)))


if __name__ == "__main__":
    measured = read(Path(sys.argv[1]))
    for counts in Cycles(), fit(measured):
        losses = [sweep.loss(counts) for sweep in measured]
        print(f"{counts}\ntakes {geometric_mean(losses):.3f}× the best time; at worst {max(losses):.2f}×.")
