"""Trains a small binary convolutional network on handwritten digits, and exports it to ONNX.

usage: python train.py DIGITS.csv MODEL.onnx

Each line of the file holds 784 grey levels and then the label. Every fifth image is held out.
"""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch import nn
from torch.nn import functional

EPOCHS = 20
BATCH = 50


def sign(x: torch.Tensor) -> torch.Tensor:
    """+1 from zero up and -1 below, with the gradient of a clip. torch.sign has a third value."""
    signs = torch.where(x >= 0, 1.0, -1.0)
    if not torch.is_grad_enabled():
        return signs
    clipped = x.clamp(-1, 1)
    return clipped + (signs - clipped).detach()


class BinaryConv2d(nn.Conv2d):  # type: ignore[misc]
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return functional.conv2d(sign(x), sign(self.weight), None, self.stride, self.padding)


class BinaryLinear(nn.Linear):  # type: ignore[misc]
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return functional.linear(sign(x), sign(self.weight))


def make_network() -> nn.Module:
    """Takes grey levels from 0 to 255. Only the first layer has real weights."""
    return nn.Sequential(
        nn.Conv2d(1, 32, 5, bias=False),
        nn.MaxPool2d(2),
        nn.BatchNorm2d(32),
        BinaryConv2d(32, 64, 3, bias=False),
        nn.MaxPool2d(2),
        nn.BatchNorm2d(64),
        BinaryConv2d(64, 96, 3, bias=False),
        nn.BatchNorm2d(96),
        nn.Flatten(),
        BinaryLinear(96 * 3 * 3, 10, bias=False),
        nn.BatchNorm1d(10),
    )


def distort(images: torch.Tensor) -> torch.Tensor:
    """Shifts, turns and stretches each image a little, since there are few of them."""
    transforms = torch.eye(2, 3) + 0.08 * torch.randn(len(images), 2, 3)
    grid = functional.affine_grid(transforms, list(images.shape), align_corners=False)
    return functional.grid_sample(images, grid, align_corners=False)


def train(network: nn.Module, images: torch.Tensor, labels: torch.Tensor) -> None:
    optimizer = torch.optim.Adam(network.parameters(), lr=0.01)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS)
    for epoch in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(BATCH):
            loss = functional.cross_entropy(network(distort(images[batch])), labels[batch])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        schedule.step()
        print(f"epoch {epoch + 1}: loss {loss.item():.3f}", flush=True)


def save(program: torch.onnx.ONNXProgram, path: Path) -> None:
    """An earlier model stays until the new one is complete."""
    place = path.resolve()
    with TemporaryDirectory(dir=place.parent) as folder:
        draft = Path(folder, place.name)
        program.save(draft, external_data=False)
        if place.exists():
            shutil.copymode(place, draft)
        draft.replace(place)


def main(digits_path: Path, model_path: Path) -> None:
    if model_path.exists() and (not model_path.is_file() or model_path.samefile(digits_path)):
        sys.exit(f"{model_path} must be a regular file, and not the one that holds the digits")
    torch.set_num_threads(1)
    torch.manual_seed(0)
    digits = torch.from_numpy(np.loadtxt(digits_path, np.float32, delimiter=","))
    images, labels = digits[:, :-1].reshape(-1, 1, 28, 28), digits[:, -1].long()
    held_out = torch.arange(len(images)) % 5 == 4

    network = make_network().to(memory_format=torch.channels_last)  # Faster to train.
    train(network, images[~held_out], labels[~held_out])
    network.eval().to(memory_format=torch.contiguous_format)

    with torch.no_grad():
        correct = network(images[held_out]).argmax(1) == labels[held_out]
        print(f"{correct.sum()} of {len(correct)} held-out images are right")
        program = torch.onnx.export(
            network,
            (images[:2],),
            input_names=["image"],
            output_names=["scores"],
            dynamic_shapes=({0: "batch"},),
        )
    for node in program.model.graph:
        node.metadata_props.clear()  # Stack traces, with the paths of this machine.
    save(program, model_path)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
