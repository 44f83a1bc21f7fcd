import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from vkiln.runtime.driver.api import vk
from vkiln.runtime.driver.commands import Dispatch
from vkiln.runtime.driver.errors import ClosedError, DeviceLostError, OutOfMemoryError, WaitTimeoutError
from vkiln.runtime.errors import ArgumentError

# Defines `long`, a graph of about half a minute in dispatches too short to trip a GPU watchdog.
LONG_WORK = """
        dev = vkiln.Device()
        call = dev.kernel(shaders.get("slow")).bind(state=dev.zeros(1, np.uint32), groups=1)
        dev.run(call)
        hundred = [call] * 100
        long = [dev.graph(hundred)] * int(30 / dev.time(hundred))
"""


def test_a_time_out_leaves_the_work_queued(dev, add, u32, stall):
    call, stream = add(x := u32(0)), dev.stream(depth=1)
    gate = stall()
    stream.run(call)
    download = stream.download(x)
    for wait in (lambda t: dev.run(call, t), stream.wait, stream.flush, dev.wait, download.result):
        with pytest.raises(WaitTimeoutError):
            wait(0.002)
    with pytest.raises(ArgumentError, match="timeout"):
        dev.run(call, timeout=-1)
    gate.open()
    assert (download.result()[0], np.asarray(x)[0]) == (1, 2)


def test_a_long_wait_blocks_and_lets_other_threads_use_the_device(unvalidated_dev, add, stall, monkeypatch):
    dev = unvalidated_dev
    call, functions, blocked = add(x := dev.zeros(1, "u32")), dev.engine.context.functions, threading.Event()
    wait = functions.vkWaitSemaphores
    monkeypatch.setattr(functions, "vkWaitSemaphores", lambda *arguments: blocked.set() or wait(*arguments))
    gate = stall(dev)
    with ThreadPoolExecutor(1) as threads:
        waiter = threads.submit(dev.run, call, 60)
        assert blocked.wait(60)
        dev.stream().run(add(x, 10))
        gate.open()
        waiter.result()
    assert np.asarray(x) == 11


def test_threads(dev, add, shift, u32):
    shared = u32(0)

    def work(number):
        with dev.stream(depth=1 + number) as stream:
            for step in range(40):
                mine, copy = u32(step), dev.empty(1, np.uint32, memory=["device", "host"][step % 2])
                (stream if step % 3 else dev).run([add(shared), add(mine, number), shift(mine, copy)])
                stream.run(dev.graph([add(shared)]))
                assert (stream.download(copy).result() if step % 5 else np.asarray(copy)) == step + number

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(4)))
    assert np.asarray(shared) == 4 * 40 * 2


def test_closing_under_other_threads(own_dev, add):
    started = threading.Barrier(4)

    def work(_):
        call = add(x := own_dev.zeros(1, np.uint32))
        started.wait()
        with pytest.raises(ClosedError):
            while True:
                own_dev.run(call)
                own_dev.array(x.read())

    with ThreadPoolExecutor(3) as threads:
        results = threads.map(work, range(3))
        started.wait()
        time.sleep(0.02)
        own_dev.close()
        list(results)


def everything(dev, shader):
    """Each way of using a device, ready to be tried later."""
    x, host, kernel = dev.zeros(1, np.uint32), dev.zeros(1, memory="host"), dev.kernel(shader)
    call, stream = kernel.bind(x=x, amount=1, grid=1), dev.stream()
    return call, [
        *(x.read, host.read, dev.wait, dev.stream, dev.warm, stream.wait, stream.flush, kernel.statistics),
        *(lambda use=use: use(call) for use in (dev.run, dev.time, dev.graph, stream.run, stream.time)),
        lambda: dev.empty(1),
        lambda: dev.kernel(shader),
        lambda: kernel.bind(x=x, amount=1, grid=1),
        lambda: x.write([1]),
        lambda: host.map().__enter__(),
        lambda: stream.download(x),
    ]


def test_use_after_close(own_dev, shaders):
    _, uses = everything(own_dev, shaders.get("add"))
    own_dev.close()
    own_dev.close()
    for use in uses:
        with pytest.raises(ClosedError, match="device is closed"):
            use()


def lost(*_):
    return vk.VK_ERROR_DEVICE_LOST


