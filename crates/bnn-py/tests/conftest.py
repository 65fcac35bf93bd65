import json
import os
import subprocess
import sys

import numpy as np
import pytest

import bnn
from bnn.layers import Conv, Dense, Flatten, ReLU


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def net():
    """Inputs of shape (2, 4), and one output."""
    layers = [Conv(6, 3, weight_var=2, bias_var=0.1), ReLU(), Flatten(), Dense(1, weight_var=2)]
    return bnn.Architecture(layers, input_shape=(2, 4))


@pytest.fixture
def x():
    return np.random.default_rng(0).normal(size=(40, 2, 4))


@pytest.fixture
def labels(x):
    return (x[:, 0].sum(axis=1) > 0).astype(int)


@pytest.fixture
def shell():
    """Runs a command line, and returns its JSON. `BNN_PROGRAM` names the Rust binary, if it is not to be the script."""
    program = [os.environ["BNN_PROGRAM"]] if "BNN_PROGRAM" in os.environ else [sys.executable, "-m", "bnn"]

    def run(line):
        done = subprocess.run([*program, *line.split(), "--json"], capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run
