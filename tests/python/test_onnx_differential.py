"""Random graphs with extreme constants, negative axes and old opsets, against ONNX Runtime.

A graph is a chain of nodes that must keep every bit, and then one whose sums may round otherwise.
"""

import os

import numpy as np
import pytest

from onnx_support import Graph, onnx, run_onnxruntime
from sylvite import _onnx

pytestmark = pytest.mark.filterwarnings("ignore:float arithmetic")

ROUNDS = 200 if "SYLVITE_FULL_TESTS" in os.environ else 8
GRAPHS_PER_ROUND = 40
OPSETS = [7, 8, 9, 10, 11, 11, 12, 13, 14, 17, 18, 19, 21, 23]
PLAIN = [0, 1, 1, 1, 2, 0.5, 0.1, 0.7, 3, 255]
EXTREME = [1e9, 12582912, 2**24 + 2, 1 + 2**-23, 1e-9, 1e30, 1e-30, 2**-127, 1e-45, 3e38]


class RandomGraph(Graph):
    def __init__(self, seed):
        random = np.random.default_rng(seed)
        sample = random.integers(1, 5, random.integers(1, 4)).tolist()
        super().__init__(*sample, opset=int(random.choice(OPSETS)), batch=["N", 4][seed % 2])
        self.random = random
        self.input = self.values(4, *sample, extreme=self.pick(0, 0.2))
        self.input += self.pick(0, 1) * random.normal(size=self.input.shape).astype(np.float32)

    def pick(self, *options):
        return options[self.random.integers(len(options))]

    def values(self, *shape, extreme=0.3):
        pools = (self.random.choice(pool, shape) for pool in (EXTREME, PLAIN))
        sizes = np.where(self.random.random(shape) < extreme, *pools)
        return np.asarray(sizes * self.signs(*shape), np.float32)

    def operand(self, shape):
        """A constant that broadcasts to one sample."""
        extents = [self.pick(1, extent) for extent in shape[1:]]
        return self.constant(self.values(*extents[self.random.integers(len(shape)) :]))

    def axes(self, rank, most=2):
        """In any order and of either sign, where the opset allows that."""
        axes = self.random.permutation(range(1, rank))[: self.random.integers(1, most + 1)]
        return [int(axis) - self.pick(0, rank) * (self.opset >= 11) for axis in axes]

    def with_lists(self, op, x, since, lists, **attributes):
        """Lists of integers were attributes before the opset `since`."""
        if self.opset < since:
            return getattr(self, op)(x, **lists, **attributes)
        return getattr(self, op)(x, *lists.values(), **attributes)

    def model(self, y):
        """Without the nodes that `y` does not need, some of which are illegal."""
        model, needed = super().model(y), {y}
        for place, node in reversed(list(enumerate(self.nodes))):
            if needed.isdisjoint(node.output):
                del model.graph.node[place]
            else:
                needed.update(node.input)
        used = [tensor for tensor in self.constants if tensor.name in needed]
        model.graph.ClearField("initializer")
        model.graph.initializer.extend(used)
        return model

    def reference(self, y):
        return run_onnxruntime(self.model(y).SerializeToString(), self.input)


def arithmetic(g, x, shape):
    op = g.pick("Add", "Sub", "Mul", "Div", "Sum")
    return getattr(g, op)(*[x, g.operand(shape)][:: 1 if op == "Div" else g.pick(1, -1)])


def activation(g, x, shape):
    low, high = g.values(2).tolist()
    return g.pick(
        lambda: g.Relu(x),
        lambda: g.Abs(x),
        lambda: g.Neg(x),
        lambda: g.Round(x),
        lambda: g.LeakyRelu(x, alpha=low),
        lambda: g.PRelu(x, g.operand(shape)),
        lambda: g.Clip(x, min=low, max=high) if g.opset < 11 else g.Clip(x, low, high),
        lambda: g.Max(x, low),
    )()


def step(g, x, shape):
    test = g.pick(g.Greater, g.Less)(x, g.pick(0, g.operand(shape)))
    test = g.pick(test, g.Not(test))
    if g.opset < 9 or g.random.random() < 0.2:
        return g.Cast(test, to=onnx.TensorProto.FLOAT)
    return g.pick(
        g.Sign(x),
        g.Where(test, 1, -1),
        g.Where(test, *g.values(2)),
        g.Where(test, g.operand(shape), g.operand(shape)),
    )


