"""The modules that stand for layers, and those that PyTorch lacks."""

from __future__ import annotations

import torch
from torch import nn

from .windows import Pads

ACTIVATION_MODULES = {
    "identity": nn.Identity,
    "relu": nn.ReLU,
    "gelu": nn.GELU,
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
    "softplus": nn.Softplus,
    "silu": nn.SiLU,
    "elu": nn.ELU,
}


class Elementwise(nn.Module):
    """One of ``torch``'s functions, by its name."""

    def __init__(self, function: str) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return getattr(torch, self.function)(x)

    def extra_repr(self) -> str:
        return self.function


class Residual(nn.Module):
    """The sum of two modules on one input."""

    def __init__(self, branch: nn.Module, shortcut: nn.Module) -> None:
        super().__init__()
        self.branch = branch
        self.shortcut = shortcut

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.branch(x) + self.shortcut(x)


class ChannelNorm(nn.Module):
    """Layer normalisation over the channels at each site, with no weights."""

    def __init__(self, eps: float) -> None:
        super().__init__()
        self.eps = eps

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return nn.functional.layer_norm(x.movedim(1, -1), x.shape[1:2], eps=self.eps).movedim(-1, 1)

    def extra_repr(self) -> str:
        return f"eps={self.eps}"


class Wrap(nn.Module):
    """Circular padding that may go round more than once."""

    def __init__(self, pads: Pads) -> None:
        super().__init__()
        self.pads = pads

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        for axis, (before, after) in enumerate(self.pads, start=2):
            length = x.shape[axis]
            x = x.index_select(axis, torch.arange(-before, length + after, device=x.device) % length)
        return x

    def extra_repr(self) -> str:
        return str(self.pads)
