"""PyTorch's transforms of a quaternion layer, or of the bare operators, against the real layer."""

from functools import partial
from importlib import import_module

import pytest

torch = pytest.importorskip("torch")
layers = import_module("sylvite.torch")
make_fx = import_module("torch.fx.experimental.proxy_tensor").make_fx
F, func, forward_ad = torch.nn.functional, torch.func, torch.autograd.forward_ad

pytestmark = pytest.mark.filterwarnings("ignore")  # PyTorch's own, of deprecation and speed.
GEOMETRY = 2, (1, 0)  # The stride and the padding.


def expanded(transpose, x, weight, bias):
    r, i, j, k = weight.permute(4, 2, 3, 0, 1)
    matrix = [[r, -i, -j, -k], [i, r, -k, j], [j, k, r, -i], [k, -j, i, r]]
    real = torch.cat([torch.cat(row, 1 - transpose) for row in matrix], int(transpose))
    return (F.conv_transpose2d if transpose else F.conv2d)(x, real, bias, *GEOMETRY)


def layer_of(transpose):
    kind = layers.QuaternionConvTranspose2d if transpose else layers.QuaternionConv2d
    return kind(4, 4, (3, 2), *GEOMETRY)


def bare(transpose, x, weight, bias):
    ops, layer = torch.ops.sylvite, ([2, 2], [1, 0, 1, 0], transpose, "left", "double")
    x = ops.to_quaternions(x)
    if transpose:
        y = ops.quaternion_x(x, weight, [2 * x.shape[1] - 1, 2 * x.shape[2]], *layer)
    else:
        y = ops.quaternion_y(x, weight, *layer)
    return ops.to_blocks(y) + bias[:, None, None]


def smooth(convolve):
    """A number whose derivatives, of any order and in any argument, are not zero."""
    return lambda x, weight, bias: convolve(x * x, weight.sin(), bias).sin().sum()


def jvp(f):
    return lambda *values: func.jvp(f, values, tuple(v.detach().cos() for v in values))[1]


def jvp_along_its_arguments(f):
    return lambda *values: func.jvp(f, values, tuple(v.cos() for v in values))[1]


def jvp_in(index):
    def transform(f):
        return lambda *v: jvp(lambda one: f(*v[:index], one, *v[index + 1 :]))(v[index])

    return transform


def dual(f):
    def tangent(*values):
        with forward_ad.dual_level():
            y = f(*(forward_ad.make_dual(v, v.detach().cos()) for v in values))
            return forward_ad.unpack_dual(y).tangent

    return tangent


def total(gradients):
    return sum(gradient.sin().sum() for gradient in gradients)


def grad(f):
    return lambda *values: total(func.grad(f, (0, 1, 2))(*values))


def without_grad(f):
    return lambda x, weight, bias: torch.no_grad()(f)(x, weight, bias) * x.sum()


def vjp(f):
    return lambda *values: total(func.vjp(f, *values)[1](values[2][0]))


def backward(f):
    def gradients(*values):
        values = [v if v.requires_grad else v.clone().requires_grad_() for v in values]
        return total(torch.autograd.grad(f(*values), values, create_graph=True))

    return gradients


def linearize(f):
    def twice(*values):
        linear = func.linearize(f, *values)[1]
        return linear(*values) + linear(*(v.cos() for v in values))

    return twice


def checkpoint(f):
    return lambda *values: torch.utils.checkpoint.checkpoint(f, *values, use_reentrant=False)


def vmap(*axes):
    def transform(f):
        def mapped(*values):
            pairs = zip(values, axes, strict=True)
            batches = [v if axis is None else torch.stack([v, v.cos()], axis) for v, axis in pairs]
            return total(func.vmap(f, axes)(*batches))

        return mapped

    return transform


def arguments(seed):
    generator = torch.Generator().manual_seed(seed)
    shapes = [(1, 4, 3, 2), (3, 2, 1, 1, 4), (4,)]
    return tuple(torch.randn(shape, generator=generator) / 2 for shape in shapes)


class Module(torch.nn.Module):
    def __init__(self, f):
        super().__init__()
        self.f = f

    def forward(self, x, weight, bias):
        return self.f(x, weight, bias)


# The tracers see other values than the test's.
def fx(f):
    return make_fx(f)(*arguments(1))


def symbolic_fx(f):
    return make_fx(f, tracing_mode="symbolic")(*arguments(1))


