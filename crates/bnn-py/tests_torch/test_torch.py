"""`from_torch` and `to_torch`, held to PyTorch's own outputs."""

import copy
import doctest
import random
import re
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import prune

import bnn
from bnn import layers

pytestmark = pytest.mark.filterwarnings(
    "ignore::bnn.exceptions.FileWarning", "ignore:Using padding='same'", "ignore:the slope"
)
ACTIVATIONS = [
    "identity",
    "relu",
    "leaky_relu",
    "abs",
    "erf",
    "gelu",
    "sin",
    "cos",
    "tanh",
    "sigmoid",
    "softplus",
    "silu",
    "elu",
]


class Lambda(nn.Module):
    """A module whose `forward` is a function of it and of the input."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.function(self, x)


def trained(module):
    """With running statistics and scales that are not those of a new module."""
    for part in module.modules():
        if getattr(part, "running_mean", None) is not None:
            part.running_mean.normal_()
            part.running_var.uniform_(0.5, 2)
            if part.affine:
                nn.init.uniform_(part.weight, 0.5, 2)
                nn.init.normal_(part.bias)
    return module.eval()


def assert_same_function(module, arch, weights, shape):
    x = torch.randn(7, *shape).double()
    expected = module.double()(x).detach().numpy()
    found = bnn.forward(arch, x, weights, channels_first=True).outputs
    np.testing.assert_allclose(found.reshape(expected.shape), expected, rtol=1e-8, atol=1e-8)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def lenet(self, x):
    x = F.max_pool2d(F.relu(self.conv1(x)), (2, 2))
    x = F.max_pool2d(self.conv2(x).relu_(), kernel_size=2)
    x = F.dropout(x.view(x.size(0), -1), training=self.training)
    return self.classifier(torch.tanh(self.fc(x)))


def in_place(self, x):
    x = self.a(x)
    F.leaky_relu(x, 0.2, inplace=True)
    return self.b(x).squeeze(-1)


def chain(*parts):
    return nn.Sequential(*parts)


def head(size):
    return chain(nn.Flatten(), nn.Linear(size, 2))


class WithOptions(nn.Linear):
    def forward(self, x, return_features=False):
        self.features = x.sin().detach()
        return x if return_features else super().forward(x.float().to(self.weight.dtype))


class BasicBlock(nn.Module):
    """Two convolutions with batch normalisation, a sum in place, and ReLU after it."""

    def __init__(self, before, after, stride=1):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after)
        self.conv2, self.bn2 = nn.Conv2d(after, after, 3, 1, 1, bias=False), nn.BatchNorm2d(after)
        self.relu = nn.ReLU(inplace=True)
        self.downsample = nn.Identity()
        if (before, 1) != (after, stride):
            self.downsample = nn.Sequential(nn.Conv2d(before, after, 1, stride, bias=False), nn.BatchNorm2d(after))

    def forward(self, x):
        out = self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))
        out += self.downsample(x)
        return self.relu(out)


def scaled_norm():
    norm = nn.GroupNorm(1, 3)
    nn.init.normal_(norm.weight)
    nn.init.normal_(norm.bias)
    return norm


MODULES = {
    "resnet": (
        (2, 8, 8),
        lambda: chain(
            nn.Conv2d(2, 3, 3, padding=1, bias=False),
            nn.BatchNorm2d(3),
            nn.ReLU(inplace=True),
            nn.MaxPool2d(3, 2, 1),
            BasicBlock(3, 3),
            BasicBlock(3, 4, stride=2),
            nn.AdaptiveAvgPool2d(1),
            head(4),
        ),
    ),
    "a block first": ((2, 4, 4), lambda: chain(BasicBlock(2, 2), head(32))),
    "nested sums": (
        (3,),
        lambda: Lambda(
            lambda m, x: m.c(x + (F.elu(m.a(x)) + m.b(x))), a=nn.Linear(3, 3), b=nn.Linear(3, 3), c=nn.Linear(3, 1)
        ),
    ),
    "layer norm": (
        (1, 4, 4),
        lambda: chain(nn.Conv2d(1, 3, 3), nn.LayerNorm([3, 2, 2]), nn.ELU(), scaled_norm(), head(12)),
    ),
    "options and casts": ((3,), lambda: WithOptions(3, 2)),
    "pruned": ((3,), lambda: nn.DataParallel(chain(prune.l1_unstructured(nn.Linear(3, 4), "weight", 0.5)))),
    "lenet": (
        (1, 28, 28),
        lambda: Lambda(
            lenet,
            classifier=nn.Linear(12, 10),
            conv1=nn.Conv2d(1, 3, 5, padding=2),
            conv2=nn.Conv2d(3, 4, 5),
            fc=nn.Linear(100, 12),
        ),
    ),
    "one layer": ((3,), lambda: nn.Linear(3, 2, bias=False)),
    "in place": ((3,), lambda: Lambda(in_place, a=nn.Linear(3, 4), b=nn.Linear(4, 1))),
    "used twice": ((3,), lambda: Lambda(lambda m, x: m.a(m.a(x).sin()), a=nn.Linear(3, 3))),
    "functional weights": ((3,), lambda: Lambda(lambda m, x: F.linear(x, 2 * m.a.weight.t()) / 3, a=nn.Linear(2, 3))),
    "stride and padding": (
        (2, 8, 7),
        lambda: chain(nn.Conv2d(2, 3, 3, 2, 1), nn.GELU(), nn.Conv2d(3, 2, (2, 3), dilation=2, padding=(0, 3))),
    ),
    "even same": ((1, 6), lambda: chain(nn.Conv1d(1, 2, 4, padding="same"), nn.SiLU(), head(12))),
    "circular": (
        (1, 8),
        lambda: chain(
            nn.Conv1d(1, 2, 3, 2, 1, padding_mode="circular"),
            nn.Softplus(),
            nn.Conv1d(2, 2, 3, 1, 1, padding_mode="circular"),
        ),
    ),
    "causal": ((2, 6), lambda: Lambda(lambda m, x: m.a(F.pad(x, (2, 0))), a=nn.Conv1d(2, 2, 3))),
    "three axes": (
        (1, 4, 4, 4),
        lambda: chain(nn.Conv3d(1, 2, 3, padding=1), nn.PReLU(), nn.AvgPool3d(3, 2, 1), head(16)),
    ),
    "ceil mode": ((1, 5, 5), lambda: chain(nn.Conv2d(1, 2, 1), nn.MaxPool2d(2, ceil_mode=True), head(18))),
    "batch norm": (
        (2, 6, 6),
        lambda: chain(nn.Conv2d(2, 3, 3, bias=False), nn.BatchNorm2d(3), nn.ReLU(), nn.Dropout2d(), head(48)),
    ),
    "batch norm after pooling": (
        (1, 6),
        lambda: chain(nn.Conv1d(1, 3, 3), nn.MaxPool1d(2), nn.BatchNorm1d(3), nn.ReLU(), head(6)),
    ),
    "batch norm after relu": (
        (1, 8),
        lambda: chain(
            nn.BatchNorm1d(1),
            nn.Conv1d(1, 3, 3),
            nn.ReLU(),
            nn.BatchNorm1d(3),
            nn.AvgPool1d(2),
            nn.Flatten(),
            nn.BatchNorm1d(9, affine=False),
            nn.Linear(9, 2),
        ),
    ),
    "scaled input": ((1, 5), lambda: Lambda(lambda m, x: 1 - m.a((x - 0.13) / 0.3), a=nn.Conv1d(1, 2, 3))),
    "global pooling": (
        (1, 4, 4),
        lambda: chain(nn.Conv2d(1, 3, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Conv2d(3, 2, 1), nn.Flatten()),
    ),
    "mean": (
        (1, 4, 4),
        lambda: Lambda(lambda m, x: m.b(m.a(x).abs().mean((-1, -2))), a=nn.Conv2d(1, 3, 3), b=nn.Linear(3, 2)),
    ),
    "adaptive": (
        (1, 6, 4),
        lambda: chain(nn.Conv2d(1, 2, 1), nn.AdaptiveMaxPool2d((2, None)), nn.AdaptiveAvgPool2d(2), head(8)),
    ),
    "rows": ((16,), lambda: Lambda(lambda m, x: m.a(x.view(-1, 1, 4, 4)), a=nn.Conv2d(1, 2, 3))),
}


@pytest.mark.parametrize("name", MODULES)
def test_a_module_and_its_conversion_are_one_function(name):
    shape, make = MODULES[name]
    module = trained(make())
    arch, weights = bnn.from_torch(module, shape)
    assert_same_function(module, arch, weights, shape)
    assert_same_function(bnn.to_torch(arch, weights, dtype=torch.float64), arch, weights, arch.input_shape)


def crossing(module, x):
    first = module.a(x)
    second = module.b(first + x)
    return module.c(second + first)


def hooked():
    module = nn.Conv2d(2, 2, 1)
    module.register_forward_hook(lambda module, inputs, output: output.clamp(max=5))
    return module


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Lambda(lambda m, x: x * m.a(x), a=nn.Conv2d(2, 2, 1)), "mul.*second branch"),
        (lambda: Lambda(lambda m, x: x + m.a(x), a=nn.Conv2d(2, 2, 1)), "add.*must end"),
        (lambda: Lambda(lambda m, x: m.b(x + m.a(x)), a=nn.Conv2d(2, 1, 1), b=head(32)), "add.*one shape"),
        (lambda: Lambda(crossing, a=nn.Conv2d(2, 2, 1), b=nn.Conv2d(2, 2, 1), c=head(32)), "crosses"),
        (lambda: Lambda(lambda m, x: m.b(x + m.n(x)), n=nn.BatchNorm2d(2), b=head(32)), "cannot be folded"),
        (lambda: chain(nn.ELU(0.5), head(32)), "alpha"),
        (lambda: Lambda(lambda m, x: m.a(x * x), a=nn.Conv2d(2, 2, 1)), "mul.*twice"),
        (lambda: chain(head(32), nn.LogSoftmax(1)), "LogSoftmax.*logits"),
        (lambda: chain(head(32), nn.Sigmoid()), "Sigmoid.*must end"),
        (lambda: chain(nn.GroupNorm(2, 2), head(32)), "GroupNorm"),
        (lambda: chain(nn.ConvTranspose2d(2, 2, 1)), "ConvTranspose2d"),
        (lambda: chain(nn.Conv2d(2, 2, 1, groups=2)), "groups=2"),
        (lambda: chain(nn.Conv2d(2, 2, 3, padding=1, padding_mode="reflect")), "reflect"),
        (lambda: chain(nn.GELU("tanh"), head(32)), "GELU.*approximate"),
        (lambda: chain(nn.AvgPool2d(3, 1, 1, count_include_pad=False), head(32)), "count_include_pad"),
        (lambda: chain(nn.AdaptiveAvgPool2d(3), head(18)), "unequal"),
        (lambda: chain(nn.BatchNorm2d(2), nn.Conv2d(2, 2, 3, padding=1)), "at '0' cannot be folded"),
        (lambda: chain(nn.BatchNorm2d(2, track_running_stats=False), head(32)), "own statistics"),
        (lambda: chain(nn.Linear(4, 2)), "flatten the map"),
        (lambda: Lambda(lambda m, x: m.a(x.permute(0, 1, 3, 2)), a=head(32)), "permute"),
        (lambda: Lambda(lambda m, x: (m.a(x),), a=head(32)), "one tensor"),
        (lambda: Lambda(lambda m, x: x if x.sum() > 0 else -x), "torch.fx"),
        (lambda: head(31), "`input_shape`"),
        (hooked, "hook"),
        (lambda: Lambda(lambda m, x: m.a(x) / x.size(0), a=head(32)), "differ"),
        (lambda: Lambda(lambda m, x: m.a(x.to(torch.int64).double()), a=head(32)), "express to"),
        (lambda: chain(nn.Flatten(), nn.LazyLinear(2)), "run the module once"),
        (lambda: chain(nn.Conv2d(2, 2, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten()), "global_avg_pool"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_expressed_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        bnn.from_torch(trained(make()), (2, 4, 4))


def test_the_module_and_the_generator_are_left_alone():
    module = Lambda(lambda m, x: m.a(F.dropout(x)), a=chain(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Linear(4, 1)))
    before, generator = copy.deepcopy(module.state_dict()), torch.get_rng_state()
    with pytest.warns(bnn.exceptions.BnnWarning, match="training mode"):
        bnn.to_torch(*bnn.from_torch(module, (3,)))
    assert module.training and torch.equal(generator, torch.get_rng_state())
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)


def test_training_does_not_reach_the_architecture_in_silence():
    module = chain(
        nn.Linear(4, 5, bias=False), nn.BatchNorm1d(5), nn.ReLU(), nn.BatchNorm1d(5), nn.Linear(5, 2, bias=False)
    )
    assert bnn.from_torch(module.eval(), (4,))[0] == bnn.from_torch(trained(module), (4,))[0]
    with pytest.warns(bnn.exceptions.BnnWarning, match="slope of '1'"):
        bnn.from_torch(chain(nn.Linear(4, 5), nn.PReLU(), nn.Linear(5, 2)), (4,))


def test_the_default_prior_is_that_of_pytorchs_initialisation():
    x = torch.randn(1, 100)

    def make():
        return chain(nn.Linear(100, 300), nn.Tanh(), nn.Linear(300, 50))

    squares = np.array([make()(x).square().mean().item() for _ in range(300)])
    limit = bnn.kernel(bnn.from_torch(make(), (100,))[0], x).matrix.item()
    assert abs(squares.mean() - limit) < 5 * squares.std() / np.sqrt(len(squares))


def random_architecture(rng):
    axes = rng.randint(1, 3)

    def sizes(most):
        return [rng.randint(1, most) for _ in range(axes)]

    def conv():
        padding = rng.choice(["same", "circular", "valid", sizes(2)])
        keys = {"stride": sizes(2), "padding": padding, "bias_var": rng.choice([0, 0.5])}
        if isinstance(padding, str) and padding != "valid" and rng.random() < 0.4:
            offsets = {tuple(rng.randint(-4, 4) for _ in range(axes)) for _ in range(rng.randint(1, 4))}
            return layers.Conv(2, offsets=sorted(offsets, reverse=True), **keys)
        return layers.Conv(2, sizes(4), dilation=sizes(2), pad_before_activation=rng.random() < 0.2 or None, **keys)

    def pool():
        kind = rng.choice([layers.AvgPool, layers.MaxPool])
        return kind(sizes(3), stride=sizes(2), padding=rng.choice(["same", "circular", "valid", sizes(2)]))

    def activation():
        return rng.choice(ACTIVATIONS)

    def residual():
        return layers.Residual([activation(), layers.Conv(2, sizes(3)), norm()], rng.choice([None, [activation()]]))

    def norm():
        return layers.LayerNorm(rng.choice(["all", "channels"]), eps=0.1)

    middle = [rng.choice([conv, pool, activation, activation, residual, norm])() for _ in range(rng.randint(1, 4))]
    end = rng.choice([[conv()], ["flatten", layers.Dense(2)], ["global_avg_pool", layers.Dense(1, name="training")]])
    return bnn.Architecture([conv(), *middle, *end], (2, *sizes(7)))


def test_random_architectures_go_to_pytorch_and_back():
    rng, tried, returned = random.Random(0), 0, 0
    while tried < 200:
        try:
            arch = random_architecture(rng)
        except ValueError:
            continue
        tried += 1
        weights = arch.draw_weights(seed=tried)
        module = bnn.to_torch(arch, weights, dtype=torch.float64)
        assert_same_function(module, arch, weights, arch.input_shape)
        # Only a padding with σ(0) has no way back.
        if not any(getattr(layer, "pad_before_activation", None) for layer in arch.layers):
            assert_same_function(module, *bnn.from_torch(module, arch.input_shape), arch.input_shape)
            returned += 1
    assert returned > 100


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.int64, torch.uint8])
def test_tensors_are_data(dtype):
    whole = torch.arange(16).reshape(8, 2).to(dtype).t()
    whole = whole.requires_grad_() if dtype.is_floating_point else whole
    assert np.array_equal(bnn.kernel("dense", whole), bnn.kernel("dense", np.arange(16).reshape(8, 2).T))
    with pytest.raises(ValueError, match="`x` is on the device meta"):
        bnn.kernel("dense", whole.to("meta"))


def test_the_manuals_examples_run():
    manual = (Path(__file__).parents[3] / "docs/python.md").read_text(encoding="utf-8")
    blocks = re.findall(r"```python torch\n(.*?)```", manual, re.DOTALL)
    assert blocks
    for block in blocks:
        exec(block, {})


def test_the_docstrings_examples_give_what_they_show():
    outcome = doctest.testmod(bnn._torch)
    assert outcome.attempted and not outcome.failed
