"""One variant, with what a build has found out about it so far."""

from dataclasses import dataclass

from vkiln.build_tools.manifest.kernel import Kernel, Point
from vkiln.build_tools.recipe import Defines, Recipe
from vkiln.build_tools.sources import Inputs
from vkiln.build_tools.store.cache import Module


@dataclass(slots=True)
class Variant:
    kernel: Kernel
    point: Point
    key: str = ""
    module: Module | None = None
    inputs: Inputs = ()

    @property
    def label(self) -> str:
        return self.kernel.label(self.point)

    def request(self) -> tuple[Recipe, Defines]:
        return self.kernel.recipe, self.kernel.defines_at(self.point)
