import numpy as np
import pytest

import sylvite
from support import assert_same, every_layout

MEAN = np.array([0.485, 0.456, 0.406], np.float32)
STD = np.array([0.229, 0.224, 0.225], np.float32)


def frame(*shape):
    return np.random.default_rng(3).integers(0, 256, shape, np.uint8)


def reference(image, mean=0, std=1):
    return np.moveaxis((image / np.float32(255) - mean) / std, -1, -3)


def test_equals_pytorch_bit_for_bit():
    """These are the steps of torchvision's ToTensor and Normalize."""
    torch = pytest.importorskip("torch")
    image = torch.from_numpy(frame(2, 50, 70, 3))
    mean, std = torch.from_numpy(MEAN), torch.from_numpy(STD)
    expected = image.permute(0, 3, 1, 2).float().div(255).sub(mean[:, None, None])
    expected = expected.div(std[:, None, None])
    assert torch.equal(sylvite.image_to_tensor(image, mean=mean, std=std), expected)


@pytest.mark.parametrize("channels", [1, 2, 3, 4, 9])
def test_a_float32_scale_equals_numpy_bit_for_bit(channels):
    random = np.random.default_rng(channels)
    for _ in range(20):
        image = frame(*random.integers(1, 50, 2), channels)
        scale = np.float32(random.normal())
        mean, std = random.uniform(0.1, 100, (2, channels)).astype(np.float32)
        assert_same(
            sylvite.image_to_tensor(image, scale=scale, mean=mean, std=std.tolist()),
            ((image * scale - mean) / std).transpose(2, 0, 1),
        )


def test_statistics_follow_the_swap_and_alpha_stays_last():
    bgra = frame(7, 40, 4)
    assert_same(
        sylvite.image_to_tensor(bgra[..., :3], mean=MEAN, std=STD, swap_rb=True),
        reference(bgra[..., 2::-1], MEAN, STD),
    )
    assert_same(sylvite.image_to_tensor(bgra, swap_rb=True), reference(bgra[..., [2, 1, 0, 3]]))


@every_layout
def test_takes_any_layout_in_and_out(lay_out):
    image = frame(2, 9, 37, 3)
    out = lay_out(np.zeros((2, 3, 9, 37), np.float32))
    assert sylvite.image_to_tensor(lay_out(image), mean=0.5, std=0.25, out=out) is out
    assert_same(out.astype(np.float32), reference(image, 0.5, 0.25))


@every_layout
@pytest.mark.parametrize("shape", [(9, 37), (5, 3), (1, 4), (4, 1)])
def test_two_axes_are_a_gray_image(lay_out, shape):
    image, out = frame(*shape), lay_out(np.zeros((1, *shape), np.float32))
    expected = reference(image[..., None], 0.5, 0.25)
    assert_same(sylvite.image_to_tensor(lay_out(image), mean=0.5, std=0.25), expected)
    sylvite.image_to_tensor(image, mean=0.5, std=0.25, out=out)
    assert_same(out.astype(np.float32), expected)


def test_writes_a_crop_into_the_middle_of_a_batch():
    crop = frame(60, 80, 3)[10:40, 25:75, ::-1]
    batch = np.full((2, 3, 64, 64), 0.5, np.float32)
    expected = batch.copy()
    expected[1, :, 17:47, 7:57] = reference(crop)
    sylvite.image_to_tensor(crop, out=batch[1, :, 17:47, 7:57])
    assert_same(batch, expected)


@pytest.mark.parametrize(
    ("image", "options", "error", "message"),
    [
        (np.zeros((4, 4, 3)), {}, TypeError, "image has type float64 but must be uint8"),
        (frame(4), {}, ValueError, r"image has shape \[4\] but must be \[H, W\], \[H, W, C\]"),
        (frame(4, 3), {"mean": (1, 2, 3)}, ValueError, "mean has 3 values .* 1 channels"),
        (frame(4, 4, 3), {"mean": (1, 2)}, ValueError, "mean has 2 values .* 3 channels"),
        (frame(4, 4, 3), {"std": ()}, ValueError, "std has 0 values"),
        (frame(4, 4, 3), {"std": 0}, ValueError, "std holds 0"),
        (frame(4, 4, 3), {"mean": "imagenet"}, TypeError, "mean is 'imagenet'"),
        (frame(4, 4, 3), {"scale": np.inf}, ValueError, "scale is inf"),
        (frame(4, 4, 1), {"swap_rb": True}, ValueError, "swap_rb .* needs 3 or 4 channels"),
    ],
)
def test_refuses_bad_arguments(image, options, error, message):
    with pytest.raises(error, match=f"image_to_tensor: {message}"):
        sylvite.image_to_tensor(image, **options)
