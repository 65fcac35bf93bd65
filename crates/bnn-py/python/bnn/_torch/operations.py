"""What each of PyTorch's functions and modules adds to a `Chain`.

A handler takes the chain, and then the arguments of PyTorch's function that follow its input, under the same names.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from .._call import warn
from .._types import Floats
from ..exceptions import BnnWarning
from .chain import CIRCULAR, Chain, Inexpressible, per_channel
from .modules import ACTIVATION_MODULES, ChannelNorm, Elementwise, Wrap
from .windows import Window

PLAIN_ACTIVATIONS = ("relu", "abs", "sign", "erf", "sin", "cos", "tanh", "sigmoid", "silu")
#: These keep the order of the values, so only the shape of their result matters.
RESHAPES = ("flatten", "unflatten", "view", "reshape", "squeeze", "unsqueeze", "contiguous", "clone", "detach")
RESHAPE_MODULES = (nn.Flatten, nn.Unflatten, nn.Identity)
#: PyTorch's softplus is the identity beyond its threshold, which is invisible from its default on.
SOFTPLUS_THRESHOLD = 20


def _floats(tensor: Any) -> Floats:
    return np.array(torch.as_tensor(tensor, dtype=torch.float64).detach().numpy())


def _per_axis(chain: Chain, value: int | Sequence[int]) -> list[int]:
    values = [value] if isinstance(value, int) else list(value)
    return values * len(chain.shape[1:]) if len(values) == 1 else values


def _window(chain: Chain, size: Any, stride: Any, dilation: Any = 1) -> Window:
    return Window(chain.shape[1:], _per_axis(chain, size), _per_axis(chain, stride), _per_axis(chain, dilation))


def _require_axes(chain: Chain, axes: int) -> None:
    if len(chain.shape) != axes + 1:
        raise Inexpressible(
            f"it takes a map with channels and {axes} spatial axes, and got shape {chain.shape}; `input_shape` must "
            "start with the channels"
        )


def linear(chain: Chain, weight: Any, bias: Any = None) -> None:
    chain.dense(_floats(weight), None if bias is None else _floats(bias))


def conv(
    chain: Chain,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    padding_mode: str = "zeros",
) -> None:
    _require_axes(chain, weight.dim() - 2)
    if groups != 1:
        raise Inexpressible(f"it has groups={groups}, and every output channel must read every input channel")
    window = _window(chain, weight.shape[2:], stride, dilation)
    own = _per_axis(chain, 0 if isinstance(padding, str) else padding)
    if padding == "same" or padding_mode != "zeros":
        pads = window.same_pads() if padding == "same" else [(cells, cells) for cells in own]
        chain.pad(pads, 0.0 if padding_mode == "zeros" else padding_mode)
        own = [0] * len(own)
    chain.conv(_floats(weight), None if bias is None else _floats(bias), window, own)


def pad(chain: Chain, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> None:
    # PyTorch lists the last axis first.
    pads = [(pad[index], pad[index + 1]) for index in range(0, len(pad), 2)][::-1]
    unpadded = len(chain.shape[1:]) - len(pads)
    if unpadded < 0:
        raise Inexpressible("it pads the channels")
    chain.pad([(0, 0)] * unpadded + pads, (value or 0.0) if mode == "constant" else mode)


def _pool(chain: Chain, kind: str, kernel_size: Any, stride: Any, padding: Any, ceil_mode: bool) -> None:
    window, own = _window(chain, kernel_size, stride or kernel_size), _per_axis(chain, padding)
    overhangs = list(map(_overhang, window.lengths, window.size, window.stride, own))
    if ceil_mode and any(overhangs):
        if kind != "max_pool":
            raise Inexpressible("with ceil_mode=True its last window is cut short, and an average takes whole windows")
        chain.pad([(0, cells) for cells in overhangs], -math.inf)
    chain.pool(kind, window, own)


def _overhang(length: int, size: int, stride: int, padding: int) -> int:
    """How far the last window of ``ceil_mode`` reaches beyond the padding."""
    last_start = math.ceil((length + 2 * padding - size) / stride) * stride
    # One that would start in the padding is dropped.
    return last_start + size - length - 2 * padding if last_start < length + padding else 0


def max_pool(
    axes: int,
    chain: Chain,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> None:
    _require_axes(chain, axes)
    if max(_per_axis(chain, dilation)) > 1 or return_indices:
        raise Inexpressible("pooling has no dilation and returns no indices")
    _pool(chain, "max_pool", kernel_size, stride, padding, ceil_mode)


def avg_pool(
    axes: int,
    chain: Chain,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> None:
    _require_axes(chain, axes)
    if divisor_override is not None or (not count_include_pad and any(_per_axis(chain, padding))):
        raise Inexpressible("an average divides by its whole window, as with count_include_pad=True")
    _pool(chain, "avg_pool", kernel_size, stride, padding, ceil_mode)


def adaptive_pool(kind: str, axes: int, chain: Chain, output_size: Any, return_indices: bool = False) -> None:
    _require_axes(chain, axes)
    lengths = chain.shape[1:]
    sites = [count or length for count, length in zip(_per_axis(chain, output_size), lengths, strict=True)]
    if return_indices or any(length % count for length, count in zip(lengths, sites, strict=True)):
        raise Inexpressible(f"its windows from {list(lengths)} sites to {sites} are unequal, or it returns indices")
    if kind == "avg_pool" and max(sites) == 1:
        chain.global_average()
    elif sites != list(lengths):
        size = [length // count for length, count in zip(lengths, sites, strict=True)]
        _pool(chain, kind, size, size, 0, ceil_mode=False)


def mean(chain: Chain, dim: Any = None, keepdim: bool = False, axis: Any = None) -> None:
    dim = axis if dim is None else dim
    axes = len(chain.shape) + 1
    dims = [] if dim is None else [dim] if isinstance(dim, int) else dim
    if sorted(axis % axes for axis in dims) != list(range(2, axes)) or not dims:
        raise Inexpressible("a mean must be over all the spatial axes, and no others")
    chain.global_average()
    if not keepdim:
        chain.reshape(chain.shape[:1])


def batch_norm(
    chain: Chain,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float | None = None,
    eps: float = 1e-5,
) -> None:
    if training or running_mean is None:
        raise Inexpressible("it normalises by each batch's own statistics; give it running ones")
    scale = (1.0 if weight is None else _floats(weight)) / np.sqrt(_floats(running_var) + eps)
    shift = (0.0 if bias is None else _floats(bias)) - scale * _floats(running_mean)
    chain.affine(per_channel(scale, len(chain.shape)), per_channel(shift, len(chain.shape)))


def layer_norm(chain: Chain, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5) -> None:
    if tuple(normalized_shape) != chain.shape:
        raise Inexpressible(f"it normalises over {list(normalized_shape)}, and must take the whole map, {chain.shape}")
    chain.normalise("all", eps)
    _after_norm(chain, weight, bias, lambda values: values)


def group_norm(chain: Chain, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5) -> None:
    if num_groups != 1:
        raise Inexpressible(f"it has {num_groups} groups, and a layer normalisation has one")
    chain.normalise("all", eps)
    _after_norm(chain, weight, bias, partial(per_channel, axes=len(chain.shape)))


def _after_norm(chain: Chain, weight: Any, bias: Any, lay_out: Callable[[Floats], Floats]) -> None:
    """A normalisation's own scale and shift, unless they are still the identity that PyTorch starts them at."""
    scale = np.ones(1) if weight is None else lay_out(_floats(weight))
    shift = None if bias is None else lay_out(_floats(bias))
    if (scale != 1).any() or (shift is not None and shift.any()):
        chain.affine(scale, shift)


