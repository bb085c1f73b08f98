#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cstddef>
#include <deque>
#include <string>
#include <vector>

#include "sylvite/network.h"
#include "wrappers/python/binding.h"
#include "wrappers/python/method.h"
#include "wrappers/python/network_builder.h"

namespace sylvite::python {
namespace {

/// The arrays to write, or None for each that is to be made.
nb::tuple destinations(const Object& out, size_t count) {
  if (count == 1) {
    return nb::make_tuple(out.value);
  }
  if (out.value.is_none()) {
    return nb::tuple(nb::make_tuple(nb::none()) * nb::int_(count));
  }
  const bool is_sequence =
      nb::isinstance<nb::tuple>(out.value) || nb::isinstance<nb::list>(out.value);
  if (!is_sequence || nb::len(out.value) != count) {
    out.refuse(ErrorCode::bad_type,
               "a tuple or list of " + std::to_string(count) + " arrays, one for each output");
  }
  return nb::tuple(out.value);
}

nb::object run_several(const Network& network, nb::handle x, const nb::args& more, nb::handle out) {
  std::deque<std::string> names;
  const auto item = [&](const char* name, size_t index, nb::handle value) {
    names.push_back(std::string(name).append("[").append(std::to_string(index)).append("]"));
    return Object{"run", names.back().c_str(), value};
  };
  const auto count = static_cast<size_t>(network.outputs());
  const nb::tuple given = destinations({"run", "out", out}, count);
  // Each result has a Call of its own, and the first one has the inputs.
  std::vector<Call> calls(count);
  calls[0].expect_inputs(1 + more.size());
  std::vector inputs{calls[0].strided_input({"run", "x", x})};
  std::vector shapes{inputs[0].extents()};
  for (size_t i = 0; i < more.size(); ++i) {
    inputs.push_back(calls[0].strided_input(item("more", i, more[i])));
    shapes.push_back(inputs.back().extents());
  }
  shapes = network.run_shapes(shapes);

  std::vector<AnyView> outputs;
  for (size_t i = 0; i < count; ++i) {
    if (i > 0) {
      calls[i].follow(calls[i - 1]);
    }
    const Object destination = count == 1 ? Object{"run", "out", out} : item("out", i, given[i]);
    outputs.push_back(
        calls[i].output({destination}, network.output_type(static_cast<int>(i)), shapes[i]));
  }
  nb::list results;
  results.append(calls[0].run([&] { network.run(inputs, outputs, calls[0].context()); }));
  for (size_t i = 1; i < count; ++i) {
    results.append(calls[i].run([] {}));
  }
  return count == 1 ? nb::object(results[0]) : nb::tuple(results);
}

nb::object run(const Network& network, nb::handle x, const nb::args& more, nb::handle out) {
  if (!more.empty() || network.inputs() > 1 || network.outputs() > 1) {
    return run_several(network, x, more, out);
  }
  Call call;
  const AnyConstView input = call.strided_input({"run", "x", x});
  const AnyView result =
      call.output({{"run", "out", out}}, network.output_type(), network.run_shape(input.extents()));
  return call.run([&] { network.run(input, result, call.context()); });
}

/// `shape` of each index below `count`.
template <auto count, auto shape>
nb::typed<nb::tuple, Extents, nb::ellipsis> all_shapes(const Network& network) {
  nb::list shapes;
  for (int index = 0; index < (network.*count)(); ++index) {
    shapes.append(to_tuple((network.*shape)(index)));
  }
  return nb::tuple(shapes);
}

constexpr auto input_shapes = all_shapes<&Network::inputs, &Network::input_shape>;
constexpr auto output_shapes = all_shapes<&Network::outputs, &Network::output_shape>;

std::vector<LayerInfo> profile(const Network& network) {
  Call call;
  std::vector<LayerInfo> layers;
  call.perform([&] { layers = network.profile(call.context()); });
  return layers;
}

std::string tabulate(const Network& network) {
  Call call;
  std::string table;
  call.perform([&] { table = to_string(network, call.context()); });
  return table;
}

nb::object from_onnx(nb::handle path_or_bytes, nb::handle output, nb::handle shapes) {
  return nb::module_::import_("sylvite._onnx")
      .attr("load_network")(path_or_bytes, "output"_a = output, "input_shapes"_a = shapes);
}

/// Names may hold any bytes.
nb::str to_str(const std::string& text) {
  return nb::borrow<nb::str>(
      checked(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace")));
}

constexpr const char* network_doc = R"(A network on the CPU, from from_onnx or a NetworkBuilder.

It is immutable, so threads may share it. print() shows each step with its kernel,
its size and its share of the time.

>>> b = sylvite.NetworkBuilder((2,))
>>> network = b.build(b.relu(b.affine(b.input(), scale=[2, -1], bias=1)))
>>> network.run(np.array([[1, 3]], np.float32))
array([[3., 0.]], dtype=float32)
)";

constexpr const char* run_doc = R"(The outputs for a batch of float32, uint8 or int8 values.

Give an array for each input. Several outputs come as a tuple, and `out` is then a
tuple or a list. They are float32, or int64 if they were added as integers.)";

constexpr const char* info_doc = R"(One step of a Network, which may do the work of several layers.

>>> b = sylvite.NetworkBuilder((2,))
>>> network = b.build(b.relu(b.affine(b.input(), bias=1)))
>>> [step.kernel for step in network.layers()]
['input', 'bias, ReLU']
)";

constexpr const char* from_onnx_doc = R"(Imports an ONNX model, which needs the package onnx.

`output` names a tensor to stop at, such as the scores before a Softmax, or lists several.
Heights, widths and lengths that the model leaves free follow each call. `input_shapes`
fixes them instead: the shape of one sample for each input, in order or by name.)";

