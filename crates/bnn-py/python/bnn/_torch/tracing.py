"""From a module to an architecture: its graph is run once, and each operation on the input is added to a `Chain`."""

from __future__ import annotations

import copy
import inspect
import math
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import fx, nn

from .._architecture import Architecture
from .._call import warn
from .._types import Floats
from ..exceptions import BnnWarning
from . import operations
from .chain import Chain, Inexpressible
from .comparing import disagreement, random_inputs
from .graph import Step, Sum, Tangled, arrange
from .modules import ChannelNorm, Elementwise, Wrap

#: PyTorch starts weights and biases uniform on ±1/√(fan-in), which has this variance over the fan-in.
INITIAL_VARIANCE = 1 / 3
ARITHMETIC = {"add": "add", "sub": "sub", "mul": "mul", "div": "div", "truediv": "div"}
SUMS = ("add", "iadd")
CASTS = ("float", "double", "half", "to", "type_as", "cpu", "cuda")
UNKNOWN = "there is no such layer"
OUTPUT_FUNCTIONS = ("softmax", "log_softmax", "Softmax", "LogSoftmax")


class Tracer(fx.Tracer):
    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        return isinstance(module, ChannelNorm | Elementwise | Wrap) or bool(super().is_leaf_module(module, name))


class Interpreter(fx.Interpreter):
    """Leaves out casts, which would undo double precision, and ``F.dropout``, which may drop even in eval mode."""

    has_left_out = False

    def run_node(self, node: fx.Node) -> Any:
        if not _is_left_out(node, self):
            return super().run_node(node)
        self.has_left_out |= node.op != "call_module"
        return self.env[node.all_input_nodes[0]].double()


def convert(
    module: nn.Module, input_shape: Sequence[int], weight_var: float | None, bias_var: float | None
) -> tuple[Architecture, dict[str, Floats]]:
    _check_module(module)
    shape = _checked_shape(input_shape)
    try:
        # As the one child of a root, it is called as a user calls it: with its hooks, and its default arguments.
        private = nn.Sequential(_private_copy(module))
        interpreter = Interpreter(fx.GraphModule(private, Tracer().trace(private)), garbage_collect_values=False)
    except Exception as error:
        raise ValueError(f"`module` cannot be copied and traced with torch.fx: {error}") from error
    try:
        with torch.no_grad():
            # A smaller batch than in the comparison, so that its size cannot pass for a constant.
            interpreter.run(random_inputs(shape)[1:])
    except Exception as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"`input_shape` {shape}, which has no batch axis: the module fails on it: {reason}") from error

    chain = _follow(interpreter, shape)
    arch, weights = _with_prior(chain, weight_var, bias_var)
    difference = disagreement(interpreter.run if interpreter.has_left_out else private, shape, arch, weights)
    if difference is not None:
        raise ValueError(f"`module` does something that its trace does not show, such as a hook: {difference}")
    return arch, weights


def _check_module(module: nn.Module) -> None:
    if not isinstance(module, nn.Module):
        raise ValueError(f"`module` is a {type(module).__name__}; expected a torch.nn.Module")
    for name, tensor in [*module.named_parameters(), *module.named_buffers()]:
        if nn.parameter.is_lazy(tensor):
            raise ValueError(f"`module`: {name!r} is lazy, and has no values yet; run the module once first")
        if name.endswith(("weight", "bias")) and not tensor.isfinite().all():
            raise ValueError(f"`module`: {name!r} has values that are not finite")
    if any(part.training and getattr(part, "track_running_stats", False) for part in module.modules()):
        warn("`module` is in training mode, and is converted as in eval mode, with its running statistics", BnnWarning)


def _private_copy(module: nn.Module) -> nn.Module:
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        module = module.module
    # Pruning and weight normalisation keep computed tensors, which refuse to be copied.
    held = (value for part in module.modules() for value in vars(part).values() if isinstance(value, torch.Tensor))
    copies = {id(tensor): tensor.detach().clone() for tensor in held if not tensor.is_leaf}
    return copy.deepcopy(module, copies).cpu().double().eval()


