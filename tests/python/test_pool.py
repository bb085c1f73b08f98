import itertools
import re
from fractions import Fraction

import numpy as np
import pytest

import sylvite
from support import ROOT, assert_same, every_layout

both_types = pytest.mark.parametrize("dtype", [np.uint8, np.int8])
both_pools = pytest.mark.parametrize("pool", [sylvite.avg_pool2d, sylvite.max_pool2d])

# kernel size, stride, padding, ceil mode
GEOMETRIES = [
    (2, None, 0, False),
    (2, 2, 1, True),
    (3, 2, 1, False),
    (3, 2, 1, True),
    (3, 1, 1, False),
    ((2, 5), (1, 3), (0, 2), True),
    (6, 1, 3, False),
    ((12, 14), None, 0, False),
    ([3], (), (1,), False),
    ((2, 3), [], [1], True),
    ((3,), [2], 0, False),
]


def codes(dtype, *shape):
    return np.random.default_rng(2).integers(0, 256, shape, np.uint8).view(dtype)


def nchw(x):
    return x.transpose(0, 3, 1, 2)


def distance(a, b):
    assert a.shape == b.shape
    return np.abs(a.astype(int) - b.astype(int))


@both_types
def test_requantizes_the_exact_quotient(dtype):
    x = codes(dtype, 1, 2, 3, 500)
    scale, out_scale = np.float32(0.03), np.float32(0.02)
    options = {"scale": scale, "zero_point": 9, "out_scale": out_scale, "out_zero_point": 20}
    ratio = Fraction(float(scale)) / Fraction(float(out_scale))
    centred = x.astype(int).reshape(6, -1) - 9
    for pool, totals, divisor in [
        (sylvite.avg_pool2d, centred.sum(0), 6),
        (sylvite.max_pool2d, centred.max(0), 1),
    ]:
        expected = [20 + round(int(total) * ratio / divisor) for total in totals]
        result = pool(x, None, layout="NHWC", clamp=(5, 120), **options)
        assert_same(result, np.clip(expected, 5, 120).astype(dtype).reshape(1, 1, 1, -1))


@both_pools
@every_layout
def test_takes_any_strides_in_both_layouts(pool, lay_out):
    x = codes(np.int8, 2, 9, 11, 19)
    expected = pool(x, 3, 2, (1, 0, 2, 1), layout="NHWC")
    assert expected.shape == (2, 5, 5, 19)
    for layout, arrange in [("NHWC", np.asarray), ("NCHW", nchw)]:
        out = lay_out(np.zeros(arrange(expected).shape, np.int8))
        assert pool(lay_out(arrange(x)), 3, 2, (1, 0, 2, 1), layout=layout, out=out) is out
        assert_same(out, arrange(expected))
        assert_same(pool(arrange(x)[1], 3, 2, (1, 0, 2, 1), layout=layout), arrange(expected)[1])


@both_pools
def test_an_empty_batch_gives_an_empty_result(pool):
    assert pool(codes(np.uint8, 0, 4, 6, 3), 2, layout="NHWC").shape == (0, 2, 3, 3)


@both_types
@pytest.mark.parametrize("geometry", GEOMETRIES, ids=str)
def test_equals_pytorch_in_float64(dtype, geometry):
    torch = pytest.importorskip("torch")
    functional = torch.nn.functional
    x = torch.from_numpy(codes(dtype, 2, 21, 12, 14))
    kernel, stride, padding, ceil_mode = geometry

    result = sylvite.max_pool2d(x, *geometry, layout="NCHW")
    expected = functional.max_pool2d(x.double(), kernel, stride, padding, ceil_mode=ceil_mode)
    assert torch.equal(result, expected.to(x.dtype))
    for count_include_pad in [False, True]:
        result = sylvite.avg_pool2d(x, *geometry, count_include_pad, layout="NCHW", zero_point=77)
        expected = functional.avg_pool2d(x.double() - 77, *geometry, count_include_pad).round() + 77
        assert torch.equal(result, expected.to(x.dtype))


