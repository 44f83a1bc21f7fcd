"""One variant, with what a build has found out about it so far."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from vkiln.build_tools.manifest.kernel import Kernel, Plan, Point
from vkiln.build_tools.recipe import Defines, Recipe
from vkiln.build_tools.sources import Inputs, Sources
from vkiln.build_tools.store.cache import Module

if TYPE_CHECKING:
    from vkiln.build_tools.template import Rendered


@dataclass(slots=True)
class Variant:
    kernel: Kernel
    point: Point
    plan: Plan
    sources: Sources  # of what is compiled, which for a template is its output
    rendered: "Rendered | None" = None
    key: str = ""
    module: Module | None = None
    inputs: Inputs = ()

    @property
    def label(self) -> str:
        return self.kernel.label(self.point)

    def request(self) -> tuple[Recipe, Defines]:
        """What the compiler is given."""
        return (self.rendered or self.plan).recipe, self.plan.defines
