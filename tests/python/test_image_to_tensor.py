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


SIZES = [(24, 31), (90, 160), (45, 200), (1, 1), (131, 7)]


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("antialias", [False, True])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int16, np.float32])
def test_resizes_as_pytorch_does(size, antialias, dtype):
    torch = pytest.importorskip("torch")
    image = np.random.default_rng(3).integers(0, 65536, (2, 45, 80, 3)).astype(dtype)
    planes = torch.from_numpy(image.astype(np.float64)).permute(0, 3, 1, 2)
    expected = torch.nn.functional.interpolate(planes, size, mode="bilinear", antialias=antialias)
    actual = sylvite.image_to_tensor(image, size=size, antialias=antialias, scale=1)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-6 * image.max())


@pytest.mark.parametrize("size", SIZES)
def test_resizes_as_opencv_does_before_it_rounds(size):
    cv2 = pytest.importorskip("cv2")
    image = frame(45, 80, 3)
    actual = sylvite.image_to_tensor(image, size=size, scale=1, swap_rb=True)
    for pixels, tolerance in (image, 1), (image.astype(np.float32), 0.01):
        expected = cv2.dnn.blobFromImage(pixels, 1, size[::-1], swapRB=True)[0]
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)


@every_layout
def test_resizes_any_layout(lay_out):
    image, options = frame(2, 9, 50, 3), {"size": (5, 33), "swap_rb": True, "mean": MEAN}
    expected = sylvite.image_to_tensor(image, **options)
    planar = np.moveaxis(np.moveaxis(image, 3, 1).copy(), 1, 3)
    for view in lay_out(image), planar:
        assert_same(sylvite.image_to_tensor(view, **options), expected)


@pytest.mark.parametrize("fit", ["stretch", "letterbox", "crop"])
@pytest.mark.parametrize("shape", [(90, 160), (161, 90)])
def test_the_placement_maps_pixels_back(fit, shape):
    """Each pixel holds the coordinates of its centre, which sampling keeps inside the image."""
    centres = np.moveaxis(np.indices(shape, np.float32) + 0.5, 0, 2)
    actual = sylvite.image_to_tensor(centres, size=(40, 51), fit=fit, scale=1, fill=-1)
    scale, offset = np.reshape(sylvite.image_placement(shape, (40, 51), fit=fit), (2, 2, 1, 1))
    expected = (np.indices((40, 51)) + 0.5 - offset) / scale
    inside = ((expected > 0) & (expected < np.reshape(shape, (2, 1, 1)))).all(0)
    assert inside.all() == (fit != "letterbox")
    np.testing.assert_allclose(actual, np.where(inside, expected, -1), atol=1e-4)


def test_floats_that_are_not_resized_keep_their_values():
    depths = np.array([[1.5, np.inf, np.nan, 2, -np.inf, 3e38]], np.float32)
    np.testing.assert_array_equal(sylvite.image_to_tensor(depths, scale=1)[0], depths)


def test_refuses_a_bad_resize():
    for error, message, options in [
        (ValueError, r"size is \[0, 3\]", {"size": (0, 3)}),
        (ValueError, "size is .* to 16777216", {"size": 2**40}),
        (ValueError, "fit is 'pad' but must be 'stretch' or", {"size": 3, "fit": "pad"}),
        (ValueError, "fit is letterbox but needs a size", {"fit": "letterbox"}),
        (TypeError, "size is 2.5", {"size": 2.5}),
    ]:
        with pytest.raises(error, match=message):
            sylvite.image_to_tensor(frame(4, 4, 3), **options)
    with pytest.raises(ValueError, match=r"the image's size is \[0, 4\]"):
        sylvite.image_to_tensor(frame(0, 4, 3), size=2)


def test_refuses_an_antialiased_stretch_that_would_take_quadratic_time():
    with pytest.raises(ValueError, match=r"size has a height of 131072 .* at most 2048"):
        sylvite.image_to_tensor(np.zeros((1, 2**17), np.uint8), size=(2**17, 1), antialias=True)
