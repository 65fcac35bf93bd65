"""A list of layers that grows as a module's operations are met, in order."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._types import Floats
from .windows import Pads, Window

POOLS = ("avg_pool", "max_pool", "global_avg_pool")
#: What a layer takes the cells beyond the edge to be. Any of them can also wrap around.
PADDED_VALUE = {"conv": 0.0, "avg_pool": 0.0, "max_pool": -math.inf}
CIRCULAR = "circular"


class Inexpressible(Exception):
    """The reason why an operation has no place in an architecture."""


@dataclass
class Stage:
    """A ``conv`` or a ``dense``, with its tensors."""

    layer: dict[str, Any]
    weight: Floats
    bias: Floats | None

    def add_to_bias(self, shift: Floats) -> None:
        self.bias = shift if self.bias is None else self.bias + shift


@dataclass(frozen=True)
class Affine:
    """x·``scale`` + ``shift``, with an entry of each for every value of a map, or for every channel."""

    scale: Floats
    shift: Floats
    #: Whether the operation has a shift at all. The values must not decide that: they may have been learnt, and
    #: whether a stage has a bias is part of the prior.
    has_shift: bool
    #: The name of the first operation in it.
    name: str

    def map(self, change: Callable[[Floats], Floats]) -> Affine:
        return replace(self, scale=change(self.scale), shift=change(self.shift))

    def then(self, later: Affine) -> Affine:
        shift = self.shift * later.scale + later.shift
        return Affine(self.scale * later.scale, shift, self.has_shift or later.has_shift, self.name)

    def by_channel(self) -> Affine | None:
        """With one entry for each channel, if no site has another."""
        rows = self.map(lambda values: values.reshape(len(values), -1))
        is_uniform = all((values == values[:, :1]).all() for values in (rows.scale, rows.shift))
        return rows.map(lambda values: values[:, 0]) if is_uniform else None

    def commutes_with(self, layer: dict[str, Any]) -> bool:
        if layer["type"] == "max_pool":
            return bool((self.scale >= 0).all())
        has_zeros = layer.get("padding", "valid") not in ("valid", CIRCULAR)
        return layer["type"] in POOLS and not (has_zeros and self.has_shift)


class Chain:
    """Scalings and pads wait here until a layer comes that can take them in."""

    def __init__(self, input_shape: tuple[int, ...]) -> None:
        self.input_shape = input_shape
        #: Of one input's map, as PyTorch has it now, without any pads that wait.
        self.shape = input_shape
        #: The name of the operation that is being added.
        self.name = ""
        self.layers: list[dict[str, Any]] = []
        self.stages: list[Stage] = []
        self._affine: Affine | None = None
        #: With the value of their cells, or `CIRCULAR`.
        self._pads: tuple[Pads, float | str] | None = None
        self._has_sites = len(input_shape) > 1
        self._is_in_sum = False

    def activation(self, kind: str, **keys: float) -> None:
        self._require_nothing_waiting()
        self.layers.append({"type": kind, **keys})

    def normalise(self, over: str, eps: float) -> None:
        self._require_nothing_waiting()
        self.layers.append({"type": "layer_norm", "over": over, "eps": float(eps)})

    def residual(self, add_branch: Callable[[], None], add_shortcut: Callable[[], None]) -> None:
        """The sum of what two functions add to the chain, each starting from the map as it is now."""
        self._require_nothing_waiting()
        outer, start, was_in_sum = self.layers, (self.shape, self._has_sites), self._is_in_sum
        entry: dict[str, Any] = {"type": "residual"}
        shapes = []
        for side, add in (("branch", add_branch), ("shortcut", add_shortcut)):
            self.layers, (self.shape, self._has_sites), self._is_in_sum = [], start, True
            add()
            self._require_nothing_waiting()
            entry[side] = self.layers
            shapes.append(self.shape)
        if shapes[0] != shapes[1] or not entry["branch"]:
            raise Inexpressible(f"a sum needs two maps of one shape, with a layer before one; it has shapes {shapes}")
        self.layers, self._is_in_sum = [*outer, entry], was_in_sum

    def pad(self, pads: Pads, value: float | str) -> None:
        self._require_no_pads()
        self._pads = (pads, value) if any(map(any, pads)) else None

    def reshape(self, shape: tuple[int, ...]) -> None:
        """Take the map to this ``shape``, with its values in the same order."""
        if shape == self.shape:
            return
        self._require_no_pads()
        size = math.prod(self.shape)
        if shape in ((size,), ()):
            if self._has_sites:
                self.layers.append({"type": "flatten"})
            self._has_sites = False
        elif not (self.layers or self._is_in_sum) and (len(self.shape) == 1 or shape == (1, *self.shape)):
            # Rows, and maps without their one channel, are read as such inputs in any case.
            self.input_shape, self._has_sites = shape, True
        elif self._has_sites or shape[0] != size:
            raise Inexpressible(f"it turns shape {self.shape} into {shape}, and only flattening is possible")
        self.shape = shape or (1,)
        if self._affine is not None:
            self._affine = self._affine.map(lambda values: values.reshape(self.shape))

    def affine(self, scale: Floats, shift: Floats | None) -> None:
        """x·``scale`` + ``shift``, folded into the stage before if that is exact, and otherwise into the next."""
        self._require_no_pads()
        affine = Affine(scale, np.zeros(()) if shift is None else shift, shift is not None, self.name)
        affine = affine.map(lambda values: np.broadcast_to(values, self.shape))
        if self._affine is not None:
            self._affine = self._affine.then(affine)
        elif not self._fold_back(affine.by_channel()):
            self._affine = affine

    def pool(self, kind: str, window: Window, padding: Sequence[int]) -> None:
        pads, is_circular = self._take_pads(kind, padding)
        keys = {"window": window.size, "stride": window.stride, "padding": window.padding(pads, is_circular)}
        if keys["padding"] is None:
            raise Inexpressible(f"no pooling layer pads by {pads}")
        self._add_pool({"type": kind, **keys}, (self.shape[0], *window.sites(pads)))

    def global_average(self) -> None:
        self._require_no_pads()
        if self._has_sites:
            self._add_pool({"type": "global_avg_pool"}, (self.shape[0], *[1] * len(self.shape[1:])))
        self._has_sites = False

    def dense(self, weight: Floats, bias: Floats | None) -> None:
        self._require_no_pads()
        if len(self.shape) > 1:
            raise Inexpressible(
                f"it acts on the last axis of a map of shape {self.shape}; flatten the map first, and leave the batch "
                "axis out of `input_shape`"
            )
        stage = Stage({"type": "dense", "channels": len(weight)}, weight, bias)
        if self._affine is not None:
            _fold_forward(self._affine, stage)
        self._add_stage(stage, (len(weight),))

    def conv(self, weight: Floats, bias: Floats | None, window: Window, padding: Sequence[int]) -> None:
        pads, is_circular = self._take_pads("conv", padding)
        shape = (len(weight), *window.sites(pads))
        if not self._has_sites:
            if math.prod(window.size) > 1 or math.prod(shape[1:]) > 1:
                raise Inexpressible("after global pooling, only a convolution of size 1 without padding is possible")
            self.reshape(self.shape[:1])
            self.dense(weight.reshape(weight.shape[:2]), bias)
            self.shape = shape
            return
        keys: dict[str, Any] = {"kernel": window.size, "dilation": window.dilation}
        keys["padding"] = window.padding(pads, is_circular)
        if keys["padding"] is None:
            keys = {"offsets": window.offsets(pads), "padding": CIRCULAR if is_circular else "same"}
            if keys["offsets"] is None:
                raise Inexpressible(f"no convolution {'wraps around' if is_circular else 'pads'} by {pads}")
            weight = weight.reshape(*weight.shape[:2], -1) if len(keys["offsets"]) > 1 else weight
        stage = Stage({"type": "conv", "channels": len(weight), "stride": window.stride, **keys}, weight, bias)
        if self._affine is not None:
            if self._affine.has_shift and any(map(any, pads)) and not is_circular:
                raise self._unfolded("this layer's padding is not shifted with it")
            _fold_forward(self._waiting_by_channel(), stage)
        self._add_stage(stage, shape)

    def finish(self) -> None:
        """Leave the list with a stage at its end."""
        self._require_nothing_waiting()
        # It changes only the shape of the outputs.
        if self.layers and self.layers[-1]["type"] == "flatten":
            self.layers.pop()
        if not self.stages:
            raise Inexpressible("a network needs a convolution or a linear layer")
        if self.layers[-1] is not self.stages[-1].layer:
            raise Inexpressible(
                f"a network must end with a convolution or a linear layer, not with {self.layers[-1]['type']}; return "
                "that layer's output, and apply the rest outside the module"
            )

    def _add_stage(self, stage: Stage, shape: tuple[int, ...]) -> None:
        name = self.name
        # A module that is used twice becomes two stages.
        while any(other.layer["name"] == name for other in self.stages):
            name += "_again"
        stage.layer["name"] = name
        self.stages.append(stage)
        self.layers.append(stage.layer)
        self.shape, self._affine = shape, None

    def _add_pool(self, layer: dict[str, Any], shape: tuple[int, ...]) -> None:
        if self._affine is not None:
            affine = self._waiting_by_channel()
            if not affine.commutes_with(layer):
                raise self._unfolded("it does not pass through this pooling")
            self._affine = affine.map(lambda values: np.broadcast_to(per_channel(values, len(shape)), shape))
        self.layers.append(layer)
        self.shape = shape

    def _fold_back(self, affine: Affine | None) -> bool:
        if affine is None or not self.stages or len(affine.scale) != len(self.stages[-1].weight):
            return False
        stage = self.stages[-1]
        # Beyond a fork or a sum, that stage feeds another side too.
        if stage.layer not in self.layers:
            return False
        since = self.layers[self.layers.index(stage.layer) + 1 :]
        if not all(layer["type"] == "flatten" or affine.commutes_with(layer) for layer in since):
            return False
        stage.weight = stage.weight * per_channel(affine.scale, stage.weight.ndim)
        stage.bias = None if stage.bias is None else stage.bias * affine.scale
        if affine.has_shift:
            stage.add_to_bias(affine.shift)
        return True

    def _waiting_by_channel(self) -> Affine:
        affine = self._affine and self._affine.by_channel()
        if affine is None:
            raise self._unfolded("it differs from site to site")
        return affine

    def _take_pads(self, kind: str, own: Sequence[int]) -> tuple[Pads, bool]:
        """The pads that wait together with a layer's ``own``, and whether they wrap around."""
        waiting, value = self._pads or ([(0, 0)] * len(own), PADDED_VALUE[kind])
        self._pads = None
        if value != PADDED_VALUE[kind] and (value != CIRCULAR or any(own)):
            raise Inexpressible(f"the padding before it is {value}, and its own can only be {PADDED_VALUE[kind]}")
        return [
            (before + pad, after + pad) for (before, after), pad in zip(waiting, own, strict=True)
        ], value == CIRCULAR

    def _require_no_pads(self) -> None:
        if self._pads is not None:
            raise Inexpressible("it follows a padding, which only a convolution or a pooling can")

    def _require_nothing_waiting(self) -> None:
        self._require_no_pads()
        if self._affine is not None:
            raise self._unfolded("no convolution or linear layer stands next to it")

    def _unfolded(self, reason: str) -> Inexpressible:
        assert self._affine is not None
        return Inexpressible(f"the normalisation or scaling at {self._affine.name!r} cannot be folded, as {reason}")


def per_channel(values: Floats, axes: int) -> Floats:
    """``values`` along the first of this many ``axes``."""
    return values.reshape(-1, *[1] * (axes - 1))


def _fold_forward(affine: Affine, stage: Stage) -> None:
    """W·(s·x + t) = (W·s)·x + W·t, for an ``affine`` with one entry for each of the stage's input channels."""
    if affine.has_shift:
        stage.add_to_bias(stage.weight.reshape(*stage.weight.shape[:2], -1).sum(axis=2) @ affine.shift)
    stage.weight = stage.weight * per_channel(affine.scale, stage.weight.ndim - 1)
