"""The host's copies on several threads."""

import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vkiln
from vkiln.runtime import system
from vkiln.runtime.driver import copier

DATA = np.random.default_rng(0).integers(1, 256, 1000, np.uint8)


@pytest.fixture(scope="module", autouse=True)
def many_small_pieces():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(system, "cores", lambda: 64)
        patch.setattr(copier, "PIECE_BYTES", 50)
        yield


@pytest.fixture(scope="module")
def copy(many_small_pieces):
    yield (made := copier.Copier()).copy
    made.close()


@given(start=st.integers(0, 500), size=st.integers(0, 500), shared=st.booleans())
def test_it_copies_as_numpy_does_even_if_the_arrays_overlap(copy, start, size, shared):
    target, expected = DATA.copy(), DATA.copy()
    expected[start : start + size] = DATA[100 : 100 + size]
    copy(target[start : start + size], (target if shared else DATA)[100 : 100 + size])
    assert np.array_equal(target, expected)


@pytest.mark.parametrize("interrupted", [False, True])
def test_it_ends_only_after_its_slowest_helper(copy, monkeypatch, interrupted):
    caller, started, copying, copyto = threading.current_thread(), threading.Event(), [], np.copyto
    interrupts = [KeyboardInterrupt] * interrupted

    def slow_in_helpers(target, source):
        if threading.current_thread() is caller:
            assert started.wait(30)
            if interrupts:
                raise interrupts.pop()
        else:
            copying.append(1)
            started.set()
            threading.Event().wait(0.05)
            copying.pop()
        copyto(target, source)

    monkeypatch.setattr(np, "copyto", slow_in_helpers)
    target = np.zeros_like(DATA)
    if interrupted:
        with pytest.raises(KeyboardInterrupt):
            copy(target, DATA)
    else:
        copy(target, DATA)
    assert not copying
    assert np.array_equal(target, DATA)


def test_the_caller_copies_alone_if_no_thread_can_start(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    copier.Copier().copy(target := np.zeros_like(DATA), DATA)
    assert np.array_equal(target, DATA)


def test_helpers_are_few_and_end_with_the_device():
    before = set(threading.enumerate())
    with vkiln.Device() as dev:
        assert np.array_equal(np.asarray(dev.array(DATA)), DATA)
        helpers = set(threading.enumerate()) - before
    assert len(helpers) == copier.MAX_THREADS - 1
    for helper in helpers:
        helper.join(30)
        assert not helper.is_alive()


def test_a_download_is_finished_while_python_exits(run_script):
    code = """
        import weakref
        out = np.zeros(3 << 21, np.uint32)
        weakref.finalize(out, lambda: print(out.min(), out.max()))  # runs after the device is closed
        dev = vkiln.Device()
        x = dev.empty(out.shape, out.dtype)
        x.fill(7)
        dev.stream().download(x, out)
    """
    assert run_script(code) == "7 7\n"