def export(f):
    return torch.export.export(Module(f), arguments(1)).module()


def compiled(f):
    torch.compiler.reset()
    return torch.compile(f, backend="aot_eager")


# Each is a chain of transforms, the outermost first.
TRANSFORMS = {
    "jvp_jvp": [jvp, jvp],
    "jvp_jvp_jvp": [jvp_along_its_arguments] * 3,
    "jvp_in_x_jvp_in_weight": [jvp_in(0), jvp_in(1)],
    "jvp_in_weight_jvp_in_x": [jvp_in(1), jvp_in(0)],
    "jvp_in_x_jvp_in_bias": [jvp_in(0), jvp_in(2)],
    "jvp_vjp": [jvp, vjp],
    "jvp_jvp_grad": [jvp, jvp, grad],
    "jvp_grad_jvp": [jvp, grad, jvp],
    "jvp_vmap_jvp": [jvp, vmap(0, 0, None), jvp],
    "vjp_jvp": [vjp, jvp],
    "grad": [grad],
    "grad_grad": [grad, grad],
    "jacfwd_jacfwd": [func.jacfwd, func.jacfwd],
    "jacfwd_in_bias": [lambda f: func.jacfwd(f, 2)],
    "jacrev_jacfwd": [func.jacrev, func.jacfwd],
    "jacrev_jacrev": [func.jacrev, func.jacrev],
    "hessian": [func.hessian],
    "vmap_in_x": [vmap(2, None, None)],
    "vmap_in_weight": [vmap(None, 0, None)],
    "vmap_in_bias": [vmap(None, None, 0)],
    "vmap_grad": [vmap(0, None, None), grad],
    "backward_vmap": [backward, vmap(0, 0, 0)],
    "dual": [dual],
    "dual_backward": [dual, backward],
    "dual_grad": [dual, grad],
    "dual_vmap": [dual, vmap(0, 0, 0)],
    "backward_dual": [backward, dual],
    "backward_jvp_jvp": [backward, jvp, jvp],
    "backward_checkpoint": [backward, checkpoint],
    "grad_without_grad": [grad, without_grad, grad],
    "linearize": [linearize],
    "functionalize": [func.functionalize],
    "jvp_functionalize": [jvp, func.functionalize],
    "fx": [fx],
    "symbolic_fx": [symbolic_fx],
    "fx_jvp_jvp": [fx, jvp, jvp],
    "fx_grad": [fx, grad],
    "export": [export],
    "backward_export": [backward, export],
    "backward_compiled": [backward, compiled],
    "compiled_jvp": [compiled, jvp],
    "compiled_dual": [compiled, dual],
    "jvp_fx": [jvp, fx],
    "dual_export": [dual, export],
    "jvp_export": [jvp, export],
    "jvp_compiled": [jvp, compiled],
    "dual_compiled": [dual, compiled],
}


def apply(chain, convolve, requires_grad):
    f = smooth(convolve)
    for transform in reversed(chain):
        f = transform(f)
    return f(*(v.requires_grad_(requires_grad) for v in arguments(0)))


@pytest.mark.parametrize("name", TRANSFORMS)
@pytest.mark.parametrize(("transpose", "requires_grad"), [(False, True), (True, False)])
def test_equals_the_real_layer(name, transpose, requires_grad):
    layer, chain = layer_of(transpose), TRANSFORMS[name]

    def through_layer(x, weight, bias):
        weight = weight.permute(2, 3, 0, 1, 4).unsqueeze(2)
        return func.functional_call(layer, {"weight": weight, "bias": bias}, x)

    # Compiling changes no value, and is slow.
    plain = [transform for transform in chain if transform is not compiled]
    expected = apply(plain, partial(expanded, transpose), requires_grad)
    assert expected.any()
    for convolve in through_layer, partial(bare, transpose):
        actual = apply(chain, convolve, requires_grad)
        torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-4)


def test_jit_trace_records_the_convolution_for_any_size_and_refuses_the_transposed_one():
    layer, example, x = layer_of(False), arguments(0)[0], arguments(1)[0].repeat(2, 1, 2, 3)
    traced = torch.jit.trace(layer, example)
    torch.testing.assert_close(
        jvp(jvp(lambda x: traced(x * x)))(x),
        jvp(jvp(lambda x: expanded(False, x * x, layer.function_arguments()["w"], layer.bias)))(x),
    )
    with pytest.raises(RuntimeError):
        torch.jit.trace(layer_of(True), example)
