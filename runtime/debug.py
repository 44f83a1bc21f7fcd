"""Prints the output of kernels, and raises their failed ASSUMEs. See docs/debugging.md."""

import re
import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from vkiln.runtime.array import Array
from vkiln.runtime.driver.commands import Copy, Fill
from vkiln.runtime.errors import AssumptionError
from vkiln.runtime.library import Shader
from vkiln.runtime.specialisation import module_of
from vkiln.runtime.spirv.printf import DEBUG_PRINTF, LOG_NAME, LOG_WORDS, Format, with_printf_buffer

if TYPE_CHECKING:
    from vkiln.runtime.device import Device

_WORDS = LOG_WORDS + 2  # with the count in front and the overflow word at the end
_FAILURE = re.compile(r"ASSUME (\d+, \d+, \d+) (.*)", re.DOTALL)
# When glslang turns a condition into text, it drops the space between an operator and a name.
_BEFORE_A_NAME = re.compile(r"(?<=[\w)\]] )[-+*/%<>=!&|^?:]+(?=[A-Za-z_])|,(?=[A-Za-z_])")
_CONVERSION = re.compile(r"%%|%([-+ #0]*\d*(?:\.\d*)?)(?:v(\d+))?(hh|hl|h|l)?(ul|[diouxXfFeEgGaAcs])")


class Log:
    """The buffer that a kernel prints into. The first wait after the kernel has run prints and clears it."""

    def __init__(self, device: "Device", label: str, formats: Mapping[int, Format]) -> None:
        self._label, self._formats, self._queue = label, formats, device.engine.queue
        self._region, self._copy = (device.engine.allocate(4 * _WORDS, kind) for kind in ("device", "host"))
        self._reset = Fill(self._region.part(0, 4), 0)
        self._queue.run([self._reset])

    def array(self, device: "Device") -> Array:
        """Return the buffer as an Array to bind.

        The log does not store this array. Queued work refers to the log and an array refers to its Device, so
        storing it would keep a dropped device open.
        """
        return Array(device, self._region, (_WORDS,), np.dtype(np.uint32))

    def schedule_report(self) -> None:
        """Have the next wait read the log. This is called when a dispatch of the kernel has finished."""
        self._queue.after_wait[self._report] = None

    def _report(self, deadline: float) -> None:
        # Copy and reset on the queue, not from the host: later calls may already be writing to the log.
        self._queue.run([Copy(self._region, self._copy), self._reset], deadline)
        del self._queue.after_wait[self._report]
        _show(self._label, self._copy.host.view(np.uint32), self._formats)


def with_log(device: "Device", shader: Shader) -> tuple[Shader, Log | None]:
    """Return the shader to compile and its log. One that never prints is unchanged, and has no log."""
    names = [buffer.names for entry in module_of(shader).entry_points for buffer in entry.buffers]
    if (LOG_NAME,) not in names and DEBUG_PRINTF.encode() not in shader.spirv:
        return shader, None
    spirv, formats = with_printf_buffer(shader.spirv)
    return replace(shader, spirv=spirv, sha256=sha256(spirv).hexdigest()), Log(device, shader.label, formats)


def _show(kernel: str, log: NDArray[np.uint32], formats: Mapping[int, Format]) -> None:
    """Print the lines in a kernel's log, then raise if any of them is a failed ASSUME."""
    failures = []
    for line in _lines(log[1 : 1 + min(int(log[0]), LOG_WORDS - 1)].tobytes(), formats):
        if failure := _FAILURE.fullmatch(line):
            failures.append((tuple(map(int, failure[1].split(","))), failure[2]))
        else:
            print(line.removesuffix("\n"))
    full = log[0] >= LOG_WORDS  # clspv leaves the last word unused.
    if failures:
        invocation, condition = min(failures, key=lambda failure: failure[0][::-1])
        condition = _BEFORE_A_NAME.sub(r"\g<0> ", condition)
        more = f" It was the first of {'over ' * bool(full)}{len(failures)} failures." * (len(failures) > 1)
        raise AssumptionError(f"ASSUME({condition}) failed in {kernel}, at invocation {invocation}.{more}")
    if full:
        print(
            f"{kernel} printed over {4 * LOG_WORDS:,} bytes. The rest is lost, with any failed ASSUME in it."
        )


def _lines(data: bytes, formats: Mapping[int, Format]) -> Iterator[str]:
    """Decode a log. Each record is the number of a format, followed by its values."""
    at = 0
    while at < len(data) and (form := formats.get(int.from_bytes(data[at : at + 4], "little"))):
        values, at = [], at + 4
        for size in form.sizes:
            values.append(data[at : at + size])
            at += size + -size % 4
        if at <= len(data):
            yield _formatted(form.text, values, formats)


def _formatted(text: str, values: list[bytes], formats: Mapping[int, Format]) -> str:
    """Format as C's printf does, with OpenCL's vectors. A conversion that does not fit is left as written."""
    remaining = iter(values)

    def convert(match: re.Match[str]) -> str:
        if match[0] == "%%":
            return "%"
        flags, lanes, length, letter = match.groups()
        with suppress(StopIteration, LookupError, ValueError, OverflowError, struct.error):
            items = _unpacked(next(remaining), int(lanes or 1), length, letter)
            if letter == "s":
                return f"%{flags}s" % formats[items[0]].text
            if letter in "aA":
                return ", ".join(float(item).hex() for item in items)
            return ", ".join(f"%{flags}{letter[0]}" % item for item in items)
        return match[0]

    return _CONVERSION.sub(convert, text)


def _unpacked(value: bytes, lanes: int, length: str | None, letter: str) -> tuple[int, ...]:
    lanes = max(lanes, 1)
    size = 8 if len(value) >= 8 * lanes else 4 if len(value) >= 4 * lanes else 1 if length == "hh" else 2
    codes = "bhiq" if letter in "di" else "Befd" if letter in "fFeEgGaA" else "BHIQ"
    return struct.unpack_from(f"<{lanes}{codes[size.bit_length() - 1]}", value)
