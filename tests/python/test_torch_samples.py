"""The sample inputs with which PyTorch tests its own window operators."""

from importlib import import_module

import pytest

import sylvite

torch = pytest.importorskip("torch")
pytest.importorskip("expecttest")  # PyTorch's samples import it.
F = torch.nn.functional

CODES = [torch.uint8, torch.int8, torch.int16]


@pytest.fixture(scope="module")
def samples():
    """The import would otherwise freeze PyTorch's flags for all later tests."""
    with getattr(torch.backends, "__allow_nonbracketed_mutation")():
        table = import_module("torch.testing._internal.common_methods_invocations").op_db

    def samples_of(name, dtype):
        (info,) = (op for op in table if op.name == f"nn.functional.{name}")
        found = list(info.sample_inputs("cpu", dtype, set_seed=True))
        assert found
        return found

    return samples_of


@pytest.mark.parametrize(
    "name", ["bool", "float16", "bfloat16", "float32", "float64", "complex64", "complex128"]
)
def test_unfold_and_fold(samples, name):
    """PyTorch has no samples for fold, so it takes the results of unfold."""
    dtype = getattr(torch, name)
    for sample in samples("unfold", dtype):
        x, window = sample.input, sample.args
        columns = sylvite.unfold(x, *window)
        assert torch.equal(columns, F.unfold(x, *window))
        if dtype == torch.bool:
            with pytest.raises(TypeError, match="columns has type bool"):
                sylvite.fold(columns, x.shape[2:], *window)
            continue
        sums = F.fold(columns.to(torch.promote_types(dtype, torch.float32)), x.shape[2:], *window)
        torch.testing.assert_close(sylvite.fold(columns, x.shape[2:], *window), sums.to(dtype))


@pytest.mark.parametrize("dtype", CODES, ids=str)
def test_max_pool(samples, dtype):
    """Half of the samples also ask for the places of the maxima, which sylvite does not give."""
    for sample in samples("max_pool2d", dtype):
        options = {k: v for k, v in sample.kwargs.items() if k != "return_indices"}
        actual = sylvite.max_pool2d(sample.input, **options, layout="NCHW")
        assert torch.equal(actual, F.max_pool2d(sample.input, **options))


@pytest.mark.parametrize("dtype", CODES, ids=str)
def test_average_pool(samples, dtype):
    for sample in samples("avg_pool2d", dtype):
        actual = sylvite.avg_pool2d(sample.input, *sample.args, layout="NCHW")
        exact = F.avg_pool2d(sample.input.double(), *sample.args).round()
        assert torch.equal(
            actual, exact.clamp(torch.iinfo(dtype).min, torch.iinfo(dtype).max).to(dtype)
        )
