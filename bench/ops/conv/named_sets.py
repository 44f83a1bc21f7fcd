"""The sets of convolutions that `set:NAME` stands for, and over which tables give geometric means."""

from vkiln.bench.ops.conv.unseen import UNSEEN

FIVE_BY_FIVE = [
    "mb32ic64ih56oc64kh5ph2",
    "mb32ic64ih56oc128kh5sh2ph2",
    "mb32ic96ih27oc256kh5ph2",
    "mb32ic32ih28oc96kh5ph2",
    "mb32ic3ih224oc32kh5sh2ph2",
    "mb1ic64ih56oc64kh5ph2",
    "mb1ic64ih256oc32kh5ph2",
]
# Many channels for each pixel, where the matrix products take nearly all the time.
DEEP = [
    "mb32ic192ih28oc768kh1",
    "mb32ic1024ih14oc512kh1",
    "mb16ic256ih40oc256kh3ph1",
    "mb32ic384ih13oc384kh3ph1",
    "mb32ic64ih56oc64kh3ph1",
    "mb32ic64ih56oc64kh5ph2",
]

SETS = {"5x5": FIVE_BY_FIVE, "deep": DEEP, "unseen": UNSEEN}
