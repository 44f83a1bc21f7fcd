"""benchdnn's descriptors and options, on the command lines of measuring runs, `verify` and `tune`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import vkiln
from vkiln.bench.core.case import Case
from vkiln.bench.core.notations import own_words
from vkiln.bench.ops.common.layouts import shape_in
from vkiln.bench.ops.common.spaces import with_space
from vkiln.bench.ops.conv import batch
from vkiln.bench.ops.conv.batch import Spec
from vkiln.bench.ops.conv.descriptors import ConvDescriptor, DescriptorError
from vkiln.bench.ops.conv.specs import blank_host, spec_case, stored_name
from vkiln.kernels.launch import open_library
from vkiln.kernels.winners import restricted
from vkiln.runtime.errors import UnsupportedError
from vkiln.runtime.library import Library

FLAGS = batch.FLAGS
SUITES = ["conv", "postops"]
HELP = """\
a benchdnn descriptor such as mb2ic16ih14oc32kh5ph2, or a shape such as
2x16x8x8 for a chain alone. These apply to the descriptors and shapes after them:

  --dt=f32|f16|bf16|u8:s8:s32|…  --stag=nchw|nhwc  --mb=N  --attr-post-ops=CHAIN
  --bia-dt=f32|s32|undef  --impl=opencl|glsl|matrix  --tile=TEXT  --reset  --batch=FILE
"""


def is_problem(word: str) -> bool:
    """Whether `word` looks like a batch file, a descriptor or a shape."""
    return bool(re.search(r"(?i)^--batch|^[^-][^:]*[ck][hw]?\d|^\d+x\d+x\d+x\d+$", word))


def specs(words: Sequence[str]) -> list[Spec]:
    return batch.expand(own_words(words, is_problem))


def cases(words: Sequence[str], library: Library | None) -> Iterator[Case]:
    for spec in specs(words):
        yield from map(spec_case, _implementations(spec, library))


def tuning_cases(words: Sequence[str], library: Library | None) -> Iterator[Case]:
    """A case for each distinct convolution. The device decides which tiles there are."""
    found = {}
    for spec in specs(words):
        if not isinstance(spec.problem, ConvDescriptor) or spec.tile:
            cause = "--tile leaves" if spec.tile else "a chain on its own has"
            raise DescriptorError(f"{' '.join(spec.arguments())}: {cause} nothing to tune.")
        found[restricted(stored_name(spec, spec.problem), spec.impl)] = spec, spec.problem
    with vkiln.Device() as dev:
        made = [
            with_space(replace(spec_case(spec), name=name), _ways(dev, library, spec, problem))
            for name, (spec, problem) in found.items()
        ]
    return iter(made)


def _ways(
    dev: "vkiln.Device", library: Library | None, spec: Spec, problem: ConvDescriptor
) -> Sequence[tuple[str, str | None]]:
    try:
        return blank_host(dev, library, spec, problem).alternatives(
            shape_in(problem.input_shape, spec.layout)
        )
    except UnsupportedError:
        return [(spec.impl or "glsl", None)]  # the search reports why, and goes on to the other problems


def _implementations(spec: Spec, library: Library | None) -> Iterator[Spec]:
    """The one that it names, or else each that is built for its type."""
    built, family = open_library(library), "conv_" if isinstance(spec.problem, ConvDescriptor) else "postops_"
    names = [
        name
        for name in ("opencl", "glsl", "matrix")
        if family + name in built.kernels and spec.dtype in built.axes(family + name)["dtype"]
    ]
    if spec.impl or spec.tile or not names:
        yield spec
    else:
        yield from (replace(spec, impl=name) for name in names)
