"""VkSamplers. There are few different ones, so each is made once and lasts as long as the device."""

from vkiln.runtime.driver.api import Handle, vk
from vkiln.runtime.driver.context import Context
from vkiln.runtime.sampler import Sampler


class Samplers:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._handles: dict[tuple[Sampler, bool], Handle] = {}

    def get(self, sampler: Sampler, for_integers: bool) -> Handle:
        """Return the VkSampler. Its border colour must be of the image's type, integer or float."""
        with self._context.lock:
            self._context.lease()
            if (key := (sampler, for_integers)) not in self._handles:
                self._handles[key] = self._context.create_permanent("Sampler", _create_info(*key))
            return self._handles[key]


def _create_info(sampler: Sampler, for_integers: bool) -> Handle:
    filtering = getattr(vk, f"VK_FILTER_{sampler.filter.upper()}")
    u, v, w = (getattr(vk, f"VK_SAMPLER_ADDRESS_MODE_{mode.upper()}") for mode in sampler.addresses)
    border = f"VK_BORDER_COLOR_{'INT' if for_integers else 'FLOAT'}_{sampler.border.upper()}"
    return vk.VkSamplerCreateInfo(
        magFilter=filtering,
        minFilter=filtering,
        addressModeU=u,
        addressModeV=v,
        addressModeW=w,
        borderColor=getattr(vk, border),
        unnormalizedCoordinates=not sampler.normalized,
    )