const Bindings bindings([](nb::module_& module) {
  define_class<LayerInfo>(module, "LayerInfo", info_doc)
      .def_prop_ro("name", [](const LayerInfo& info) { return to_str(info.name); })
      .def_ro("kernel", &LayerInfo::kernel)
      .def_prop_ro(
          "shape", [](const LayerInfo& info) { return to_tuple(info.shape); },
          "Of one sample of its output, channels last.")
      .def_ro("gives_bits", &LayerInfo::gives_bits)
      .def_ro("multiply_adds", &LayerInfo::multiply_adds, "For one sample.")
      .def_ro("weight_bytes", &LayerInfo::weight_bytes)
      .def_ro("seconds", &LayerInfo::seconds, "For one sample on one thread; set by profile().")
      .def("__repr__",
           [](const LayerInfo& info) { return "<sylvite.LayerInfo: " + info.kernel + ">"; });

  const std::string array = array_annotation, destination = "sylvite._arrays.Destination";
  const std::string run_signature = "def run(self, x: " + array + ", *more: " + array +
                                    ", out: " + destination + " | collections.abc.Sequence[" +
                                    destination + " | None] | None = None) -> typing.Any";
  define_class<Network>(module, "Network", network_doc)
      .def_static(
          "from_onnx", from_onnx, "path_or_bytes"_a.none(), nb::kw_only(),
          "output"_a.none() = nb::none(), "input_shapes"_a.none() = nb::none(), from_onnx_doc,
          nb::sig("def from_onnx(path_or_bytes: str | os.PathLike[str] | bytes, *, "
                  "output: str | collections.abc.Sequence[str] | None = None, "
                  "input_shapes: collections.abc.Sequence[collections.abc.Sequence[int]] | "
                  "collections.abc.Mapping[str, collections.abc.Sequence[int]] | None = None) "
                  "-> Network"))
      .def_prop_ro(
          "input_shape", [](const Network& self) { return to_tuple(self.input_shape()); },
          "That of one sample of the first input.")
      .def_prop_ro(
          "output_shape", [](const Network& self) { return to_tuple(self.output_shape()); },
          "That of one sample of the first output.")
      .def_prop_ro("input_shapes", input_shapes,
                   "Those of one sample, for the sizes that the network was built with.")
      .def_prop_ro("output_shapes", output_shapes,
                   "Those of one sample, for the sizes that the network was built with.")
      .def("run", run, "x"_a.none(), "more"_a, "out"_a.none() = nb::none(), run_doc,
           nb::sig(run_signature.c_str()))
      .def("layers", &Network::layers, "The steps that run() takes.")
      .def("profile", profile, "layers(), with their times.")
      .def("__str__", tabulate)
      .def("__repr__", [](const Network& self) {
        const auto shown = [](const nb::tuple& shapes) {
          return shapes.size() == 1 ? nb::object(shapes[0]) : nb::object(shapes);
        };
        return nb::str("<sylvite.Network from {} to {}>")
            .format(shown(input_shapes(self)), shown(output_shapes(self)));
      });
  define_builder(module);
  finish_class<LayerInfo>();
  finish_class<Network>();
});

}  // namespace
}  // namespace sylvite::python
