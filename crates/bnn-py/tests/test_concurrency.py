"""Threads, processes, signals and progress."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from jupyter_client.manager import run_kernel

import bnn

# Far more networks than any test could wait for.
ENDLESS = "bnn.simulate('dense', np.eye(8), draws=10**9, threads=1, progress={})"


@pytest.fixture(autouse=True)
def ctrl_c_is_heard():
    """A shell starts a background job with the signal ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def simulation(seed):
    return bnn.simulate("dense", np.eye(8)[:3], draws=300, seed=seed)


def endless(progress):
    return eval(ENDLESS.format("progress"))


def test_threads_and_workers_keep_their_own_seeds():
    expected = [simulation(seed).mean.tobytes() for seed in range(4)]
    assert len(set(expected)) == 4
    with ThreadPoolExecutor(4) as pool:
        runs = [list(pool.map(simulation, range(4)))]
    with multiprocessing.get_context("fork").Pool(2) as pool:
        runs.append(pool.map(simulation, range(4)))
    one = joblib.delayed(bnn.simulate)
    runs.append(joblib.Parallel(2)(one("dense", np.eye(8)[:3], draws=300, seed=seed) for seed in range(4)))
    assert [[found.mean.tobytes() for found in run] for run in runs] == [expected] * 3


def test_another_thread_runs_python_during_a_call_and_ctrl_c_ends_it():
    has_begun = threading.Event()

    def interrupt():
        has_begun.wait()
        simulation(0)
        os.kill(os.getpid(), signal.SIGINT)

    other = threading.Thread(target=interrupt)
    other.start()
    with pytest.raises(KeyboardInterrupt):
        endless(lambda *report: has_begun.set())
    other.join()
    assert simulation(1).draws == 300


def test_a_function_hears_of_progress_and_can_stop_the_call():
    def stop_once_begun(description, done, total):
        if done:
            raise StopIteration(description, total)

    with pytest.raises(StopIteration) as stop:
        endless(stop_once_begun)
    assert stop.value.args[0].startswith("finite networks") and stop.value.args[1] == 10**9


def test_a_terminal_shows_a_bar():
    screen, terminal = os.openpty()
    program = f"import bnn, numpy as np; {ENDLESS.format(None)}"
    with subprocess.Popen([sys.executable, "-c", program], stderr=terminal) as child:
        os.close(terminal)
        shown = b""
        while b"finite networks" not in shown:
            shown += os.read(screen, 1000)
        child.kill()
    os.close(screen)
    assert b"\r[" in shown


def test_a_notebook_shows_a_bar_and_can_be_interrupted():
    with run_kernel() as client:
        client.execute(f"import bnn, numpy as np; {ENDLESS.format(None)}")

        def next_of(*kinds):
            while (message := client.get_iopub_msg(timeout=120))["msg_type"] not in kinds:
                pass
            return message["content"]

        assert "finite networks" in next_of("update_display_data", "error")["data"]["text/plain"]
        client.parent.interrupt_kernel()
        assert next_of("error")["ename"] == "KeyboardInterrupt"


def test_the_script_ends_at_ctrl_c_as_the_binary_does():
    np.save("x.npy", np.ones((4, 8)))
    words = ["simulate", "--arch", "square.toml", "--x", "x.npy", "--draws", "1000000000", "--threads", "2"]
    bnn.Architecture([bnn.layers.Conv(9, 1), bnn.layers.Conv(1, 1)], (2, 4)).save("square.toml")
    with subprocess.Popen([sys.executable, "-m", "bnn", *words], stderr=subprocess.PIPE, text=True) as child:
        # The notes on how the rows are read, and on the time, show that the work has begun.
        assert child.stderr.readline().startswith("note:")
        assert child.stderr.readline().startswith("note: this simulation will take")
        child.send_signal(signal.SIGINT)
        assert (child.stderr.read(), child.wait()) == ("interrupted\n", 130)
