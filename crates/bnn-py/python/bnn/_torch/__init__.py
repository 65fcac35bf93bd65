"""To and from PyTorch, which is imported only when one of these is called."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from .._architecture import Architecture
from .._types import Floats, Network, Weights

if TYPE_CHECKING:
    import torch


def from_torch(
    module: torch.nn.Module,
    input_shape: Sequence[int],
    *,
    weight_var: float | None = None,
    bias_var: float | None = None,
) -> tuple[Architecture, dict[str, Floats]]:
    """The architecture and the weights of a PyTorch module, as it runs in eval mode.

    The module is traced with ``torch.fx``, so it may call functions such as ``F.relu``. Batch normalisation, and any
    scaling by constants, is folded into the layer beside it, and dropout is dropped. A sum of two maps becomes a
    `Residual`. The result is compared with the module on random inputs before it is returned. The module itself is
    not changed.

    Parameters
    ----------
    input_shape
        The shape of one input, without the batch axis.
    weight_var, bias_var
        The prior of every stage; ``bias_var`` is for those that have a bias. The defaults are the variances that
        PyTorch initialises a layer with: 1/3, and 1/3 over its fan-in. They never depend on the weights, which have
        seen data.

    Raises
    ------
    ValueError
        If the module does something that an architecture cannot express. The message names the operation.

    Examples
    --------
    >>> import bnn
    >>> from torch import nn
    >>> module = nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(144, 10))
    >>> arch, weights = bnn.from_torch(module, (1, 8, 8))
    >>> [layer.type for layer in arch.layers], weights["3.weight"].shape
    (['conv', 'relu', 'flatten', 'dense'], (10, 144))
    """
    from .tracing import convert

    return convert(module, input_shape, weight_var, bias_var)


def to_torch(
    arch: Network, weights: Weights | None = None, *, seed: int | None = None, dtype: torch.dtype | None = None
) -> torch.nn.Sequential:
    """A PyTorch module that computes what `forward` does. The two are compared on random inputs first.

    Parameters
    ----------
    weights
        A ``state_dict`` or a safetensors file. By default they are drawn from the prior, with this ``seed``.
    dtype
        The type of its parameters. The default is PyTorch's.

    Examples
    --------
    >>> import bnn, torch
    >>> bnn.to_torch("digits")(torch.zeros(5, 1, 8, 8)).shape
    torch.Size([5, 10])
    """
    from .building import build

    architecture = Architecture(arch)
    tensors = architecture.draw_weights(seed=seed) if weights is None else architecture.load_weights(weights)
    return build(architecture, tensors, dtype)