def cancellation(g, x, shape):
    """Such a graph has no linear layer, before which the step of an estimator is kept by design."""
    g.sums = [sum_ for sum_ in g.sums if sum_ not in (dense, conv, transposed)]
    kept = g.pick(x, step(g, x, shape))
    term = g.pick(x, g.operand(shape), g.Mul(x, g.values()), g.Add(g.Abs(x), g.values()))
    return g.pick(
        g.Add(g.Sub(kept, term), term),
        g.Sub(g.Add(term, kept), term),
        g.Sub(term, g.Sub(term, kept)),
        g.Add(g.Sub(term, term), kept),
    )


def view(g, x, shape):
    rank = len(shape)
    ones = [axis - g.pick(0, rank) * (g.opset >= 11) for axis in range(1, rank) if shape[axis] == 1]
    if ones and len(ones) < rank - 1 and g.random.random() < 0.6:
        # Before opset 11, ONNX Runtime infers another shape than it computes for unsorted axes.
        axes = g.random.permutation(ones).tolist() if g.opset >= 11 else ones
        return g.with_lists("Squeeze", x, 13, {"axes": axes})
    if rank <= 3 and g.random.random() < 0.5:
        count = g.pick(1, 2)
        axes = g.random.permutation(range(1, rank + count))[:count].tolist()
        axes = [axis - g.pick(0, rank + count) * (g.opset >= 11) for axis in axes]
        return g.with_lists("Unsqueeze", x, 13, {"axes": axes})
    return g.pick(
        g.Transpose(x, perm=[0, *g.random.permutation(range(1, rank)).tolist()]),
        g.Reshape(x, [0, *g.random.permutation(shape[1:]).tolist()[:-1], -1]),
        g.Flatten(x, axis=g.pick(1, 1 - rank) if g.opset >= 11 else 1),
    )


def selection(g, x, shape):
    (axis,) = g.axes(len(shape), 1)
    extent = shape[axis]
    match g.pick("slice", "gather", "pad", "concat", "split", "max"):
        case "slice":
            start, end = g.random.integers(-extent - 1, extent + 2, 2).tolist()
            lists = {"starts": [start], "ends": [end], "axes": [axis]}
            steps = {"steps": [g.pick(1, 2, -1, -2)]} if g.opset >= 10 else {}
            return g.with_lists("Slice", x, 10, lists | steps)
        case "gather":
            indices = g.random.integers(-extent * (g.opset >= 11), extent, 3).tolist()
            return g.Gather(x, indices, axis=axis)
        case "pad":
            pads = (g.random.integers(0, 2, (2, len(shape))) * (np.arange(len(shape)) > 0)).ravel()
            if g.opset < 11:
                return g.Pad(x, pads=pads.tolist(), value=float(g.values()))
            return g.Pad(x, pads.tolist(), g.values())
        case "concat":
            return g.Concat(x, g.pick(step, activation)(g, x, shape), axis=axis)
        case "split":
            first = g.with_lists("Split", x, 13, {"split": [1, extent - 1]}, axis=axis)
            return g.pick(*g.with_outputs(first, 2))
    keeps = int(g.pick(True, len(shape) <= 3))
    return g.with_lists("ReduceMax", x, 18, {"axes": g.axes(len(shape))}, keepdims=keeps)


def broadcasting(g, x, shape):
    op = g.pick("ReduceMax", "ReduceMin")
    other = g.with_lists(op, g.pick(x, g.Neg(x)), 18, {"axes": g.axes(len(shape))})
    pair = [g.pick(x, step(g, x, shape)), other][:: g.pick(1, -1)]
    return g.pick(
        getattr(g, g.pick("Add", "Sub", "Mul", "Div", "Max", "Min"))(*pair),
        g.Where(g.Less(*pair), *pair[:: g.pick(1, -1)]),
        g.Expand(other, g.Shape(x)),
    )


def ranking(g, x, shape):
    (axis,) = g.axes(len(shape), 1)
    places = g.pick(g.ArgMax, g.ArgMin)(x, axis=axis)
    best = g.TopK(x, [2], axis=axis) if g.opset >= 10 else g.TopK(x, k=2, axis=axis)
    return g.Cast(g.pick(places, *g.with_outputs(best, 2)), to=onnx.TensorProto.FLOAT)


