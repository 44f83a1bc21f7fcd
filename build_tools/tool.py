"""The SCons tool: `Environment(tools=[vkiln.scons_tool]).ShaderLibrary("out", "shaders")`.

A library is one node, which SCons orders after any generated source or header. Whether it is up to date is
decided here, from content: SCons would accept a truncated target, and is slow with a node per variant.
"""

import posixpath
from collections.abc import Callable
from pathlib import Path
from typing import Any

from SCons.Action import Action
from SCons.Errors import BuildError, StopError
from SCons.Node.FS import find_file
from SCons.Scanner import ScannerBase
from SCons.Util import flatten

from vkiln.build_tools import packs
from vkiln.build_tools.builder import Build
from vkiln.build_tools.kernel import Kernel
from vkiln.build_tools.options import Options
from vkiln.build_tools.sources import header_names
from vkiln.runtime.errors import Error
from vkiln.runtime.library_format import INDEX_NAME


def scons_tool(env: Any, **_: object) -> None:
    """Add `ShaderLibrary` to an SCons environment."""
    env.AddMethod(shader_library, "ShaderLibrary")


def shader_library(env: Any, target: Any, source: Any, **options: Any) -> Any:
    """Build the manifests under `source` into the folder `target`. Return the node of its index."""
    folder = env.Dir(target)
    places = [Path(env.Entry(place).srcnode().abspath) for place in flatten([source])]
    include = [env.Dir(path).abspath for path in flatten([options.pop("include", [])])]
    try:
        build = Build(places, Path(folder.abspath), Options.parse(options | {"include": include}))
    except Error as error:
        raise StopError(str(error)) from error
    scanner = ScannerBase(lambda *_: [node for k in build.kernels for node in _generated_inputs(env, k)])
    index = env.Command(folder.File(INDEX_NAME), [], Action(_action(build), None), target_scanner=scanner)
    env.AlwaysBuild(index)
    env.Precious(index)  # or SCons would delete the last good library before each build
    env.NoCache(index)
    env.Clean(index, [str(path) for path in [*packs.leftovers(build.output), build.output / packs.LOCK_NAME]])
    return index


def _action(build: Build) -> Callable[..., Any]:
    def run(target: Any, source: Any, env: Any) -> Any:
        try:
            summary = build.run()
        except Error as error:
            return BuildError(errstr=str(error), exitstatus=error.exit_status)
        print(summary, flush=True)
        return BuildError(errstr="some variants failed", status=1, exitstatus=1) if summary.failed else 0

    return run


def _generated_inputs(env: Any, kernel: Kernel) -> list[Any]:
    """The files with an SCons rule that the kernel might read. SCons asks again once it has made them."""
    folders = tuple(env.Dir(_literal(folder)) for folder in kernel.recipe.folders)
    values = {value for axis in kernel.axes for defines in axis.defines for value in defines.values()}
    values |= {*kernel.defines.values(), *kernel.recipe.flags}
    computed = header_names("".join(f"#define {value}\n" for value in values).encode())
    seen = [env.File(_literal(kernel.recipe.source))]
    for node in seen:
        path = Path(node.abspath)
        for name in sorted(computed | header_names(path.read_bytes())) if path.is_file() else []:
            found = (find_file(posixpath.normpath(name), (folder,)) for folder in (node.dir, *folders))
            seen += [header for header in dict.fromkeys(found) if header and header not in seen]
    return [node for node in seen if node.has_builder()]


def _literal(path: Path) -> str:
    return str(path).replace("$", "$$")
