"""The infinite-width network as scikit-learn estimators. They need scikit-learn 1.6 or later.

>>> from sklearn.datasets import load_wine
>>> from sklearn.model_selection import cross_val_score
>>> from bnn.sklearn import NNGPClassifier
>>> bool(cross_val_score(NNGPClassifier(), *load_wine(return_X_y=True)).mean() > 0.95)
True
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
    from sklearn.preprocessing import StandardScaler
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError("bnn.sklearn needs scikit-learn 1.6 or later: pip install -U scikit-learn") from error

from ._architecture import Architecture
from ._call import call
from ._posteriors import Posterior, gp
from ._types import Floats, Network, Precision

__all__ = ["NNGPClassifier", "NNGPRegressor"]


class _NNGP(BaseEstimator):
    def __init__(
        self,
        arch: Network | None = None,
        *,
        weight_var: float | None = None,
        bias_var: float | None = None,
        noise_var: float | None = None,
        standardise: bool | None = None,
        precision: Precision | None = None,
        seed: int | None = None,
        threads: int | None = None,
    ) -> None:
        self.arch = arch
        self.weight_var = weight_var
        self.bias_var = bias_var
        self.noise_var = noise_var
        self.standardise = standardise
        self.precision = precision
        self.seed = seed
        self.threads = threads

    def _standardises(self) -> bool:
        if self.standardise not in (None, True, False):
            raise ValueError(f"`standardise` {self.standardise!r}: expected True, False or None")
        return self.arch is None if self.standardise is None else bool(self.standardise)

    def _validate(self, *data: ArrayLike, **checks: bool) -> Any:
        return validate_data(self, *data, allow_nd=self.arch is not None, dtype=np.float64, **checks)

    def _fit(self, x: Floats, y: NDArray[Any], outputs: int, labels: bool) -> None:
        if self.arch is None:
            arch = Architecture.from_toml(call("design", {"columns": x.shape[1], "outputs": outputs})["toml"])
        else:
            arch = Architecture(self.arch).with_outputs(outputs)
        self.architecture_ = arch.with_variances(weight_var=self.weight_var, bias_var=self.bias_var)
        self.input_scaler_ = StandardScaler().fit(x.reshape(len(x), -1)) if self._standardises() else None
        self.process_ = gp(
            self.architecture_,
            self._scaled(x),
            y,
            labels=labels,
            noise_var=self.noise_var,
            fit_scale=self.noise_var is None,
            precision=self.precision,
            seed=self.seed,
            threads=self.threads,
        )

    def _scaled(self, x: Floats) -> Floats:
        if self.input_scaler_ is None:
            return x
        return np.asarray(self.input_scaler_.transform(x.reshape(len(x), -1))).reshape(x.shape)

    def _posterior(self, x: ArrayLike) -> Posterior:
        check_is_fitted(self, "process_")
        return self.process_.predict(self._scaled(self._validate(x, reset=False)), threads=self.threads)


class NNGPRegressor(MultiOutputMixin, RegressorMixin, _NNGP):
    """Regression with the Gaussian process of an infinitely wide network.

    Parameters
    ----------
    arch
        The network. Its last stage is given one channel for each target. The default is the one that `bnn.analyze`
        picks for a table. With an ``arch``, ``X`` may have more than two axes.
    weight_var, bias_var
        Replace the variances of every stage.
    noise_var
        The variance of the noise on each target, after any standardising. By default the evidence chooses it, together
        with a scale for the network's output.
    standardise
        Give each feature and each target mean 0 and variance 1. The default is to do so if there is no ``arch``.
    precision, seed, threads
        As for `bnn.gp`.

    Attributes
    ----------
    process_ : bnn.GaussianProcess
        The fit, with its evidence, noise and leave-one-out scores, in the units of the standardised targets.
    architecture_ : bnn.Architecture
        The network that was used.
    """

    def fit(self, X: ArrayLike, y: ArrayLike) -> NNGPRegressor:
        """Condition on the examples."""
        x, targets = self._validate(X, y, multi_output=True, y_numeric=True)
        self._target_shape = targets.shape[1:] if targets.size > len(targets) else ()
        targets = targets.reshape(len(targets), -1).astype(np.float64)
        standardises = self._standardises()
        self.target_scaler_ = StandardScaler(with_mean=standardises, with_std=standardises).fit(targets)
        self._fit(x, np.asarray(self.target_scaler_.transform(targets)), targets.shape[1], labels=False)
        return self

    def predict(self, X: ArrayLike, return_std: bool = False) -> Floats | tuple[Floats, Floats]:
        """The posterior mean, and with ``return_std`` the posterior deviation of the output without its noise."""
        found = self._posterior(X)
        shape = (len(found.mean), *self._target_shape)
        mean: Floats = self.target_scaler_.inverse_transform(found.mean).reshape(shape)
        if not return_std:
            return mean
        scale = self.target_scaler_.scale_
        return mean, (np.sqrt(found.variance) * (1.0 if scale is None else scale)).reshape(shape)


class NNGPClassifier(ClassifierMixin, _NNGP):
    """Classification with the Gaussian process of an infinitely wide network, by regression on targets of ±1.

    The parameters and attributes are those of `NNGPRegressor`, but the targets are never standardised. The last stage
    is given one channel for each class, or one for two classes.
    """

    def fit(self, X: ArrayLike, y: ArrayLike) -> NNGPClassifier:
        """Condition on the examples."""
        x, labels = self._validate(X, y)
        check_classification_targets(labels)
        self.classes_, classes = np.unique(labels, return_inverse=True)
        count = len(self.classes_)
        if count < 2:
            raise ValueError("`y` holds only one class; a classifier needs two or more")
        self._fit(x, classes, 1 if count == 2 else count, labels=True)
        return self

    def decision_function(self, X: ArrayLike, return_std: bool = False) -> Floats | tuple[Floats, Floats]:
        """Each class's posterior mean, or for two classes the second's, and with ``return_std`` its deviation."""
        found = self._posterior(X)
        return (found.mean, np.sqrt(found.variance)) if return_std else found.mean

    def predict(self, X: ArrayLike, return_std: bool = False) -> NDArray[Any] | tuple[NDArray[Any], Floats]:
        """The class with the largest mean, and with ``return_std`` the posterior deviation, which all classes share."""
        found = self._posterior(X)
        predicted: NDArray[Any] = self.classes_[found.predicted]
        return (predicted, np.sqrt(found.variance.reshape(len(predicted), -1)[:, 0])) if return_std else predicted
