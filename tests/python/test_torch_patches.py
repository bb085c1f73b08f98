"""sylvite.torch.unfold and fold: values, gradients and tracing."""

from importlib import import_module

import pytest

torch = pytest.importorskip("torch")
ours = import_module("sylvite.torch")
F = torch.nn.functional

pytestmark = pytest.mark.filterwarnings("ignore")  # PyTorch's own, of deprecation and speed.

CALLS = [
    ((2, 2, 4, 5), (4, 5), {"kernel_size": (2, 3), "padding": (1, 0, 0, 1), "stride": (1, 2)}),
    ((4, 5, 2), (4, 5), {"kernel_size": 2, "dilation": 2, "layout": "NHWC"}),
    ((1, 2, 3, 3, 4), (3, 3, 4), {"kernel_size": (2, 2, 3), "padding": (1, 0, 0)}),
    ((3, 2, 4, 2), (3, 2, 4), {"kernel_size": (2, 1, 2), "stride": 2, "layout": "NHWC"}),
]


def randn(*shape, dtype=torch.float64):
    generator = torch.Generator().manual_seed(22)
    return torch.randn(*shape, dtype=dtype, generator=generator).requires_grad_()


@pytest.mark.parametrize(("shape", "size", "window"), CALLS)
@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_gradcheck(shape, size, window, dtype):
    x = randn(*shape, dtype=dtype)
    columns = ours.unfold(x, **window).detach().requires_grad_()
    for function, argument in [
        (lambda v: ours.unfold(v, **window), x),
        (lambda v: ours.fold(v, size, **window), columns),
    ]:
        assert torch.autograd.gradcheck(function, argument, check_forward_ad=True, fast_mode=True)
        assert torch.autograd.gradgradcheck(function, argument, fast_mode=True)


@pytest.mark.parametrize(("size", "layout"), [([4, 4], "NCHW"), ([4, 4, 4], "NHWC")])
def test_opcheck(size, layout):
    axes = len(size)
    settings = size, [2] * axes, [1] * axes, [1] * axes + [0] * axes, [2] * axes, layout
    x = randn(2, 4, *size)
    columns = torch.ops.sylvite.unfold(x, *settings).detach().requires_grad_()
    for name, tensor in [("unfold", x), ("fold", columns)]:
        results = torch.library.opcheck(getattr(torch.ops.sylvite, name), (tensor, *settings))
        assert set(results.values()) == {"SUCCESS"}


def round_trip(library, x):
    return library.fold(library.unfold(x, 3, 1, 1, 2).sin(), x.shape[2:], 3, 1, 1, 2)


def test_one_compiled_graph_takes_every_size_and_matches_pytorch():
    torch.compiler.reset()
    compiled = torch.compile(
        lambda x: round_trip(ours, x), fullgraph=True, dynamic=True, backend="aot_eager"
    )
    for stance, shape in [("default", (2, 3, 7, 8)), ("fail_on_recompile", (4, 5, 11, 6))]:
        x = randn(*shape)
        with torch.compiler.set_stance(stance):
            actual, expected = compiled(x), round_trip(F, x)
        torch.testing.assert_close(actual, expected)
        gradients = [torch.autograd.grad(y.square().sum(), x) for y in (actual, expected)]
        torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_gradients_keep_a_type_of_16_bits(dtype):
    x = torch.tensor([[[1, 2, 3]]], dtype=dtype, requires_grad=True)
    folded = ours.fold(ours.unfold(x, (1, 2)), (1, 3), (1, 2))
    folded.sum().backward()
    assert (folded.dtype, folded.tolist(), x.grad.tolist()) == (dtype, [[[1, 4, 3]]], [[[1, 2, 1]]])


def test_refuses_bad_arguments():
    x = torch.ones(1, 2, 4, 4)
    for error, message, call in [
        (ValueError, "stride is 0", lambda: ours.unfold(x, 2, stride=0)),
        (ValueError, r"padding is \(1, 1\).* 3 or 6", lambda: ours.unfold(x, (1, 1, 1), 1, (1, 1))),
        (TypeError, "kernel_size is 2.5", lambda: ours.unfold(x, 2.5)),
        (ValueError, "layout is 'HWC'", lambda: ours.unfold(x, 2, layout="HWC")),
        (ValueError, r"x has shape \[4, 4\]", lambda: ours.unfold(x[0, 0], 2)),
        (ValueError, "the kernel spans", lambda: ours.unfold(x, 5)),
        (ValueError, "columns has shape", lambda: ours.fold(x[0], 4, 2)),
        (TypeError, "columns has type torch.int64", lambda: ours.fold(x[0].long(), 3, 2)),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_shapes_are_checked_without_data():
    x = torch.empty(2, 2, 4, 5, device="meta")
    with pytest.raises(ValueError, match=r"kernel_size is \[9, 9\]"):
        ours.unfold(x, 9)
    with pytest.raises(ValueError, match=r"columns has shape \[1, 7, 5\]"):
        ours.fold(torch.empty(1, 7, 5, device="meta"), 4, 2)
    with pytest.raises(TypeError, match="kernel_size is True"):
        ours.unfold(x, True)
