"""A case: all it takes to check a kernel and to time it. Built-in and users' kernels both come this way."""

import re
import runpy
import sys
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import islice, product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from vkiln.bench.core.data import KINDS, Data
from vkiln.bench.core.images import ImageKind, as_seen, as_stored
from vkiln.bench.core.interval import Interval, format_number
from vkiln.runtime.dtypes import as_dtype
from vkiln.runtime.errors import ArgumentError, Error, suggest
from vkiln.runtime.formats import format_named
from vkiln.runtime.library import Library
from vkiln.runtime.tuning_format import plain_config
from vkiln.runtime.work import Work, as_work

if TYPE_CHECKING:
    from vkiln.bench.core.pocl.reference import PoCL
    from vkiln.runtime.device import Device

Arrays = Mapping[str, NDArray[Any]]
Config = Mapping[str, Any]  # a value for each parameter of a space

MAX_VALUES = 100_000  # of one parameter
MAX_TRIES_FOR_DEFAULT = 100_000


class CaseError(Error):
    """A case, or the file that holds it, cannot be used."""


class WrongResultError(Error):
    """A kernel's output is not what its reference allows."""

    exit_status = 1


@dataclass(frozen=True)
class Case:
    """One problem for one kernel: all that is needed to verify it and to time it. See docs/verify.md.

    Args:
        name: Unique within its file.
        inputs: `inputs(data)` returns the input arrays by name. `data.array(shape, dtype)` makes one.
        outputs: Each output's shape and type, by name. One that is also an input is updated in place.
        bind: `bind(dev, library, **arrays)` gets a device array for each input and output, and returns the
            work to run. With a `space` it is `bind(dev, library, config, **arrays)`.
        reference: `reference(**inputs)` returns the right answer, as an array or an Interval. For several
            outputs, it returns a dictionary of them. For OpenCL C kernels it may be a `PoCL` instead.
        tolerance: The error allowed where the reference returns a plain array, as a share of |value| plus
            the median |value|. The default is 128 ε for f32 and f64, 2 ε for f16 and bf16, and 0 for
            integers.
        flops: The floating-point operations of one run, from which a benchmark works out its rate.
        bytes: The bytes that one run must read and write, likewise.
        library: The folder of the library that is opened for `bind`, unless the caller gives another.
        data: The kinds of input that the kernel must get right: "exact", "random" and "special".
        repeatable: Whether every run gives the same bits. A sum made with float atomics does not.
        stateful: Whether the work changes state of its own, such as weights, so that each run needs a new
            `bind`.
        axes: Values that describe the case. The default sweep picks cases until it has run every pair of
            them. A case without axes always runs.
        arguments: The words that make `verify` run this case alone. The default is its file and its name.
        images: The inputs and outputs that are images, by name. Each has its format, or a dictionary of the
            keywords of `Device.image`. The reference reads and writes a normalised format as a shader does.
        space: The values that `vkiln tune` may give each parameter: numbers, strings, booleans, None or
            tuples of these.
        allowed: `allowed(config)` says whether a combination of those values is worth trying.
        default: The configuration that is verified and timed outside `vkiln tune`, or `default(dev, library)`
            that returns it. Parameters that it leaves out get their first values that are allowed.
    """

    name: str
    inputs: Callable[[Data], Arrays]
    outputs: Mapping[str, tuple[int | tuple[int, ...], DTypeLike]]
    bind: Callable[..., Any]
    reference: "Callable[..., Any] | PoCL"
    tolerance: float | None = None
    flops: float | None = None
    bytes: int | None = None
    library: str | Path | None = None
    data: Sequence[str] = KINDS
    repeatable: bool = True
    stateful: bool = False
    axes: Mapping[str, object] = field(default_factory=dict)
    arguments: Sequence[str] = ()
    images: Mapping[str, str | Mapping[str, Any]] = field(default_factory=dict)
    space: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    allowed: Callable[[Config], object] | None = None
    default: Config | Callable[..., Config] | None = None

    def __post_init__(self) -> None:
        if not self.outputs or not self.data:
            raise CaseError(f"Case {self.name!r} checks nothing: it needs an output and a kind of data.")
        for kind in self.data:
            if kind not in KINDS:
                raise CaseError(f"Case {self.name!r} asks for unknown data {kind!r}.{suggest(kind, KINDS)}")
        if not self.space and (self.allowed or self.default):
            raise CaseError(f"Case {self.name!r} has `allowed` or `default`, but no `space`.")
        object.__setattr__(self, "space", _checked_space(self.name, self.space))

    def allows(self, config: Config) -> bool:
        with locating_errors("Its `allowed`"):
            return self.allowed is None or bool(self.allowed(dict(config)))

    def default_config(self, dev: "Device", library: Library | None = None) -> Config:
        """The first allowed point of the space that agrees with `default`."""
        with locating_errors("Its default"):
            default = self.default
            given = plain_config(default(dev, self.opened(library)) if callable(default) else default or {})
        for name, value in given.items():
            if name not in self.space or value not in self.space[name]:
                raise CaseError(f"The default of {self.name!r} has {name}={value!r}, which its space lacks.")
        choices = [
            [values[values.index(given[name])]] if name in given else values
            for name, values in self.space.items()
        ]
        for point in islice(product(*choices), MAX_TRIES_FOR_DEFAULT):
            if self.allows(config := dict(zip(self.space, point, strict=True))):
                return config
        raise CaseError(f"Found no default for {self.name!r} that `allowed` accepts. Give one as `default`.")

    def configured(self, config: Config) -> "Case":
        """The case of one point of the space. It has no space itself."""

        def bind(dev: "Device", library: Library | None, /, **arrays: Any) -> Any:
            return self.bind(dev, library, dict(config), **arrays)

        return replace(self, bind=bind, space={}, allowed=None, default=None)

    def opened(self, library: Library | None) -> Library | None:
        """The caller's library, or else the case's own."""
        return Library(self.library) if library is None and self.library is not None else library

    def image_kinds(self) -> dict[str, ImageKind]:
        with locating_errors("Its images"):
            return {
                name: ImageKind(kind) if isinstance(kind, str) else ImageKind(**kind)
                for name, kind in self.images.items()
            }

    def uploaded(self, dev: "Device", arrays: Arrays) -> dict[str, Any]:
        """Each array on the device, as an Array or an Image."""
        kinds = self.image_kinds()
        return {
            name: dev.image(array, **kinds[name]._asdict()) if name in kinds else dev.array(array)
            for name, array in arrays.items()
        }

    def work(self, dev: "Device", library: Library | None, arrays: Mapping[str, Any]) -> Work:
        library = self.opened(library)
        if self.space:
            return self.configured(self.default_config(dev, library)).work(dev, library, arrays)
        with locating_errors("Its bind"), _explaining_no_library("Its bind", library):
            return as_work(self.bind(dev, library, **arrays))

    def contents(self, data: Data) -> dict[str, NDArray[Any]]:
        with locating_errors("Its inputs"):
            inputs = {name: np.asarray(array) for name, array in self.inputs(data).items()}
        self._check_images({n: as_dtype(t) for n, (_, t) in self.outputs.items()})
        self._check_images({name: array.dtype for name, array in inputs.items()})
        if unknown := sorted(self.images.keys() - inputs.keys() - self.outputs.keys()):
            hint = suggest(unknown[0], [*inputs, *self.outputs])
            raise CaseError(f"The image {unknown[0]!r} of {self.name!r} is no input or output.{hint}")
        return inputs

    def _check_images(self, dtypes: Mapping[str, np.dtype[Any]]) -> None:
        """An image is compared bit by bit with the array that it came from, so it must not convert it."""
        for name, kind in self.image_kinds().items():
            if kind.format and dtypes.get(name, stored := format_named(kind.format).dtype) != stored:
                raise CaseError(
                    f"{name} is an image of {kind.format}, which stores {stored}, not {dtypes[name]}."
                )

    def poisoned(self, byte: int = 0xFF) -> dict[str, NDArray[Any]]:
        """The outputs, filled with a byte. 0xFF is NaN in every floating-point type."""
        outputs = {name: np.empty(shape, as_dtype(dtype)) for name, (shape, dtype) in self.outputs.items()}
        for output in outputs.values():
            output.reshape(-1).view(np.uint8).fill(byte)
        return outputs

    def expected(
        self, inputs: Arrays, exact: bool = False, library: Library | None = None
    ) -> dict[str, Interval]:
        """What each output may hold. With `exact`, an output of whole numbers is allowed no error."""
        with np.errstate(all="ignore"), locating_errors("Its reference"):
            arrays = {name: array.copy() for name, array in inputs.items()}
            if callable(self.reference):
                seen = {name: as_seen(array) for name, array in arrays.items() if self._is_normalised(name)}
                results = self.reference(**arrays | seen)
            else:
                arrays = self.poisoned() | arrays
                self.reference.run(lambda dev: self.work(dev, library, arrays | self._images(dev, arrays)))
                results = {name: arrays[name] for name in self.outputs}
            if not isinstance(results, Mapping):
                results = {next(iter(self.outputs)): results}
            if set(results) != set(self.outputs):
                raise CaseError(f"The reference of {self.name!r} gives {[*results]}, not {[*self.outputs]}.")
            return {name: self._allowed(name, result, exact) for name, result in results.items()}

    def _images(self, dev: Any, arrays: Arrays) -> dict[str, Any]:
        """PoCL's images, which share the arrays' memory."""
        return {name: dev.image_of(arrays[name], *kind) for name, kind in self.image_kinds().items()}

    def _is_normalised(self, name: str) -> bool:
        return name in self.images and self.image_kinds()[name].is_normalised

    def _allowed(self, name: str, result: Any, exact: bool) -> Interval:
        shape, dtype = self.outputs[name][0], as_dtype(self.outputs[name][1])
        found = np.shape(result.low if isinstance(result, Interval) else result)
        if found != np.broadcast_shapes(shape):
            raise CaseError(f"The reference of {self.name!r} gives {name} the shape {found}, not {shape}.")
        is_normalised = self._is_normalised(name)
        if isinstance(result, Interval):
            return as_stored(result, dtype) if is_normalised else result.stored(dtype)
        value = np.asarray(result)
        if is_normalised:
            # Stored integers have been rounded once already, and perhaps the other way.
            value, step = (as_seen(value), 0.5 / np.iinfo(dtype).max) if value.dtype == dtype else (value, 0)
            tolerance = _default_tolerance(np.float32) if self.tolerance is None else self.tolerance
            value = value.astype(np.float64)
            error = step + tolerance * (np.abs(value) + _typical_size(value))
            return as_stored(Interval.around(value, error), dtype)
        if value.dtype == dtype and value.dtype.kind in "iu" and not self.tolerance:
            return Interval(value, value, np.zeros(found, bool))  # f64 would round 64-bit integers.
        value = value.astype(np.float64)
        tolerance = _default_tolerance(dtype) if self.tolerance is None else self.tolerance
        if exact and np.array_equal(value, np.rint(value)):
            tolerance = 0
        return Interval.around(value, tolerance * (np.abs(value) + _typical_size(value))).stored(dtype)


