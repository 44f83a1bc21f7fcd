"""benchdnn's descriptors and options, on the command lines of measuring runs, `verify` and `tune`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import vkiln
from vkiln.bench.core.case import Case
from vkiln.bench.core.notations import Deferred, Skipped, own_words
from vkiln.bench.ops.common.layouts import shape_in
from vkiln.bench.ops.common.spaces import with_space
from vkiln.bench.ops.conv import batch
from vkiln.bench.ops.conv.batch import Spec
from vkiln.bench.ops.conv.descriptors import ConvDescriptor, DescriptorError
from vkiln.bench.ops.conv.options import IMPLS
from vkiln.bench.ops.conv.specs import blank_host, spec_case, stored_name
from vkiln.kernels.launch import open_library
from vkiln.kernels.winners import restricted
from vkiln.runtime.errors import UnsupportedError
from vkiln.runtime.library import Library

FLAGS = batch.FLAGS
SUITES = ["conv", "postops"]
HELP = """\
a benchdnn descriptor such as mb2ic16ih14oc32kh5ph2, a set of them (set:5x5,
set:deep, set:unseen), or a shape such as 2x16x8x8 for a chain alone. These apply to
the problems after them:

  --dt=f32|f16|bf16|u8:s8:s32|…  --stag=nchw|nhwc  --mb=N  --bia-dt=f32|f16|…|undef
  --attr-post-ops=CHAIN  --attr-scales=…  --attr-zero-points=…  --match=REGEX
  --impl=opencl|glsl|matrix  --tile=TEXT  --reset  --batch=FILE  and benchdnn's other options
"""


def is_problem(word: str) -> bool:
    """Whether `word` looks like a batch file, a set, a descriptor or a shape."""
    return bool(re.search(r"(?i)^--batch|^set:|^[^-][^:]*[ck][hw]?\d|^\d+(x\d+)+$", word))


def read(words: Sequence[str]) -> batch.Batch:
    return batch.read_batch(own_words(words, is_problem))


@dataclass(frozen=True, slots=True)
class _SpecCase(Deferred):
    spec: Spec
    impl: str | None

    @property
    def arguments(self) -> Sequence[str]:
        return replace(self.spec, impl=self.impl).arguments()

    def case(self) -> Case:
        return spec_case(replace(self.spec, impl=self.impl))


def cases(words: Sequence[str], library: Library | None) -> Iterator[Deferred | Skipped]:
    """Each distinct problem in the implementation that it names, or else in each one built for its type."""
    found, built = read(words), cache(partial(implementations, open_library(library)))
    for spec, _ in dict.fromkeys((spec, spec.name) for spec in found.specs()):
        family = "conv" if isinstance(spec.problem, ConvDescriptor) else "postops"
        impls: Sequence[str | None] = [] if spec.impl or spec.tile else built(family, spec.dtype)
        yield from (_SpecCase(spec, impl) for impl in impls or [spec.impl])
    yield Skipped(found.skipped)


def tuning_cases(words: Sequence[str], library: Library | None) -> Iterator[Case | Skipped]:
    """A case for each distinct convolution. The device decides which tiles there are."""
    given, found = read(words), {}
    for spec in given.specs():
        if not isinstance(spec.problem, ConvDescriptor) or spec.tile:
            cause = "--tile leaves" if spec.tile else "a chain on its own has"
            raise DescriptorError(f"{' '.join(spec.arguments())}: {cause} nothing to tune.")
        found[restricted(stored_name(spec, spec.problem), spec.impl)] = spec, spec.problem
    with vkiln.Device() as dev:
        made = [tuning_case(name, dev, library, *each) for name, each in found.items()]
    return iter([*made, Skipped(given.skipped)])


def tuning_case(
    name: str, dev: "vkiln.Device", library: Library | None, spec: Spec, problem: ConvDescriptor
) -> Case:
    return with_space(replace(spec_case(spec), name=name), _ways(dev, library, spec, problem))


def _ways(
    dev: "vkiln.Device", library: Library | None, spec: Spec, problem: ConvDescriptor
) -> Sequence[tuple[str, str | None]]:
    try:
        return blank_host(dev, library, spec, problem).alternatives(
            shape_in(problem.input_shape, spec.layout)
        )
    except UnsupportedError:
        return [(spec.impl or "glsl", None)]  # the search reports why, and goes on to the other problems


def implementations(library: Library, family: str, dtype: str) -> list[str]:
    kernels = {impl: f"{family}_{impl}" for impl in IMPLS}
    return [
        impl for impl, name in kernels.items() if name in library and dtype in library.axes(name)["dtype"]
    ]
