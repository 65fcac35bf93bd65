"""Arrays, lists, data frames and tensors, in the one form that the compiled part reads."""

from __future__ import annotations

import numbers
import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._types import Floats

#: The values that are converted to float64 at once, so that no second copy of a large array is made.
RUN_LENGTH = 1 << 15
NUMBER_KINDS = "biuf"


@dataclass
class Held:
    """An array that a task copies when it needs it."""

    name: str
    shape: tuple[int, ...]
    #: The array, or each column of a data frame.
    parts: list[NDArray[Any]] = field(default_factory=list)
    columns: list[str] | None = None
    words: list[str] | None = None

    def runs(self) -> Iterator[Floats]:
        """The values in row-major order, a few at a time."""
        if 0 in self.shape:
            return
        if len(self.parts) > 1:
            step = max(1, RUN_LENGTH // len(self.parts))
            for start in range(0, self.shape[0], step):
                yield np.stack([part[start : start + step] for part in self.parts], axis=1).astype(float).ravel()
            return
        # NumPy's own stubs lack the flag "contig".
        iterate: Any = np.nditer
        yield from iterate(
            self.parts[0],
            flags=["external_loop", "buffered"],
            op_flags=[["readonly", "contig", "aligned"]],
            op_dtypes=[np.float64],
            casting="same_kind",
            order="C",
            buffersize=RUN_LENGTH,
        )


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def is_frame(value: object) -> bool:
    return hasattr(value, "columns") and hasattr(value, "to_numpy")


def hold(value: Any, name: str, is_later: bool = False) -> Any:
    """``value`` as a path or as `Held`. Messages call it ``name``.

    Inputs that come after the first, as ``is_later`` says, are matched to those by the names of their columns.
    """
    if value is None or is_path(value):
        return value
    if is_frame(value):
        return _hold_frame(value, name, is_later)
    array = _as_array(value, name)
    if array.dtype.kind in NUMBER_KINDS:
        return Held(name, array.shape, [array])
    return Held(name, array.shape, words=[str(word) for word in array.flat])


def hold_weights(weights: object) -> object:
    """A path, or a ``state_dict`` with each tensor as `Held`."""
    if weights is None or is_path(weights):
        return weights
    if not isinstance(weights, Mapping):
        raise ValueError(
            f"`weights` is a {type(weights).__name__}; expected a path, or a dict of arrays such as a state_dict"
        )
    held = {}
    for key, tensor in weights.items():
        name = f'tensor "{key}"'
        array = _as_array(tensor, f"`weights`: {name}")
        if array.dtype.kind not in NUMBER_KINDS:
            raise ValueError(f"`weights`: {name} holds words; expected numbers")
        held[str(key)] = Held(name, array.shape, [array])
    return held


def pair(x: Any, y: Any, x_name: str, y_name: str) -> tuple[Any, Any]:
    """Inputs and their answers, where ``y`` may name a column of the data frame ``x``."""
    if is_frame(x) and isinstance(y, str):
        if y in list(x.columns):
            return x[[column for column in x.columns if column != y]], x[y]
        if not os.path.exists(y.split(":")[0]):
            raise ValueError(f"{y_name} {y!r} is no file and no column of {x_name}, which has {list(x.columns)}")
    column = getattr(y, "name", None)
    if is_frame(x) and isinstance(column, str) and column in list(x.columns) and x[column].equals(y):
        raise ValueError(f"{x_name}: its column {column!r} holds the answers; pass that name as {y_name}, or drop it")
    x_index, y_index = getattr(x, "index", None), getattr(y, "index", None)
    have_indexes = hasattr(x_index, "equals") and hasattr(y_index, "equals")
    if have_indexes and not x.index.equals(y.index) and len(x) == len(y) and set(x.index) == set(y.index):
        raise ValueError(
            f"{x_name} and {y_name} have the same index in different orders; sort them alike, or pass "
            "`y.to_numpy()` to pair them by position"
        )
    return x, y


def _hold_frame(frame: Any, name: str, is_later: bool) -> Held:
    labels = list(frame.columns)
    if len(set(labels)) < len(labels):
        raise ValueError(f"{name}: some of its columns share a name; make the names distinct")
    # The numbers that pandas gives to unnamed columns are no names to match by.
    is_named = set(labels) != set(range(len(labels)))
    if not is_named and labels != sorted(labels):
        raise ValueError(f"{name}: its columns are numbered out of order; sort them, or pass `.to_numpy()` of it")
    parts = {label: _as_array(frame[label], f"{name}, column {label!r}") for label in labels}
    of_words = [label for label, part in parts.items() if part.dtype.kind not in NUMBER_KINDS]
    if of_words and len(labels) == 1:
        return Held(name, (len(frame), 1), words=[str(word) for word in parts[labels[0]]])
    if of_words and not (is_later and is_named):
        raise ValueError(f"{name}: column {of_words[0]!r} holds words, and only labels may; drop it, or encode it")
    # The first inputs held no words, so these columns are not among theirs.
    kept = [label for label in labels if label not in of_words]
    columns = [str(label) for label in kept] if is_named else None
    return Held(name, (len(frame), len(kept)), [parts[label] for label in kept], columns)


def _as_array(value: Any, name: str) -> NDArray[Any]:
    """An array of real numbers or of words, which shares the memory of ``value`` where it can."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.Tensor):
        if value.device.type != "cpu":
            raise ValueError(f"{name} is on the device {value.device}; pass `.cpu()` of it")
        value = value.detach().resolve_neg()
        # NumPy has no such type.
        value = value.float() if value.dtype == torch.bfloat16 else value
    if hasattr(value, "toarray"):
        raise ValueError(f"{name} is a sparse matrix; pass `.toarray()` of it")
    if np.ma.isMaskedArray(value) and value.mask.any():
        raise ValueError(f"{name} has masked values; drop or fill in those rows")
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"{name} cannot be made an array: {error}") from error
    if array.dtype.kind == "S":
        return np.char.decode(array, errors="backslashreplace")
    # NumPy turns a list of words and a NaN into words alone.
    if array.dtype.kind == "O" or (array.dtype.kind == "U" and isinstance(value, list | tuple)):
        return _of_objects(np.asarray(value, dtype=object), name)
    if array.dtype.kind not in NUMBER_KINDS + "UT":
        raise ValueError(f"{name} has the type {array.dtype}; expected real numbers, or words for labels")
    return array


def _of_objects(array: NDArray[Any], name: str) -> NDArray[Any]:
    are_words = array.size > 0 and isinstance(array.flat[0], str)
    expected: Any = str if are_words else (numbers.Real, np.bool_)
    for index, item in np.ndenumerate(array):
        if not isinstance(item, expected):
            place = f"{name}: entry {list(index)} is" if index else f"{name} is"
            raise ValueError(f"{place} {item!r:.60}; expected numbers alone, or words alone, with none missing")
    try:
        return array if are_words else array.astype(float)
    except OverflowError as error:
        raise ValueError(f"{name}: {error}") from error
