"""The driver's compiled pipelines, kept on disk between runs: one file for each device and driver."""

import hashlib
import threading
from contextlib import suppress
from pathlib import Path

from vkiln.runtime.driver.api import NULL, Handle, ffi, vk
from vkiln.runtime.driver.context import Context
from vkiln.runtime.files import write_atomically

MAGIC = b"vkiln pipelines 1\n"
MAX_BYTES = 256 << 20  # a larger cache is emptied, which drops pipelines that are no longer used


def add_checksum(data: bytes) -> bytes:
    """Return the contents of a cache file: a header, the SHA-256 of the driver's data, and the data."""
    return MAGIC + hashlib.sha256(data).digest() + data


def strip_checksum(stored: bytes) -> bytes:
    """Return the driver's data from a cache file, or nothing if the file is damaged.

    Vulkan requires a driver to check only its own header, so damaged data after that could crash it.
    """
    data = stored[len(MAGIC) + hashlib.sha256().digest_size :]
    return data if add_checksum(data) == stored else b""


class PipelineCache:
    """A VkPipelineCache that is loaded from a file in `folder`. With no folder there is no cache."""

    def __init__(self, context: Context, folder: Path | None) -> None:
        self._context = context
        device = context.physical.properties
        identity = (device.vendorID, device.deviceID, device.driverVersion, context.info.driver)
        digest = hashlib.sha256(MAGIC + repr(identity).encode() + bytes(device.pipelineCacheUUID)).hexdigest()
        self.path = folder / f"{digest[:32]}.pipelines" if folder else None
        self._lock = threading.Lock()
        self._handle = NULL
        self._saved_size = 0  # a cache only grows, so its size tells whether there is anything new

    def handle(self) -> Handle:
        """Return the cache to compile with, reading its file the first time."""
        with self._lock:
            if self.path and self._handle == NULL:
                data = self._read()
                self._saved_size = len(data)
                self._handle = self._context.create_permanent("PipelineCache", _create_info(data))
            return self._handle

    def save(self) -> None:
        """Write what is new, together with whatever other processes have saved meanwhile."""
        with self._lock:
            if self.path is None or self._handle == NULL:
                return
            if (size := self._size(self._handle)[0]) != self._saved_size:
                data = self._merged_with(self._read())
                write_atomically(self.path, add_checksum(data if len(data) <= MAX_BYTES else b""))
                self._saved_size = size

    def _read(self) -> bytes:
        with suppress(OSError):
            if self.path and self.path.stat().st_size <= len(add_checksum(b"")) + MAX_BYTES:
                return strip_checksum(self.path.read_bytes())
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

    def _size(self, cache: Handle) -> Handle:
        return self._fetch(cache, ffi.new("size_t*"), NULL)

    def _contents(self, cache: Handle) -> bytes:
        size = self._size(cache)
        data = ffi.new("char[]", size[0])
        return bytes(ffi.buffer(data, self._fetch(cache, size, data)[0]))

    def _fetch(self, cache: Handle, size: Handle, data: Handle) -> Handle:
        context = self._context
        context.check(
            context.functions.vkGetPipelineCacheData(context.handle, cache, size, data), "saving pipelines"
        )
        return size


def _create_info(data: bytes) -> Handle:
    return vk.VkPipelineCacheCreateInfo(initialDataSize=len(data), pInitialData=ffi.from_buffer(data))
