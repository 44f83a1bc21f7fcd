"""The public interface as type checkers and editors see it, in a wheel installed outside the checkout."""

import ast
import inspect
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import vkiln

ROOT = Path(__file__).parent.parent
CLASSES = [name for name in vkiln.__all__ if inspect.isclass(getattr(vkiln, name))]
# Users get these from a method. Their constructors' parameters are no part of the interface.
NOT_CONSTRUCTED = {"Array", "Call", "Kernel", "Pending"}

RUNTIME_TYPES = """
from typing import Any, assert_type

import numpy as np
from numpy.typing import NDArray

import vkiln

assert_type(vkiln.__version__, str)
assert_type(vkiln.list_devices(), list[vkiln.DeviceInfo])
dev = assert_type(vkiln.Device(), vkiln.Device)
assert_type(dev.info.matrix_shapes[0], vkiln.MatrixShape)
shader = assert_type(vkiln.Library("built").get("scale", FACTOR=3), vkiln.Shader)
kernel = assert_type(dev.kernel(shader), vkiln.Kernel)
x = assert_type(dev.zeros(4, "f16")[1:].reshape(-1), vkiln.Array)
call = assert_type(kernel.bind(x=x, grid=3).set(n=1), vkiln.Call)
graph = assert_type(dev.graph([call, dev.bind_fill(x, 0)]), vkiln.Graph)
dev.run([call, graph])
dev.array(x)
with dev.stream() as stream:
    assert_type(stream, vkiln.Stream)
    assert_type(stream.time(vkiln.Steps([call])).result(), float)
    assert_type(stream.download(x), vkiln.Pending[NDArray[Any]])
np.asarray(x)
"""


@pytest.fixture(scope="module")
def run_installed(tmp_path_factory):
    """run_installed(*arguments) runs Python in an empty folder, with vkiln from a new wheel."""
    sources, target, folder = map(tmp_path_factory.mktemp, ["sources", "target", "project"])
    for name in "vkiln", "runtime", "build_tools", "kernels", "bench":
        shutil.copytree(ROOT / name, sources / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in "pyproject.toml", "README.md", "LICENSE":
        shutil.copy(ROOT / name, sources)
    # pip builds a wheel from the folder, and installs that.
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-compile"]
    subprocess.run([*pip, "--target", target, sources], check=True)
    environment = os.environ | {"PYTHONPATH": str(target), "MYPYPATH": "", "PYTHONUTF8": "1"}

    def run(*arguments):
        command = [sys.executable, *arguments]
        return subprocess.run(command, cwd=folder, env=environment, capture_output=True, encoding="utf-8")

    assert Path(run("-c", "import vkiln; print(vkiln.__file__)").stdout.strip()).is_relative_to(target)
    return run


@pytest.fixture(scope="module")
def mypy(run_installed, tmp_path_factory):
    """mypy(code) returns the errors that `mypy --strict` finds, and the types that the code reveals."""

    def check(code):
        folder = tmp_path_factory.mktemp("program")
        program = folder / f"{folder.name}.py"
        program.write_text(code, encoding="utf-8")
        done = run_installed("-m", "mypy", "--strict", "--config-file=", program)
        errors = re.findall("error: (.*)", done.stdout)
        assert done.returncode == bool(errors), done.stdout + done.stderr
        return errors, re.findall('Revealed type is "(.*)"', done.stdout)

    return check


def reveal(names):
    return "".join(f"reveal_type({name})\n" for name in names)


def test_the_readmes_examples_pass_with_real_types(mypy):
    code = "".join(re.findall(r"(?ms)^```python\n(.*?)^```$", (ROOT / "README.md").read_text("utf-8")))
    names = [node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name)]
    variables = sorted({name.id for name in names if isinstance(name.ctx, ast.Store)})
    errors, types = mypy(code + reveal(variables))
    assert errors == []
    assert len(types) == len(variables) and "Any" not in types
    assert {"Device", "Array", "Call"} <= {name.rpartition(".")[2] for name in types}


def test_the_runtimes_methods_return_public_types(mypy):
    assert mypy(RUNTIME_TYPES) == ([], [])


def test_every_public_name_is_seen(mypy):
    names = [*vkiln.__all__, "__version__"]
    errors, types = mypy("import vkiln\n" + reveal(f"vkiln.{name}" for name in names))
    assert errors == []
    assert len(types) == len(names) and "Any" not in types


def test_misspelt_names_and_wrong_types_are_rejected(mypy):
    errors, _ = mypy("import vkiln\nvkiln.Devcie()\nvkiln.Device().zeros(1).raed()\nvkiln.Device().run(1)\n")
    assert len(errors) == 3
    assert 'no attribute "Devcie"' in errors[0]
    assert '"Array" has no attribute "raed"' in errors[1]
    assert 'incompatible type "int"' in errors[2]


def test_importing_loads_nothing_heavy(run_installed):
    loaded = run_installed("-c", "import sys, vkiln; print(*sys.modules)").stdout.split()
    assert "vkiln" in loaded and not {"numpy", "vulkan", "SCons"} & set(loaded)


def docstring(item):
    """The docstring in the source: not an inherited one, nor the one that a dataclass generates."""
    return ast.get_docstring(ast.parse(inspect.getsource(item)).body[0]) or ""


@pytest.mark.parametrize("name", vkiln.__all__)
def test_a_public_name_has_a_docstring(name):
    assert docstring(getattr(vkiln, name))


@pytest.mark.parametrize("name", sorted(set(CLASSES) - NOT_CONSTRUCTED))
def test_a_class_documents_its_parameters(name):
    cls = getattr(vkiln, name)
    has_parameters = inspect.isfunction(cls.__init__) or issubclass(cls, tuple)
    parameters = inspect.signature(cls).parameters if has_parameters else []
    words = re.findall(r"\w+", docstring(cls))
    assert [parameter for parameter in parameters if parameter not in words] == []


@pytest.mark.parametrize("name", [name for name in CLASSES if ".runtime." in getattr(vkiln, name).__module__])
def test_the_runtimes_public_methods_have_docstrings(name):
    members = vars(getattr(vkiln, name)).items()
    methods = {
        key: value for key, value in members if inspect.isfunction(value) or isinstance(value, property)
    }
    assert [key for key, method in methods.items() if not key.startswith("_") and not method.__doc__] == []