def never_done(device, semaphore, value):
    return vk.VK_SUCCESS


def all_released(device, semaphore, value):
    value[0] = 2**64 - 1
    return vk.VK_SUCCESS


@pytest.mark.parametrize(
    "driver",
    [
        {"vkQueueSubmit": lost},
        {"vkGetSemaphoreCounterValue": lost},
        {"vkGetSemaphoreCounterValue": never_done, "vkWaitSemaphores": lost},
        {"vkGetSemaphoreCounterValue": all_released},
    ],
    ids=["submit", "poll", "block", "released"],
)
def test_device_lost(own_dev, shaders, monkeypatch, driver):
    call, uses = everything(own_dev, shaders.get("add"))
    with monkeypatch.context() as patch:
        for name, function in driver.items():
            patch.setattr(own_dev.engine.context.functions, name, function)
        with pytest.raises(DeviceLostError, match="lost"), own_dev.stream() as stream:
            stream.run(call)
    for use in uses:
        with pytest.raises(DeviceLostError):
            use()
    own_dev.close()


def test_a_failed_submission_loses_no_work(dev, add, u32, monkeypatch):
    call, stream = add(x := u32(0)), dev.stream()
    with monkeypatch.context() as patch:
        patch.setattr(
            dev.engine.context.functions, "vkQueueSubmit", lambda *_: vk.VK_ERROR_OUT_OF_HOST_MEMORY
        )
        with pytest.raises(OutOfMemoryError):
            stream.run(call)
    stream.run(call)
    assert np.asarray(x) == 2


def test_an_interrupt_while_recording_loses_no_work_and_no_barrier(dev, add, u32, stall, monkeypatch):
    call, other, stream = add(x := u32(0)), add(u32(0)), dev.stream(depth=4)
    gate, record = stall(), Dispatch.record
    stream.run(call)

    def interrupted(self, out):
        if self is other.commands[0]:
            raise KeyboardInterrupt
        record(self, out)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Dispatch, "record", interrupted)
        stream.run([call, other])
    stream.flush()
    gate.open()
    assert np.asarray(x) == 2


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send SIGINT to one process")
def test_ctrl_c_ends_the_program_without_waiting_for_its_work(script):
    code = """
        with dev, dev.stream() as stream:
            stream.run(long)
            print("waiting", flush=True)
    """
    with script(LONG_WORK + code) as process:
        assert process.stdout.readline() == "waiting\n"
        time.sleep(0.2)
        process.send_signal(signal.SIGINT)
        output, _ = process.communicate(timeout=20)
    assert process.returncode == -signal.SIGINT
    assert output.strip().endswith("KeyboardInterrupt")


def test_exit_after_a_time_out_does_not_wait_for_the_work(script):
    code = """
        try:
            dev.run(long, timeout=0.05)
        except vkiln.Error as error:
            print(type(error).__name__)
    """
    with script(LONG_WORK + code) as process:
        assert (process.communicate(timeout=25)[0], process.returncode) == ("WaitTimeoutError\n", 0)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no fork")
def test_a_forked_child_cannot_use_or_disturb_the_device(run_script):
    code = """
        import os
        dev = vkiln.Device()
        x = dev.array([5])
        if not (child := os.fork()):
            try:
                x.read()
            except vkiln.Error as error:
                print(error, flush=True)
            os._exit(0)
        print(os.waitpid(child, 0)[1], x.read())
    """
    assert run_script(code, PYTHONWARNINGS="ignore") == "The device is closed.\n0 [5]\n"


def test_exit_is_clean_with_work_in_flight(run_script):
    code = """
        import weakref
        weakref.finalize(shaders, lambda: print(view[0]))  # runs last, after the device has closed
        dev = vkiln.Device(validate=True)
        x = dev.zeros(1, np.uint32, memory="host")
        with x.map() as view:
            call, stream = dev.kernel(shaders.get("add")).bind(x=x, amount=1, grid=1), dev.stream()
        dropped = vkiln.Device()
        slow = dropped.kernel(shaders.get("slow")).bind(state=dropped.zeros(1, "u32"), groups=50)
        dropped.stream().run(slow)
        del dropped, slow
        for _ in range(300):
            stream.run(call)
    """
    assert run_script(code) == "300\n"
