"""sylvite.torch.convert, against SpeechBrain and a model of Pytorch-Quaternion-Neural-Networks."""

import itertools
import os
import pickle
import sys
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType, SimpleNamespace
from unittest import mock

import numpy as np
import pytest

torch = pytest.importorskip("torch")
layers = import_module("sylvite.torch")
F, nn = torch.nn.functional, torch.nn


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="module")
def speechbrain():
    """Its layers alone: the rest of the package needs SciPy and audio libraries."""
    spec = find_spec("speechbrain")
    if spec is None:
        pytest.skip("requirements/speechbrain.txt is not installed")
    root, stand_ins = spec.submodule_search_locations[0], {}
    for name in ["speechbrain", "speechbrain.nnet", "speechbrain.nnet.quaternion_networks"]:
        stand_ins[name] = ModuleType(name)
        stand_ins[name].__path__ = [os.path.join(root, *name.split(".")[1:])]
    unused = ["torchaudio", "speechbrain.utils.logger", "speechbrain.processing.signal_processing"]
    # SciPy draws only the first weights, which the tests replace.
    stand_ins["scipy.stats"] = mock.Mock(chi=mock.Mock(rvs=lambda *_, size, **__: np.ones(size)))
    with mock.patch.dict(sys.modules, stand_ins | dict.fromkeys(unused, mock.Mock())):
        package = "speechbrain.nnet.quaternion_networks"
        convolutions, linear = (
            import_module(f"{package}.{name}") for name in ["q_CNN", "q_linear"]
        )
    return SimpleNamespace(**vars(convolutions) | vars(linear))


def assert_converts(theirs, x):
    """In values, and in the gradients of the input and of every parameter."""
    for values in theirs.parameters():
        values.data.normal_()
    ours = layers.convert(theirs)
    assert not any(hasattr(module, "r_weight") for module in ours.modules())
    assert {*ours.parameters()}.isdisjoint(theirs.parameters())
    x.requires_grad_()
    expected, actual = theirs(x), ours(x)
    incoming = torch.randn_like(expected)

    def gradients(model, y):
        named = {"x": x, **dict(model.named_parameters())}
        return dict(zip(named, torch.autograd.grad(y, [*named.values()], incoming), strict=True))

    close = {"rtol": 1e-4, "atol": 1e-3}
    torch.testing.assert_close(actual, expected, **close)
    # A weight's gradient converts as the weight does.
    converted = layers.convert(gradients(theirs, expected), ours)
    torch.testing.assert_close(gradients(ours, actual), converted, **close)

    for values in ours.parameters():
        values.data.zero_()
    checkpoint = theirs.state_dict()
    ours.load_state_dict(layers.convert(layers.convert(checkpoint, ours), ours))
    assert checkpoint.keys() == theirs.state_dict().keys()
    assert torch.equal(pickle.loads(pickle.dumps(ours))(x), actual)


PADDINGS = [("valid", "reflect")] + [
    ("same", mode) for mode in ["reflect", "constant", "replicate", "circular"]
]


@pytest.mark.parametrize("rank", [1, 2])
def test_speechbrain_convolutions(speechbrain, rank):
    kind, x = [speechbrain.QConv1d, speechbrain.QConv2d][rank - 1], torch.randn(2, 11, 10, 16)
    x = x[:, :, 0] if rank == 1 else x
    paddings = PADDINGS + [("causal", "reflect")] * (rank == 1)
    grid = itertools.product([1, 3, 5], [1, 2], [1, 2], [1, 2], paddings)
    some = list(grid)[:: 1 if "SYLVITE_FULL_TESTS" in os.environ else 7]
    for index, (kernel, stride, dilation, groups, (padding, mode)) in enumerate(some):
        options = {"bias": index % 7 > 1, "padding_mode": mode}
        options |= {"swap": index % 3 == 0} if rank == 2 else {}
        assert_converts(kind(6, kernel, x.shape, stride, dilation, padding, groups, **options), x)


