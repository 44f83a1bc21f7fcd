"""The SCons tool: `Environment(tools=[vkiln.scons_tool]).ShaderLibrary("out", "shaders")`.

A library is one node, which SCons orders after any generated source or header. Whether it is up to date is
decided here, from content: SCons would accept a truncated target, and is slow with a node per variant.
"""

import posixpath
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from SCons.Action import Action
from SCons.Errors import BuildError, StopError
from SCons.Node.FS import find_file
from SCons.Scanner import ScannerBase
from SCons.Script import Main
from SCons.Util import flatten

from vkiln.build_tools.builder import Build
from vkiln.build_tools.errors import CompileError
from vkiln.build_tools.manifest.kernel import Kernel
from vkiln.build_tools.options import Options
from vkiln.build_tools.sources import header_names, header_names_in
from vkiln.build_tools.store import packs
from vkiln.runtime.errors import Error
from vkiln.runtime.library_format import INDEX_NAME


def scons_tool(env: Any, **_: object) -> None:
    """Add `ShaderLibrary` to an SCons environment."""
    env.AddMethod(shader_library, "ShaderLibrary")


def shader_library(env: Any, target: Any, source: Any, **words: Any) -> Any:
    """Build the manifests under `source` into the folder `target`. Return the node of its index."""
    places = [Path(env.Entry(place).srcnode().abspath) for place in flatten([source])]
    words["include"] = [env.Dir(folder).abspath for folder in flatten([words.get("include", [])])]
    if "num_jobs" in vars(Main.OptionsParser.values):  # -j was given; its default of 1 is not ours
        words.setdefault("jobs", env.GetOption("num_jobs") or None)
    try:
        return _library_node(env, Build(places, Path(env.Dir(target).abspath), Options.parse(words)))
    except Error as error:
        raise StopError(str(error)) from error


@dataclass(frozen=True)
class _RunBuild:
    """A class, because SCons computes a closure's signature from everything that it refers to."""

    build: Build

    def __call__(self, target: Any, source: Any, env: Any) -> Any:
        try:
            summary = self.build.run()
        except Error as error:
            return BuildError(errstr=str(error), exc_info=(None, error, None))
        print(summary, flush=True)
        if summary.failed:
            raise SystemExit(CompileError.exit_status)  # SCons exits with 2 for any other kind of failure
        return None


def _library_node(env: Any, build: Build) -> Any:
    scanner = ScannerBase(lambda *_: [node for k in build.kernels for node in _generated_inputs(env, k)])
    target = env.fs.File(str(build.output / INDEX_NAME))
    index = env.Command(target, [], Action(_RunBuild(build), None), target_scanner=scanner)
    if not (env.GetOption("question") and _is_up_to_date(build)):
        env.AlwaysBuild(index)
    env.Precious(index)  # or SCons would delete the last good library before each build
    env.NoCache(index)
    ours = [*packs.leftovers(build.output), build.output / packs.LOCK_NAME]
    env.Clean(index, [env.fs.File(str(path)) for path in ours])
    return index


def _is_up_to_date(build: Build) -> bool:
    """For `scons -q`, which runs no action."""
    try:
        return build.is_up_to_date()
    except Error:  # such as a source that is yet to be generated
        return False


def _generated_inputs(env: Any, kernel: Kernel) -> list[Any]:
    """The files with an SCons rule that the kernel might read. SCons asks again once it has made them."""
    recipes, words = kernel.possible_files()
    folders = tuple(dict.fromkeys(env.fs.Dir(str(folder)) for each in recipes for folder in each.folders))
    computed = header_names_in(words)
    seen = list(dict.fromkeys(env.fs.File(str(recipe.source)) for recipe in recipes))
    for node in seen:
        path = Path(node.abspath)
        for name in sorted(computed | header_names(path.read_bytes())) if path.is_file() else []:
            found = (find_file(posixpath.normpath(name), (folder,)) for folder in (node.dir, *folders))
            seen += [header for header in dict.fromkeys(found) if header and header not in seen]
    return [node for node in seen if node.has_builder()]
