"""Several inputs and outputs, sizes that follow each call, and batches that an exporter left."""

import numpy as np
import pytest

from onnx_support import Graph, assert_close, cases, onnx, run_onnxruntime

SIZES = [(8, 12), (13, 7), (20, 20)]


def check(g, y, *shapes, network=None):
    inputs = [np.float32(g.numbers(2, *shape)) for shape in shapes]
    expected = run_onnxruntime(g.model(y).SerializeToString(), *inputs)
    assert_close((network or g.load(y)).run(*inputs), expected, 1e-5)


def resized_like(g, x, like):
    sizes = g.Concat(g.Slice(g.Shape(x), [0], [2]), g.Slice(g.Shape(like), [2], [4]), axis=0)
    return g.Resize(x, "", "", sizes, mode="linear")


def halved(g, x):
    return g.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2])


def tokens(g, x):
    return g.Transpose(g.Reshape(x, [0, 4, -1]), perm=[0, 2, 1])


def mixed_as_tokens(g, x):
    mixed = g.MatMul(g.LayerNormalization(tokens(g, x), g.numbers(4)), g.numbers(4, 4))
    return g.Add(x, g.Reshape(g.Transpose(mixed, perm=[0, 2, 1]), g.Shape(x)))


def spelled_unshuffle(g, x):
    x = g.Resize(x, "", np.float32([1, 1, 2, 2]), mode="linear")
    rows, columns = (g.Div(g.Gather(g.Shape(x), [axis]), [2]) for axis in (2, 3))
    blocks = g.Reshape(x, g.Concat([-1, 4], rows, [2], columns, [2], axis=0))
    moved = g.Transpose(blocks, perm=[0, 1, 3, 5, 2, 4])
    return g.Reshape(moved, g.Concat([-1, 16], rows, columns, axis=0))


def boxes(g, x):
    return g.Reshape(g.Transpose(x, perm=[0, 2, 3, 1]), [0, -1, 2])


FOLLOWING = {
    "binary": lambda g, x: g.Conv(g.Sign(x), g.signs(5, 4, 3, 3), pads=[1] * 4, strides=[2, 2]),
    "same": lambda g, x: g.Conv(x, g.numbers(5, 4, 3, 2), auto_pad="SAME_UPPER", strides=[2, 2]),
    "ceil_mode": lambda g, x: g.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1),
    "classifier": lambda g, x: g.Gemm(g.Flatten(g.GlobalAveragePool(x)), g.numbers(4, 3)),
    "mean": lambda g, x: g.Mul(x, g.ReduceMean(x, axes=[2, 3])),
    "sum": lambda g, x: g.ReduceSum(x, [2, 3]),
    "mean_of_rows": lambda g, x: g.Mul(x, g.ReduceMean(x, axes=[3])),
    "mean_of_columns": lambda g, x: g.Mul(x, g.ReduceMean(x, axes=[2])),
    "expand": lambda g, x: g.Concat(x, g.Expand(g.GlobalMaxPool(x), g.Shape(x)), axis=1),
    "instance_norm": lambda g, x: g.InstanceNormalization(x, *g.numbers(2, 4)),
    "scale": lambda g, x: g.Resize(x, "", np.float32([1, 1, 2, 1.5])),
    "resize_back": lambda g, x: g.Add(x, resized_like(g, halved(g, x), x)),
    "resize_to_a_deeper_layer": lambda g, x: g.Add(
        deep := halved(g, g.Relu(halved(g, x))), resized_like(g, x, deep)
    ),
    "transposed": lambda g, x: g.ConvTranspose(x, g.numbers(4, 2, 3, 3), strides=[2, 2]),
    "shuffle": lambda g, x: g.DepthToSpace(x, blocksize=2, mode="CRD"),
    "unshuffle": lambda g, x: g.Concat(*[spelled_unshuffle(g, x)] * 2, axis=1),
    "cubic": lambda g, x: g.Resize(x, "", np.float32([1, 1, 3, 2]), mode="cubic"),
    "stack": lambda g, x: g.ReduceSum(
        g.Concat(g.Unsqueeze(x, [0]), g.Unsqueeze(g.Relu(x), [0]), axis=0), [0], keepdims=0
    ),
    "reflect": lambda g, x: g.Pad(x, [0, 0, 1, 2] * 2, mode="reflect"),
    "crop": lambda g, x: g.Slice(x, [1, 0], [-1, 2**62], [2, 3], [1, 2]),
    "ends": lambda g, x: g.Gather(g.Slice(x, [-1], [2**62], [2]), g.Squeeze([0]), axis=3),
    "last_token": lambda g, x: g.Gather(tokens(g, x), g.Squeeze([-1]), axis=1),
    "labels": lambda g, x: g.ArgMax(x, axis=1, keepdims=0),
    "anchors": lambda g, x: g.Reshape(
        g.Transpose(g.Reshape(x, [0, 2, 2, -1]), perm=[0, 1, 3, 2]), [0, -1, 2]
    ),
    "tokens": mixed_as_tokens,
    "boxes": lambda g, x: g.Concat(boxes(g, x), boxes(g, halved(g, x)), axis=1),
}