def arithmetic(name: str, is_input_first: bool, chain: Chain, other: Any) -> None:
    """The input with a constant, on either side of it."""
    try:
        constant = np.broadcast_to(_floats(other), (1, *chain.shape))[0]
    except ValueError:
        raise Inexpressible(f"its constant does not fit a map of shape {chain.shape}") from None
    one = np.ones(())
    if name == "add":
        chain.affine(one, constant)
    elif name == "sub":
        chain.affine(*((one, -constant) if is_input_first else (-one, constant)))
    elif name == "mul":
        chain.affine(constant, None)
    elif is_input_first:
        chain.affine(1 / constant, None)
    else:
        raise Inexpressible("it divides by the input")


def plain_activation(kind: str, chain: Chain, inplace: bool = False) -> None:
    chain.activation(kind)


def leaky_relu(chain: Chain, negative_slope: float = 0.01, inplace: bool = False) -> None:
    chain.activation("leaky_relu", slope=float(negative_slope))


def prelu(chain: Chain, weight: Any) -> None:
    slopes = set(_floats(weight).flat)
    if len(slopes) > 1:
        raise Inexpressible("it has a slope for each channel, and an activation has one for all")
    warn(
        f"the slope of {chain.name!r} is now part of the architecture; if it was learnt, so is the prior, and a "
        "certificate on the training examples does not hold",
        BnnWarning,
    )
    leaky_relu(chain, slopes.pop())