@both_types
@pytest.mark.filterwarnings("ignore:.*quantize.*")
@pytest.mark.parametrize("geometry", GEOMETRIES, ids=str)
def test_differs_from_quantized_pytorch_only_at_ties(dtype, geometry):
    torch = pytest.importorskip("torch")
    average = torch.nn.functional.avg_pool2d
    x = codes(dtype, 2, 21, 12, 14)
    quantized = torch._make_per_tensor_quantized_tensor(torch.from_numpy(x), 0.5, 77)
    formats = [torch.contiguous_format, torch.channels_last]
    for counted, memory_format in itertools.product([False, True], formats):
        ours = sylvite.avg_pool2d(x, *geometry, counted, layout="NCHW", scale=0.5, zero_point=77)
        theirs = average(quantized.contiguous(memory_format=memory_format), *geometry, counted)
        is_tie = average(torch.from_numpy(x).double() - 77, *geometry, counted).numpy() % 1 == 0.5
        assert (distance(ours, theirs.int_repr().numpy()) <= is_tie).all()


def litert_pool(operator, x, out_shape, kernel, stride, padding):
    """Runs a model of one layer on LiteRT's own kernels, without the XNNPACK delegate."""
    litert = pytest.importorskip("ai_edge_litert.interpreter")
    schema = pytest.importorskip("ai_edge_litert.schema_py_generated")
    flatbuffers = pytest.importorskip("flatbuffers")

    def make(kind, **fields):
        record = getattr(schema, kind + "T")()
        vars(record).update(fields)
        return record

    quantization = make("QuantizationParameters", scale=[0.5], zeroPoint=[77])
    kind = getattr(schema.TensorType, x.dtype.name.upper())
    window = make("Pool2DOptions", padding=getattr(schema.Padding, padding))
    window.filterHeight, window.filterWidth = kernel
    window.strideH, window.strideW = stride
    layer = make("Operator", inputs=[0], outputs=[1], builtinOptions=window)
    layer.builtinOptionsType = schema.BuiltinOptions.Pool2DOptions
    tensors = [
        make("Tensor", shape=shape, type=kind, quantization=quantization)
        for shape in (x.shape, out_shape)
    ]
    code = getattr(schema.BuiltinOperator, operator)
    model = make(
        "Model",
        version=3,
        buffers=[make("Buffer")],
        operatorCodes=[make("OperatorCode", builtinCode=code, deprecatedBuiltinCode=code)],
        subgraphs=[make("SubGraph", tensors=tensors, inputs=[0], outputs=[1], operators=[layer])],
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    interpreter = litert.Interpreter(
        model_content=bytes(builder.Output()),
        experimental_op_resolver_type=litert.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    )
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, x)
    interpreter.invoke()
    return interpreter.get_tensor(1)