def resampling(g, x, shape):
    counts = [1, *g.random.integers(1, 3, len(shape) - 1).tolist()]
    pads = (g.random.integers(0, 3, (2, len(shape))) * (np.arange(len(shape)) > 0)).ravel().tolist()
    scales = np.float32([1, 1, *(g.pick(1, 2, 3, 1.5) for _ in shape[2:])])
    return g.pick(
        g.Tile(x, counts),
        g.with_lists("Pad", x, 11, {"pads": pads}, mode=g.pick("edge", "reflect")),
        g.Resize(x, np.float32([]), scales) if g.opset >= 11 else g.Upsample(x, scales),
        g.DepthToSpace(x, blocksize=2, **{"mode": g.pick("DCR", "CRD")} if g.opset >= 11 else {}),
        g.SpaceToDepth(x, blocksize=2),
    )


ON_CONSTANTS = [arithmetic, arithmetic, activation, step, step, cancellation, view, view, selection]
EXACT = [*ON_CONSTANTS, broadcasting, broadcasting, ranking, resampling, resampling]


def weights(g, *shape):
    """Binary, ternary, nearly binary or any, with the filters on the first axis."""
    alphas = abs(g.values(shape[0], *[1] * (len(shape) - 1), extreme=0.1))
    nudges = 1 + g.random.integers(0, 2, shape) * g.pick(2**-23, 2**-20, 2**-16)
    signs = g.pick(g.signs(*shape), g.random.integers(-1, 2, shape), g.signs(*shape) * nudges)
    with np.errstate(over="ignore"):
        return np.float32(g.pick(signs * alphas, signs * alphas, g.values(*shape, extreme=0.1)))


# Each of these gives a function that adds its node, with `f` applied to its constants.
def dense(g, shape):
    w, bias = weights(g, 3, shape[-1]), g.values(3)
    alpha, beta = abs(g.values(2)).tolist()
    alpha = min(alpha, 2.0**24)  # A larger one would magnify how subnormal products round.
    if len(shape) > 2:
        return lambda x, f: g.MatMul(x, f(w).T)
    return lambda x, f: g.Gemm(x, f(w), f(bias), transB=1, alpha=alpha, beta=beta)


