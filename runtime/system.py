"""Everything that differs between Linux, macOS and Windows.

Opening a library imports this module, so the slow imports that only worker processes need are local.
"""

import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import subprocess

if sys.platform == "win32":
    import ctypes
    import filecmp
    import msvcrt
    import threading
    import time
    from ctypes.wintypes import DWORD, HANDLE, LPCWSTR, LPVOID

    _GENERIC_READ, _SHARE_READ_WRITE_DELETE, _OPEN_EXISTING = 0x80000000, 7, 3
    _create_file = ctypes.WinDLL("kernel32", use_last_error=True).CreateFileW
    _create_file.argtypes = LPCWSTR, DWORD, DWORD, LPVOID, DWORD, DWORD, HANDLE
    _create_file.restype = HANDLE
    _seek_lock = threading.Lock()
    _REPLACE_ATTEMPTS, _REPLACE_PAUSE_SECONDS = 100, 0.02

Channel = Any  # one end of a multiprocessing.Pipe, whose class depends on the system

# How conda-forge's packages differ. Its Windows builds link glslang and SPIRV-Tools statically, it has no
# validation layer for Linux on ARM, and only on Linux can its C++ runtime clash with the system's.
HAS_STATIC_COMPILERS = sys.platform == "win32"
HAS_VALIDATION_LAYER = sys.platform != "linux" or os.uname().machine == "x86_64"
HAS_LIBSTDCXX = sys.platform == "linux"


def cores() -> int:
    """How many cores this process may use."""
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def start_process_group(command: list[str], channel: Channel) -> "subprocess.Popen[bytes]":
    """Start a child that inherits `channel`. In a process group of its own, it does not receive Ctrl-C."""
    import subprocess

    if sys.platform == "win32":
        os.set_handle_inheritable(channel.fileno(), True)
        inherited = subprocess.STARTUPINFO(lpAttributeList={"handle_list": [channel.fileno()]})
        flags = subprocess.CREATE_NEW_PROCESS_GROUP
        return subprocess.Popen(command, stdin=subprocess.PIPE, startupinfo=inherited, creationflags=flags)
    return subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[channel.fileno()], process_group=0)


def inherited_channel(handle: int) -> Channel:
    """In the child, the channel that `start_process_group` passed on. Its own children do not get it."""
    from multiprocessing import connection

    if sys.platform == "win32":
        os.set_handle_inheritable(handle, False)
        return connection.PipeConnection(handle)
    os.set_inheritable(handle, False)
    return connection.Connection(handle)


def kill_process_group(leader: int) -> None:
    """End a process from `start_process_group` at once, with all that it started."""
    if sys.platform == "win32":
        import subprocess

        subprocess.run(["taskkill", "/F", "/T", "/PID", str(leader)], capture_output=True)
    else:
        with suppress(ProcessLookupError, PermissionError):  # macOS refuses a group that has only zombies
            os.killpg(leader, signal.SIGKILL)


def cause_of_death(status: int) -> str:
    """A process's exit status in words."""
    if status < 0:
        return signal.strsignal(-status) or f"signal {-status}"
    return f"exit status {status:#x}" if status > 255 else f"exit status {status}"  # Windows' are in hex


def after_fork(callback: Callable[[], None]) -> None:
    """Call `callback` in every child that this process forks. Windows has no fork."""
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=callback)


def open_for_reading(path: Path) -> int:
    """Return a file descriptor. The file may be deleted or replaced while it is open, and stays readable."""
    if sys.platform == "win32":
        handle = _create_file(
            str(path), _GENERIC_READ, _SHARE_READ_WRITE_DELETE, None, _OPEN_EXISTING, 0, None
        )
        if handle == HANDLE(-1).value:
            code = ctypes.get_last_error()
            raise OSError(None, ctypes.FormatError(code).rstrip("."), str(path), code)
        return msvcrt.open_osfhandle(handle, os.O_RDONLY | os.O_NOINHERIT)
    return os.open(path, os.O_RDONLY)


def read_at(descriptor: int, offset: int, size: int) -> bytes:
    """Read up to `size` bytes from `offset`. Threads and forked processes may share the descriptor."""
    if sys.platform == "win32":
        with _seek_lock:
            os.lseek(descriptor, offset, os.SEEK_SET)
            return os.read(descriptor, size)
    return os.pread(descriptor, size, offset)


