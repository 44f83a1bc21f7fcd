"""The flags that clspv is given, and those that it must not be."""

from vkiln.build_tools.recipe import SPIRV_OF_TARGET, Recipe
from vkiln.runtime.errors import ArgumentError

DEFAULTS = (
    "-cl-std=CL3.0",
    "-inline-entry-points",
    "-pod-pushconstant",
    "-uniform-workgroup-size",
    "-long-vector",
    "-use-native-builtins=fma,fabs",  # or else fma is emulated and fabs(double) is miscompiled
    "-cl-kernel-arg-info",  # the types of arguments, for the runtime to check
)
IMAGE_FEATURES = "-enable-feature-macros=__opencl_c_read_write_images,__opencl_c_3d_image_writes"
BYPASSES_CHECKS = "it would keep vkiln from checking the code"
REFUSED_WHEN_OFF = {
    "int8": "clspv then gives wrong results for `char`",
    "inline-entry-points": BYPASSES_CHECKS,
}
REFUSED_WHEN_ON = {
    "physical-storage-buffers": BYPASSES_CHECKS,
    "opt-disable": BYPASSES_CHECKS,
    "opt-bisect-limit": BYPASSES_CHECKS,
    "rewrite-packed-structs": "vkiln compiles packed structs without it",
}


def check(flag: str) -> None:
    if reason := (REFUSED_WHEN_ON if _is_on(flag) else REFUSED_WHEN_OFF).get(_option(flag)):
        raise ArgumentError(f"Leave out {flag}: {reason}.")


def of(recipe: Recipe) -> list[str]:
    """clspv refuses an option that is given twice, so a manifest's flag replaces the default of its name."""
    for flag in recipe.flags:
        check(flag)
    defaults = [*DEFAULTS, f"-spv-version={SPIRV_OF_TARGET[recipe.target]}"]
    defaults += ["-enable-printf"] if recipe.debug else []
    if all(flag == "-cl-std=CL3.0" for flag in recipe.flags if _option(flag) == "cl-std"):
        defaults.append(IMAGE_FEATURES)  # no other version has optional features
    replaced = set(map(_option, recipe.flags))
    return [
        *(flag for flag in defaults if _option(flag) not in replaced),
        *(flag for flag in recipe.flags if flag != "-w"),  # it would silence the list of files too
    ]


def has(flags: list[str], option: str) -> bool:
    return any(_option(flag) == option and _is_on(flag) for flag in flags)


def _option(flag: str) -> str:
    name = flag.lstrip("-").partition("=")[0]
    return "pod" if name in ("pod-ubo", "pod-pushconstant") else name


def _is_on(flag: str) -> bool:
    return flag.partition("=")[2].lower() not in ("0", "false")