def conv(g, shape):
    if len(shape) not in (3, 4):
        return dense(g, shape)
    groups = g.pick(1, shape[1])
    size = [g.pick(1, extent) for extent in shape[2:]]
    w, bias = weights(g, 2 * groups, shape[1] // groups, *size), g.values(2 * groups)
    pads = g.random.integers(0, 2, 2 * len(size)).tolist()
    return lambda x, f: g.Conv(x, f(w), f(bias), group=groups, pads=pads)


def transposed(g, shape):
    if len(shape) not in (3, 4):
        return dense(g, shape)
    size, strides = g.random.integers(1, 4, (2, len(shape) - 2)).tolist()
    w, bias = weights(g, 2, shape[1], *size).swapaxes(0, 1), g.values(2)
    return lambda x, f: g.ConvTranspose(x, f(w), f(bias), strides=strides)


def reduction(g, shape):
    op, since = g.pick(("ReduceSum", 13), ("ReduceMean", 18))
    axes = g.axes(len(shape))
    return lambda x, f: g.with_lists(op, x, since, {"axes": axes})


def grow(g, y, value, kinds, count=6):
    """Adds nodes that ONNX Runtime takes, and that give neither infinities nor only one value."""
    for _ in range(count):
        z = g.pick(*kinds)(g, y, value.shape)
        try:
            result = g.reference(z)
        except Exception:  # It has no common class.
            continue
        finite = result.size and result.ndim > 1 and np.isfinite(result).all()
        if finite and (result != result.flat[0]).any():
            y, value = z, result
    return y, value


def agrees(g, y, expected, tolerance=0):
    """False if the importer refuses. What it accepts, the builder must take."""
    model = g.model(y)
    try:
        plan = _onnx.load_plan(model.SerializeToString())
    except ValueError:
        return False
    actual = _onnx.build_network(plan).run(g.input)
    assert actual.shape == expected.shape
    errors = abs(actual.astype(np.float64) - expected)
    assert (errors <= tolerance).all(), f"{onnx.printer.to_text(model)}\n{actual}\n{expected}"
    return True


def check_graph(seed):
    g = RandomGraph(seed)
    g.sums = [dense, conv, conv, transposed, reduction]
    y, value = grow(g, g.Identity(g.x), g.input, EXACT)
    if not agrees(g, y, value):
        return False
    make = g.pick(*g.sums)(g, value.shape)
    terms = g.reference(make(g.Abs(y), abs))
    total = make(y, np.asarray)
    is_in_range = max(terms.max(), abs(value).max()) < 1e36
    return not is_in_range or agrees(g, total, g.reference(total), 1e-5 * terms + 1e-36)


@pytest.mark.parametrize("first", range(0, ROUNDS * GRAPHS_PER_ROUND, GRAPHS_PER_ROUND))
def test_nodes_on_the_input(first):
    compared = sum(check_graph(first + i) for i in range(GRAPHS_PER_ROUND))
    assert compared >= 0.8 * GRAPHS_PER_ROUND


def check_constants(seed):
    """The same nodes on a constant, which reaches the output through a product with 1."""
    g = RandomGraph(seed)
    g.sums = []
    y, value = grow(g, g.Identity(g.input), g.input, ON_CONSTANTS)
    g.sample, g.input = (1,), np.ones((4, 1), np.float32)
    return agrees(g, g.MatMul(g.x, g.Reshape(y, [1, -1])), np.tile(value.ravel(), (4, 1)))


@pytest.mark.parametrize("first", range(0, ROUNDS * GRAPHS_PER_ROUND // 2, GRAPHS_PER_ROUND))
def test_nodes_on_constants(first):
    compared = sum(check_constants(first + i) for i in range(GRAPHS_PER_ROUND))
    assert compared >= 0.6 * GRAPHS_PER_ROUND  # PRelu is not folded.


def cropping(g, x, shape):
    start, end = g.pick(0, 1, 2, -1, -2, -700), g.pick(-1, -2, 1, 3, 700, 2**62, 2**62)
    return g.Slice(x, [start], [end], g.axes(len(shape), 1), [g.pick(1, 1, 2, 3, -1)])


def window(g, x, shape):
    size, strides = g.random.integers(1, 4, (2, len(shape) - 2)).tolist()
    pads = [int(g.random.integers(n)) for n in size * 2]
    border = g.pick({"pads": pads}, {"auto_pad": "SAME_LOWER"})
    return g.pick(
        g.MaxPool(x, kernel_shape=size, strides=strides, pads=pads, ceil_mode=g.pick(0, 1)),
        g.Conv(g.Sign(x), g.signs(4, shape[1], *size), strides=strides, **border),
        g.ConvTranspose(g.Sign(x), g.signs(shape[1], 4, *size), strides=strides, pads=pads),
    )


def reshaping(g, x, shape):
    order = [0, *g.random.permutation(range(1, len(shape))).tolist()]
    return g.pick(
        g.Transpose(x, perm=order),
        g.Reshape(x, [0, 0, -1]),
        g.Reshape(g.Transpose(x, perm=order), g.Shape(x)),
        g.Concat(x, g.Sign(x), axis=g.axes(len(shape), 1)[0]),
    )


def check_free_sizes(seed):
    """How many sizes were compared. A network may refuse a size, but not give other values."""
    g = RandomGraph(seed)
    g.opset, g.batch, g.sample = 18, "N", (4, "H", "W")[: g.pick(2, 3, 3)]
    g.input = np.float32(g.numbers(2, *(4, 6, 8)[: len(g.sample)]))
    kinds = [broadcasting, ranking, resampling, cropping, window, window, reshaping]
    y, _ = grow(g, g.Identity(g.x), g.input, kinds, 3)
    try:
        network, compared = g.load(y), 0
    except ValueError:
        return 0
    for size in (6, 8), (1, 1), (2, 5), (7, 1), (11, 12), (750, 3), (4, 750):
        g.input = np.float32(g.numbers(2, 4, *size[: len(g.sample) - 1]))
        try:
            actual, expected = network.run(g.input), g.reference(y)
        except Exception:  # ONNX Runtime's have no common class.
            continue
        if np.isfinite(expected).all():
            story = f"{size} {onnx.printer.to_text(g.model(y))}"
            np.testing.assert_array_equal(actual, expected, story, strict=True)
            compared += 1
    return compared


@pytest.mark.parametrize("first", range(0, ROUNDS * GRAPHS_PER_ROUND // 8, GRAPHS_PER_ROUND))
def test_free_sizes(first):
    assert sum(check_free_sizes(first + i) for i in range(GRAPHS_PER_ROUND)) > 2 * GRAPHS_PER_ROUND
