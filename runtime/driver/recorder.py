"""Turns commands into command buffers, with a barrier at each hazard and nowhere else."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import attrgetter

from vkiln.runtime.driver.api import NULL, Functions, Handle, ffi, vk
from vkiln.runtime.driver.commands import Command, Dispatch
from vkiln.runtime.driver.context import Context
from vkiln.runtime.driver.hazards import Footprint, Hazards

_STAGES = vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | vk.VK_PIPELINE_STAGE_TRANSFER_BIT
_WRITES = vk.VK_ACCESS_SHADER_WRITE_BIT | vk.VK_ACCESS_TRANSFER_WRITE_BIT
_READS = vk.VK_ACCESS_SHADER_READ_BIT | vk.VK_ACCESS_UNIFORM_READ_BIT | vk.VK_ACCESS_TRANSFER_READ_BIT
_BARRIER = ffi.new(
    "VkMemoryBarrier*", vk.VkMemoryBarrier(srcAccessMask=_WRITES, dstAccessMask=_READS | _WRITES)
)
_HOST_BARRIER = ffi.new(
    "VkMemoryBarrier*", vk.VkMemoryBarrier(srcAccessMask=_WRITES, dstAccessMask=vk.VK_ACCESS_HOST_READ_BIT)
)
_ONCE, _REUSABLE = (
    ffi.new("VkCommandBufferBeginInfo*", vk.VkCommandBufferBeginInfo(flags=flags))
    for flags in (
        vk.VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT,
        vk.VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT,
    )
)
_is_replay, _writes_host = attrgetter("is_replay"), attrgetter("writes_host")


class Encoder:
    """A command buffer that is being recorded."""

    __slots__ = ("buffer", "functions", "last_dispatch")

    def __init__(self, functions: Functions, buffer: Handle) -> None:
        self.functions, self.buffer = functions, buffer
        self.last_dispatch: Dispatch | None = None

    def barrier(self, stages: int = _STAGES, access: Handle = _BARRIER) -> None:
        self.functions.vkCmdPipelineBarrier(self.buffer, _STAGES, stages, 0, 1, access, 0, NULL, 0, NULL)


@dataclass(frozen=True, eq=False)
class Recording:
    """A reusable command buffer, and what its neighbours need to know to order themselves around it."""

    buffer: Handle
    barriers: int
    head: Footprint  # touched before its first barrier
    tail: Footprint  # touched after its last


class Recorder:
    """Its callers hold the lock."""

    def __init__(self, context: Context) -> None:
        self._context = context
        info = vk.VkCommandPoolCreateInfo(
            flags=vk.VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
            queueFamilyIndex=context.physical.queue_family,
        )
        pool = context.create_permanent("CommandPool", info)
        self._request = vk.VkCommandBufferAllocateInfo(commandPool=pool, commandBufferCount=1)
        self.spare: list[Handle] = []
        self.barriers = 0  # how many were placed in all
        out = self._begin(_REUSABLE)
        out.barrier()
        self._lone_barrier = self._end(out, ())

    def record(self, commands: Sequence[Command]) -> Recording:
        """Record for any number of submissions, whatever will come before them."""
        out, hazards = self._begin(_REUSABLE), Hazards()
        head, barriers = None, 0
        for command in commands:
            before = hazards.pending
            if hazards.admit(command.footprint):
                out.barrier()
                head, barriers = head or before, barriers + 1
            command.record(out)
        recording = Recording(self._end(out, commands), barriers, head or hazards.pending, hazards.pending)
        self._context.on_release(recording, partial(self.spare.append, out.buffer))
        return recording

    def encode(self, commands: Sequence[Command], hazards: Hazards, borrowed: list[Handle]) -> list[Handle]:
        """Return the buffers of one submission. Those in `borrowed` go back to `spare` when it is done."""
        if len(commands) == 1:
            command = commands[0]
            if command.recording is None and command.has_run_alone:
                command.recording = self.record(commands)
            if command.recording is not None:
                return self._replay(command.recording, hazards)
            command.has_run_alone = True
        buffers = []
        for is_replay, run in groupby(commands, _is_replay):
            if is_replay:
                for command in run:
                    assert command.recording is not None
                    buffers += self._replay(command.recording, hazards)
            else:
                buffers.append(buffer := self._record_once(list(run), hazards))
                borrowed.append(buffer)
        return buffers

    def _replay(self, recording: Recording, hazards: Hazards) -> list[Handle]:
        needs_barrier = hazards.admit(recording.head)
        if recording.barriers:
            hazards.restart(recording.tail)
        self.barriers += needs_barrier + recording.barriers
        return [self._lone_barrier, recording.buffer] if needs_barrier else [recording.buffer]

    def _record_once(self, commands: list[Command], hazards: Hazards) -> Handle:
        out = self._begin(_ONCE)
        for command in commands:
            if hazards.admit(command.footprint):
                out.barrier()
                self.barriers += 1
            command.record(out)
        return self._end(out, commands)

    def _begin(self, usage: Handle) -> Encoder:
        context = self._context
        if not self.spare:
            handle = ffi.new("VkCommandBuffer*")
            result = context.functions.vkAllocateCommandBuffers(
                context.handle, ffi.addressof(self._request), handle
            )
            context.check(result, "allocating a command buffer")
            self.spare.append(handle[0])
        buffer = self.spare.pop()
        if result := context.functions.vkBeginCommandBuffer(buffer, usage):
            context.check(result, "recording commands")
        return Encoder(context.functions, buffer)

    def _end(self, out: Encoder, commands: Iterable[Command]) -> Handle:
        if any(map(_writes_host, commands)):
            out.barrier(vk.VK_PIPELINE_STAGE_HOST_BIT, _HOST_BARRIER)
        if (result := out.functions.vkEndCommandBuffer(out.buffer)) or self._context.messages:
            self._context.check(result, "recording commands")
        return out.buffer
