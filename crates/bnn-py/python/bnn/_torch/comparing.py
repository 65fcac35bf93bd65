"""Checking that a module and an architecture with weights are one function."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping

import numpy as np
import torch

from .._architecture import Architecture
from .._networks import forward
from .._types import Floats
from ..exceptions import FileWarning

#: Inputs of several sizes, so that a clamp or a saturation cannot hide.
INPUT_SCALES = (0.1, 1.0, 1.0, 1.0, 30.0)
#: As a share of the largest output. PyTorch's softplus is itself off by 2e-9 at its threshold.
TOLERANCE = 1e-7


def random_inputs(shape: tuple[int, ...]) -> torch.Tensor:
    """A batch in double precision, drawn without touching PyTorch's generator."""
    generator = np.random.default_rng(0)
    return torch.from_numpy(np.stack([scale * generator.normal(size=shape) for scale in INPUT_SCALES]))


def disagreement(
    module: Callable[[torch.Tensor], torch.Tensor],
    input_shape: tuple[int, ...],
    arch: Architecture,
    weights: Mapping[str, Floats],
) -> str | None:
    """How the two differ, if they do."""
    inputs = random_inputs(input_shape)
    with warnings.catch_warnings():
        # It warns of padding that may be unlike PyTorch's, which is what is tested here.
        warnings.simplefilter("ignore", FileWarning)
        ours = forward(arch, inputs.reshape(len(inputs), *arch.input_shape), weights, channels_first=True).outputs
    with torch.no_grad():
        returned = module(inputs)
    if not isinstance(returned, torch.Tensor):
        return f"it returns a {type(returned).__name__}"
    theirs = returned.numpy()
    if theirs.size != ours.size:
        return f"the outputs have shape {theirs.shape} in PyTorch, and {ours.shape} here"
    ours, theirs = ours.reshape(len(inputs), -1), theirs.reshape(len(inputs), -1)
    errors, sizes = np.abs(ours - theirs).max(axis=1), np.abs(theirs).max(axis=1)
    if np.all(errors <= TOLERANCE * np.maximum(sizes, np.median(sizes))):
        return None
    return f"on random inputs, outputs of size up to {sizes.max():.3g} differ by up to {errors.max():.3g}"
