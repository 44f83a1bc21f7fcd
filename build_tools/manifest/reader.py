"""Finding and reading `kernel.toml` files."""

import os
import re
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path

from vkiln.build_tools.errors import ManifestError
from vkiln.build_tools.languages import language_of
from vkiln.build_tools.languages.interface import Language
from vkiln.build_tools.manifest.fields import Field
from vkiln.build_tools.manifest.kernel import Kernel
from vkiln.build_tools.manifest.matrix import parse_axes, parse_defines, parse_exclusion
from vkiln.build_tools.recipe import DEFAULT_TARGET, SPIRV_OF_TARGET, Recipe
from vkiln.build_tools.store.cache import Cache
from vkiln.runtime import paths

VERSION = 1
MANIFEST_NAME = "kernel.toml"
MAX_BYTES = 16 << 20
SHIPPED_PREFIX = "vkiln:"
KERNEL_NAME = re.compile(r"\w[\w.-]{0,199}", re.ASCII)
RECIPE_KEYS = ["source", "entry", "include", "target", "flags", "optimize", "preserve_nan"]
MATRIX_KEYS = ["axes", "exclude"]


def find_manifests(folder: Path) -> Iterator[Path]:
    """Every manifest under `folder`, leaving out hidden folders, virtual environments and the cache."""
    cache = Cache(paths.compile_cache()).folder.resolve()
    for parent, folders, files in os.walk(folder):
        if ("pyvenv.cfg" in files and parent != str(folder)) or Path(parent).resolve() == cache:
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in sorted(files) if name.lower() == MANIFEST_NAME)


def load_kernels(places: Iterable[Path], *, full: bool = False) -> list[Kernel]:
    """Read the kernels of some manifests, or of folders of them, sorted by name."""
    kernels: dict[str, Kernel] = {}
    for place in places:
        if not place.exists():
            raise ManifestError(f"{place} does not exist. Name a folder that holds a {MANIFEST_NAME}.")
        manifests = list(find_manifests(place)) if place.is_dir() else [place]
        found = [kernel for manifest in manifests for kernel in read_manifest(manifest, full=full)]
        if not found:
            raise ManifestError(
                f'{place} has no kernels. Add a {MANIFEST_NAME} with [NAME] and source = "NAME.comp".'
            )
        for kernel in found:
            if (first := kernels.setdefault(kernel.name, kernel)).manifest != kernel.manifest:
                raise ManifestError(
                    f"{kernel.manifest}: {kernel.name}: duplicate kernel, also in {first.manifest}. "
                    "Rename one."
                )
    return [kernels[name] for name in sorted(kernels)]


def read_manifest(path: Path, *, full: bool = False) -> list[Kernel]:
    root = Field(path, "", _read_toml(path))
    if not isinstance(root.value.get("version", {}), dict):
        version = root.get("version")
        if not 1 <= version.of(int) <= VERSION:
            raise version.error(
                f"this vkiln reads manifest version {VERSION}, not {version.value}. Upgrade vkiln."
            )
        del root.value["version"]
    return [_kernel(name, table, full) for name, table in root.items()]


def _read_toml(path: Path) -> dict[str, object]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ManifestError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB for a manifest.")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ManifestError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ManifestError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise ManifestError(f"{path} is nested too deeply.") from None
    except ValueError as error:
        twice = re.search("twice|overwrite", str(error))
        hint = " A kernel or key is a duplicate: rename or remove one." if twice else ""
        raise ManifestError(f"{path}: {error}.{hint}") from None


def _kernel(name: str, table: Field, full: bool) -> Kernel:
    if not isinstance(table.value, dict):
        raise table.error("this key stands outside any kernel. Put it under a [NAME] line.")
    if not KERNEL_NAME.fullmatch(name):
        raise table.error("not a kernel name. Use up to 200 letters, digits, underscores, dots and hyphens.")
    table.allow_only([*RECIPE_KEYS, "defines", *MATRIX_KEYS, "full"])
    table.get("full", {}).allow_only(MATRIX_KEYS)
    recipe, defines = _recipe(table), parse_defines(table.get("defines", {}))

    def with_matrix(override: Field) -> Kernel:
        axes = parse_axes(override, dict([*table.get("axes", {}).items(), *override.get("axes", {}).items()]))
        rules = (override if "exclude" in override.value else table).get("exclude", [])
        exclusions = [parse_exclusion(rule, axes) for rule in rules.elements()]
        kernel = Kernel(name, table.file, recipe, defines, axes, exclusions)
        if next(kernel.included(), None) is None:
            raise rules.error("every variant is excluded. Remove an exclusion, or the kernel.")
        return kernel

    # Both are read, so that an error in the full matrix shows in every build.
    default = with_matrix(table)
    complete = with_matrix(table.get("full")) if "full" in table.value else default
    return complete if full else default


def _recipe(table: Field) -> Recipe:
    if "source" not in table.value:
        raise table.error(f'has no source. Add a line such as source = "{table.key}.comp".')
    source = _path(table.get("source"))
    language = table.get("source").check(language_of, source)
    return Recipe(
        source=source,
        language=language.name,
        include=tuple(map(_folder, table.get("include", []).elements())),
        entry=table.get("entry").of(str) if "entry" in table.value else None,
        target=table.get("target", DEFAULT_TARGET).one_of(SPIRV_OF_TARGET),
        flags=tuple(_flag(field, language) for field in table.get("flags", []).elements()),
        optimize=table.get("optimize", False).of(bool),
        preserve_nan=table.get("preserve_nan", language.preserves_nan).of(bool),
    )


def _path(field: Field) -> Path:
    text = field.of(str).replace("\\", "/")
    if not text or "\0" in text:
        raise field.error(f"{text!r} is not a path.")
    if text.startswith(SHIPPED_PREFIX):
        return paths.KERNEL_SOURCES / text.removeprefix(SHIPPED_PREFIX)
    return field.file.parent.absolute() / text


def _folder(field: Field) -> Path:
    if os.path.isfile(path := _path(field)):  # noqa: PTH113 - it never raises
        raise field.error(f"{path} is a file. List the folder that holds it.")
    return path


def _flag(field: Field, language: Language) -> str:
    flag = field.of(str)
    if not flag.startswith("-") or "\0" in flag:
        raise field.error(f"{flag!r} is not a flag. Write each flag and its value as one word: -name=value.")
    if re.match(r"--?I", flag):
        raise field.error('list search folders as include = ["…"], so that the cache follows their headers.')
    field.check(language.check_flag, flag)
    return flag
