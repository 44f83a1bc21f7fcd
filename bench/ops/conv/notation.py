"""benchdnn's descriptors and options, on the command lines of measuring runs and of `verify`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from vkiln.bench.core.case import Case
from vkiln.bench.ops.conv import batch
from vkiln.bench.ops.conv.batch import Spec
from vkiln.bench.ops.conv.descriptors import ConvDescriptor
from vkiln.bench.ops.conv.specs import spec_case
from vkiln.kernels.launch import open_library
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
    return bool(re.search(r"(?i)^--batch|^[^-].*[ck][hw]?\d|^\d+x\d+x\d+x\d+$", word))


def cases(words: Sequence[str], library: Library | None) -> Iterator[Case]:
    for spec in batch.expand(words):
        yield from map(spec_case, _implementations(spec, library))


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