@cases(FOLLOWING)
def test_height_and_width_follow_each_call(case):
    g = Graph(3, "H", "W")
    y = case(g, g.Conv(g.x, g.numbers(4, 3, 1, 1)))
    network = g.load(y)
    for size in SIZES:
        check(g, y, (3, *size), network=network)


@pytest.mark.parametrize("channels_first", [False, True])
def test_a_length_follows_each_call(channels_first):
    g = Graph(*(3, "T")[:: 1 if channels_first else -1])
    x = g.x if channels_first else g.Transpose(g.x, perm=[0, 2, 1])
    x = g.Conv(g.binarize(g.Conv(x, g.numbers(4, 3, 3))), g.signs(5, 4, 2), strides=[2])
    network = g.load(y := [x, g.ReduceMax(x, axes=[2], keepdims=0), g.Gather(x, [-1], axis=2)])
    for length in 4, 31, 1000:
        check(g, y, (3, length) if channels_first else (length, 3), network=network)


def eighth(g, x, extra):
    """Of the size (n + extra) // 8."""
    return g.AveragePool(x, kernel_shape=[8 - extra] * 2, strides=[8, 8])


@pytest.mark.parametrize("extra", range(7))
def test_a_resize_tells_sizes_apart_that_seldom_differ(extra):
    g = Graph(1, "H", "W")
    near, like = eighth(g, g.x, extra + 1), eighth(g, g.x, extra)
    y = resized_like(g, g.Neg(g.Abs(g.x)), like)
    for outputs in [near, like, y], [like, near, y]:
        network = g.load(outputs)
        for size in range(16, 24):
            check(g, outputs, (1, size, size + 8), network=network)
    with pytest.raises(ValueError, match="free sizes"):
        g.load([near, y])


def height(g):
    return g.Gather(g.Shape(g.x), [2])


@cases(
    {
        "limit": lambda g: g.Slice(g.x, [0], [1000], [2]),
        "minimum": lambda g: g.Slice(g.x, [0], g.Min(height(g), [1000]), [2]),
        "last": lambda g: g.Slice(g.x, [-1000], [2**62], [2]),
        "value": lambda g: g.Mul(g.x, g.Cast(height(g), to=onnx.TensorProto.FLOAT)),
        "half": lambda g: g.Slice(g.x, [0], g.Div(height(g), [2]), [2]),
        "dense": lambda g: g.MatMul(g.Flatten(g.x), g.numbers(3 * 8 * 12, 2)),
    }
)
def test_sizes_that_cannot_be_followed_can_be_fixed(case):
    g = Graph(3, "H", "W")
    y = case(g)
    with pytest.raises(ValueError, match=r"free sizes.*give input_shapes"):
        g.load(y)
    check(g, y, (3, 8, 12), network=g.load(y, input_shapes={g.x: (3, 8, 12)}))


