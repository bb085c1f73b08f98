"""sylvite.torch on a GPU, against the same layers on the CPU."""

import copy
from importlib import import_module

import pytest

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")


@pytest.mark.parametrize("precision", ["double", "single"])
@pytest.mark.parametrize("side", ["left", "right"])
def test_a_network_and_its_gradients_match(side, precision):
    layers, options = import_module("sylvite.torch"), {"weight_side": side, "precision": precision}
    torch.manual_seed(0)
    network = torch.nn.Sequential(
        layers.QuaternionConv2d(8, 72, (3, 2), 2, (1, 0), **options),
        torch.nn.Tanh(),
        layers.QuaternionConvTranspose2d(72, 12, 3, 2, 1, 1, **options),
    )

    def results(model, x):
        y = model(x.requires_grad_())
        return [y, *torch.autograd.grad(y.sin().sum(), [x, *model.parameters()])]

    x = torch.randn(3, 8, 13, 10)
    with torch.cuda.stream(torch.cuda.Stream()):
        on_gpu = [r.cpu() for r in results(copy.deepcopy(network).cuda(), x.cuda())]
    for actual, expected in zip(on_gpu, results(network, x), strict=True):
        torch.testing.assert_close(
            actual, expected, rtol=0, atol=1e-5 * expected.abs().max().item()
        )
