"""The part of try-on-wine that is written in Python. Its argument is a library that it may change."""

import sys
from contextlib import nullcontext
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import vkiln
from vkiln.build_tools.store import packs
from vkiln.runtime.workers import Pool

assert sys.platform == "win32"

# An open library keeps its shaders while a build replaces it with a smaller one.
folder = Path(sys.argv[1])
library = vkiln.Library(folder)
with packs.locked(folder):
    packs.write_library(folder, {"probe_copy": packs.BuiltKernel.from_library(library, "probe_copy")})
library.verify()
assert len(library.kernels) > 1
assert vkiln.Library(folder).get("probe_copy") == library.get("probe_copy")
assert list(vkiln.Library(folder).kernels) == ["probe_copy"]

# A crash or a hang in a worker costs only its own job.
crash, hang = "__import__('os')._exit(3)", "__import__('time').sleep(600)"
with Pool(partial(nullcontext, eval), 2, timeout=5) as pool:
    replies = dict(pool.run(["1", crash, hang, "2"], str))
assert (replies["1"], replies["2"], replies[crash].status, replies[hang].timed_out) == (1, 2, 3, True)
