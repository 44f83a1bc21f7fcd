"""The convolutions that are timed when the user names none."""

from collections.abc import Sequence

from vkiln.bench.core.benchmark import Session
from vkiln.bench.core.notations import own_words
from vkiln.bench.ops.conv.batch import Spec, expand, read_batch
from vkiln.bench.ops.conv.named_sets import DEEP, FIVE_BY_FIVE
from vkiln.bench.ops.conv.networks import Layer, layers_by_spec
from vkiln.bench.ops.conv.notation import is_problem
from vkiln.bench.ops.conv.unseen import UNSEEN

__all__ = ["CHAIN", "FIVE_BY_FIVE", "SMALL", "chosen"]

HEADLINE = "mb32ic64ih64oc64kh5ph2"
POINTWISE = "mb32ic64ih56oc256kh1"
SMALL = ["mb1ic32ih16oc32kh5ph2", "mb2ic16ih24oc32kh5sh2ph2"]

CHAIN = "mul:f16:per_oc+add:f16:per_tensor+relu"
CUDNN_CHAIN = "add:f16:per_tensor+relu"

PLAIN_F16 = "--dt=f16 --stag=nhwc,nchw --bia-dt=undef"
PLAIN_S8 = "--dt=s8 --stag=nhwc --bia-dt=undef"
FULL = [
    PLAIN_F16,
    f"--dt=f16 --stag=nhwc --attr-post-ops={CHAIN},{CUDNN_CHAIN}",
    "--dt=f32 --stag=nchw,nhwc --bia-dt=undef --impl=glsl,opencl",
]
QUICK = [
    "--dt=f16 --stag=nhwc --bia-dt=undef --impl=matrix,glsl,opencl",
    f"--dt=f16 --stag=nhwc --impl=matrix --attr-post-ops={CHAIN}",
    "--dt=f32 --stag=nchw --bia-dt=undef --impl=glsl,opencl",
]


def chosen(session: Session) -> dict[Spec, list[Layer]]:
    """Each problem to time, with the layers of networks that it stands for."""
    words = own_words(session.options.words, is_problem)
    problems = SMALL if session.small else FIVE_BY_FIVE
    if words:  # options alone apply to the set
        batch = read_batch(words if any(map(is_problem, words)) else [*words, *problems])
        session.skipped.update(batch.skipped)
        return layers_by_spec(batch)
    if session.options.quick:
        specs = _crossed(SMALL[:1] if session.small else [HEADLINE], QUICK)
    else:
        specs = _crossed(problems, FULL)
        if not session.small:
            specs += _crossed([HEADLINE, POINTWISE, *DEEP, *UNSEEN], [PLAIN_F16])
            specs += _crossed([*FIVE_BY_FIVE, *DEEP], [PLAIN_S8])
    return {spec: [] for spec in specs}


def _crossed(problems: Sequence[str], variants: Sequence[str]) -> list[Spec]:
    return [
        spec for problem in problems for options in variants for spec in expand([*options.split(), problem])
    ]
