"""Draw two figures about finite width: predictions closing on the Gaussian process's, and a large-deviation rate.

Run it as ``python finite_width.py [FIGURE.png]``. It needs Matplotlib.
"""

import sys
from typing import Any

import matplotlib.pyplot as plt
import numpy as np

import bnn
from bnn.layers import Dense, Tanh

NETWORK = bnn.Architecture([Dense(4, weight_var=4, bias_var=1), Tanh(), Dense(1)], input_shape=[1])
X = np.array([-1.5, -0.9, -0.4, 0.9, 1.4])
Y = np.sin(3 * X)
NOISE_VAR = 0.02
POSTERIOR_WIDTHS = (2, 8, 64)
TAIL_WIDTHS = (8, 32, 128)


def draw_predictions(axes: Any) -> None:
    grid = np.linspace(-2.5, 2.5, 80)
    limit = bnn.gp(NETWORK, X, Y, noise_var=NOISE_VAR).predict(grid)
    band = 2 * np.sqrt(limit.variance)
    axes.fill_between(grid, limit.mean - band, limit.mean + band, color="0.9")
    axes.plot(grid, limit.mean, color="black", label="infinite width, ± 2 deviations")
    for width in POSTERIOR_WIDTHS:
        finite = bnn.posterior(NETWORK, X, Y, grid, method="smc", noise_var=NOISE_VAR, width=width)
        axes.plot(grid, finite.mean, label=f"width {width}" + ("" if finite.converged else ", not converged"))
    axes.plot(X, Y, "o", color="black")
    axes.set(xlabel="input", ylabel="posterior mean")
    axes.legend(frameon=False)


def draw_rate(axes: Any) -> None:
    one_input = [[1.0]]
    limit = bnn.kernel(NETWORK, one_input).matrix.item()
    variances = np.linspace(0.2, 0.95, 31)
    rates = [bnn.rate(NETWORK, one_input, target=variance).rate for variance in variances]
    axes.plot(variances, rates, color="black", label="rate I")
    for width in TAIL_WIDTHS:
        thresholds = variances[1::4]
        tails = [
            bnn.tail(NETWORK, one_input, stat="trace", width=width, above=threshold)
            if threshold > limit
            else bnn.tail(NETWORK, one_input, stat="trace", width=width, below=threshold)
            for threshold in thresholds
        ]
        to_rate = np.log(10) / width
        values = [-tail.log10_probability * to_rate for tail in tails]
        errors = [tail.log10_std_error * to_rate for tail in tails]
        axes.errorbar(thresholds, values, errors, fmt="o", markersize=4, label=f"−ln P / n at width {width}")
    axes.set(xlabel="variance of the output at the input 1", ylabel="nats per channel")
    axes.legend(frameon=False)


def main(path: str = "finite_width.png") -> None:
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
    draw_predictions(left)
    draw_rate(right)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
