"""Everything that differs between Linux, macOS and Windows."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from multiprocessing import connection
from typing import Any

Channel = Any  # one end of a multiprocessing.Pipe, whose class depends on the system


def cores() -> int:
    """How many cores this process may use."""
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def start_process_group(command: list[str], channel: Channel) -> "subprocess.Popen[bytes]":
    """Start a child that inherits `channel`. In a process group of its own, it does not receive Ctrl-C."""
    if sys.platform == "win32":
        os.set_handle_inheritable(channel.fileno(), True)
        inherited = subprocess.STARTUPINFO(lpAttributeList={"handle_list": [channel.fileno()]})
        flags = subprocess.CREATE_NEW_PROCESS_GROUP
        return subprocess.Popen(command, stdin=subprocess.PIPE, startupinfo=inherited, creationflags=flags)
    return subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[channel.fileno()], process_group=0)


def inherited_channel(handle: int) -> Channel:
    """In the child, the channel that `start_process_group` passed on. Its own children do not get it."""
    if sys.platform == "win32":
        os.set_handle_inheritable(handle, False)
        return connection.PipeConnection(handle)
    os.set_inheritable(handle, False)
    return connection.Connection(handle)


def kill_process_group(leader: int) -> None:
    """End a process from `start_process_group` at once, with all that it started."""
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(leader)], capture_output=True)
    else:
        with suppress(ProcessLookupError, PermissionError):  # macOS refuses a group that has only zombies
            os.killpg(leader, signal.SIGKILL)


def cause_of_death(status: int) -> str:
    """A process's exit status in words."""
    if status < 0:
        return signal.strsignal(-status) or f"signal {-status}"
    return f"exit status {status:#x}" if status > 255 else f"exit status {status}"  # Windows' are in hex
