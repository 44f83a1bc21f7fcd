"""Command buffers: their pool, and the encoder that records into one."""

from collections.abc import Callable
from functools import partial

from vkiln.runtime.driver.api import NULL, Handle, ffi, vk
from vkiln.runtime.driver.context import Context
from vkiln.runtime.driver.descriptors import Bindings
from vkiln.runtime.driver.memory import Region
from vkiln.runtime.driver.pipeline import Pipeline

_BIND_POINT = vk.VK_PIPELINE_BIND_POINT_COMPUTE
_STAGES = vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | vk.VK_PIPELINE_STAGE_TRANSFER_BIT
_WRITES = vk.VK_ACCESS_SHADER_WRITE_BIT | vk.VK_ACCESS_TRANSFER_WRITE_BIT
_READS = vk.VK_ACCESS_SHADER_READ_BIT | vk.VK_ACCESS_UNIFORM_READ_BIT | vk.VK_ACCESS_TRANSFER_READ_BIT
ONCE = ffi.new(
    "VkCommandBufferBeginInfo*",
    vk.VkCommandBufferBeginInfo(flags=vk.VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT),
)
REUSABLE = ffi.new(
    "VkCommandBufferBeginInfo*",
    vk.VkCommandBufferBeginInfo(flags=vk.VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT),
)


class _Barrier:
    """A global memory barrier, from all earlier shader and transfer writes to the given accesses."""

    def __init__(self, stages: int, accesses: int) -> None:
        self._barrier = vk.VkMemoryBarrier(srcAccessMask=_WRITES, dstAccessMask=accesses)
        self._dependency = vk.VkDependencyInfo(
            pMemoryBarriers=[
                vk.VkMemoryBarrier2(
                    srcStageMask=_STAGES, srcAccessMask=_WRITES, dstStageMask=stages, dstAccessMask=accesses
                )
            ]
        )
        self._arguments = (_STAGES, stages, 0, 1, ffi.addressof(self._barrier), 0, NULL, 0, NULL)
        self._sync2_argument = ffi.addressof(self._dependency)

    def recorder(self, context: Context, buffer: Handle) -> Callable[[], None]:
        """Return a function that records this barrier into `buffer`."""
        # A cffi call costs time for each argument. vkCmdPipelineBarrier2 has two, and the older call ten.
        if "synchronization2" in context.info.features:
            return partial(context.functions.vkCmdPipelineBarrier2KHR, buffer, self._sync2_argument)
        return partial(context.functions.vkCmdPipelineBarrier, buffer, *self._arguments)


_FOR_DEVICE = _Barrier(_STAGES, _READS | _WRITES)
_FOR_HOST = _Barrier(vk.VK_PIPELINE_STAGE_HOST_BIT, vk.VK_ACCESS_HOST_READ_BIT)
_FOR_INDIRECT = _Barrier(vk.VK_PIPELINE_STAGE_DRAW_INDIRECT_BIT, vk.VK_ACCESS_INDIRECT_COMMAND_READ_BIT)


class Encoder:
    """A command buffer that is being recorded, and the state that is bound in it.

    `barrier`, `dispatch` and `push_constants` are looked up once, for speed.
    """

    def __init__(self, context: Context, buffer: Handle) -> None:
        self._context, self.functions, self.buffer = context, context.functions, buffer
        self.barrier = _FOR_DEVICE.recorder(context, buffer)
        self.dispatch, self.push_constants = self.functions.vkCmdDispatch, self.functions.vkCmdPushConstants
        self._pipeline: Pipeline | None = None
        self.bindings: Bindings | None = None
        self.layout, self.push = NULL, b""

    def bind(self, pipeline: Pipeline, bindings: Bindings) -> None:
        """Bind a call's descriptor sets, and its pipeline unless that is bound already."""
        functions, buffer, sets = self.functions, self.buffer, bindings.sets
        if pipeline is not self._pipeline:
            functions.vkCmdBindPipeline(buffer, _BIND_POINT, pipeline.handle)
            self._pipeline, self.layout, self.push = pipeline, pipeline.layout.handle, b""
        if pipeline.layout.set_count:
            functions.vkCmdBindDescriptorSets(buffer, _BIND_POINT, self.layout, 0, len(sets), sets, 0, NULL)
        self.bindings = bindings

    def dispatch_indirect(self, groups: Region) -> None:
        """The numbers are read in a stage before the shader's, which the usual barrier does not hold up.

        Widening that barrier would cost every dispatch. Later writes need nothing more: to wait for the
        shader is to wait for the stages before it.
        """
        _FOR_INDIRECT.recorder(self._context, self.buffer)()
        buffer, offset, _ = groups.descriptor
        self.functions.vkCmdDispatchIndirect(self.buffer, buffer, offset)

    def end(self, writes_host: bool) -> Handle:
        """Finish recording, with a barrier for host reads if `writes_host`, and return the buffer."""
        if writes_host:
            _FOR_HOST.recorder(self._context, self.buffer)()
        if (result := self.functions.vkEndCommandBuffer(self.buffer)) or self._context.messages:
            self._context.check(result, "recording commands")
        return self.buffer


class CommandBuffers:
    """The command pool. Callers hold the lock, and put a buffer in `spare` once nothing will run it again."""

    def __init__(self, context: Context) -> None:
        self._context = context
        info = vk.VkCommandPoolCreateInfo(
            flags=vk.VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
            queueFamilyIndex=context.physical.queue_family,
        )
        pool = context.create_permanent("CommandPool", info)
        self._request = vk.VkCommandBufferAllocateInfo(commandPool=pool, commandBufferCount=1)
        self.spare: list[Handle] = []

    def begin(self, usage: Handle) -> Encoder:
        """Start recording a spare or new buffer. `usage` is ONCE or REUSABLE."""
        context, functions = self._context, self._context.functions
        if not self.spare:
            handle = ffi.new("VkCommandBuffer*")
            result = functions.vkAllocateCommandBuffers(context.handle, ffi.addressof(self._request), handle)
            context.check(result, "allocating a command buffer")
            self.spare.append(handle[0])
        buffer = self.spare.pop()
        if result := functions.vkBeginCommandBuffer(buffer, usage):
            context.check(result, "recording commands")
        return Encoder(context, buffer)
