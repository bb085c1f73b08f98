"""Files that release 0.2.0 wrote still open, and give the results that they gave then."""

import pickle

import numpy as np
import pytest
import torch

import sylvite
from support import assert_same, outside_data
from sylvite.torch import QuaternionConv2d, QuaternionConvTranspose2d


@pytest.fixture
def expected():
    return np.load(outside_data("released/expected.npz"))


def unpickled(name):
    return pickle.loads(outside_data(f"released/{name}.pickle").read_bytes())


def test_packed_weights(expected):
    dots = sylvite.binary_gemm(expected["rows"], unpickled("packed_weights"), 100)
    assert_same(dots, expected["dots"])


def test_binary_filters(expected):
    convolved = sylvite.binary_conv2d(expected["bits"], unpickled("binary_filters"))
    assert_same(convolved, expected["convolved"])


@pytest.mark.parametrize(
    ("name", "kind"), [("conv", QuaternionConv2d), ("transposed", QuaternionConvTranspose2d)]
)
def test_quaternion_checkpoints(expected, name, kind):
    restored = kind(12, 12, 3)
    restored.load_state_dict(torch.load(outside_data(f"released/quaternion_{name}.pt")))
    whole = torch.load(outside_data(f"released/quaternion_{name}_module.pt"), weights_only=False)
    # As from safetensors, without metadata; and what is saved now is not converted again.
    nested, again = torch.nn.Sequential(kind(12, 12, 3)), kind(12, 12, 3)
    state = torch.load(outside_data(f"released/quaternion_{name}.pt"))
    nested.load_state_dict({f"0.{key}": value for key, value in state.items()})
    again.load_state_dict(dict(whole.state_dict()))
    for layer in (restored, whole, nested, again, pickle.loads(pickle.dumps(whole))):
        result = layer(torch.from_numpy(expected["image"])).detach().numpy()
        np.testing.assert_allclose(result, expected[name], rtol=1e-6, atol=1e-7)
