"""A network's description, as a value."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from . import layers as layer_types
from ._call import ArchText, call, save
from ._types import Floats, Network, Path, Weights
from .layers import Layer, _entries

LAYER_TYPES: dict[str, Any] = {kind.type: kind for kind in vars(layer_types).values() if hasattr(kind, "type")}
SIDES = ("branch", "shortcut")


def _flat(entries: Sequence[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Each entry, followed by those inside it."""
    for entry in entries:
        yield entry
        for side in SIDES:
            yield from _flat(entry.get(side, ()))


def _layer_objects(entries: Sequence[dict[str, Any]]) -> tuple[Layer, ...]:
    def keys(entry: dict[str, Any]) -> dict[str, Any]:
        return {key: _layer_objects(value) if key in SIDES else value for key, value in entry.items() if key != "type"}

    return tuple(LAYER_TYPES[entry["type"]](**keys(entry)) for entry in entries)


class Architecture:
    """A network's layers and the variances of its prior. It is checked when it is made, and never changes.

    Parameters
    ----------
    source
        A list of layers; or a preset's name, a path, or a dict of the file's shape. A layer is an object from
        `bnn.layers`, a dict, or the type of one that needs no keys, such as ``"relu"``.
    input_shape
        With a list of layers, the shape of one input: its channels, then its spatial axes.

    Examples
    --------
    >>> from bnn import Architecture
    >>> from bnn.layers import Conv, Dense, GlobalAvgPool, ReLU
    >>> net = Architecture([Conv(16, 3, weight_var=2), ReLU(), GlobalAvgPool(), Dense(10)], input_shape=(1, 8, 8))
    >>> net.with_width(128).layers[0].channels
    128
    """

    def __init__(
        self, source: Network | Sequence[Layer | Mapping[str, Any] | str], input_shape: Sequence[int] | None = None
    ) -> None:
        arch: object = source
        if isinstance(source, list | tuple):
            if not isinstance(input_shape, list | tuple) or not input_shape:
                raise ValueError(f"`input_shape` {input_shape!r}: expected (channels, *sites), such as (3, 32, 32)")
            arch = {"input": {"channels": input_shape[0], "shape": input_shape[1:]}, "layers": _entries(source)}
        elif input_shape is not None:
            raise ValueError("`input_shape` goes with a list of layers; this source has its own")
        self._load(arch)

    def _load(self, arch: object, width: int | None = None) -> None:
        fields = call("architecture", {"arch": arch, "width": width})
        self._toml: str = fields["toml"]
        self._contents: dict[str, Any] = fields["contents"]

    @classmethod
    def from_toml(cls, text: str) -> Architecture:
        """From the text of an architecture file."""
        arch = cls.__new__(cls)
        arch._load(ArchText(text))
        return arch

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The shape of one input: its channels, then its spatial axes."""
        return (self._contents["input"]["channels"], *self._contents["input"]["shape"])

    @property
    def layers(self) -> tuple[Layer, ...]:
        """The layers, with every default spelt out."""
        return _layer_objects(self.to_dict()["layers"])

    @property
    def width(self) -> int:
        """The channels of the first `Conv` or `Dense`."""
        return next(int(layer["channels"]) for layer in _flat(self._contents["layers"]) if "channels" in layer)

    def with_width(self, width: int) -> Architecture:
        """With the hidden stages rescaled in proportion, so that the first has ``width`` channels."""
        arch = type(self).__new__(type(self))
        arch._load(self, width)
        return arch

    def with_outputs(self, channels: int) -> Architecture:
        """With this many ``channels`` in the last stage."""
        contents = self.to_dict()
        contents["layers"][-1]["channels"] = channels
        return type(self)(contents)

    def with_variances(self, *, weight_var: float | None = None, bias_var: float | None = None) -> Architecture:
        """With these variances in every stage. ``None`` leaves each stage its own."""
        variances = {"weight_var": weight_var, "bias_var": bias_var}
        contents = self.to_dict()
        for layer in _flat(contents["layers"]):
            layer.update({key: value for key, value in variances.items() if key in layer and value is not None})
        return type(self)(contents)

    def to_dict(self) -> dict[str, Any]:
        """The contents of its file, to change and to pass as ``arch``."""
        # Without its version, so that a change may use any key.
        return {key: copy.deepcopy(value) for key, value in self._contents.items() if key != "version"}

    def to_toml(self) -> str:
        """The text of its file."""
        return self._toml

    def save(self, path: Path) -> None:
        """Write its file, in TOML, for ``--arch`` and for `Architecture` to read."""
        save(path, self._toml.encode())

    def draw_weights(self, *, seed: int | None = None) -> dict[str, Floats]:
        """One finite network from the prior, as a ``state_dict`` of arrays in PyTorch's layout."""
        return dict(call("weights", {"arch": self, "seed": seed})["weights"])

    def load_weights(self, weights: Weights) -> dict[str, Floats]:
        """A safetensors file or a ``state_dict``, matched to the stages and put in their order, under their names."""
        if weights is None:
            raise ValueError("`weights` is None, and is needed")
        return dict(call("weights", {"arch": self, "weights": weights})["weights"])

    def save_weights(self, weights: Weights, path: Path) -> None:
        """Write ``weights`` as a safetensors file, for ``--weights`` to read."""
        call("weights", {"arch": self, "weights": self.load_weights(weights), "out": path})

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Architecture) and self._toml == other._toml

    def __hash__(self) -> int:
        return hash(self._toml)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_toml, (self._toml,)

    def __repr__(self) -> str:
        layers = "".join(f"    {layer},\n" for layer in self.layers)
        return f"Architecture([\n{layers}], input_shape={self.input_shape})"
