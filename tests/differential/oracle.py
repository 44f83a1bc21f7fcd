"""PoCL's answers, which are kept on disk, as they do not change with the compiler under test."""

import hashlib
import zlib

import numpy as np

from tests.differential.sample import GROUP, ITEMS, N
from vkiln.bench.core.pocl import opencl
from vkiln.build_tools.toolchain.fetch import set_up_pocl
from vkiln.runtime import paths
from vkiln.runtime.files import write_atomically
from vkiln.runtime.workers import Pool, WorkerLostError

OPTIONS = ("-cl-std=CL3.0", "-w")
TIMEOUT = 20


class Oracle(Pool):
    def __init__(self):
        set_up_pocl()
        super().__init__(opencl.service, 1, TIMEOUT)
        self._version = sorted(path.name for path in paths.pocl().glob("conda-meta/pocl*"))

    def answer(self, kernel):
        """Return the kernel's outputs by name, or raise PoCLError."""
        contents = [array.tobytes() for array in kernel.arrays.values()]
        key = repr(
            (self._version, opencl.SETTINGS, OPTIONS, GROUP, ITEMS, N, kernel.source)
        ).encode() + b"".join(contents)
        path = paths.user_cache() / "pocl-answers" / hashlib.sha256(key).hexdigest()
        if not path.exists():
            write_atomically(path, zlib.compress(self._run(kernel, contents), 1))
        record = np.dtype(
            [(name, kernel.arrays[name].dtype, kernel.arrays[name].shape) for name in kernel.outputs]
        )
        return np.frombuffer(zlib.decompress(path.read_bytes()), record)[0]

    def _run(self, kernel, contents):
        arguments = {name: index for index, name in enumerate(kernel.arrays)} | {"n": np.int32(N).tobytes()}
        launch = opencl.Launch(opencl.Program(kernel.source, OPTIONS), "k", arguments, [ITEMS], [GROUP])
        ((_, reply),) = self.run([None], lambda _: ([launch], contents))
        if isinstance(reply, WorkerLostError):
            raise opencl.PoCLError(f"PoCL crashed or hung ({reply}).")
        return b"".join(reply[arguments[name]] for name in kernel.outputs)