@dataclass(frozen=True)
class Checked:
    """Work that gave the right answer on random data, ready to be timed."""

    work: Work
    arrays: Mapping[str, Any]
    inputs: Arrays
    expected: Mapping[str, Interval]


def check(case: Case, dev: "Device", library: Library | None = None) -> Checked:
    """Run `case` once on random data. Raises WrongResultError, or UnsupportedError if the device cannot."""
    inputs = case.contents(Data("random"))
    arrays = case.uploaded(dev, case.poisoned() | inputs)
    work = case.work(dev, library, arrays)
    dev.run(work)
    expected = case.expected(inputs, library=library)
    for name, allowed in expected.items():
        if fault := mismatch(name, np.asarray(arrays[name]), allowed):
            raise WrongResultError(f"{case.name}: {fault}")
    return Checked(work, arrays, inputs, expected)


def mismatch(name: str, values: NDArray[Any], allowed: Interval) -> str | None:
    """Describe the values that lie outside `allowed`, or return None if there are none."""
    with np.errstate(invalid="ignore"):
        wrong = ~allowed.holds(values)
    if not wrong.any():
        return None
    index = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
    return (
        f"{wrong.sum()} of {wrong.size} values are wrong. "
        f"{name}{list(index)} is {format_number(values[index])}; expected {allowed.describe(index)}."
    )


