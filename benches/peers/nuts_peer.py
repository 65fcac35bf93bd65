#!/usr/bin/env python3
"""Time NumPyro's NUTS over all the weights of the benchmark CNN, on one thread, and print JSON.

The model and settings are what a NumPyro user would write: standard normal weights, float32, a
diagonal mass matrix, trees of depth up to 10. ESS is ArviZ's, for the mean of each test output.
The rates count sampling time alone; those ending in `_with_warmup` count compilation and warm-up too.
"""

import os

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"

import argparse
import json
import time
import tomllib
from pathlib import Path

import arviz as az
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS, Predictive


def patches(h, k):
    """Zero-padded k x k patches. A product with these ran 4 to 5 times faster than lax.conv on a CPU."""
    (_, rows, columns, _), pad = h.shape, ((k - 1) // 2, k // 2)
    h = jnp.pad(h, ((0, 0), pad, pad, (0, 0)))
    return jnp.concatenate([h[:, i : i + rows, j : j + columns] for i, j in np.ndindex(k, k)], -1)


def network(layers, x):
    """A 2-D network of bias-free convolutions, ReLUs, average pools and dense layers."""
    h = jnp.moveaxis(x, 1, -1)
    for index, layer in enumerate(layers):
        kind = layer["type"]
        if kind in ("conv", "dense"):
            mask = (layer["kernel"],) * 2 if kind == "conv" else ()
            shape = (*mask, h.shape[-1], layer["channels"])
            w = numpyro.sample(f"w{index}", dist.Normal().expand(shape).to_event())
            w = w * float(np.sqrt(layer.get("weight_var", 1) / np.prod(shape[:-1])))
            h = (patches(h, mask[0]) if mask else h) @ w.reshape(-1, shape[-1])
        elif kind == "avg_pool":
            (p, rows, columns, channels), k = h.shape, layer["window"]
            h = h.reshape(p, rows // k, k, columns // k, k, channels).mean((2, 4))
        else:
            h = {"relu": jax.nn.relu, "flatten": lambda h: h.reshape(len(h), -1)}[kind](h)
    return h[:, 0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problem", type=Path, default=Path(__file__).resolve().parent.parent / "posterior")
    parser.add_argument("--noise-var", type=float, default=0.01)
    parser.add_argument("--warmup", type=int, default=500)
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    layers = tomllib.loads((args.problem / "arch.toml").read_text())["layers"]
    x, y, x_test = (jnp.asarray(np.load(args.problem / f"{name}.npy")) for name in ("x", "y", "x_test"))

    def model(x, y=None):
        f = numpyro.deterministic("f", network(layers, x))
        numpyro.sample("y", dist.Normal(f, args.noise_var**0.5), obs=y)

    mcmc = MCMC(NUTS(model), num_warmup=args.warmup, num_samples=args.draws, progress_bar=False)
    fields = {"extra_fields": ("num_steps", "diverging")}
    started = time.process_time()
    mcmc.warmup(jax.random.PRNGKey(args.seed), x, y, **fields)
    jax.block_until_ready(mcmc.post_warmup_state)
    warmed = time.process_time()
    mcmc.run(mcmc.post_warmup_state.rng_key, x, y, **fields)
    weights = jax.block_until_ready({name: w for name, w in mcmc.get_samples().items() if name != "f"})
    finished = time.process_time()

    f = np.asarray(Predictive(model, weights, return_sites=["f"])(jax.random.PRNGKey(0), x_test)["f"], float)
    ess = np.array([az.ess(column[None], method="mean") for column in f.T])
    extra = mcmc.get_extra_fields()
    result = {
        "versions": {"numpyro": numpyro.__version__, "jax": jax.__version__},
        "noise_var": args.noise_var,
        "warmup": args.warmup,
        "draws": args.draws,
        "warmup_cpu_s": warmed - started,
        "sampling_cpu_s": finished - warmed,
        "gradients_per_draw": float(extra["num_steps"].mean()),
        "divergences": int(extra["diverging"].sum()),
    }
    for name, value in {"median": np.median(ess), "min": ess.min()}.items():
        result[f"{name}_ess"] = value
        result[f"{name}_ess_per_cpu_s"] = value / (finished - warmed)
        result[f"{name}_ess_per_cpu_s_with_warmup"] = value / (finished - started)
    print(json.dumps(result | {"mean": f.mean(0).round(4).tolist(), "variance": f.var(0, ddof=1).round(4).tolist()}))


if __name__ == "__main__":
    main()
