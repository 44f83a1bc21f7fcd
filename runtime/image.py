"""Images on a device. On the host, an image is an array whose last axis is the channels."""

from math import prod
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike, NDArray

from vkiln.runtime.array import Array, Shape, as_shape, own_array
from vkiln.runtime.device_data import DeviceData
from vkiln.runtime.driver.commands import Command
from vkiln.runtime.driver.image_commands import Clear, Initialise
from vkiln.runtime.driver.images import DeviceImage
from vkiln.runtime.driver.queue import StreamState
from vkiln.runtime.dtypes import convert
from vkiln.runtime.errors import ArgumentError
from vkiln.runtime.formats import Format, check_channels, format_for, format_named
from vkiln.runtime.sampler import Sampler

if TYPE_CHECKING:
    from vkiln.runtime.device import Device

_DEFAULT_SAMPLER = Sampler()


class Image(DeviceData):
    """An image on one device. `Device.image` and `empty_image` make one, and `np.asarray` reads it back.

    It is freed once nothing and no queued work refers to it.

    Attributes:
        shape: As on the host: ([layers,] [depth,] [height,] width [, channels]).
        dtype: How one channel is stored.
        format: The name of its format, such as "rgba32f".
        channels: 1, 2 or 4.
        dims: 1, 2 or 3.
        extent: Its (width, height, depth), as a shader counts them.
        layered: Whether it is an array of layers.
        layers: How many layers it has.
        sampler: What a combined image sampler, such as GLSL's sampler2D, reads it with.
    """

    def __init__(
        self,
        device: "Device",
        image: DeviceImage,
        shape: tuple[int, ...],
        sampler: Sampler = _DEFAULT_SAMPLER,
    ) -> None:
        self.device, self._image, self.shape, self.sampler = device, image, shape, sampler
        self.format: str = image.format.name
        self.dtype = image.format.dtype
        self.channels: int = image.format.channels
        self.dims: int = image.dims
        self.extent: tuple[int, ...] = image.extent
        self.layered: bool = image.layered
        self.layers: int = image.layers

    def __repr__(self) -> str:
        return f"<Image {self.dims}-D{' layered' * self.layered} {self.format}{list(self.shape)}>"

    @property
    def storage(self) -> DeviceImage:
        """The driver's object that holds the contents."""
        return self._image

    @property
    def size(self) -> int:
        """The number of values, over all texels and channels."""
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The number of bytes on the host."""
        return self._image.size

    def with_sampler(self, sampler: Sampler) -> "Image":
        """Return a view of the same texels, which a combined image sampler reads with `sampler`."""
        if not isinstance(sampler, Sampler):
            raise ArgumentError(f"Expected a vkiln.Sampler, not {type(sampler).__name__}.")
        return Image(self.device, self._image, self.shape, sampler)

    def upload_source(self, data: ArrayLike) -> NDArray[Any]:
        """Return `data` contiguous and as it is stored, after checking its shape."""
        return super().upload_source(self._image.format.stored(data))


def new_image(device: "Device", shape: Shape, format: str, dims: int, layered: bool) -> Image:
    """Make an image of zeros."""
    return _create(device, as_shape(shape), format_named(format), dims, bool(layered), clear=True)


def upload_image(device: "Device", data: ArrayLike, format: str | None, dims: int, layered: bool) -> Image:
    """Make an image that holds `data`. Without a `format`, the data's type and channels choose one."""
    if format is None:
        data = convert(data)
        chosen = format_for(data.dtype, _channels(data.shape, dims, bool(layered)))
    else:
        data = (chosen := format_named(format)).stored(data)
    image = _create(device, data.shape, chosen, dims, bool(layered), clear=False)
    image.write(data)
    return image


def own_data(device: "Device", data: object, role: str) -> Array | Image:
    """Return `data` after checking that it is an Array or Image on `device`. `role` names it in the error."""
    if not isinstance(data, Image):
        return own_array(device, data, role)
    if data.device is not device:
        raise ArgumentError(f"{role} is an image on another device.")
    return data


def _channels(shape: tuple[int, ...], dims: int, layered: bool) -> int:
    """Check that a shape has the axes of such an image, and return how many channels it has."""
    if type(dims) is not int or not 1 <= dims <= 3 - layered:
        raise ArgumentError(f"dims is 1, 2 or 3, and with layers 1 or 2, not {dims!r}.")
    axes = ["layers"] * layered + ["depth", "height", "width"][-dims:]
    if len(shape) - len(axes) not in (0, 1):
        raise ArgumentError(
            f"A {'layered ' * layered}{dims}-D image has the shape ({', '.join(axes)}[, channels]), not "
            f"{shape}. For another kind of image, give dims= or layered=."
        )
    check_channels(channels := prod(shape[len(axes) :]))
    if 0 in shape:
        raise ArgumentError(f"An image cannot be empty, but its shape is {shape}.")
    return channels


def _create(
    device: "Device", shape: tuple[int, ...], format: Format, dims: int, layered: bool, clear: bool
) -> Image:
    if (channels := _channels(shape, dims, layered)) != format.channels:
        raise ArgumentError(
            f"A texel of {format.name} has {format.channels} channels, but the shape {shape} gives it "
            f"{channels}. The last axis is the channels."
        )
    engine, sizes = device.engine, shape[layered : layered + dims][::-1]
    image = DeviceImage(engine.context, engine.allocate_image, format, sizes, shape[0] if layered else None)
    commands: list[Command] = [Initialise(image)]
    if clear:
        commands.append(Clear(image, format.colour(0)))
    engine.queue.enqueue(commands, StreamState(1, 1))
    return Image(device, image, shape)
