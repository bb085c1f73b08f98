"""PyTorch's tensors as arguments and results."""

import tracemalloc

import numpy as np
import pytest

import sylvite
from support import assert_same

torch = pytest.importorskip("torch")
FakeTensorMode = pytest.importorskip("torch._subclasses").FakeTensorMode
FlopCounterMode = pytest.importorskip("torch.utils.flop_counter").FlopCounterMode
make_fx = pytest.importorskip("torch.fx.experimental.proxy_tensor").make_fx

X = torch.randn(6, 70, generator=torch.Generator().manual_seed(4))
WORDS = sylvite.pack_bits(X.numpy())


@pytest.mark.parametrize(
    "form",
    [
        torch.Tensor.bfloat16,
        torch.Tensor.half,
        torch.Tensor.double,
        torch.nn.Parameter,
        lambda x: x > 0,
        lambda x: x.T.contiguous().T,
        lambda x: torch.cat([x, x], 1)[:, 70:],
        lambda x: x.clone().requires_grad_() * 2,
        lambda x: torch.complex(x, -x).conj().imag,  # Its storage holds -x.
    ],
)
def test_a_tensor_gives_a_tensor(form):
    result = sylvite.pack_bits(form(X))
    assert type(result) is torch.Tensor
    assert_same(result.numpy(), WORDS)


def test_empty_tensors():
    assert sylvite.pack_bits(torch.zeros(0, 40)).shape == (0, 2)


def test_a_tensor_is_not_copied_and_stays_resizable():
    x = torch.ones(1024, 1024)
    tracemalloc.start()
    sylvite.pack_bits(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 8
    assert x.resize_(2048, 1024).shape == (2048, 1024)


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_kinds_may_be_mixed(mode):
    with mode():
        out = torch.zeros(6, 6).T
        scale = torch.full([6], 0.5, dtype=torch.bfloat16)
        assert sylvite.binary_gemm(WORDS, WORDS.T, 70, row_scale=scale, out=out) is out
        assert torch.equal(out, X.sign() @ X.sign().T / 2)


def test_a_float_result_does_not_silently_drop_a_gradient():
    bias = torch.nn.Parameter(torch.ones(6))
    with pytest.raises(ValueError, match=r"bias requires grad .* torch\.no_grad"):
        sylvite.binary_gemm(WORDS, WORDS.T, 70, bias=bias)
    with torch.no_grad():
        assert sylvite.binary_gemm(WORDS, WORDS.T, 70, bias=bias)[0, 0] == 71


@pytest.mark.filterwarnings("ignore:.*jit.script")
def test_a_float_result_does_not_silently_drop_a_tangent():
    forward_ad, ones = torch.autograd.forward_ad, torch.ones(6)
    with forward_ad.dual_level():
        assert sylvite.binary_gemm(WORDS, WORDS.T, 70, bias=ones)[0, 0] == 71
        with pytest.raises(ValueError, match="bias requires grad"):
            sylvite.binary_gemm(WORDS, WORDS.T, 70, bias=forward_ad.make_dual(ones, ones))


def test_autograd_notices_a_write():
    out = torch.zeros(6, 6)
    loss = (torch.ones(6, 6, requires_grad=True) * out).sum()
    sylvite.binary_gemm(WORDS, WORDS.T, 70, accumulate=True, out=out)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: X.to("meta"), "is on the device meta"),
        (lambda: X.to_sparse(), "is a sparse"),
        (lambda: X.to(torch.float8_e5m2), "has the DLPack type 12 of 8 bits"),
        (lambda: torch.quantize_per_tensor(X, 0.1, 9, torch.quint8), "has type torch.quint8"),
        (lambda: torch.masked.masked_tensor(X, X > 0), "is a MaskedTensor"),
    ],
)
def test_refuses_what_it_cannot_read(make, message):
    with pytest.raises(TypeError, match="^pack_bits: x " + message):
        sylvite.pack_bits(make())