def load_cases(path: Path, library: Library | None = None) -> list[Case]:
    """Run a case file and return its `cases`: a list, or a function of the library that gives them."""
    if not path.is_file():
        raise CaseError(f"There is no case file {path}.")
    with locating_errors(str(path)), _importing_from(path.resolve().parent):
        found = runpy.run_path(str(path.resolve())).get("cases", [])
        with _explaining_no_library(f"`cases(library)` in {path}", library):
            cases = list(found(library) if callable(found) else found)
    if not all(isinstance(case, Case) for case in cases):
        raise CaseError(f"`cases` in {path} holds something that is not a Case.")
    if twice := [name for name, count in Counter(case.name for case in cases).items() if count > 1]:
        raise CaseError(f"{path} has more than one case named {twice[0]!r}.")
    return cases


@contextmanager
def _explaining_no_library(what: str, library: Library | None) -> Iterator[None]:
    try:
        yield
    except (AttributeError, TypeError) as error:
        uses = "|".join(["iterable", "path", "index", *vars(Library)])
        if library is None and re.search(rf"'NoneType'.*\b({uses})\b", str(error)):
            raise CaseError(
                f"{what} was given None for the library, as none is named. Give --library DIR, or name one "
                f"in the file, with Case(library=DIR) or vkiln.Library(DIR). ({error})"
            ) from error
        raise


