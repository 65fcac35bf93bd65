import doctest
import importlib
import inspect
import pkgutil

import pytest

import bnn

# The examples for PyTorch run with its tests.
MODULES = ["bnn", *(f"bnn.{found.name}" for found in pkgutil.iter_modules(bnn.__path__) if not found.ispkg)]
FUNCTIONS = [name for name in bnn.__all__ if inspect.isfunction(getattr(bnn, name))]


@pytest.mark.filterwarnings("ignore::bnn.exceptions.NoiseAtEdgeWarning")
@pytest.mark.parametrize("module", MODULES)
def test_the_examples_give_what_they_show(module):
    assert doctest.testmod(importlib.import_module(module)).failed == 0


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_function_has_an_example(name):
    assert ">>>" in getattr(bnn, name).__doc__
