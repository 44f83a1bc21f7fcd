"""vkiln as users install it, outside the checkout. These tests download from PyPI and conda-forge."""

import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import time

import pytest

from vkiln.runtime import paths

ROOT = paths.KERNEL_SOURCES.parent
SOURCES = ["vkiln", "runtime", "build_tools", "kernels", "bench"]
FILES = ["pyproject.toml", "README.md", "LICENSE"]
EXAMPLE_OUTPUT = "power EXPONENT=2: [0.0, 1.0, 4.0, 9.0, 16.0]"


class Installation:
    """A new virtual environment, for a user whose cache is empty."""

    def __init__(self, folder):
        self.folder, self.python = folder, folder / "venv" / "bin" / "python"
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "venv"], check=True)
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("VKILN_", "PYTHON"))}
        self.environment = inherited | {"XDG_CACHE_HOME": str(folder / "cache")}
        self.toolchain = folder / "cache" / "vkiln" / "toolchain"

    def install(self, *words):
        pip = [sys.executable, "-m", "pip", "--python", self.python, "install", "-q", "--no-compile"]
        subprocess.run([*pip, "-c", ROOT / "constraints.txt", *words], check=True)

    def borrow_the_extras(self):
        """Those of the test run's environment, but not its vkiln: a .pth file there is not followed."""
        [packages] = self.folder.glob("venv/lib/python*/site-packages")
        (packages / "extras.pth").write_text(sysconfig.get_path("purelib"))

    def run(self, program, *words, status=0):
        command = [self.python.with_name(program), *words]
        done = subprocess.run(command, cwd=self.folder, env=self.environment, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def build_and_bench(self):
        assert "0 failed" in self.run("vkiln", "build", "--only", "probe_*")
        assert "probe_count" in self.run("vkiln", "list")
        assert self.toolchain.with_name("shaders").is_dir()
        report = self.run(
            "vkiln", "bench", "dispatch", "-k", "mode=sync", "--processes", "1", "--samples", "2"
        )
        assert "Wrote" in report


@pytest.fixture
def clone(tmp_path):
    folder = tmp_path / "clone"
    for name in SOURCES:
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in FILES:
        shutil.copy(ROOT / name, folder)
    return folder


def test_from_a_wheel(clone, tmp_path):
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, clone], check=True
    )
    shutil.rmtree(clone)
    user = Installation(tmp_path)
    user.install(*tmp_path.glob("*.whl"))
    assert "[all]" in user.run("vkiln", "build", status=2)

    user.borrow_the_extras()
    assert "vkiln setup" in user.run("vkiln", "build", status=2)
    user.run("vkiln", "setup")
    user.build_and_bench()
    example = shutil.copytree(ROOT / "examples" / "own_project", tmp_path / "example")
    user.run("vkiln", "build", example, "-o", example / "build" / "shaders")
    user.run("vkiln", "export", "-o", "shaders.h")

    # With the base install alone, and no compiler, what was built still runs.
    next(tmp_path.glob("venv/**/extras.pth")).unlink()
    (user.toolchain / "lib" / "libshaderc.so").unlink()
    assert EXAMPLE_OUTPUT in user.run("python", example / "main.py")


def test_from_a_git_url_with_an_interrupted_setup(clone, tmp_path):
    git = ["git", "-C", clone, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in ["init", "-q"], ["add", "."], ["commit", "-qm", "Test", "--no-gpg-sign", "--no-verify"]:
        subprocess.run([*git, *words], check=True)
    user = Installation(tmp_path)
    user.install("--no-deps", f"git+{clone.as_uri()}")
    shutil.rmtree(clone)
    user.borrow_the_extras()

    with subprocess.Popen([user.python, "-m", "vkiln", "setup"], cwd=tmp_path, env=user.environment) as setup:
        while setup.poll() is None and not user.toolchain.with_suffix(".partial").exists():
            time.sleep(0.01)
        setup.kill()
    assert (setup.returncode, user.toolchain.exists()) == (-signal.SIGKILL, False)
    assert "Fetching" in user.run("vkiln", "setup")
    assert "Fetching" not in user.run("vkiln", "setup")
    user.build_and_bench()


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this copy is not a git clone")
def test_no_symlink_is_committed():
    """A clone on Windows would get a text file in its place."""
    staged = subprocess.check_output(["git", "ls-files", "--stage"], cwd=ROOT, text=True).splitlines()
    assert staged
    assert [line for line in staged if line.startswith("120000")] == []