def _checked_space(case: str, space: Mapping[str, Any]) -> dict[str, Sequence[Any]]:
    """`space` with plain values, each of them once."""
    if not isinstance(space, Mapping) or not all(isinstance(name, str) for name in space):
        raise CaseError(f"The space of {case!r} must be a dictionary of lists, by the parameters' names.")
    checked: dict[str, Sequence[Any]] = {}
    for name, values in space.items():
        if isinstance(values, str) or not isinstance(values, Sequence | np.ndarray) or not len(values):
            raise CaseError(f"In the space of {case!r}, {name} needs a list of values, not {values!r}.")
        if len(values) > MAX_VALUES:
            raise CaseError(f"In the space of {case!r}, {name} has more than {MAX_VALUES:,} values.")
        listed = values.tolist() if isinstance(values, np.ndarray) else values
        try:
            plain = [plain_config({name: value})[name] for value in listed]
        except ArgumentError as error:
            raise CaseError(f"The space of {case!r} could not be stored. {error}") from None
        checked[name] = list({repr(value): value for value in plain}.values())  # True is not 1
    return checked


@contextmanager
def locating_errors(what: str) -> Iterator[None]:
    """Turn an exception in a case's own code into a CaseError that gives its file and line."""
    try:
        yield
    except (Error, MemoryError):
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        frame = next((f for f in reversed(frames) if "site-packages" not in f.filename), frames[-1])
        place = "" if isinstance(error, SyntaxError) else f" at {frame.filename}:{frame.lineno}"
        raise CaseError(f"{what} raised {type(error).__name__}{place}: {error}") from error


@contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    """Let a case file import the modules beside it, as a script can."""
    sys.path.append(str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))


def _default_tolerance(dtype: DTypeLike) -> float:
    if np.dtype(dtype).kind in "iu":
        return 0
    return float(np.spacing(np.ones((), dtype))) * (128 if np.dtype(dtype).itemsize >= 4 else 2)


def _typical_size(values: NDArray[np.float64]) -> float:
    """The median, which a few huge values cannot inflate as they would a mean."""
    sizes = np.abs(values[np.isfinite(values)])
    return float(np.median(sizes)) if sizes.size else 0.0
