"""A graph with seeded changes, legal or not, gives what ONNX Runtime gives or is refused."""

import os
import random
from contextlib import suppress

import numpy as np
import pytest
from test_onnx_graphs import BETWEEN_SIGNS, MOVES, ON_IMAGES, TWO_VALUED

from onnx_support import Graph, onnx, run_onnxruntime
from sylvite import Network

ROUNDS = 100 if "SYLVITE_FULL_TESTS" in os.environ else 2
INTEGERS = [0, 0, 1, 1, 1, 2, 2, 3, 4, 7, -1, -1, -2, -3, -99, 2**31, 2**63 - 1, -(2**63)]
WORDS = ["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", "constant", "edge", ""]
KINDS = [
    ["Add", "Sub", "Sum", "Mul", "Max", "Min", "PRelu"],
    ["Greater", "GreaterOrEqual", "Less", "Equal"],
    ["Abs", "Neg", "Relu", "Sign", "Identity", "Dropout", "Flatten", "Squeeze", "Transpose"],
    ["MaxPool", "AveragePool", "GlobalMaxPool"],
    ["ReduceMax", "ReduceMean", "ReduceSum", "Squeeze", "Unsqueeze", "Reshape", "Gather"],
    ["Softmax", "LogSoftmax", "Flatten"],
]

# Each takes images of this shape, and any may also run on a constant.
BASES = [
    *((case, (4, 5, 6)) for case in ON_IMAGES.values()),
    *((case, (6, 3, 2)) for case in TWO_VALUED.values()),
    *((case, (8, 7, 7)) for case in BETWEEN_SIGNS.values()),
    *((case, (8, 5, 6)) for _, _, case in MOVES.values()),
    (lambda g, x: g.Conv(g.binarize(x), g.signs(4, 2, 3, 2), g.numbers(4), group=2), (4, 5, 6)),
    (lambda g, x: g.Conv(x, g.numbers(2, 3, 3), pads=[1, 2]), (3, 9)),
    (lambda g, x: g.AveragePool(x, kernel_shape=[3], strides=[2], ceil_mode=1), (3, 8)),
    (lambda g, x: g.Gemm(x, g.numbers(5, 5), g.numbers(5)), (5,)),
]


def change_attribute(model, chance):
    node = chance.choice(model.graph.node)
    with suppress(onnx.defs.SchemaError, IndexError):
        known = onnx.defs.get_schema(node.op_type, model.opset_import[0].version).attributes
        name = chance.choice(sorted(known.keys() - {"saturate"}))  # ONNX Runtime misreads it.
        length = {"pads": 4, "perm": 4, "axes": chance.randint(1, 2)}.get(name, 2)
        value = {
            "INT": chance.choice(INTEGERS),
            "INTS": chance.choices(chance.choice([INTEGERS, [0, 1, 2], [1, 2, 3]]), k=length),
            "FLOAT": chance.choice([0.0, -0.5, 2.0]),
            "STRING": chance.choice(WORDS),
        }.get(known[name].type.name)
        kept = [attribute for attribute in node.attribute if attribute.name != name]
        added = [onnx.helper.make_attribute(name, value)] if value is not None else []
        node.ClearField("attribute")
        node.attribute.extend(kept + added * (chance.random() < 0.9))


def change_constant(model, chance):
    graph = model.graph
    tensors = [*graph.initializer, *(a.t for n in graph.node for a in n.attribute if a.t.dims)]
    for tensor in chance.sample(tensors, min(len(tensors), 1)):
        array = onnx.numpy_helper.to_array(tensor).copy()
        if array.dtype == np.int64 and array.size and chance.random() < 0.8:
            array.flat[chance.randrange(array.size)] = chance.choice(INTEGERS)
        else:
            shape = [chance.choice([1, n, n]) for n in array.shape][chance.randint(0, 1) :]
            array = np.resize(array, [*chance.choice([[], [], [0], [1], [3]]), *shape])
        tensor.CopyFrom(onnx.numpy_helper.from_array(array, tensor.name))


def change_operator(model, chance):
    node = chance.choice(model.graph.node)
    node.op_type = chance.choice(
        [node.op_type, *(o for k in KINDS if node.op_type in k for o in k)]
    )


def change_wiring(model, chance):
    node = chance.choice(model.graph.node)
    names = ["", *(name for other in model.graph.node for name in other.input)]
    start = chance.randint(0, len(node.input))
    node.input[start : start + chance.choice([0, 1, 1, 1])] = [chance.choice(names)]


def mutant(base, sample, chance):
    g = Graph(*sample, batch=chance.choice(["N", "N", 1, 5]))
    if chance.random() < 0.2:
        folded = g.Flatten(base(g, g.constant(g.numbers(1, *sample))), axis=0)
        y = g.MatMul(g.ReduceSum(g.Flatten(g.x), [1]), folded)
    else:
        y = base(g, g.x)
    model = g.model(y)
    with suppress(RuntimeError):
        model = onnx.version_converter.convert_version(model, chance.randint(7, 25))
    model.graph.ClearField("value_info")
    model.graph.output[0].type.tensor_type.ClearField("shape")
    if chance.random() < 0.1:
        model.opset_import[0].version = chance.randint(7, 25)
    changes = [change_attribute] * 3 + [change_constant] * 2 + [change_operator, change_wiring]
    for change in chance.choices(changes, k=chance.randint(1, 3)):
        change(model, chance)
    return model, g.inputs()


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_mutants(seed):
    chance, compared = random.Random(seed), 0
    for base, sample in BASES:
        model, x = mutant(base, sample, chance)
        try:
            actual = Network.from_onnx(model.SerializeToString()).run(x)
        except ValueError:
            continue
        try:
            expected = run_onnxruntime(model.SerializeToString(), x)
        except Exception:  # It has no common class. Only its results are a standard.
            continue
        story = onnx.printer.to_text(model)
        np.testing.assert_allclose(actual, expected, 1e-4, 1e-4, err_msg=story, strict=True)
        compared += 1
    assert compared > len(BASES) // 10
