"""Networks in the idioms of binary training code, through both of PyTorch's exporters."""

import numpy as np
import pytest

from onnx_support import assert_close, binary_layers
from sylvite import Network

torch = pytest.importorskip("torch")
nn, functional = torch.nn, torch.nn.functional

pytestmark = pytest.mark.filterwarnings("ignore")  # The exporters warn about their own insides.


def bi_real_sign(x):
    """A three-valued sign, with the gradient of a piecewise polynomial."""
    below, negative, inside = ((x < bound).float() for bound in (-1, 0, 1))
    smooth = -below + (x * x + 2 * x) * (1 - below)
    smooth = smooth * negative + (2 * x - x * x) * (1 - negative)
    smooth = smooth * inside + (1 - inside)
    return torch.sign(x).detach() - smooth.detach() + smooth


def replace_zeros(x):
    signs = x.sign()
    signs[signs == 0] = 1
    return signs


def where_sign(x):
    return torch.where(x > 0, torch.ones_like(x), -torch.ones_like(x))


class BinaryConv(nn.Conv2d):
    def __init__(self, sign, *arguments, fill=0.0, **options):
        super().__init__(*arguments, 3, **options)
        self.sign, self.fill = sign, fill

    def forward(self, x):
        scaled = self.weight.abs().mean((1, 2, 3), keepdim=True) * self.weight.sign()
        clipped = self.weight.clamp(-1, 1)
        weights = scaled.detach() - clipped.detach() + clipped
        x = functional.pad(self.sign(x), (1, 1, 1, 1), value=self.fill)
        return functional.conv2d(x, weights, self.bias, self.stride, 0, 1, self.groups)


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, 16, 5, 2, 2), nn.BatchNorm2d(16), nn.MaxPool2d(3, 2, 1)
        )
        self.same = nn.Sequential(BinaryConv(bi_real_sign, 16, 16), nn.BatchNorm2d(16))
        self.wider = nn.Sequential(
            BinaryConv(replace_zeros, 16, 32, stride=2, groups=2, fill=-1.0), nn.BatchNorm2d(32)
        )
        self.shortcut = nn.Sequential(nn.AvgPool2d(2), nn.Conv2d(16, 32, 1), nn.BatchNorm2d(32))
        self.prelu = nn.PReLU(32)
        self.widest = nn.Sequential(BinaryConv(where_sign, 32, 48, stride=2), nn.BatchNorm2d(48))
        self.classifier = nn.Linear(48, 10)

    def forward(self, x):
        x = self.stem(x)
        x = functional.hardtanh(self.same(x) + x)
        x = self.prelu(self.wider(x) + self.shortcut(x)) - 0.1
        x = self.widest(x) + functional.pad(x[:, :, ::2, ::2], (0, 0, 0, 0, 8, 8))
        x = functional.adaptive_avg_pool2d(x, 1)
        return functional.log_softmax(self.classifier(x.view(x.size(0), -1)), 1)


def with_trained_norms(network):
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            for values in (module.weight, module.bias, module.running_mean):
                nn.init.normal_(values)  # Half of the scales are negative.
            nn.init.uniform_(module.running_var, 0.5, 2)
    return network.eval()


@pytest.mark.parametrize(
    "options",
    [
        {"dynamo": False, "opset_version": 11},
        {"dynamo": False, "dynamic_axes": {"x": {0: "batch"}}},
        {"dynamo": True, "dynamic_shapes": ({0: "batch"},)},
    ],
    ids=["old_opset", "torchscript", "dynamo_with_external_data"],
)
def test_residual_network(options, tmp_path):
    torch.manual_seed(0)
    model, x = with_trained_norms(Residual()), torch.randn(50, 3, 32, 32)
    torch.onnx.export(model, (x[:2],), tmp_path / "model.onnx", input_names=["x"], **options)
    network = Network.from_onnx(tmp_path / "model.onnx")

    with torch.no_grad():
        errors = (network.run(x) - model(x)).abs().amax(1)
    assert (errors > 1e-4).sum() <= 1  # Rounding may flip a sign in a rare image.
    assert binary_layers(network) == 3, str(network)


class DensePredictor(nn.Module):
    """With two inputs and three outputs."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 16, 3, padding=1, padding_mode="reflect")
        self.down = BinaryConv(torch.sign, 16, 16, stride=2)
        self.gate, self.style = nn.Conv2d(16, 16, 1), nn.Linear(5, 16)
        self.up = nn.ConvTranspose2d(16, 8, 3, 2)
        self.group_norm, self.layer_norm = nn.GroupNorm(2, 8), nn.LayerNorm(2)

    def forward(self, image, style):
        x = functional.silu(self.stem(image))
        size = functional.avg_pool2d(x.abs().mean(1, keepdim=True), 3, 2, 1)
        x = self.down(x) * size * self.gate(x.mean((2, 3), keepdim=True)).sigmoid()
        style = functional.normalize(self.style(style))
        x = functional.hardswish(self.group_norm(self.up(x + style[:, :, None, None])))
        x = functional.pixel_shuffle(functional.gelu(x), 2)
        x = functional.interpolate(x, image.shape[2:], mode="bilinear")
        normalised = self.layer_norm(x.permute(0, 2, 3, 1))
        return x.repeat(1, 2, 1, 1), normalised.flatten(1, 2).mean(1), style.topk(3)[1]


FREE = {0: "batch", 2: "height", 3: "width"}


@pytest.mark.parametrize(
    "options",
    [
        {"dynamo": False, "opset_version": 11},
        {"dynamo": False, "dynamic_axes": {"image": FREE, "style": {0: "batch"}}},
        {"dynamo": True, "dynamic_shapes": (FREE, {0: "batch"})},
    ],
    ids=["old_opset", "torchscript", "dynamo"],
)
def test_dense_prediction(options, tmp_path):
    torch.manual_seed(0)
    model, path = DensePredictor().eval(), tmp_path / "model.onnx"
    example = torch.randn(2, 3, 10, 12), torch.randn(2, 5)
    torch.onnx.export(model, example, path, input_names=["image", "style"], **options)
    network = Network.from_onnx(path)
    assert binary_layers(network) == 1
    for size in [(10, 12), (9, 15)][: 1 if "opset_version" in options else 2]:
        inputs = torch.randn(3, 3, *size).numpy(), torch.randn(3, 5).numpy()
        with torch.no_grad():
            expected = tuple(y.numpy() for y in model(*map(torch.from_numpy, inputs)))
        assert_close(network.run(*inputs), expected, 1e-4)


def test_batch_norms_folded_into_binary_weights(tmp_path):
    class Sign(nn.Module):
        def forward(self, x):
            return (x >= 0).float() * 2 - 1

    torch.manual_seed(0)
    convolutions = [nn.Conv2d(20, 24, 3, padding="same"), nn.Conv2d(24, 8, 3, dilation=2)]
    layers = [layer for c in convolutions for layer in (Sign(), c, nn.BatchNorm2d(c.out_channels))]
    for convolution in convolutions:
        convolution.weight.data.sign_()
    model, x = with_trained_norms(nn.Sequential(*layers)), torch.randn(4, 20, 9, 9)
    torch.onnx.export(model, (x,), tmp_path / "model.onnx", dynamo=False)
    assert b"BatchNormalization" not in (tmp_path / "model.onnx").read_bytes()

    network = Network.from_onnx(tmp_path / "model.onnx")
    np.testing.assert_allclose(network.run(x.numpy()), model(x).detach(), atol=1e-4)
    assert binary_layers(network) == 2
