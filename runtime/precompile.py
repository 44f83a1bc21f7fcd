"""Creates many pipelines in worker processes, where a driver that crashes or hangs costs only one of them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Literal, NamedTuple, TypeVar

from vkiln.runtime.constant_values import pack_constants
from vkiln.runtime.device import Device
from vkiln.runtime.driver.errors import DriverError
from vkiln.runtime.errors import Error, UnsupportedError
from vkiln.runtime.library import Library, Shader, Variant
from vkiln.runtime.library_format import label
from vkiln.runtime.specialisation import module_of
from vkiln.runtime.workers import Pool, WorkerLostError

Request = TypeVar("Request")
Reply = TypeVar("Reply")
NamedVariant = tuple[str, Variant]

TYPICAL_SIZE = 64  # invocations in a workgroup, and elements in a `local` argument


class Fault(NamedTuple):
    """Why there is no pipeline. What the device cannot take is skipped, and anything else has failed."""

    status: Literal["skipped", "failed"]
    reason: str
    ended_worker: bool = False


def attempt(compile_now: Callable[[Request], Reply], request: Request) -> Reply | Fault:
    """In a worker: return an expected error as a Fault, so that the run goes on."""
    try:
        return compile_now(request)
    except Error as error:
        return Fault("skipped" if isinstance(error, UnsupportedError) else "failed", str(error))


def outcomes(pool: Pool[Request, Reply], requests: Mapping[str, Request]) -> dict[str, Reply | Fault]:
    """Return the reply to each request, by its name."""
    replies = pool.run(requests, requests.__getitem__)
    return {name: _fault(reply) if isinstance(reply, WorkerLostError) else reply for name, reply in replies}


def _fault(lost: WorkerLostError) -> Fault:
    reason = "It did not compile within --timeout." if lost.timed_out else f"Compiling it crashed: {lost}."
    return Fault("failed", reason, ended_worker=True)


def variants_of(library: Library, kernels: Iterable[str]) -> dict[str, NamedVariant]:
    """Return every variant of these kernels, by its label."""
    return {label(name, variant): (name, variant) for name in kernels for variant in library.variants(name)}


def typical_launch(shader: Shader) -> dict[int | str, int]:
    """Return a typical value for each constant that OpenCL C leaves to `bind` and the manifest omits."""
    module = module_of(shader)
    entry = module.entry(shader.entry)
    given = pack_constants(shader.label, entry, shader.constants)
    typical = dict.fromkeys(entry.local_arguments, TYPICAL_SIZE)
    if entry.free_local_size and given.keys().isdisjoint(entry.local_size_ids):
        typical["local_size_x"] = TYPICAL_SIZE
    if module.language == "opencl":
        typical["work_dim"] = 1
    return {c.name: typical[c.name] for c in entry.constants if c.name in typical and c.id not in given}


def require_sized_arrays(shader: Shader) -> None:
    """Refuse a shader that has no pipeline until `bind` says how many descriptors an array holds."""
    for bound in module_of(shader).entry(shader.entry).bindings:
        if bound.count == 0:
            raise UnsupportedError(f"Its pipeline depends on the length of {bound.names[0]}, given at bind.")


def warm(
    library: Library, variants: Mapping[str, NamedVariant], jobs: int, timeout: float
) -> dict[str, Fault]:
    """Compile variants into the device's pipeline cache, and return the faults of those left out."""
    faults: dict[str, Fault] = {}
    with Pool(partial(_warming, library), jobs, timeout) as pool:
        while True:
            found = outcomes(pool, {name: each for name, each in variants.items() if name not in faults})
            faults |= {name: fault for name, fault in found.items() if fault}
            try:
                pool.ask_each(None)  # in turn, or one's file could replace another's unmerged
            except WorkerLostError as lost:
                raise DriverError(f"Saving the pipeline cache failed: {lost}.") from None
            # A lost worker took its unsaved pipelines with it. In another round, the rest are cache hits.
            if not any(fault and fault.ended_worker for fault in found.values()):
                return faults


@contextmanager
def _warming(library: Library) -> Iterator[Callable[[NamedVariant | None], Fault | None]]:
    """In a worker: compile each variant that arrives, and save the cache when None does."""

    def compile_now(request: NamedVariant) -> None:
        dev.kernel(shader := library.get(request[0], **request[1]))
        require_sized_arrays(shader)
        if unknown := typical_launch(shader):
            raise UnsupportedError(f"Its pipeline depends on {', '.join(map(str, unknown))}, given at bind.")

    with Device() as dev:
        yield lambda request: attempt(compile_now, request) if request else dev.warm()
