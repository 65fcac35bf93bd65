"""`arch`, `forward` and `completions`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._call import call
from ._result import Record, Result
from ._types import Data, Floats, Network, Options, Path, Reading, Weights

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Description(Result):
    """A network stage by stage, or else the ``presets``."""

    input_channels: int
    input_shape: tuple[int, ...]
    width: int
    parameters: int
    stages: list[Record]
    presets: list[Record]
    _table: list[Any]

    def _text(self) -> str:
        if "presets" in self:
            return _aligned([(preset.name, preset.about) for preset in self.presets])
        headings, rows, sentence = self._table
        return f"{_aligned([headings, *rows])}\n{sentence}."


def _aligned(rows: list[Any]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def arch(arch: Network | None = None, *, width: int | None = None, **options: Unpack[Options]) -> Description:
    """Describe a network's stages, or with no ``arch`` list the presets.

    Examples
    --------
    >>> import bnn
    >>> bnn.arch("digits", width=64).stages[0].shape
    (8, 8)
    """
    return Description(call("arch", locals()))


class Forward(Result):
    """One network's ``outputs``, of ``shape`` (inputs, channels, *sites). `numpy.asarray` gives them too.

    ``tensors`` names the weight that each stage took.
    """

    outputs: Floats
    shape: tuple[int, ...]
    tensors: list[str]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.outputs, dtype) if copy else np.asarray(self.outputs, dtype)


def forward(
    arch: Network,
    x: Data,
    weights: Weights,
    *,
    width: int | None = None,
    out: Path | None = None,
    **options: Unpack[Reading],
) -> Forward:
    """Run one finite network on the inputs ``x``.

    Parameters
    ----------
    weights
        A ``state_dict`` or a safetensors file, in PyTorch's layout.
    out
        A ``.npy`` file for the outputs.

    Examples
    --------
    >>> import bnn
    >>> net = bnn.Architecture([bnn.layers.Dense(1, name="fc")], input_shape=[2])
    >>> bnn.forward(net, [[1, 10]], {"fc.weight": [[3, 2]]}).outputs.round(9)
    array([[23.]])
    """
    return Forward(call("forward", locals()))


class Completions(Result):
    """A ``script`` that teaches a shell the commands and their flags."""

    script: str

    def _text(self) -> str:
        return self.script


def completions(shell: Literal["bash", "elvish", "fish", "powershell", "zsh"]) -> Completions:
    """The script that lets a shell complete the ``bnn`` command.

    Examples
    --------
    >>> import bnn
    >>> "--noise-var" in bnn.completions("bash").script
    True
    """
    return Completions({**call("completions", locals()), "warnings": [], "notes": [], "unsaved": []})