@both_types
@pytest.mark.parametrize("mode", ["VALID", "SAME"])
@pytest.mark.parametrize("stride", [(1, 1), (2, 2), (3, 2)], ids=str)
@pytest.mark.parametrize("kernel", [(2, 2), (3, 3), (2, 5), (8, 8), (12, 14)], ids=str)
def test_tflite_rounding_equals_litert(dtype, mode, stride, kernel):
    x = codes(dtype, 2, 12, 14, 21)
    total = np.zeros(2, int)
    if mode == "SAME":
        size = np.array(x.shape[1:3])
        total = np.maximum((np.ceil(size / stride).astype(int) - 1) * stride + kernel - size, 0)
    geometry = kernel, stride, (*(total // 2), *(total - total // 2))
    options = {"layout": "NHWC", "scale": 0.5, "zero_point": 77}

    ours = sylvite.avg_pool2d(x, *geometry, count_include_pad=False, rounding="tflite", **options)
    assert_same(ours, litert_pool("AVERAGE_POOL_2D", x, ours.shape, kernel, stride, mode))
    ours = sylvite.max_pool2d(x, *geometry, **options)
    assert_same(ours, litert_pool("MAX_POOL_2D", x, ours.shape, kernel, stride, mode))


def test_the_other_pools_take_pytorchs_short_sizes_too():
    words = codes(np.uint32, 1, 6, 6, 4)
    assert_same(sylvite.max_pool_bits(words, [3], (), (1,)), sylvite.max_pool_bits(words, 3, 3, 1))
    builder = sylvite.NetworkBuilder((1, 7, 7))
    for pool in builder.max_pool, builder.avg_pool:
        assert builder.shape(pool(builder.input(), [3], (), (1,))) == (3, 3, 1)


def by_litert(x, kernel, zero_point):
    shape = sylvite.avg_pool2d(x, kernel, layout="NHWC").shape
    return litert_pool("AVERAGE_POOL_2D", x, shape, kernel, kernel, "VALID")


def quantized_tensor(x, zero_point):
    """NCHW in shape, and channels last in memory."""
    torch = pytest.importorskip("torch")
    tensor = torch._make_per_tensor_quantized_tensor(torch.from_numpy(x), 0.0213, zero_point)
    return tensor.permute(0, 3, 1, 2)


def by_pytorch(x, kernel, zero_point, arrange=lambda tensor: tensor):
    average = pytest.importorskip("torch").nn.functional.avg_pool2d
    pooled = average(arrange(quantized_tensor(x, zero_point)), kernel)
    return pooled.int_repr().permute(0, 2, 3, 1).numpy()


def by_pytorch_nchw(x, kernel, zero_point):
    return by_pytorch(x, kernel, zero_point, lambda tensor: tensor.contiguous())


def by_onnx_runtime(x, kernel, zero_point, scale=0.0213, **window):
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    make, domain = onnx.helper, "com.microsoft"
    window = {"kernel_shape": kernel, "strides": kernel, "channels_last": 1} | window
    node = make.make_node("QLinearAveragePool", [*"xszsz"], ["y"], domain=domain, **window)
    ends = ([make.make_tensor_value_info(name, onnx.TensorProto.UINT8, None)] for name in "xy")
    constants = map(onnx.numpy_helper.from_array, [np.float32(scale), np.uint8(zero_point)], "sz")
    model = make.make_model(
        make.make_graph([node], "pool", *ends, list(constants)),
        ir_version=8,
        opset_imports=[make.make_opsetid("", 17), make.make_opsetid(domain, 1)],
    )
    return runtime.InferenceSession(model.SerializeToString()).run(None, {"x": x})[0]


@pytest.mark.filterwarnings("ignore:.*quantize.*")
@pytest.mark.parametrize(
    ("row", "framework"),
    [
        ("LiteRT", by_litert),
        ("PyTorch .* channels last", by_pytorch),
        ("PyTorch .* NCHW", by_pytorch_nchw),
        ("ONNX Runtime", by_onnx_runtime),
    ],
)
def test_the_manuals_shares_of_outputs_that_differ(row, framework):
    page = (ROOT / "docs/pooling.md").read_text()
    shares = re.search(rf"(?m)^\| {row}.*" + r"\| ([\d.]+)%? " * 4 + r"\|$", page).groups()
    for size, share in zip([2, 3, 6, 14], shares, strict=True):
        x = codes(np.uint8, 1, 20 * size, 20 * size, 64)
        ours = sylvite.avg_pool2d(x, size, layout="NHWC", scale=0.0213, zero_point=121)
        differences = distance(ours, framework(x, (size, size), 121))
        assert differences.max() <= 1
        assert 100 * differences.mean() == pytest.approx(float(share), rel=0.15, abs=0.1)


@pytest.mark.parametrize(("zero_point", "ours"), [(0, [0, 2, 2]), (1, [1, 1, 3])])
def test_the_manuals_ties(zero_point, ours):
    x = np.uint8([0, 1, 1, 2, 2, 3]).reshape(1, 1, 6, 1)
    pooled = sylvite.avg_pool2d(x, (1, 2), layout="NHWC", zero_point=zero_point)
    assert pooled.ravel().tolist() == ours
    assert by_onnx_runtime(x, (1, 2), zero_point, scale=1).ravel().tolist() == [0, 2, 2]
    assert by_litert(x, (1, 2), zero_point).ravel().tolist() == [1, 2, 3]


def test_the_manuals_overhang():
    x = np.full((1, 1, 4, 1), 6, np.uint8)
    ours = sylvite.avg_pool2d(x, (1, 3), 2, (0, 1), ceil_mode=True, layout="NHWC")
    window = {"strides": [2, 2], "pads": [0, 1, 0, 1], "ceil_mode": 1, "count_include_pad": 1}
    assert ours.ravel().tolist() == [4, 6, 3]
    assert by_onnx_runtime(x, (1, 3), 0, scale=1, **window).ravel().tolist() == [4, 6, 2]


@pytest.mark.filterwarnings("ignore:.*quantize.*")
def test_the_manuals_way_to_pass_a_quantized_tensor():
    torch = pytest.importorskip("torch")
    x = quantized_tensor(codes(np.uint8, 2, 7, 8, 5), 121)
    assert x.is_contiguous(memory_format=torch.channels_last)
    options = {"layout": "NHWC", "scale": x.q_scale(), "zero_point": x.q_zero_point()}
    ours = sylvite.avg_pool2d(x.int_repr().permute(0, 2, 3, 1), 3, 2, 1, **options)
    theirs = torch.nn.functional.avg_pool2d(x, 3, 2, 1)
    assert torch.equal(ours.permute(0, 3, 1, 2), theirs.int_repr())


@both_pools
@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"padding": 2}, ValueError, r"padding is \[2, 2, 2, 2\] but must be smaller"),
        ({"kernel_size": 5}, ValueError, r"kernel size is \[5, 5\] but must fit"),
        ({"kernel_size": ()}, ValueError, r"kernel_size is \(\) but must be an int or"),
        ({"padding": []}, ValueError, r"padding is \[\] but must be an int,"),
        ({"scale": 0}, ValueError, "scale is 0 but must be a positive"),
        ({"scale": -1.0}, ValueError, "scale is -1 but"),
        ({"out_scale": float("nan")}, ValueError, "out_scale is nan but"),
        ({"out_scale": 1e300}, ValueError, "out_scale is inf but"),
        ({"zero_point": 128}, ValueError, "zero_point is 128 but must be from -128 to 127"),
        ({"zero_point": 1.5}, TypeError, "zero_point"),
        ({"clamp": (3, 2)}, ValueError, r"clamp is \[3, 2\]"),
        ({"clamp": 6}, ValueError, r"clamp is 6 but must be \(lowest, highest\)"),
        ({"layout": "HWCN"}, ValueError, "layout is 'HWCN' but must be 'NHWC' or 'NCHW'"),
        ({"x": np.zeros((1, 4, 4, 3), np.float32)}, TypeError, "x has type float32 but must be"),
        ({"x": np.zeros((4, 4), np.int8)}, ValueError, "must have rank 4"),
    ],
)
def test_refuses_bad_input_and_writes_nothing(pool, change, error, message):
    out = np.full((1, 2, 2, 3), 99, np.int8)
    arguments = {"x": codes(np.int8, 1, 4, 4, 3), "kernel_size": 2, "layout": "NHWC"} | change
    with pytest.raises(error, match=f"^{pool.__name__}: .*{message}"):
        pool(**arguments, out=out)
    assert (out == 99).all()


@both_pools
def test_needs_a_layout(pool):
    with pytest.raises(TypeError, match="layout"):
        pool(codes(np.uint8, 1, 4, 4, 4), 2)


def test_refuses_an_unknown_rounding():
    with pytest.raises(ValueError, match="rounding is 'up' but must be 'nearest_even' or 'tflite'"):
        sylvite.avg_pool2d(codes(np.uint8, 1, 4, 4, 4), 2, layout="NHWC", rounding="up")


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
@pytest.mark.parametrize("dtype", [np.uint8, np.int16])
def test_the_global_average_of_a_4k_frame(layout, dtype):
    shape, axes = ((2160, 3840, 2), (0, 1)) if layout == "NHWC" else ((2, 2160, 3840), (1, 2))
    x = np.random.default_rng(0).integers(100, np.iinfo(dtype).max, shape, dtype)
    means = [round(Fraction(int(total), 2160 * 3840)) for total in x.sum(axes, np.int64)]
    assert sylvite.avg_pool2d(x, None, layout=layout).ravel().tolist() == means
