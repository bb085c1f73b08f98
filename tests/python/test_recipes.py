"""The manual's ways to get another library's result, against that library or a model of it."""

import doctest
import itertools
import re
from functools import cache
from importlib import import_module

import numpy as np
import pytest

import sylvite
from support import ROOT, assert_same, every_layout


@cache
def names_in(page):
    """What the page's examples define."""
    text = re.sub(r"(?m)^```.*", "", (ROOT / "docs" / page).read_text())
    names = {"np": np, "sylvite": sylvite}
    for example in doctest.DocTestParser().get_examples(text):
        exec(example.source, names)
    return names


def translations(row, **names):
    """The values of each expression, and of its translation, in a row of reorders.md's table."""
    (line,) = re.findall(rf"(?m)^\| {re.escape(row)}.*", (ROOT / "docs/reorders.md").read_text())
    there, here = (re.findall("`(.*?)`", cell) for cell in line.split("|")[1:3])
    names = vars(sylvite) | names
    return [[eval(code, names) for code in pair] for pair in zip(there, here, strict=True)]


def frames(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def normal(*shape):
    return np.random.default_rng(1).standard_normal(shape, np.float32)


@every_layout
def test_numpys_transpose(lay_out):
    x = lay_out(normal(2, 1, 5, 3))
    ((theirs, ours),) = translations("NumPy", np=np, x=x, axes=(-1, 0, 2, 1))
    assert_same(ours, theirs.astype(np.float32))


@pytest.mark.parametrize("shape", [(2, 3, 4, 5), (2, 1, 4, 5), (2, 3, 1, 1)])
def test_pytorchs_permute_and_channels_last(shape):
    torch = pytest.importorskip("torch")
    names = {"torch": torch, "x": torch.from_numpy(normal(*shape)), "axes": (-1, 0, 2, 1)}
    for row, memory_format in [
        ("PyTorch `x.permute", torch.contiguous_format),
        ("PyTorch `x.contiguous", torch.channels_last),
    ]:
        ((theirs, ours),) = translations(row, **names)
        assert torch.equal(ours, theirs) and ours.is_contiguous(memory_format=memory_format)


def test_onnxs_transpose():
    onnx, runtime = pytest.importorskip("onnx.parser"), pytest.importorskip("onnxruntime")
    model = onnx.parse_model("""<ir_version: 8, opset_import: ["" : 17]>
        g (float[2, 3, 4] x) => (float[4, 2, 3] y) { y = Transpose <perm = [2, 0, 1]> (x) }""")
    x = normal(2, 3, 4)
    (theirs,) = runtime.InferenceSession(model.SerializeToString()).run(None, {"x": x})
    assert_same(sylvite.permute(x, [2, 0, 1]), theirs)


@pytest.mark.parametrize(("source", "target"), [("nchw", "nhwc"), ("oihw", "hwio")])
def test_onednns_format_tags_list_the_axes_from_the_outermost(source, target):
    x = normal(2, 3, 4, 5)
    ours = sylvite.reorder(x, source.upper(), target.upper())
    assert ours.tobytes() == np.einsum(f"{source}->{target}", x).tobytes()


@pytest.mark.parametrize("channels", [2, 3, 4, 7])
def test_opencvs_split_and_merge(channels):
    cv2 = pytest.importorskip("cv2")
    image = frames(9, 11, channels)[2:, 1:-3]
    for theirs, ours in translations("OpenCV `cv2", cv2=cv2, image=image, planes=cv2.split(image)):
        assert_same(ours, np.asarray(theirs))


def test_opencvs_resized_blob():
    blob = pytest.importorskip("cv2").dnn.blobFromImage
    names = {"blobFromImage": blob, "image": frames(40, 70, 3), "h": 17, "w": 33}
    ((theirs, ours),) = translations("OpenCV `blob", **names)
    np.testing.assert_allclose(ours, theirs, atol=1 / 255, strict=True)


@pytest.mark.parametrize("shape", [(5, 3), (5, 3, 1), (4, 6, 3), (4, 6, 4)])
@pytest.mark.parametrize("count", [1, 4])
def test_torchvisions_to_tensor_and_normalize(shape, count):
    torch = pytest.importorskip("torch")
    image = frames(*shape)
    mean, std = abs(normal(2, count))[:, : np.atleast_3d(image).shape[2]].tolist()

    def to_tensor(image):
        return torch.from_numpy(np.atleast_3d(image)).permute(2, 0, 1).float().div(255)

    def normalize(*statistics):
        mean, std = torch.tensor(statistics)[..., None, None]
        return lambda x: (x - mean) / std

    model = {"ToTensor": lambda: to_tensor, "Normalize": normalize}
    ((theirs, ours),) = translations("torchvision", **model, image=image, mean=mean, std=std)
    assert_same(ours, theirs.numpy())


@pytest.mark.parametrize("shape", [(48, 64), (5, 3), (5, 4, 1), (3, 5, 3), (1, 1, 3), (4, 5, 4)])
@pytest.mark.parametrize("mean", [0, 127.5, (104,), (104, 117), (104, 117, 123), (1, 2, 3, 4)])
def test_opencvs_blob_from_image(shape, mean):
    dnn = pytest.importorskip("cv2").dnn
    recipe, images = names_in("reorders.md")["blob_from_images"], frames(3, *shape)
    for scale, swap in itertools.product([1, 1 / 255, -0.017], [False, True]):
        options = {"scalefactor": scale, "mean": mean, "swapRB": swap}
        for ours, theirs in [
            (recipe(images[0][None], **options), dnn.blobFromImage(images[0], **options)),
            (recipe(list(images), **options), dnn.blobFromImages(list(images), **options)),
        ]:
            np.testing.assert_allclose(ours, theirs, rtol=1e-6, strict=True)


def embeddings(length):
    x = normal(30, length)
    x[0, :5] = 0.0, -0.0, np.nan, 1e-45, -np.inf
    return x


@pytest.mark.parametrize("length", [8, 24, 40, 384])
def test_faiss_real_to_binary(length):
    faiss = pytest.importorskip("faiss")
    x, theirs = embeddings(length), np.empty((30, length // 8), np.uint8)
    faiss.real_to_binary(x.size, faiss.swig_ptr(x), faiss.swig_ptr(theirs))
    ours = sylvite.pack_bits(x).view(np.uint8)[..., : length // 8]
    assert_same(ours, theirs)
    assert not sylvite.hamming_topk(ours, theirs, 1)[0].any()


@pytest.mark.parametrize("length", [8, 24, 384])
def test_sentence_transformers_binary_and_ubinary(length):
    x = embeddings(length)
    ubinary = (x > 0).reshape(30, -1, 8) @ 2 ** np.arange(7, -1, -1)
    assert_same(sylvite.pack_bytes(x), ubinary.astype(np.uint8))
    assert_same(sylvite.pack_bytes(x, signed=True), (ubinary - 128).astype(np.int8))


def test_64_bit_hashes():
    hashes = np.uint64([0, 2**64 - 1, 2**63, 7])
    assert np.array_equal(sylvite.hamming_topk(hashes[0], hashes, 4), [[0, 1, 3, 64], [0, 2, 3, 1]])
    rows = hashes[:, None].view(np.uint8)
    assert np.array_equal(sylvite.hamming_topk(rows[0], rows, 4), [[0, 1, 3, 64], [0, 2, 3, 1]])


@pytest.mark.parametrize("allowed", [0, 1, 7, 8])
def test_rescoring_names_only_rows_that_the_mask_allows(allowed):
    vectors, mask = normal(20, 16), np.arange(20) < allowed
    query = vectors[-1]  # The row that -1 would name scores highest.
    recipe = names_in("search.md")["search_and_rescore"]
    found = recipe(query, sylvite.pack_bytes(vectors), vectors, 8, mask)
    assert found.tolist() == sorted(range(allowed), key=lambda row: -vectors[row] @ query)


@pytest.mark.parametrize("rows", [3, 25])
def test_the_search_example_names_only_rows_that_there_are(rows):
    pytest.importorskip("faiss")
    example = import_module("examples.search_sentences")
    queries, vectors = np.split(normal(2 + rows, 16), [2])
    expected = np.pad(np.argsort(-queries @ vectors.T), [(0, 0), (0, 7)], constant_values=-1)
    assert_same(example.SignIndex(vectors).search_with(vectors, queries), expected[:, : example.K])


def test_each_step_of_the_search_example_raises_its_recall():
    pytest.importorskip("faiss")
    example = import_module("examples.search_sentences")
    vectors = (normal(2200, 64) + 1) / np.arange(4, 68, dtype=np.float32) ** 0.5
    queries, vectors = np.split(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), [200])
    exact = np.argsort(-queries @ vectors.T)[:, : example.K]
    ours = itertools.islice(example.methods(example.SignIndex(vectors), vectors), 1, 6)
    signs, rotated, rescored, scaled, floats = (
        example.recall(search(queries), exact) for _, _, search in ours
    )
    assert signs < rotated < min(rescored, scaled) <= max(rescored, scaled) < floats


@pytest.mark.parametrize("padding", [1, 3])  # With 3, some windows hold nothing else.
def test_the_padding_of_binary_convolutions(padding):
    torch = pytest.importorskip("torch")
    x, w = (torch.from_numpy(normal(n, 5, 3, 3)).round() for n in (2, 7))  # Some are 0.
    convolve, sides = torch.nn.functional.conv2d, [padding] * 4

    def pad(x, value=0):
        return torch.nn.functional.pad(x, sides, value=value)

    def signs(bits):
        return torch.where(bits, 1.0, -1.0)

    def pack(bits):
        return sylvite.pack_bits(bits.permute(0, 2, 3, 1))

    for pad_value, bits, theirs in [
        (0, x > 0, convolve(signs(x > 0), signs(w > 0), padding=padding)),
        (1, x >= 0, convolve(pad(signs(x >= 0), 1), signs(w > 0))),  # As Larq does.
        (1, x >= 0, convolve(signs(pad(x) >= 0), signs(w > 0))),
        (-1, x > 0, convolve(signs(pad(x) > 0), signs(w > 0))),
    ]:
        filters = sylvite.BinaryFilters(pack(w > 0), 5, padding=padding, pad_value=pad_value)
        ours = sylvite.binary_conv2d(pack(bits), filters).permute(0, 3, 1, 2)
        assert torch.equal(ours, theirs.round().int())


def test_the_thresholds_of_pytorchs_batch_norm():
    torch = pytest.importorskip("torch")
    names = names_in("binary-conv.md")
    operands = (torch.tensor(names[name]) for name in ("mean", "variance", "gamma", "beta"))
    dots = torch.tensor(names["dots"]).double().flatten(0, 2)
    theirs = torch.nn.functional.batch_norm(dots, *operands, eps=names["eps"]) > 0
    assert_same(names["bits"].reshape(len(dots), -1), sylvite.pack_bits(theirs.numpy()))
