#include "benchmarks/onednn.h"

#include <algorithm>
#include <cstring>
#include <span>
#include <stdexcept>
#include <unordered_map>

namespace sylvite::benchmarks {

Work onednn_work(const dnnl::primitive_desc& plan, std::initializer_list<int> inputs, int output) {
  const dnnl::engine& engine = onednn_cpu();
  std::unordered_map<int, dnnl::memory> arguments;
  const auto fill = [&](int role, int byte) {
    const dnnl::memory array(plan.query_md(dnnl::query::exec_arg_md, role), engine);
    arguments[role] = array;
    return std::memset(array.get_data_handle(), byte, array.get_desc().get_size());
  };
  // Four of the first make an ordinary float, and four of the second a NaN.
  constexpr unsigned char ordinary = 0x3c, unwritten = 0xff;
  for (const int input : inputs) {
    fill(input, ordinary);
  }
  const void* result = fill(output, unwritten);

  const Work work = [primitive = dnnl::primitive(plan), stream = dnnl::stream(engine), arguments] {
    primitive.execute(stream, arguments);
  };
  work();
  if (std::ranges::all_of(std::span(static_cast<const unsigned char*>(result),
                                    arguments[output].get_desc().get_size()),
                          [](unsigned char byte) { return byte == unwritten; })) {
    throw std::logic_error("oneDNN wrote no result");
  }
  return work;
}

}  // namespace sylvite::benchmarks
