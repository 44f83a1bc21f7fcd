import os
import subprocess
import sys
import time

import psutil
import pytest

from vkiln.runtime.errors import ArgumentError
from vkiln.runtime.workers import Pool, Worker, WorkerLostError

SERVICE = """
import contextlib, os, pathlib, subprocess, sys, time
from vkiln.runtime.errors import ArgumentError

def refuse():
    raise ArgumentError("refused")

def hang():
    child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
    pathlib.Path("pids.tmp").write_text(f"{os.getpid()} {child.pid}")
    os.replace("pids.tmp", "pids")
    time.sleep(600)

@contextlib.contextmanager
def evaluating():
    yield lambda text: eval(text)
    pathlib.Path("left").touch()
"""


@pytest.fixture
def service(tmp_path, monkeypatch):
    (tmp_path / "toy_service.py").write_text(SERVICE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delitem(sys.modules, "toy_service", raising=False)
    return __import__("toy_service").evaluating


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def all_ended(pids):
    def runs(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return not any(runs(int(pid)) for pid in pids.read_text().split())


def test_a_crash_or_a_hang_costs_only_its_own_job(service, tmp_path):
    jobs = ["1", "os._exit(3)", "2", "hang()", "None", "4"]
    with Pool(service, 2, timeout=3) as pool:
        replies = dict(pool.run(jobs, str))
    crashed, hung = replies.pop("os._exit(3)"), replies.pop("hang()")
    assert replies == {"1": 1, "2": 2, "None": None, "4": 4}
    assert (crashed.status, crashed.timed_out, hung.timed_out) == (3, False, True)
    eventually(lambda: all_ended(tmp_path / "pids"))


def test_a_worker_raises_errors_here_and_leaves_its_service_in_the_end(service, tmp_path):
    with Worker(service) as worker:
        with pytest.raises(ArgumentError, match="refused"):
            worker.ask("refuse()")
        assert worker.ask("os.getpid()") != os.getpid()
    assert (tmp_path / "left").exists()
    with Worker(service) as worker, pytest.raises(WorkerLostError, match="exit status 1"):
        worker.ask("1 / 0")


def test_a_request_can_go_to_the_worker_that_had_a_job_or_to_a_new_one(service):
    with Pool(service, 2, eager=True) as pool:
        had = {pid: worker for _, worker, pid in list(pool.assign(range(2), lambda _: "os.getpid()"))}
        assert len(had) == 2 and pool.ask_afresh("os.getpid()") not in had
        assert [pool.ask("os.getpid()", worker) for worker in had.values()] == list(had)
        gone, kept = had
        assert isinstance(pool.ask("os._exit(1)", had[gone]), WorkerLostError)
        assert pool.ask("os.getpid()", had[gone]) == kept


def test_a_reply_can_retire_its_worker(service):
    for retires, distinct in (False, 1), (True, 3):
        with Pool(service, 1, retires=lambda _, retires=retires: retires) as pool:
            assert len({pid for _, pid in pool.run(range(3), lambda _: "os.getpid()")}) == distinct


def test_a_busy_worker_and_its_children_end_with_a_killed_parent(service, tmp_path):
    script = "import toy_service, vkiln.runtime.workers as w; w.Worker(toy_service.evaluating).ask('hang()')"
    with subprocess.Popen([sys.executable, "-c", script]) as parent:
        eventually((tmp_path / "pids").exists)
        parent.kill()
    eventually(lambda: all_ended(tmp_path / "pids"))