def replace_file(source: Path, target: Path) -> None:
    """Rename `source` to `target`, even if another process is reading `target`."""
    if sys.platform == "win32":
        # Windows refuses to rename over an open file. Most readers close it again within milliseconds.
        for _ in range(_REPLACE_ATTEMPTS):
            with suppress(PermissionError):
                source.replace(target)
                return
            if not (target.is_file() and os.access(target, os.W_OK)):
                break
            if filecmp.cmp(source, target, shallow=False):
                source.unlink()
                return
            time.sleep(_REPLACE_PAUSE_SECONDS)
        else:
            # A Library keeps its packs open, but `open_for_reading` lets them be moved out of the way.
            old = target.replace(source.with_suffix(".old"))
            try:
                source.replace(target)
            except OSError:
                old.replace(target)
                raise
            old.unlink()
            return
    source.replace(target)


def remove_file(path: Path) -> None:
    """Delete a file that a Library may have open, so that its name can be used again at once."""
    if sys.platform == "win32":  # where a deleted file may keep its name until it is closed
        path = path.replace(path.with_name(f".vkiln-{os.urandom(8).hex()}.old"))
    path.unlink()


# Whether opening a shared library by its bare file name finds a copy that was already loaded by full path.
FINDS_LOADED_LIBRARIES = sys.platform != "darwin"


def vulkan_loaders(prefix: Path) -> list[Path]:
    """Where to look for a Vulkan loader before the system's search path, starting with a conda `prefix`."""
    if sys.platform == "win32":
        return [prefix / "Library" / "bin" / "vulkan-1.dll"]
    if sys.platform == "darwin":
        folders = prefix / "lib", Path("/usr/local/lib"), Path("/opt/homebrew/lib")  # the SDK's, Homebrew's
        return [folder / "libvulkan.1.dylib" for folder in folders]
    return [prefix / "lib" / "libvulkan.so.1"]


def vulkan_search_paths(prefix: Path) -> dict[str, list[Path]]:
    """What to add to the loader's environment variables, so that it finds a prefix's drivers and layers."""
    if sys.platform == "linux":
        return {}  # conda's loader has the prefix's share/ among its built-in paths
    root = prefix / "Library" if sys.platform == "win32" else prefix
    layers = [*root.glob("share/vulkan/explicit_layer.d/*.json"), *root.glob("bin/VkLayer_*.json")]
    return {
        "VK_ADD_DRIVER_FILES": sorted(root.glob("share/vulkan/icd.d/*.json")),
        "VK_ADD_LAYER_PATH": sorted({layer.parent for layer in layers}),
    }


def shell_command(words: list[str]) -> str:
    """A command line that the user can paste into this system's shell."""
    import shlex
    import subprocess

    return subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)


def shared_library(prefix: Path, name: str) -> Path:
    """Where a conda prefix keeps the library that Linux calls libNAME.so."""
    if sys.platform == "win32":
        return prefix / "Library" / "bin" / f"{name}.dll"
    return prefix / "lib" / f"lib{name}.{'dylib' if sys.platform == 'darwin' else 'so'}"


def program(prefix: Path, name: str) -> Path:
    """Where a conda prefix keeps a program."""
    return prefix / "Library" / "bin" / f"{name}.exe" if sys.platform == "win32" else prefix / "bin" / name


def link_folder(link: Path, folder: Path) -> None:
    """Make `link` another name for `folder`. On Windows a junction, which needs no privilege."""
    if sys.platform == "win32":
        import _winapi

        if folder.is_dir():
            _winapi.CreateJunction(str(folder), str(link))
    else:
        link.symlink_to(folder)


def call_in_fork(function: Callable[[], int], folder: Path, log: Path) -> int:
    """Call `function` in a forked child that works in `folder` and prints to `log`. Return its status."""
    if sys.platform == "win32":
        raise OSError("Windows cannot fork")
    if (pid := os.fork()) == 0:
        try:
            os.chdir(folder)
            os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 1)
            os.dup2(1, 2)
            os.closerange(3, os.sysconf("SC_OPEN_MAX"))  # or a worker's channel would outlive the worker
            os._exit(function())
        finally:
            os._exit(127)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def shell_line(*commands: list[str]) -> str:
    """One line, such as a ninja rule needs, that runs the commands in turn until one fails."""
    line = " && ".join(map(shell_command, commands))
    return f'cmd /s /c "{line}"' if sys.platform == "win32" else line  # ninja starts no shell on Windows


def peak_memory_of_children() -> int | None:
    """The bytes that the largest finished descendant of this process held. Windows keeps no such record."""
    if sys.platform == "win32":
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
