"""Builds samples as `vkiln build` would, runs them, and compares them with PoCL."""

import zlib
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

import vkiln
from tests.differential.oracle import TIMEOUT, Oracle
from tests.differential.sample import GROUP, ITEMS, N
from vkiln.bench.core.pocl.opencl import PoCLError
from vkiln.build_tools.errors import CompileError
from vkiln.build_tools.manifest.reader import load_kernels
from vkiln.build_tools.service import compile_all
from vkiln.runtime.workers import Pool, WorkerLostError

STATUSES = ("right", "refused", "wrong", "unjudged")  # the last is a failure of PoCL or of the generator


class Verdict(NamedTuple):
    status: str
    detail: str = ""


class Judge(ExitStack):
    def __init__(self):
        super().__init__()
        self._oracle = self.enter_context(Oracle())
        self._device = self.enter_context(Pool(_running, 1, TIMEOUT))

    def verdicts(self, samples):
        """Yield the position of each sample, with its verdict."""
        with TemporaryDirectory() as name:
            folder = Path(name)
            for i, sample in enumerate(samples):
                (folder / f"{i}.cl").write_text(sample.kernel.source, encoding="utf-8")
            manifest = "".join(f'[{i}]\nsource = "{i}.cl"\n' for i in range(len(samples)))
            (folder / "kernel.toml").write_text(manifest, encoding="utf-8")
            kernels = sorted(load_kernels([folder]), key=lambda kernel: int(kernel.name))
            for kernel, built in compile_all(kernels, lambda kernel: (kernel.recipe, {}), 1, TIMEOUT):
                verdict = self._verdict(samples[int(kernel.name)], built)
                yield int(kernel.name), verdict._replace(detail=verdict.detail.replace(f"{folder}/", ""))

    def _verdict(self, sample, built):
        try:
            right = self._oracle.answer(sample.reference)
        except PoCLError as error:
            return Verdict("unjudged", _first_error(error))
        if isinstance(built, CompileError):
            return Verdict("refused", _first_error(built))
        request = zlib.decompress(built.module.compressed), sample.kernel
        try:
            ((_, got),) = self._device.run([None], lambda _: request)
        except vkiln.Error as error:
            return Verdict("refused", str(error))
        if isinstance(got, WorkerLostError):
            return Verdict("wrong", "the run hung" if got.timed_out else f"the run crashed ({got})")
        fault = sample.fault(got, right)
        return Verdict("wrong", fault) if fault else Verdict("right")


def _first_error(error):
    lines = str(error).splitlines()
    return next((line for line in lines if "error" in line.lower()), lines[0])


@contextmanager
def _running():
    def run(request):
        spirv, kernel = request
        arrays = {name: dev.array(array) for name, array in kernel.arrays.items()}
        compiled = dev.kernel(spirv)
        used = {name: value for name, value in (arrays | {"n": N}).items() if name in compiled.arguments}
        dev.run(compiled.bind(used, grid=ITEMS, local_size=GROUP))
        return {name: np.asarray(arrays[name]) for name in kernel.outputs}

    with vkiln.Device(validate=False) as dev:
        yield run
