"""Arrays that are passed to a kernel as their addresses."""

from numbers import Integral
from typing import TYPE_CHECKING

from vkiln.runtime.arguments import check_type
from vkiln.runtime.array import Array, own_array
from vkiln.runtime.driver.memory import Region
from vkiln.runtime.errors import ArgumentError
from vkiln.runtime.records import TYPE_NAMES
from vkiln.runtime.reflection import Field

if TYPE_CHECKING:
    from vkiln.runtime.device import Device


class Addresses:
    """Turns arrays into addresses for one call. `reached` has their memory, by the name of each value."""

    def __init__(self, device: "Device", reached: dict[str, Region] | None = None) -> None:
        self._device, self.reached = device, dict(reached or {})

    def copy(self) -> "Addresses":
        return Addresses(self._device, self.reached)

    def __call__(self, field: Field, value: object, name: str) -> int | None:
        """Return the address to store in a field of 8 bytes, or None if `value` is an ordinary one."""
        is_uvec2 = field.type == "array" and [member.type for member in field.members] == ["u32", "u32"]
        if not (is_uvec2 or field.type in ("pointer", "u64", "s64")):
            return None
        self.reached.pop(name, None)
        if not isinstance(value, Array):
            if field.type == "pointer" and not isinstance(value, Integral):
                raise ArgumentError(f"{name} takes an array on the device, not {type(value).__name__}.")
            return None
        array = own_array(self._device, value, name)
        if field.points_to and (found := TYPE_NAMES.get(array.dtype)):
            check_type(name, (field.points_to,), found)
        self.reached[name] = array.region
        return array.region.address
