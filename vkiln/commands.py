"""What each `vkiln` command does. Each imports what it alone needs, as the base install lacks some."""

import hashlib
import json
import re
import sys
from argparse import Namespace
from functools import partial
from pathlib import Path

from vkiln import __version__
from vkiln.build_tools.languages import language_of, languages
from vkiln.build_tools.options import Options, matching
from vkiln.runtime import paths
from vkiln.runtime.errors import ArgumentError
from vkiln.runtime.files import write_atomically
from vkiln.runtime.library import Library, Shader
from vkiln.runtime.library_format import INDEX_NAME, AxisValue, label, listed
from vkiln.runtime.parsing import one_of

SIZE_UNITS = {"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30, "T": 1 << 40}
NUMBER = r"\d+(?:\.\d*)?"
SECONDS_A_DAY = 86_400


def version() -> None:
    print(f"vkiln {__version__}")


def setup(given: Namespace) -> None:
    from vkiln.build_tools.toolchain.fetch import set_up, set_up_pocl

    print(f"The toolchain is ready in {set_up(force=given.force)}")
    if given.pocl:
        print(f"PoCL is ready in {set_up_pocl(force=given.force)}")


def build(given: Namespace) -> int:
    from vkiln.build_tools.builder import Build
    from vkiln.build_tools.errors import CompileError

    names = ["jobs", "include", "languages", "matrix", "debug", "shard", "timeout", "replace", "verbose"]
    options = Options.parse({name: getattr(given, name) for name in names} | {"kernels": given.only})
    output = given.output or (Path("build/shaders") if given.folders else paths.builtin_output())
    if given.depfile and options.shard:
        raise ArgumentError("A shard writes no library, so it has no depfile.")
    places = given.folders or [paths.KERNEL_SOURCES]
    job = Build(places, output.resolve(), options)
    summary = job.run()
    print(summary, flush=True)
    if summary.failed:
        return CompileError.exit_status
    if given.depfile:
        from vkiln.build_tools.depfile import write_depfile

        write_depfile(given.depfile, given.depfile_target or output / INDEX_NAME, job, places)
    return 0


def compile_one(given: Namespace) -> int:
    from vkiln.build_tools.recipe import Recipe
    from vkiln.build_tools.service import compile_in_worker

    named = given.language and languages()[one_of(given.language, languages(), "language")]
    language = named or language_of(given.source)
    for flag in given.flags:
        language.check_flag(flag)
    recipe = Recipe(
        given.source.absolute(),
        language.name,
        include=tuple(folder.absolute() for folder in given.include),
        flags=tuple(given.flags),
        values=tuple(map(_template_value, given.values)),
        preserve_nan=language.preserves_nan if given.preserve_nan is None else given.preserve_nan,
        **{name: getattr(given, name) for name in ["entry", "target", "optimize", "debug"]},
    )
    defines = dict(define.split("=", 1) if "=" in define else (define, "1") for define in given.defines)
    defines = dict(sorted(defines.items()))  # as a build passes them
    if given.output and given.output.suffix != ".spv":
        raise ArgumentError(f"The output {given.output} must end in .spv.")
    compile_now = partial(compile_in_worker, timeout=Options.parse({"timeout": given.timeout}).timeout)
    if recipe.is_template:
        from vkiln.build_tools.template import compile_template

        spirv, warnings = compile_template(recipe, lambda output: compile_now(output, defines))
    else:
        spirv, warnings = compile_now(recipe, defines)
    if warnings:
        print(warnings, file=sys.stderr)
    if given.output:
        write_atomically(given.output, spirv)
    return 0


def list_kernels(given: Namespace) -> None:
    library = _library(given.library)
    for name in matching(library.kernels, given.only):
        variants = library.variants(name)
        if given.variants:
            print("\n".join(label(name, variant) for variant in variants))
            continue
        record = library.index["kernels"][name]
        distinct = len(set(record["modules"]) - {None})
        print(f"{name}: {record['language']}, {len(variants)} variants, {distinct} distinct")
        for axis, values in library.axes(name).items():
            print(f"  {axis}: {listed(values)}")


def inspect(given: Namespace) -> None:
    from vkiln.build_tools.export.interface import as_json, as_text

    shader = _shader(given.words)
    if given.json:
        print(json.dumps(as_json(shader), indent=2))
        return
    from vkiln.build_tools.toolchain.spirv_tools import disassemble

    print(as_text(shader), flush=True)  # of use even where there is no disassembler
    print(f"\n{disassemble(shader.spirv)}", end="")


def export(given: Namespace) -> None:
    from vkiln.build_tools.export import c_code, winners
    from vkiln.build_tools.export.files import export_files

    library = _library(given.library)
    names = matching(library.kernels, given.only)
    is_c = given.output.suffix.lower() in c_code.HEADERS + c_code.SOURCES
    if not given.tuning and (given.winners_only or given.skip_outdated):
        raise ArgumentError("--winners-only and --skip-outdated need --tuning FILE.")
    if given.keep and not given.winners_only:
        raise ArgumentError("--keep needs --winners-only.")
    if given.tuning and not (is_c or given.winners_only):
        raise ArgumentError("Only C code can hold winners. For a folder, --tuning needs --winners-only.")
    shipped = winners.to_ship(given.tuning or [], library, names, skip_outdated=given.skip_outdated)
    left_out = winners.losers(library, names, shipped, given.keep or []) if given.winners_only else set()
    options = {"strip": given.strip, "left_out": left_out}
    if is_c:
        options["winners"] = shipped if given.tuning else None
        count = c_code.export_c(library, names, given.output, given.prefix, **options)
    else:
        count = export_files(library, names, given.output, **options)
    also = f" and {len(shipped)} winners" if is_c and given.tuning else ""
    print(f"Exported {count} variants{also} to {given.output}")


def cmake_dir(_given: Namespace) -> None:
    print((Path(__file__).resolve().parent / "cmake").as_posix())


def cache(given: Namespace) -> None:
    from vkiln.build_tools.store.cache import Cache

    size = re.fullmatch(rf"({NUMBER}) ?([KMGT]?)(?:I?B)?", given.max_size.upper())
    if not size:
        raise ArgumentError(f"--max-size cannot be {given.max_size!r}. Write a size such as 500M or 2G.")
    if not re.fullmatch(NUMBER, given.max_age):
        raise ArgumentError(f"--max-age cannot be {given.max_age!r}. Write a number of days.")
    store = Cache(paths.compile_cache())
    if given.action == "prune":
        store.prune(float(size[1]) * SIZE_UNITS[size[2]], float(given.max_age) * SECONDS_A_DAY)
    elif given.action == "clear":
        store.prune(-1, 0)
    sizes = [stat.st_size for _, stat in store.files()]
    print(f"{paths.compile_cache()}: {len(sizes)} entries, {sum(sizes) / SIZE_UNITS['M']:.1f} MiB")


def warm(given: Namespace) -> int:
    from vkiln.runtime import precompile
    from vkiln.runtime.device import Device

    library, options = _library(given.library), _worker_options(given)
    variants = precompile.variants_of(library, matching(library.kernels, given.only))
    with Device(pipeline_cache=False) as dev:
        device = dev.info.name
    faults = precompile.warm(library, variants, options.jobs, options.timeout)
    for name, fault in sorted(faults.items()):
        print(f"{fault.status}: {name}: {fault.reason}")
    print(f"Warmed {len(variants) - len(faults)} of {len(variants)} variants on {device}")
    return int(any(fault.status == "failed" for fault in faults.values()))


def stats(given: Namespace) -> int:
    from vkiln.bench.stats.command import run

    options = _worker_options(given)
    return run(given, options.jobs, options.timeout)


def tune(words: list[str]) -> int:
    from vkiln.bench.tune.command import main

    return main(words)


def winners(given: Namespace) -> None:
    from vkiln.runtime.tuning import Tuning, existing, out_of_date, uses

    library = _library(given.library) if given.library or given.prune else None
    if given.merge:
        Tuning(given.file).merge(*given.merge)
    tuning = existing(given.file)
    if library and given.prune:
        before = len(tuning.winners)
        tuning.prune(library)
        print(f"Removed {before - len(tuning.winners)} winners that were out of date.")
    for winner in tuning.winners:
        print(f"{winner.label}: {json.dumps(winner.config)}, {winner.seconds * 1e6:,.1f} µs, {winner.date}")
        if library and uses(winner, library) and (change := out_of_date(winner, library)):
            print(f"  out of date: {change}")
    print(f"{tuning.path}: {len(tuning.winners)} winners")


def devices(_given: Namespace) -> None:
    from vkiln.runtime.device import describe_devices

    print(describe_devices())


def bench(words: list[str]) -> int:
    from vkiln.bench.cli import main

    return main(words)


def _template_value(word: str) -> tuple[str, AxisValue]:
    """Read NAME=VALUE. The value is a string, unless it is a number, true, false or a string in JSON."""
    name, equals, text = word.partition("=")
    if not equals:
        raise ArgumentError(f"--value takes NAME=VALUE, not {word!r}.")
    try:
        return name, value if isinstance(value := json.loads(text), AxisValue) else text
    except ValueError:
        return name, text


def _worker_options(given: Namespace) -> Options:
    return Options.parse({"jobs": given.jobs, "timeout": given.timeout})


def _library(path: Path | None) -> Library:
    return Library(path or paths.builtin_library())


def _shader(words: list[str]) -> Shader:
    """Find `[LIBRARY] KERNEL [AXIS=VALUE ...]`, or read a .spv file. A label may be pasted as one word."""
    if len(words) == 1 and (file := Path(words[0])).suffix == ".spv":
        return Shader(file.name, {}, spirv := file.read_bytes(), hashlib.sha256(spirv).hexdigest())
    if len(words) == 1 and (Path(words[0]) / INDEX_NAME).exists():
        raise ArgumentError(f"Name a kernel after the library: {', '.join(Library(words[0]).kernels)}.")
    has_library = len(words) > 1 and "=" not in words[1].partition(" ")[0]
    library = _library(Path(words[0]) if has_library else None)
    first, *rest = words[has_library:]
    name, *pairs = [*first.split(" "), *rest]
    if stray := [pair for pair in pairs if "=" not in pair]:
        raise ArgumentError(f"Expected AXIS=VALUE, found {stray[0]!r}.")
    return library.get(name, **dict(pair.split("=", 1) for pair in pairs))
