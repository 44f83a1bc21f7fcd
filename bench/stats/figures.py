"""Common names for the statistics that each driver names in its own way."""

from collections.abc import Mapping

Figures = dict[str, int | float]

# More is worse in all of them. Units are the driver's own, so they compare only on one driver.
DRIVERS_NAMES = {
    "registers": ["vgprs", "register count", "max live registers", "registers used", "gprs", "registers"],
    "spills": ["spilled vgprs", "spill count", "stp count", "spills"],
    "scalar_registers": ["sgprs"],
    "scalar_spills": ["spilled sgprs"],
    "scratch": ["scratch size", "local memory size", "scratch memory size", "scratch"],
    "shared_memory": ["lds size", "shared memory size", "workgroup memory size"],
    "code_size": ["code size", "binary size"],
    "instructions": ["instructions", "instruction count"],
}
FIGURES = tuple(DRIVERS_NAMES)
SPILLS = "spills", "scalar_spills", "scratch"  # NVIDIA counts no spills: they show as scratch memory


def common_figures(raw: Mapping[str, int | float]) -> Figures:
    """Return those of FIGURES that the driver reports."""
    folded = {name.casefold(): value for name, value in raw.items()}
    if "local memory size" in folded:  # NVIDIA may set bits above the 32 that hold the size
        folded["local memory size"] %= 1 << 32
    return {
        figure: folded[name]
        for figure, names in DRIVERS_NAMES.items()
        for name in reversed(names)
        if name in folded
    }