def test_a_speechbrain_model(speechbrain):
    shared = speechbrain.QLinear(2, 8, autograd=False)
    model = nn.Sequential(
        speechbrain.QConv2d(1, (3, 5), (2, 6, 7, 8), stride=(2, 1)),
        nn.Flatten(2),
        nn.Sequential(speechbrain.QLinear(2, 16, bias=False), nn.LayerNorm(8)),
        shared,
        nn.Tanh(),
        shared,
    )
    ours = layers.convert(model)
    assert ours[3] is ours[5]
    x = torch.randn(2, 6, 7, 8)
    torch.testing.assert_close(ours(x), model(x))
    assert_converts(model[:4], x)


@pytest.mark.parametrize("option", [{"spinor": True}, {"max_norm": 1.0}])
def test_refuses_what_has_no_counterpart(speechbrain, option):
    with pytest.raises(ValueError, match=f"cannot convert 0: {next(iter(option))} is"):
        layers.convert(nn.Sequential(speechbrain.QLinear(2, 8, **option)))


class QuaternionConv(nn.Module):
    """QNN is not on PyPI. Like it, this hands PyTorch the matrix of a product from the left."""

    channels, rotation = (3, 2), False

    def __init__(self, *kernel, groups=1):
        super().__init__()
        self.stride, self.padding, self.dilatation, self.groups = 2, 1, 2, groups
        for part in "rijk":
            self.register_parameter(
                f"{part}_weight", nn.Parameter(torch.ones(*self.channels, *kernel))
            )
        self.bias = nn.Parameter(torch.ones(12))

    def operands(self, x):
        r, i, j, k = self.r_weight, self.i_weight, self.j_weight, self.k_weight
        rows = [[r, -i, -j, -k], [i, r, -k, j], [j, k, r, -i], [k, -j, i, r]]
        return x, torch.cat([torch.cat(row, 1) for row in rows]), self.bias, 2, 1

    def forward(self, x):
        return [F.conv1d, F.conv2d][x.dim() - 3](*self.operands(x), 2)


class QuaternionTransposeConv(QuaternionConv):
    channels, output_padding = (2, 3), 1

    def forward(self, x):
        return [F.conv_transpose1d, F.conv_transpose2d][x.dim() - 3](*self.operands(x), 1, 1, 2)


@pytest.mark.parametrize("kind", [QuaternionConv, QuaternionTransposeConv])
def test_qnn_layers(kind):
    assert_converts(kind(3), torch.randn(2, 8, 9))
    assert_converts(nn.Sequential(kind(3, 2), nn.PReLU(12)), torch.randn(2, 8, 5, 6))


def test_a_checkpoint_loads_into_a_plain_layer():
    theirs, x = QuaternionTransposeConv(3, 2), torch.randn(2, 8, 5, 6)
    ours = layers.QuaternionConvTranspose2d(8, 12, (3, 2), 2, 1, 1, dilation=2)
    ours.load_state_dict(layers.convert(theirs.state_dict(), into=ours))
    torch.testing.assert_close(ours(x), theirs(x))


@pytest.mark.parametrize(
    ("options", "extra", "message"),
    [
        ({"weight_side": "right"}, {}, "weight_side is 'right' but must be 'left'"),
        ({"groups": 3}, {}, "groups is 3, but the checkpoint's groups cut through"),
        ({}, {"zero_kernel": torch.zeros(3, 2, 3, 2)}, "no layer here rotates"),
        ({}, {"r_weight": torch.zeros(3, 2, 3)}, r"\[3, 2, 3\] but must have \[3, 6, 3, 2\]"),
    ],
)
def test_refuses_a_checkpoint_of_another_layer(options, extra, message):
    layer = layers.QuaternionConv2d(24, 12, (3, 2), **options)
    with pytest.raises(ValueError, match=message):
        layers.convert(QuaternionConv(3, 2).state_dict() | extra, layer)


def test_refuses_three_axes_and_a_checkpoint_alone():
    with pytest.raises(ValueError, match="kernel has 3 axes"):
        layers.convert(QuaternionConv(3, 3, 3))
    with pytest.raises(TypeError, match="source is a dict and into is a NoneType"):
        layers.convert({})
