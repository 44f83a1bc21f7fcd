"""Builds the built-in kernels. `scons -h` lists the options."""

import os
import sys

import vkiln

Help("""\
scons [OPTION=VALUE ...] [bench] [test] [lint]

  matrix=full        every variant, not only the default ones
  debug=1            define VKILN_DEBUG, which turns on ASSUME and printing
  languages=glsl     build one language
  kernels=a,b_*      build these kernels, and leave the others in the library as they are
  shard=2/8          compile a share of the variants into the cache, and write no library
  out=DIR            where the library goes (build/shaders)
  replace=1          replace a library of other kernels that is in that folder
  timeout=SECONDS    the limit for one compile (120)
  verbose=1          print a command for each compile
""")

DefaultEnvironment(tools=[])
env = Environment(tools=[vkiln.scons_tool], ENV=os.environ.copy())
env.PrependENVPath("PATH", os.path.dirname(sys.executable), delete_existing=True)

options = dict(ARGUMENTS)
shaders = env.ShaderLibrary(options.pop("out", "build/shaders"), "kernels", **options)
env["ENV"]["VKILN_LIBRARY"] = shaders[0].dir.abspath
Default(shaders)

python = [sys.executable, "-m"]
AlwaysBuild(
    env.Alias("bench", shaders, [[*python, "bench"]]),
    env.Alias("test", shaders, [[*python, "pytest", "-q", "-n", "auto"]]),
    env.Alias("lint", [], [[sys.executable, ".ci/lint.py"]]),
)