@pytest.mark.parametrize(
    ("out", "message"),
    [
        (torch.zeros(6, 6, requires_grad=True), "requires grad"),
        (torch.zeros(6, 6, dtype=torch.complex64).conj().imag, "is a conjugated or negated view"),
        (torch.zeros(6, 1).expand(6, 6), ".*must not overlap"),
    ],
)
def test_refuses_what_it_cannot_write(out, message):
    with pytest.raises(ValueError, match="^binary_gemm: out " + message):
        sylvite.binary_gemm(WORDS, WORDS.T, 70, accumulate=True, out=out)


@pytest.mark.parametrize("kind", [torch.Tensor, type("Subclass", (torch.Tensor,), {})])
def test_only_a_call_that_writes_changes_the_version(kind):
    out = torch.zeros(6, 3, dtype=torch.int32).as_subclass(kind)
    for x, error in [(X[:5], "has shape"), (X.numpy().astype("F"), "complex"), (out, "has shape")]:
        with pytest.raises((TypeError, ValueError), match=error):
            sylvite.pack_bits(x, out=out)
    with pytest.raises(ValueError, match="overlap"):
        sylvite.permute(out, (0, 1), out=out)
    assert out._version == 0
    sylvite.pack_bits(X, out=out)
    assert out._version == 1


BUILDER = sylvite.NetworkBuilder((70,))
NETWORK = BUILDER.build(BUILDER.affine(BUILDER.input(), 2))
FUNCTIONS = {
    "input": lambda x: sylvite.unfold(x[None], 2) + 1,
    "out": lambda x: sylvite.permute(np.ones((6, 70), "f"), (0, 1), out=x.clone()),
    "list": lambda x: torch.from_numpy(sylvite.permute([x[0], x[1]], (1, 0))),
    "network": lambda x: NETWORK.run(x),
}


class Module(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def with_fake_tensors(function):
    with FakeTensorMode(allow_non_fake_inputs=True):
        function(X)


TRANSFORMS = {
    "make_fx": lambda f: make_fx(Module(f))(X),
    "make_fx_before_dispatch": lambda f: make_fx(Module(f), pre_dispatch=True)(X),
    "make_fx_symbolic": lambda f: make_fx(Module(f), tracing_mode="symbolic")(X),
    "jit": lambda f: torch.jit.trace(Module(f), X),
    "export": lambda f: torch.export.export(Module(f), (X,)).module(),
    "vmap": lambda f: torch.func.vmap(f)(X[None]),
    "functionalize": lambda f: torch.func.functionalize(f)(X),
    "grad": lambda f: torch.func.grad(lambda x: f(x).sum())(X),
    "fake": with_fake_tensors,
}


@pytest.mark.filterwarnings("ignore:.*jit.trace")
@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_a_transform_that_would_miss_the_call_is_refused(transform, function):
    with pytest.raises(TypeError, match="cannot see into sylvite"):
        TRANSFORMS[transform](FUNCTIONS[function])


def test_symbolic_tracing_is_refused():
    with pytest.raises(TypeError, match="cannot see into sylvite"):
        torch.fx.symbolic_trace(Module(FUNCTIONS["input"]))


@pytest.mark.filterwarnings("ignore:.*jit.trace")
@pytest.mark.parametrize("transform", ["make_fx", "make_fx_before_dispatch", "jit", "export"])
def test_a_registered_function_is_traced(transform):
    @torch.library.custom_op(f"test::{transform}", mutates_args=())
    def transpose(x: torch.Tensor) -> torch.Tensor:
        return sylvite.permute(x, (1, 0))

    transpose.register_fake(lambda x: x.new_empty(x.shape[::-1]))
    assert torch.equal(TRANSFORMS[transform](transpose)(-X), -X.T)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_compile_calls_sylvite_each_time(function):
    compiled = torch.compile(function, backend="aot_eager")
    for x in (X, X + 1):
        assert torch.equal(compiled(x), function(x))


@pytest.mark.parametrize(
    "mode", [lambda: torch.device("cpu"), lambda: FlopCounterMode(display=False)]
)
def test_a_mode_that_makes_no_program_is_no_obstacle(mode):
    with mode():
        words = sylvite.pack_bits(X)
    assert_same(words.numpy(), WORDS)
