"""Finding and reading `kernel.toml` files."""

import os
import re
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path

from vkiln.build_tools.errors import ManifestError
from vkiln.build_tools.manifest.fields import Field
from vkiln.build_tools.manifest.inheritance import NOT_INHERITED, inherit
from vkiln.build_tools.manifest.kernel import Kernel, Rule
from vkiln.build_tools.manifest.matrix import parse_axes, parse_exclusion
from vkiln.build_tools.manifest.settings import SETTING_KEYS, Settings, check, language_named
from vkiln.build_tools.manifest.versions import NEW_KEYS, split_version
from vkiln.build_tools.store.cache import Cache
from vkiln.runtime import paths

MANIFEST_NAME = "kernel.toml"
MAX_BYTES = 16 << 20
KERNEL_NAME = re.compile(r"\w[\w.-]{0,199}", re.ASCII)
MATRIX_KEYS = ["axes", "exclude", "where"]


def find_manifests(folder: Path) -> Iterator[Path]:
    for parent, files in searched_folders(folder):
        yield from (parent / name for name in sorted(files) if name.lower() == MANIFEST_NAME)


def searched_folders(folder: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each folder under `folder` with its files, except hidden ones, virtual environments and the cache."""
    cache = Cache(paths.compile_cache()).folder.resolve()
    for parent, folders, files in os.walk(folder):
        if ("pyvenv.cfg" in files and parent != str(folder)) or Path(parent).resolve() == cache:
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield Path(parent), files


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
    root = split_version(Field(path, "", _read_toml(path)))
    for name, table in root.items():
        _check_keys(name, table)
    tables = inherit(root).items()
    return [
        _kernel(name, t, full) for name, t in tables if not root.get(name).get("abstract", False).of(bool)
    ]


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


def _check_keys(name: str, table: Field) -> None:
    if not isinstance(table.value, dict):
        raise table.error("this key stands outside any kernel. Put it under a [NAME] line.")
    if not KERNEL_NAME.fullmatch(name):
        raise table.error("not a kernel name. Use up to 200 letters, digits, underscores, dots and hyphens.")
    table.allow_only([*SETTING_KEYS, *MATRIX_KEYS, *NOT_INHERITED, "when", "full"])
    table.get("full", {}).allow_only(MATRIX_KEYS)
    for rule in table.get("when", []).elements():
        if isinstance(rule.value, str):
            continue
        rule.allow_only(["if", *SETTING_KEYS])
        if "if" not in rule.value:
            raise rule.error("has no condition. Add a line such as if = \"dtype == 'f16'\".")
        rule.get("if").of(str)
    for key, field in [*table.items(), *table.get("full", {}).items()]:
        if key in NEW_KEYS and table.version == 1:
            raise field.error("this key is not in version 1. Write version = 2 at the top of the file.")


def _kernel(name: str, table: Field, full: bool) -> Kernel:
    settings = _settings(table)
    when = [Rule(rule.get("if"), _settings(rule)) for _, rule in table.get("when", {}).items()]
    languages = _check_settings(table, [settings, *(rule.settings for rule in when)])

    def with_matrix(override: Field) -> Kernel:
        axes = parse_axes(override, dict([*table.get("axes", {}).items(), *override.get("axes", {}).items()]))
        rules = (override if "exclude" in override.value else table).get("exclude", [])
        exclusions = [parse_exclusion(rule, axes) for rule in rules.elements()]
        where = dict([*table.items(), *override.items()]).get("where")
        if where:
            where.of(str)
        kernel = Kernel(name, table.file, settings, when, axes, exclusions, where, languages)
        if next(kernel.not_excluded(), None) is None:
            raise rules.error("every variant is excluded. Remove an exclusion, or the kernel.")
        return kernel

    # Both are read, so that an error in the full matrix shows in every build.
    default = with_matrix(table)
    complete = with_matrix(table.get("full")) if "full" in table.value else default
    return complete if full else default


def _settings(table: Field) -> Settings:
    return {key: field for key, field in table.items() if key in SETTING_KEYS}


def _check_settings(table: Field, layers: list[Settings]) -> tuple[str, ...]:
    """Check a kernel's own settings and those of its rules. Return the languages that they name."""
    if not any("source" in layer for layer in layers):
        raise table.error(f'has no source. Add a line such as source = "{table.key}.comp".')
    naming = [{**layers[0], **layer} for layer in layers if "source" in layer or "language" in layer]
    languages = tuple(sorted(set(map(language_named, naming))))
    for layer in layers:
        check(layer, None if languages[1:] else languages[0])
    return languages