def gelu(chain: Chain, approximate: str = "none") -> None:
    if approximate != "none":
        raise Inexpressible(f"it has approximate={approximate!r}, and only the exact GELU is available")
    chain.activation("gelu")


def elu(chain: Chain, alpha: float = 1.0, inplace: bool = False) -> None:
    if alpha != 1:
        raise Inexpressible(f"it has alpha={alpha}, and only 1 is available")
    chain.activation("elu")


def softplus(chain: Chain, beta: float = 1.0, threshold: float = SOFTPLUS_THRESHOLD) -> None:
    if beta != 1 or threshold < SOFTPLUS_THRESHOLD:
        raise Inexpressible(f"it needs beta=1, and a threshold of {SOFTPLUS_THRESHOLD} or more")
    chain.activation("softplus")


FUNCTIONS: dict[str, Callable[..., None]] = {
    **{handler.__name__: handler for handler in (linear, pad, mean, batch_norm, layer_norm, group_norm)},
    **{handler.__name__: handler for handler in (leaky_relu, prelu, gelu, elu, softplus)},
    **{kind: partial(plain_activation, kind) for kind in PLAIN_ACTIVATIONS},
    "neg": lambda chain: arithmetic("mul", True, chain, -1),
}
for _axes in (1, 2, 3):
    FUNCTIONS[f"conv{_axes}d"] = conv
    FUNCTIONS[f"max_pool{_axes}d"] = partial(max_pool, _axes)
    FUNCTIONS[f"avg_pool{_axes}d"] = partial(avg_pool, _axes)
    FUNCTIONS[f"adaptive_max_pool{_axes}d"] = partial(adaptive_pool, "max_pool", _axes)
    FUNCTIONS[f"adaptive_avg_pool{_axes}d"] = partial(adaptive_pool, "avg_pool", _axes)

#: Each module's function, and the attributes that are its arguments. `{}` stands for the count of spatial axes.
MODULES = {
    "Linear": ("linear", "weight bias"),
    "Conv{}d": ("conv{}d", "weight bias stride padding dilation groups padding_mode"),
    "MaxPool{}d": ("max_pool{}d", "kernel_size stride padding dilation ceil_mode return_indices"),
    "AvgPool{}d": ("avg_pool{}d", "kernel_size stride padding ceil_mode count_include_pad divisor_override"),
    "AdaptiveMaxPool{}d": ("adaptive_max_pool{}d", "output_size return_indices"),
    "AdaptiveAvgPool{}d": ("adaptive_avg_pool{}d", "output_size"),
    "BatchNorm{}d": ("batch_norm", "running_mean running_var weight bias training momentum eps"),
    "LayerNorm": ("layer_norm", "normalized_shape weight bias eps"),
    "GroupNorm": ("group_norm", "num_groups weight bias eps"),
    "ELU": ("elu", "alpha"),
    "LeakyReLU": ("leaky_relu", "negative_slope"),
    "PReLU": ("prelu", "weight"),
    "GELU": ("gelu", "approximate"),
    "Softplus": ("softplus", "beta threshold"),
    **{module.__name__: (kind, "") for kind, module in ACTIVATION_MODULES.items() if kind in PLAIN_ACTIVATIONS},
}


def add_module(chain: Chain, module: nn.Module) -> bool:
    """Whether the ``module`` is one that can be added."""
    if isinstance(module, Elementwise):
        chain.activation(module.function)
    elif isinstance(module, ChannelNorm):
        chain.normalise("channels", module.eps)
    elif isinstance(module, Wrap):
        chain.pad(module.pads, CIRCULAR)
    elif isinstance(module, nn.ConstantPad1d | nn.ConstantPad2d | nn.ConstantPad3d):
        pad(chain, module.padding, value=module.value)
    elif isinstance(module, nn.CircularPad1d | nn.CircularPad2d | nn.CircularPad3d):
        pad(chain, module.padding, CIRCULAR)
    else:
        return _add_as_function(chain, module)
    return True


def _add_as_function(chain: Chain, module: nn.Module) -> bool:
    for pattern, (function, attributes) in MODULES.items():
        for axes in (1, 2, 3):
            if isinstance(module, getattr(nn, pattern.format(axes))):
                FUNCTIONS[function.format(axes)](chain, *(getattr(module, name, None) for name in attributes.split()))
                return True
    return False
