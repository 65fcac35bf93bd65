"""From an architecture and its weights to a ``torch.nn.Sequential``."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from .._architecture import Architecture
from .._types import Floats
from .chain import CIRCULAR, PADDED_VALUE
from .comparing import disagreement
from .modules import ACTIVATION_MODULES, ChannelNorm, Elementwise, Residual, Wrap
from .windows import Pads, Window

MOST_AXES = 3
NOT_ACTIVATIONS = (*PADDED_VALUE, "dense", "flatten", "global_avg_pool", "residual", "layer_norm")


def build(arch: Architecture, weights: Mapping[str, Floats], dtype: torch.dtype | None) -> nn.Sequential:
    """``weights`` must be in the order of the stages, as `Architecture.load_weights` gives them."""
    if dtype is not None and not (isinstance(dtype, torch.dtype) and dtype.is_floating_point):
        raise ValueError(f"`dtype` {dtype!r}: expected a type such as torch.float32")
    if len(arch.input_shape) - 1 > MOST_AXES:
        raise ValueError(f"`arch` has more than {MOST_AXES} spatial axes, and PyTorch has no layers for that")
    stage_names = (name.removesuffix(".weight") for name in weights if name.endswith(".weight"))
    probe = torch.zeros(1, *arch.input_shape, dtype=torch.float64)
    network = _sequence(arch.to_dict()["layers"], probe, weights, stage_names)
    difference = disagreement(network, arch.input_shape, arch, weights)
    if difference is not None:
        raise RuntimeError(f"a fault in bnn: the module is not this network: {difference}")
    return network.to(dtype or torch.get_default_dtype())


def _sequence(
    layers: Sequence[Mapping[str, Any]], probe: torch.Tensor, weights: Mapping[str, Floats], stage_names: Iterator[str]
) -> nn.Sequential:
    """``probe`` has the shape of the map that the ``layers`` read."""
    modules: OrderedDict[str, nn.Module] = OrderedDict()
    # What the activations since any other layer make of 0.
    at_zero = probe.new_zeros(())
    for position, layer in enumerate(layers):
        name, lengths = str(position), tuple(probe.shape[2:])
        before: nn.Module | None = None
        if layer["type"] in ("conv", "dense"):
            name = next(stage_names)
            weight, bias = weights[f"{name}.weight"], weights.get(f"{name}.bias")
            padded_value = float(at_zero) if layer.get("pad_before_activation") else 0.0
            before, module = _stage(layer, lengths, weight, bias, padded_value)
        elif layer["type"] in ("avg_pool", "max_pool"):
            before, module = _pool(layer, lengths)
        elif layer["type"] == "residual":
            branch = _sequence(layer["branch"], probe, weights, stage_names)
            module = Residual(branch, _sequence(layer["shortcut"], probe, weights, stage_names))
        elif layer["type"] == "layer_norm" and layer["over"] == "channels":
            module = ChannelNorm(layer["eps"])
        elif layer["type"] == "layer_norm":
            module = nn.LayerNorm(probe.shape[1:], layer["eps"], elementwise_affine=False)
        else:
            module = _without_keys(layer, lengths)
        at_zero = probe.new_zeros(()) if layer["type"] in NOT_ACTIVATIONS else module(at_zero)
        for key, part in ((f"{name}_padding", before), (name, module)):
            if part is not None:
                modules[_unused(key, modules)] = part
                probe = part(probe).detach()
    return nn.Sequential(modules)


def _unused(name: str, modules: Mapping[str, nn.Module]) -> str:
    """A name that a ``Sequential`` can give to a module."""
    name = name.replace(".", "_")
    while name in modules or hasattr(nn.Sequential(), name):
        name += "_"
    return name


def _without_keys(layer: Mapping[str, Any], lengths: Sequence[int]) -> nn.Module:
    kind = layer["type"]
    if kind == "flatten" or (kind == "global_avg_pool" and not lengths):
        return nn.Flatten()
    if kind == "global_avg_pool":
        return nn.Sequential(getattr(nn, f"AdaptiveAvgPool{len(lengths)}d")(1), nn.Flatten())
    if kind == "leaky_relu":
        return nn.LeakyReLU(layer["slope"])
    return ACTIVATION_MODULES[kind]() if kind in ACTIVATION_MODULES else Elementwise(kind)


def _stage(
    layer: Mapping[str, Any], lengths: Sequence[int], weight: Floats, bias: Floats | None, padded_value: float
) -> tuple[nn.Module | None, nn.Module]:
    # On the device "meta", a new layer draws nothing from PyTorch's generator.
    shared = {"bias": bias is not None, "device": "meta"}
    if not lengths:
        weight = weight.reshape(len(weight), -1)
        before, module = None, nn.Linear(weight.shape[1], len(weight), **shared)
    else:
        if "offsets" in layer:
            weight, corner = _in_box(weight, np.array(layer["offsets"]))
        window = Window(lengths, weight.shape[2:], layer["stride"], layer.get("dilation", [1] * len(lengths)))
        pads = window.pads_from(corner) if "offsets" in layer else _pads(window, layer["padding"])
        before, own = _padding(pads, layer["padding"] == CIRCULAR, padded_value, is_own_possible=padded_value == 0)
        conv = getattr(nn, f"Conv{len(lengths)}d")
        module = conv(
            weight.shape[1], len(weight), window.size, tuple(window.stride), own, tuple(window.dilation), **shared
        )
    module.weight = nn.Parameter(torch.tensor(weight))
    module.bias = None if bias is None else nn.Parameter(torch.tensor(bias))
    return before, module


def _in_box(weight: Floats, offsets: Any) -> tuple[Floats, list[int]]:
    """The weights of a mask within the least box that holds it and the offset 0, and that box's first offset."""
    corner = offsets.min(axis=0, initial=0)
    box = np.zeros((*weight.shape[:2], *(offsets.max(axis=0, initial=0) - corner + 1)))
    for tap, offset in enumerate(offsets - corner):
        box[(..., *offset)] += weight.reshape(*weight.shape[:2], -1)[:, :, tap]
    return box, corner.tolist()


