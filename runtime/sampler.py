"""Samplers: how a shader reads an image between its texels and outside it."""

from dataclasses import dataclass

from vkiln.runtime.errors import ArgumentError, suggest

_CLAMPS = ("clamp_to_edge", "clamp_to_border")
_CHOICES = {
    "filter": ("nearest", "linear"),
    "address": (*_CLAMPS, "repeat", "mirrored_repeat"),
    "border": ("transparent_black", "opaque_black", "opaque_white"),
}


@dataclass(frozen=True)
class Sampler:
    """How a shader samples an image. It is a plain value, which serves on any device.

    Attributes:
        filter: "nearest" or "linear".
        address: What lies outside the image: "clamp_to_edge", "clamp_to_border", "repeat" or
            "mirrored_repeat". A tuple gives one each for x, y and z; its last serves for the rest.
        border: For "clamp_to_border": "transparent_black", "opaque_black" or "opaque_white".
        normalized: Whether coordinates run from 0 to 1. If not, they count texels.
    """

    filter: str = "nearest"
    address: str | tuple[str, ...] = "clamp_to_edge"
    border: str = "transparent_black"
    normalized: bool = True

    def __post_init__(self) -> None:
        if not (isinstance(self.address, str | tuple) and len(self.addresses) == 3):
            raise ArgumentError(f"address is one mode or a tuple of up to three, not {self.address!r}.")
        given = [("filter", self.filter), ("border", self.border), *(("address", a) for a in self.addresses)]
        for name, value in given:
            if value not in _CHOICES[name]:
                raise ArgumentError(f"There is no {name}={value!r}.{suggest(str(value), _CHOICES[name])}")
        if not self.normalized and not set(self.addresses[:2]) <= set(_CLAMPS):
            raise ArgumentError(f"With normalized=False, Vulkan allows only {' and '.join(_CLAMPS)}.")

    @property
    def addresses(self) -> tuple[str, ...]:
        """The address modes along x, y and z."""
        modes = (self.address,) if isinstance(self.address, str) else self.address
        return modes + modes[-1:] * (3 - len(modes))
