"""No value of any argument gets further than a ValueError that names it."""

import inspect

import numpy as np
import pandas as pd
import pytest

import bnn

X = np.random.default_rng(0).normal(size=(20, 8))
Y = (X[:, 0] > 0).astype(int)
CALLS = {
    bnn.arch: {"arch": "dense"},
    bnn.kernel: {"arch": "dense", "x": X},
    bnn.slurm: {"arch": "dense", "x": X, "store": "tiles", "tasks": 1},
    bnn.simulate: {"arch": "dense", "x": X, "draws": 2},
    bnn.forward: {"arch": "dense", "x": X, "weights": bnn.Architecture("dense").draw_weights()},
    bnn.rate: {"arch": "dense", "x": X[:1], "target": [[1.0]]},
    bnn.tail: {"arch": "dense", "x": X[:1], "stat": "trace", "above": 5},
    bnn.width: {"arch": "dense", "x": X[:1], "stat": "trace", "tolerance": 0.5, "probability": 0.1},
    bnn.posterior: {"arch": "dense", "x": X, "y": Y, "x_test": X, "method": "gp", "noise_var": 0.1},
    bnn.gp: {"arch": "dense", "x": X, "y": Y},
    bnn.bound: {"empirical": 0.1, "kl": 1, "m": 100},
    bnn.certify: {"arch": "dense", "x": X, "y": Y, "method": "gp"},
    bnn.analyze: {"arch": "dense", "x": X, "y": Y},
    bnn.completions: {"shell": "bash"},
}


@pytest.mark.parametrize("function", CALLS, ids=lambda function: function.__name__)
@pytest.mark.parametrize(
    "bad", [object(), float("nan"), -1, 1j, [[["a"]], 2]], ids=["object", "nan", "-1", "1j", "list"]
)
def test_a_senseless_value_is_refused_by_name(function, bad):
    parameters = inspect.signature(function).parameters
    shared = ["seed", "threads", "progress"] if "options" in parameters else []
    shared += ["divide_by", "channels_last", "header", "resize"] if "x" in parameters else []
    # A threshold may be negative, and a number is a 1 × 1 matrix.
    meaningful = {"above", "target", "stat"} if bad == -1 else set()
    for name in sorted({*parameters, *shared} - {"options"} - meaningful):
        with pytest.raises(ValueError, match=f"`{name}`"):
            function(**{**CALLS[function], name: bad})


@pytest.mark.parametrize(
    "change",
    [
        {"width": 0},
        {"width": 10**18},
        {"width": True},
        {"threads": 10**6},
        {"layer": 9},
        {"precision": "f16"},
        {"arch": "dens"},
        {"x": None},
    ],
    ids=str,
)
def test_a_value_out_of_range_is_refused_by_name(change):
    with pytest.raises(ValueError, match=f"^`{next(iter(change))}`"):
        bnn.kernel(**{"arch": "dense", "x": X, **change})


def test_an_unknown_keyword_is_not_ignored():
    with pytest.raises(TypeError, match="'sed'"):
        bnn.kernel("dense", X, sed=1)
    with pytest.raises(TypeError, match="'x_test'"):
        bnn.gp("dense", X, Y, x_test=X)


def test_a_sweep_makes_a_table():
    sweep = [bnn.bound(0.1, kl, 100) for kl in (1, 2)]
    assert pd.DataFrame(sweep)[["kl", "bound"]].to_numpy().tolist() == [[found.kl, found.bound] for found in sweep]


def test_a_warning_has_a_kind_and_points_at_the_caller():
    with pytest.warns(bnn.exceptions.TargetSizeWarning, match="`fit_scale`") as caught:
        found = bnn.gp("dense", X, 1000 * X[:, 0], noise_var=0.1)
    assert caught[0].filename == __file__
    assert found.warnings == [str(caught[0].message)]
    assert found.warnings[0] in repr(found.predict(X))


def test_a_file_that_cannot_be_written_costs_no_result():
    with pytest.warns(bnn.exceptions.UnsavedWarning):
        assert bnn.kernel("dense", X, out="/dev/full").matrix.shape == (20, 20)
    with pytest.raises(RuntimeError, match="cannot write"):
        bnn.Architecture("dense").save("/dev/full")


def test_memory_is_given_in_bytes_or_with_a_unit():
    for size in (2048, 2048.0, np.int64(2048), "2K"):
        with pytest.raises(ValueError, match=r"2\.00 KiB is allowed by `max_memory`"):
            bnn.posterior(**CALLS[bnn.posterior], max_memory=size)


def test_a_printed_bound_is_never_below_the_bound():
    for kl in range(1, 40):
        found = bnn.bound(0.1, kl, 1000)
        shown = float(next(line.split()[1] for line in repr(found).splitlines() if line.split()[0] == "bound"))
        assert found.bound <= shown < found.bound * (1 + 1e-5)


def test_a_key_that_a_method_does_not_define_is_left_out():
    found = bnn.posterior(**CALLS[bnn.posterior])
    assert not hasattr(found, "ess")
    with pytest.raises(ValueError, match="makes no draws"):
        found.to_arviz()
    with pytest.raises(ValueError, match="no matrix"):
        np.asarray(bnn.kernel("dense", X, store="tiles", shard=(0, 2)))
