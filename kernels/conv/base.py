"""What the operators on the convolution kernels share: picks an algorithm and a tile, and binds the call."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from vkiln.kernels.conv.algorithm import Algorithm, Packing, pad_axis
from vkiln.kernels.conv.depthwise import Depthwise
from vkiln.kernels.conv.direct import DirectGlsl, DirectOpencl
from vkiln.kernels.conv.epilogue import Epilogue
from vkiln.kernels.conv.geometry import ConvGeometry, Extent
from vkiln.kernels.conv.matrix import Matrix
from vkiln.kernels.conv.naming import Operands, Types
from vkiln.kernels.conv.tile import Tile
from vkiln.kernels.launch import LibrarySource, spread
from vkiln.kernels.postops.chain import Chain
from vkiln.kernels.postops.fused import FusedOperation
from vkiln.kernels.postops.notation import MAX_STAGES
from vkiln.kernels.tensors import Shape, element_type
from vkiln.kernels.winners import Choice, TuningSource, Winners
from vkiln.runtime.array import Array
from vkiln.runtime.call import Call
from vkiln.runtime.device import Device
from vkiln.runtime.dtypes import DTYPES, dtype_name
from vkiln.runtime.errors import ArgumentError, UnsupportedError
from vkiln.runtime.library import Shader, VariantError
from vkiln.runtime.parsing import one_of
from vkiln.runtime.work import Work

IMPLS = ("opencl", "glsl", "matrix")
_ALGORITHMS: tuple[type[Algorithm], ...] = (Depthwise, Matrix, DirectGlsl, DirectOpencl)  # fastest first
_ON_SOFTWARE: tuple[type[Algorithm], ...] = (Depthwise, DirectOpencl, DirectGlsl, Matrix)  # on lavapipe
_OPENCL_BINDINGS = MAX_STAGES + 8
_TURNS_APART = 6


def checked_weights(weights: ArrayLike) -> NDArray[Any]:
    weights = np.asarray(weights)
    element_type(weights.dtype, "weights", ("f32", "f16", "bf16", "s8"))
    return weights


class BaseConvolution(FusedOperation):
    """An operator that the convolution kernels run. A subclass maps its shapes to theirs, and names them.

    `layer` is the start of its problems' names in a file of winners.
    """

    def __init__(
        self,
        dev: Device,
        weights: NDArray[Any],
        geometry: ConvGeometry,
        epilogue: Epilogue,
        chain: Chain,
        out_dtype: DTypeLike | None,
        impl: str | None,
        tile: str | None,
        library: LibrarySource,
        tuning: TuningSource,
        layer: str,
    ) -> None:
        super().__init__(dev, None, geometry.layout, out_dtype, library)
        self.geometry, self._epilogue = geometry, epilogue
        self.chain, self.layout = chain, chain.layout
        self._weight_type = dtype_name(weights.dtype)
        self._impl = None if impl is None else one_of(impl, IMPLS, "impl")
        self._tile = None if tile is None else Tile.parse(tile)
        self._algorithm = self._choose_algorithm()
        self.choice = Choice(self._algorithm.impl, tile)
        self._winners = Winners(False if tile else tuning, dev, self.library, layer, self._impl)
        self._best_tiles: dict[Extent, Tile] = {}
        self._tables: dict[tuple[int, int], Array] = {}
        # The order of the weights depends on the call, so they are packed when it is bound.
        self._weights = weights.reshape(
            geometry.groups, geometry.filters, geometry.channels, geometry.y.taps, geometry.x.taps
        ).copy()
        self._packed: dict[tuple[Algorithm, Packing], Array] = {}

    @property
    def impl(self) -> str:
        """The implementation of the latest call, or before any call the untuned choice."""
        return self.choice.impl

    def tiles(self, x_shape: Shape) -> list[str]:
        """The values that `tile=` can take, the most promising for this input first."""
        extent = self._extent(x_shape)
        return self._ranked_tiles(self._default(extent), extent)

    def alternatives(self, x_shape: Shape) -> list[tuple[str, str]]:
        """The pairs of `impl` and `tile` that `vkiln tune` searches, the untuned choice first."""
        extent = self._extent(x_shape)
        # The other implementations get every few turns, so that a short search tries their best tiles too.
        turns = {
            (impl, tile): place if algorithm is self._default(extent) else _TURNS_APART * (place + 1)
            for impl, algorithm in self._algorithms.items()
            for place, tile in enumerate(self._ranked_tiles(algorithm, extent))
            if not (place and self._is_slow_to_compile(Tile.parse(tile)))
        }
        return sorted(turns, key=turns.__getitem__)

    def _bind(self, x: Array, operands: Sequence[Array], out: Array) -> Work:
        accepted = ("s8", "u8") if self._weight_type == "s8" else (self._weight_type,)
        dtype = element_type(x.dtype, f"With {self._weight_type} weights, x", accepted)
        self._epilogue.check_types(x.dtype, out.dtype)
        extent = self._extent(x.shape)
        if self._winners and (choice := self._winner(extent, x, operands, out)):
            algorithm, tile = self._algorithms[choice.impl], Tile.parse(str(choice.tile))
        else:
            algorithm, tile = self._default(extent), self._tile or self._best_tile(extent)
            choice = Choice(algorithm.impl, str(tile))
        shader = self._shader(algorithm, dtype)
        launch = algorithm.launch(tile, extent)
        fusion = self._fuse(shader, x, operands, out, algorithm.aligned(tile, extent))
        per_filter = self._per_filter(algorithm.geometry.groups, algorithm.input_offset(x.dtype))

        def bind(constants: dict[str, int], groups: int = launch.workgroups, **changes: Any) -> Call:
            kernel = self.device.kernel(shader, launch.constants | fusion.constants | constants, robust=False)
            arguments = launch.arguments | fusion.arguments | changes
            return kernel.bind(arguments, per_filter=per_filter, groups=spread(groups))

        packing = algorithm.packing(tile, out.dtype, bind)
        if (key := (algorithm, packing)) not in self._packed:
            self._packed[key] = self.device.array(algorithm.pack(self._weights, packing))
        call = bind(packing.constants(), weights=self._packed[key])
        self.choice = choice
        return choice.recorded_on(call)

    def _winner(self, extent: Extent, x: Array, operands: Sequence[Array], out: Array) -> Choice | None:
        if not isinstance(operands, Sequence) or not all(isinstance(each, Array) for each in operands):
            return None  # the chain says what is wrong with them

        def is_usable(impl: str, tile: str) -> bool:
            return impl in self._algorithms and tile in map(str, self._algorithms[impl].candidates())

        described = [(each.shape, each.dtype) for each in operands]
        return self._winners.choice(self._problem_name(extent, (x.dtype, out.dtype), described), is_usable)

    @abstractmethod
    def _extent(self, x_shape: Shape) -> Extent:
        """Check an input's shape, and give its sizes as a convolution's."""

    @abstractmethod
    def _problem_name(self, extent: Extent, types: Types, operands: Operands) -> str:
        """The name under which this call's winner is stored."""

    def _choose_algorithm(self) -> Algorithm:
        """The first that can run, and that has the caller's tile."""
        refusals: list[str] = []
        # OpenCL C takes a binding for each stage of a chain, and some more, which a small device lacks.
        bindings = self.device.info.limits.max_per_stage_descriptor_storage_buffers
        kinds = _ON_SOFTWARE if self.device.info.is_software and bindings >= _OPENCL_BINDINGS else _ALGORITHMS
        tried = []
        for algorithm in self._runnable(kinds, self._impl, refusals):
            if not self._tile or self._tile in algorithm.candidates():
                return algorithm
            tried.append(repr(algorithm.impl))
        if not tried:
            raise UnsupportedError("\n".join(refusals))
        impls = " or ".join(dict.fromkeys(tried))
        raise ArgumentError(
            f"The tile {self._tile} does not suit these weights with impl={impls} "
            "on this device. Its tiles(x.shape) lists those that do."
        )

    def _default(self, extent: Extent) -> Algorithm:
        """The algorithm for an input that has no winner."""
        if self._tile or self.device.info.is_software or not self._algorithm.yields_to_matrices(extent):
            return self._algorithm
        return self._algorithms.get("matrix", self._algorithm)

    @cached_property
    def _algorithms(self) -> dict[str, Algorithm]:
        """One for each impl that the caller allows. All of them sum the same products in the same type."""
        found = {self._algorithm.impl: self._algorithm}
        for impl in () if self._impl else IMPLS:
            if impl not in found and (algorithm := next(self._runnable(_ALGORITHMS, impl, []), None)):
                found[impl] = algorithm
        return found

    def _runnable(
        self, kinds: Sequence[type[Algorithm]], impl: str | None, refusals: list[str]
    ) -> Iterator[Algorithm]:
        """Those of `kinds` that can run. It adds to `refusals` why the others cannot."""
        for kind in kinds:
            if impl not in (None, kind.impl) or not kind.suits(self.geometry, requested=impl is not None):
                continue
            try:
                algorithm = kind(
                    self.device, self.geometry, DTYPES[self._weight_type], self._epilogue, self.chain
                )
                if missing := self.device.missing(self._shader(algorithm, self._weight_type)):
                    raise UnsupportedError(f"{self.device.info.name} lacks {', '.join(missing)}.")
                if not any(algorithm.candidates()):
                    raise UnsupportedError(
                        "No tile fits maxComputeWorkGroupInvocations and maxComputeSharedMemorySize."
                    )
            except (UnsupportedError, VariantError) as error:
                refusals.append(f"impl={kind.impl!r} cannot run this layer: {error}")
            else:
                yield algorithm

    def _shader(self, algorithm: Algorithm, dtype: str) -> Shader:
        axes = {"dtype": dtype, "layout": self.geometry.layout}
        # Fall back to the variant for any stride: the depthwise and `_words` kernels have no other, and the
        # default build has no other for integers.
        return self._variant(algorithm.kernel, axes | {"stride": self.geometry.stride_variant}, axes)

    def _is_slow_to_compile(self, tile: Tile) -> bool:
        """A software device spends longer compiling a large register tile than that saves."""
        return self.device.info.is_software and (tile.rows * tile.columns > 4 or tile.depth > 2)

    def _rank(self, algorithm: Algorithm, extent: Extent, tile: Tile) -> tuple[bool, float]:
        return self._is_slow_to_compile(tile), algorithm.cost(tile, extent)

    def _ranked_tiles(self, algorithm: Algorithm, extent: Extent) -> list[str]:
        return list(map(str, sorted(algorithm.candidates(), key=partial(self._rank, algorithm, extent))))

    def _best_tile(self, extent: Extent) -> Tile:
        if extent not in self._best_tiles:
            algorithm = self._default(extent)
            self._best_tiles[extent] = min(algorithm.candidates(), key=partial(self._rank, algorithm, extent))
        return self._best_tiles[extent]

    def _per_filter(self, groups: int, input_offset: int) -> Array:
        """The epilogue's table, with each group's filters padded to whole quads."""
        if (key := (groups, input_offset)) not in self._tables:
            table = self._epilogue.table(input_offset)
            self._tables[key] = self.device.array(pad_axis(table.reshape(len(table), groups, -1), 2, 4))
        return self._tables[key]