@pytest.mark.parametrize(
    ("shapes", "error"),
    [
        ((3, 8, 8), TypeError),
        ([(4, 8, 8)], ValueError),
        ([(3, 0, 8)], ValueError),
        ({"z": (3, 8, 8)}, ValueError),
    ],
)
def test_input_shapes_must_fit(shapes, error):
    g = Graph(3, "H", "W")
    with pytest.raises(error, match="input_shapes"):
        g.load(g.Relu(g.x), input_shapes=shapes)


def test_several_inputs_with_their_own_sizes():
    g = Graph(4, "H", "W")
    coarse, style = g.add_input(4, "h", "w"), g.add_input(4)
    total = g.Add(g.x, resized_like(g, coarse, g.x))
    y = [g.Mul(total, g.Unsqueeze(style, [2, 3])), g.ArgMax(total, axis=1), total]
    network = g.load(y)
    for size, other in zip(SIZES, SIZES[::-1], strict=True):
        check(g, y, (4, *size), (4, *other), (4,), network=network)


def test_inputs_whose_sizes_must_match():
    g = Graph(4, "H", "W")
    y = g.Add(halved(g, g.x), g.add_input(4, "h", "w"))
    check(g, y, (4, 13, 8), (4, 6, 4), network=(network := g.load(y)))
    with pytest.raises(ValueError, match="does not suit the layer t1"):
        network.run(*np.ones((2, 1, 4, 8, 8), np.float32))


def test_an_input_that_no_output_needs():
    g = Graph(4)
    unused = g.add_input(3)
    first, second = g.Relu(g.x), g.Neg(unused)
    assert g.load(first).input_shapes == ((4,),)
    assert g.load([first, second], output=second).input_shapes == ((3,),)


@pytest.mark.parametrize(("declared", "baked"), [(1, 1), (4, 4), ("N", 1), ("N", 4)])
@cases(
    {
        "flatten": lambda g, n: g.MatMul(g.Reshape(g.x, [n, -1]), g.numbers(36, 2)),
        "gate": lambda g, n: g.Mul(g.x, g.Reshape(g.GlobalMaxPool(g.x), [n, 4, 1, 1])),
        "expand": lambda g, n: g.Add(
            g.Reshape(g.x, [n, 4, 9]), g.Expand(g.numbers(4, 1), [n, 4, 9])
        ),
        "resize": lambda g, n: g.Resize(g.Reshape(g.x, [n, 4, 3, 3]), "", "", [n, 4, 6, 6]),
        "rows": lambda g, n: g.Reshape(
            g.MatMul(g.Reshape(g.x, [n * 4, 9]), g.numbers(9, 2)), [n, 8]
        ),
        "token": lambda g, n: g.Concat(np.tile(g.numbers(1, 1, 3, 3), (n, 1, 1, 1)), g.x, axis=1),
    }
)
def test_any_batch_whatever_the_exporter_left(case, declared, baked):
    g = Graph(4, 3, 3, batch=declared)
    y, x = case(g, baked), np.float32(g.numbers(8, 4, 3, 3))
    model = g.model(y).SerializeToString()
    expected = np.concatenate([run_onnxruntime(model, part) for part in np.split(x, 8 // baked)])
    assert_close(g.load(y).run(x[:7]), expected[:7])


@cases(
    {
        "mean": lambda g: g.Sub(g.x, g.ReduceMean(g.x, axes=[0])),
        "constant": lambda g: g.Add(g.x, g.numbers(2, 4)),
        "transpose": lambda g: g.Reshape(g.Transpose(g.x), [2, 4]),
        "swap": lambda g: g.Gather(g.x, [1, 0]),
    }
)
def test_a_graph_that_mixes_samples_is_refused(case):
    g = Graph(4, batch=2)
    with pytest.raises(ValueError, match=r"batch|axis 0"):
        g.load(case(g))