def _pool(layer: Mapping[str, Any], lengths: Sequence[int]) -> tuple[nn.Module | None, nn.Module]:
    window = Window(lengths, layer["window"], layer["stride"], [1] * len(lengths))
    pads = _pads(window, layer["padding"])
    # PyTorch's pooling pads by at most half its window, and in three dimensions only a map that fills that window.
    fits = all(2 * pad <= size <= length for (pad, _), size, length in zip(pads, window.size, lengths, strict=True))
    before, own = _padding(pads, layer["padding"] == CIRCULAR, PADDED_VALUE[layer["type"]], is_own_possible=fits)
    pool = getattr(nn, f"{'Max' if layer['type'] == 'max_pool' else 'Avg'}Pool{len(lengths)}d")
    return before, pool(tuple(window.size), tuple(window.stride), own)


def _pads(window: Window, padding: str | Sequence[int]) -> Pads:
    if padding == "valid":
        return [(0, 0)] * len(window.lengths)
    return window.same_pads() if isinstance(padding, str) else [(cells, cells) for cells in padding]


def _padding(
    pads: Pads, is_circular: bool, value: float, is_own_possible: bool
) -> tuple[nn.Module | None, tuple[int, ...]]:
    """The module that must go before a layer, if any, and that layer's own ``padding``."""
    is_even = all(before == after for before, after in pads)
    if not any(map(any, pads)) or (is_even and is_own_possible and not is_circular):
        return None, tuple(before for before, _ in pads)
    if is_circular:
        return Wrap(pads), (0,) * len(pads)
    last_axis_first = tuple(cells for pad in reversed(pads) for cells in pad)
    return getattr(nn, f"ConstantPad{len(pads)}d")(last_axis_first, value), (0,) * len(pads)
