"""PyTorch's tensors as arguments and results."""

import tracemalloc

import pytest

import sylvite
from support import assert_same

torch = pytest.importorskip("torch")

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