def _checked_shape(shape: Any) -> tuple[int, ...]:
    lengths = np.atleast_1d(np.asarray(shape, dtype=object))
    if not lengths.size or not all(isinstance(length, int | np.integer) and length > 0 for length in lengths):
        raise ValueError(f"`input_shape` {shape!r}: expected (channels, *sites), such as (3, 32, 32)")
    return tuple(map(int, lengths))


def _follow(interpreter: fx.Interpreter, input_shape: tuple[int, ...]) -> Chain:
    """The chain of the graph that the ``interpreter`` has run."""
    values = interpreter.env
    first, *nodes = interpreter.module.graph.nodes
    # For each tensor that depends on the input, the node that wrote it last: one may be changed in place.
    writers = {id(values[first]): first}
    sources: dict[fx.Node, list[fx.Node]] = {}
    *effective, output = _effective(nodes, values)
    for node in effective:
        read = [writers[id(values[argument])] for argument in node.all_input_nodes if id(values[argument]) in writers]
        if read and not _is_metadata(values[node]):
            sources[node] = read[:1] if _is_left_out(node, interpreter) else read
            with _naming(node, interpreter):
                _check_sources(node, sources[node], interpreter)
            writers[id(values[node])] = node
    ends = [writers[id(values[argument])] for argument in output.all_input_nodes if id(values[argument]) in writers]
    if not ends:
        raise ValueError("`module`: its output does not depend on its input")

    chain = Chain(input_shape)
    try:
        steps = arrange(sources, first, ends[0])
    except Tangled as tangle:
        with _naming(tangle.node, interpreter):
            raise Inexpressible("its result crosses between the sides of sums, which can only nest") from None
    _add_steps(chain, steps, interpreter, writers)
    with _naming(ends[0], interpreter):
        _finish(chain, values[output])
    return chain


@contextmanager
def _naming(node: fx.Node, interpreter: fx.Interpreter) -> Iterator[None]:
    """Turns the reason why an operation cannot be expressed into an error that names it."""
    try:
        yield
    except Inexpressible as reason:
        raise ValueError(f"`module`: cannot express {_describe(node, interpreter)}: {reason}") from None


def _check_sources(node: fx.Node, sources: Sequence[fx.Node], interpreter: fx.Interpreter) -> None:
    is_sum = _operation(node, interpreter) in SUMS and len(node.args) + len(node.kwargs) == 2
    if len(sources) > 1 and not is_sum:
        raise Inexpressible("it joins a second branch, and only a plain sum of two maps can do that")


def _add_steps(chain: Chain, steps: Sequence[Step], interpreter: fx.Interpreter, carried: Container[int]) -> None:
    """``carried`` holds the identities of the tensors that depend on the input."""
    for step in steps:
        if isinstance(step, Sum):
            with _naming(step.node, interpreter):
                sides = (
                    partial(_add_steps, chain, side, interpreter, carried) for side in (step.branch, step.shortcut)
                )
                chain.residual(*sides)
        else:
            with _naming(step, interpreter):
                chain.name = _name(step)
                source = next(node for node in step.all_input_nodes if id(interpreter.env[node]) in carried)
                _add(chain, step, source, interpreter)


def _effective(nodes: list[fx.Node], values: dict[fx.Node, Any]) -> list[fx.Node]:
    """Those that the output is made from, and those that may change a tensor in place."""
    needed = {nodes[-1]}
    for node in reversed(nodes):
        if node in needed or any(values[node] is values[argument] for argument in node.all_input_nodes):
            needed.update([node, *node.all_input_nodes])
    return [node for node in nodes if node in needed]


def _is_left_out(node: fx.Node, interpreter: fx.Interpreter) -> bool:
    if node.op == "call_method":
        return node.target in CASTS and not any(
            _is_integer_type(argument) for argument in [*node.args, *node.kwargs.values()]
        )
    return node.op in ("call_function", "call_module") and "dropout" in _operation(node, interpreter).lower()


