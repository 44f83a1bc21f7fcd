"""The driver's compiled pipelines, kept on disk between runs: one file for each device and driver."""

import hashlib
import threading
from contextlib import suppress
from pathlib import Path

from vkiln.runtime.driver.api import NULL, Handle, ffi, vk
from vkiln.runtime.driver.context import Context
from vkiln.runtime.files import write_atomically

MAGIC = b"vkiln pipelines 1\n"
MAX_BYTES = 256 << 20  # a cache that outgrows this starts again, which sheds shaders no longer in use


def seal(data: bytes) -> bytes:
    return MAGIC + hashlib.sha256(data).digest() + data


def unseal(stored: bytes) -> bytes:
    """Return the driver's data, or nothing if it is damaged: drivers trust it, and crash."""
    data = stored[len(MAGIC) + hashlib.sha256().digest_size :]
    return data if seal(data) == stored else b""


class PipelineCache:
    def __init__(self, context: Context, folder: Path | None) -> None:
        self._context = context
        device = context.physical.properties
        identity = (device.vendorID, device.deviceID, device.driverVersion, context.info.driver)
        digest = hashlib.sha256(MAGIC + repr(identity).encode() + bytes(device.pipelineCacheUUID)).hexdigest()
        self.path = folder / f"{digest[:32]}.pipelines" if folder else None
        self._lock = threading.Lock()
        self._handle = NULL
        self._loaded = b""  # the digest of what the file held when last seen

    def handle(self) -> Handle:
        """Return the cache to compile with, reading its file the first time."""
        with self._lock:
            if self.path and self._handle == NULL:
                data = self._read()
                self._loaded = hashlib.sha256(data).digest()
                self._handle = self._context.create_permanent("PipelineCache", _create_info(data))
            return self._handle

    def save(self) -> None:
        """Write what is new, together with whatever other processes have saved meanwhile."""
        with self._lock:
            if self.path is None or self._handle == NULL:
                return
            data = self._contents(self._handle)
            if (digest := hashlib.sha256(data).digest()) == self._loaded:
                return
            data = self._merged_with(self._read())
            write_atomically(self.path, seal(data if len(data) <= MAX_BYTES else b""))
            self._loaded = digest

    def _read(self) -> bytes:
        with suppress(OSError):
            if self.path and self.path.stat().st_size <= len(seal(b"")) + MAX_BYTES:
                return unseal(self.path.read_bytes())
        return b""

    def _merged_with(self, data: bytes) -> bytes:
        context = self._context
        merged = context.create("PipelineCache", _create_info(data))
        try:
            result = context.functions.vkMergePipelineCaches(context.handle, merged, 1, [self._handle])
            context.check(result, "merging pipeline caches")
            return self._contents(merged)
        finally:
            context.destroy("PipelineCache", merged)

    def _contents(self, cache: Handle) -> bytes:
        context, size = self._context, ffi.new("size_t*")
        read = context.functions.vkGetPipelineCacheData
        context.check(read(context.handle, cache, size, NULL), "reading the pipeline cache")
        data = ffi.new("char[]", size[0])
        context.check(read(context.handle, cache, size, data), "reading the pipeline cache")
        return bytes(ffi.buffer(data, size[0]))


def _create_info(data: bytes) -> Handle:
    return vk.VkPipelineCacheCreateInfo(initialDataSize=len(data), pInitialData=ffi.from_buffer(data))
