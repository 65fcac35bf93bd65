"""The layers of an `Architecture`. Each argument is the key of an architecture file, and ``None`` takes its default.

>>> from bnn.layers import Conv
>>> Conv(16, 3, weight_var=2).to_dict()
{'type': 'conv', 'channels': 16, 'weight_var': 2, 'kernel': 3}
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Literal, TypeAlias

#: One number for all spatial axes, or one for each.
Size: TypeAlias = int | Sequence[int]
Padding: TypeAlias = Literal["same", "valid", "circular"] | Size


@dataclass(frozen=True, repr=False)
class Layer:
    """One entry in a network's list of layers."""

    type: ClassVar[str]

    def to_dict(self) -> dict[str, Any]:
        """The entry as an architecture file has it."""
        return {"type": self.type, **self._given()}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{key}={value!r}' for key, value in self._given().items())})"

    def _given(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value is not None}


def _entries(layers: Any) -> Any:
    """A list of layers as a file has it. What is no such list is left for the reader to refuse."""
    if not isinstance(layers, list | tuple):
        return layers
    named = ({"type": layer} if isinstance(layer, str) else layer for layer in layers)
    return [layer.to_dict() if isinstance(layer, Layer) else layer for layer in named]


@dataclass(frozen=True, repr=False)
class _Stage(Layer):
    channels: int
    _: KW_ONLY
    weight_var: float | None = None
    precision: float | None = None
    bias_var: float | None = None
    name: str | None = None


@dataclass(frozen=True, repr=False)
class Dense(_Stage):
    """Σ W·x / √C + b over the C input channels, with W ~ N(0, ``weight_var``) and b ~ N(0, ``bias_var``).

    ``precision`` is 1 / ``weight_var``. Its tensors are ``name.weight`` and, if ``bias_var`` is above 0, ``name.bias``.
    """

    type = "dense"


@dataclass(frozen=True, repr=False)
class Conv(_Stage):
    """Like `Dense`, over the taps of a mask: a box of size ``kernel``, or any ``offsets``."""

    type = "conv"
    kernel: Size | None = None
    _: KW_ONLY
    offsets: Sequence[Sequence[int]] | None = None
    stride: Size | None = None
    dilation: Size | None = None
    padding: Padding | None = None
    pad_before_activation: bool | None = None


@dataclass(frozen=True, repr=False)
class _Pool(Layer):
    window: Size
    _: KW_ONLY
    stride: Size | None = None
    padding: Padding | None = None


class AvgPool(_Pool):
    """The mean over a window. A padded position counts as 0."""

    type = "avg_pool"


class MaxPool(_Pool):
    """The largest value in a window. A padded position is skipped."""

    type = "max_pool"


class GlobalAvgPool(Layer):
    """The mean over all sites."""

    type = "global_avg_pool"


class Flatten(Layer):
    """Gives the next `Dense` a weight for every site."""

    type = "flatten"


@dataclass(frozen=True, repr=False)
class Residual(Layer):
    """The sum of two lists of layers on one map. With no ``shortcut``, the map itself is added to the ``branch``."""

    type = "residual"
    branch: Sequence[Layer | Mapping[str, Any] | str]
    shortcut: Sequence[Layer | Mapping[str, Any] | str] | None = None

    def to_dict(self) -> dict[str, Any]:
        """The entry as an architecture file has it."""
        return {"type": self.type, **{side: _entries(layers) for side, layers in self._given().items()}}


@dataclass(frozen=True, repr=False)
class LayerNorm(Layer):
    """(x − mean) / √(variance + ``eps``), ``over`` all of one input's values or the channels at each site."""

    type = "layer_norm"
    over: Literal["all", "channels"] | None = None
    eps: float | None = None


@dataclass(frozen=True, repr=False)
class LeakyReLU(Layer):
    """x above 0, and ``slope``·x below."""

    type = "leaky_relu"
    slope: float | None = None


class Identity(Layer):
    """x itself."""

    type = "identity"


class ReLU(Layer):
    """max(x, 0)."""

    type = "relu"


class Abs(Layer):
    """The absolute value."""

    type = "abs"


class Sign(Layer):
    """−1, 0 or 1."""

    type = "sign"


class Erf(Layer):
    """The error function."""

    type = "erf"


class GELU(Layer):
    """x·Φ(x), exactly."""

    type = "gelu"


class Sin(Layer):
    """The sine."""

    type = "sin"


class Cos(Layer):
    """The cosine."""

    type = "cos"


class Tanh(Layer):
    """The hyperbolic tangent."""

    type = "tanh"


class Sigmoid(Layer):
    """The logistic function."""

    type = "sigmoid"


class Softplus(Layer):
    """ln(1 + eˣ)."""

    type = "softplus"


class SiLU(Layer):
    """x times its logistic function."""

    type = "silu"


class ELU(Layer):
    """x above 0, and eˣ − 1 below."""

    type = "elu"