def _is_integer_type(value: object) -> bool:
    return isinstance(value, torch.dtype) and not value.is_floating_point


def _name(node: fx.Node) -> str:
    """A module's name within the user's, which is the root's child "0"."""
    return str(node.target.removeprefix("0.") if node.op == "call_module" else node.name)


def _is_metadata(value: object) -> bool:
    return isinstance(value, int | torch.Size | torch.dtype | torch.device)


def _finish(chain: Chain, output: object) -> None:
    if not isinstance(output, torch.Tensor):
        raise Inexpressible(f"the module returns it in a {type(output).__name__}, and must return one tensor")
    chain.finish()


def _operation(node: fx.Node, interpreter: fx.Interpreter) -> str:
    if node.op == "call_module":
        return type(interpreter.fetch_attr(node.target)).__name__
    # A method that works in place ends in an underscore.
    return str(getattr(node.target, "__name__", node.target)).rstrip("_")


def _describe(node: fx.Node, interpreter: fx.Interpreter) -> str:
    return f"{_operation(node, interpreter)} (at {_name(node)!r})"


def _add(chain: Chain, node: fx.Node, source: fx.Node, interpreter: fx.Interpreter) -> None:
    operation, result = _operation(node, interpreter), interpreter.env[node]
    module = interpreter.fetch_attr(node.target) if node.op == "call_module" else None
    if _is_left_out(node, interpreter):
        return
    if operation in operations.RESHAPES or isinstance(module, operations.RESHAPE_MODULES):
        if result.shape[:1] != interpreter.env[source].shape[:1]:
            raise Inexpressible("it mixes the inputs of a batch; check `input_shape`")
        chain.reshape(tuple(result.shape[1:]))
    elif operation in OUTPUT_FUNCTIONS:
        raise Inexpressible("a network ends with its logits; return those, and apply this outside the module")
    elif module is not None:
        if not operations.add_module(chain, module):
            raise Inexpressible(UNKNOWN)
    else:
        _add_function(chain, node, source, operation, interpreter)


def _add_function(chain: Chain, node: fx.Node, source: fx.Node, operation: str, interpreter: fx.Interpreter) -> None:
    args = [argument for argument in node.args if argument is not source]
    kwargs = {name: argument for name, argument in node.kwargs.items() if argument is not source}
    if len(args) + len(kwargs) + 1 < len(node.args) + len(node.kwargs):
        raise Inexpressible("it takes its input twice")
    is_input_first = not node.args or node.args[0] is source
    handler: Callable[..., None] | None = operations.FUNCTIONS.get(operation) if is_input_first else None
    if operation in ARITHMETIC:
        handler = partial(operations.arithmetic, ARITHMETIC[operation], is_input_first)
    if handler is None:
        raise Inexpressible(UNKNOWN)
    args, kwargs = fx.node.map_arg((args, kwargs), interpreter.env.__getitem__)
    try:
        inspect.signature(handler).bind(chain, *args, **kwargs)
    except TypeError as error:
        raise Inexpressible(f"it is not supported with these arguments: {error}") from None
    handler(chain, *args, **kwargs)


def _with_prior(
    chain: Chain, weight_var: float | None, bias_var: float | None
) -> tuple[Architecture, dict[str, Floats]]:
    weights = {}
    for stage in chain.stages:
        name = stage.layer["name"]
        stage.layer["weight_var"] = INITIAL_VARIANCE if weight_var is None else weight_var
        weights[f"{name}.weight"] = stage.weight
        if stage.bias is not None:
            if bias_var == 0:
                raise ValueError(f"`bias_var` 0: {name!r} has a bias, so it needs a variance above 0")
            fan_in = math.prod(stage.weight.shape[1:])
            stage.layer["bias_var"] = INITIAL_VARIANCE / fan_in if bias_var is None else bias_var
            weights[f"{name}.bias"] = stage.bias
    return Architecture(chain.layers, chain.input_shape), weights
