// A network as text.

#include <algorithm>
#include <array>
#include <iomanip>
#include <sstream>
#include <string>
#include <vector>

#include "sylvite/network.h"

namespace sylvite {
namespace {

using Row = std::array<std::string, 7>;
constexpr size_t text_columns = 3;

std::string decimal(double value) {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  text << std::fixed << std::setprecision(1) << value;
  return text.str();
}

/// Names come from model files, and must not steer a terminal or widen the table without limit.
std::string printable(const std::string& name) {
  constexpr size_t longest = 32;
  std::string text = name.size() > longest ? "..." + name.substr(name.size() - longest + 3) : name;
  std::ranges::replace_if(text, [](char c) { return c < ' ' || c > '~'; }, '?');
  return text;
}

Row row_of(const LayerInfo& layer, double all_seconds) {
  std::string output;
  for (const int64_t extent : layer.shape) {
    output.append(output.empty() ? "" : "x").append(std::to_string(extent));
  }
  const auto count = [](int64_t value) { return value == 0 ? "" : std::to_string(value); };
  return {printable(layer.name),
          layer.kernel,
          output + (layer.gives_bits ? " bits" : ""),
          count(layer.multiply_adds),
          count(layer.weight_bytes),
          decimal(layer.seconds * 1e6),
          decimal(all_seconds > 0 ? 100 * layer.seconds / all_seconds : 0) + "%"};
}

}  // namespace

std::string to_string(const Network& network, const Context& context) {
  const std::vector<LayerInfo> layers = network.profile(context);
  LayerInfo total{"total", {}, {}};
  for (const LayerInfo& layer : layers) {
    total.multiply_adds += layer.multiply_adds;
    total.weight_bytes += layer.weight_bytes;
    total.seconds += layer.seconds;
  }
  std::vector<Row> rows{{"layer", "kernel", "output", "multiply-adds", "bytes", "us", "time"}};
  for (const LayerInfo& layer : layers) {
    rows.push_back(row_of(layer, total.seconds));
  }
  rows.push_back(row_of(total, total.seconds));

  std::array<size_t, std::tuple_size_v<Row>> widths{};
  for (const Row& row : rows) {
    for (size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], row[column].size());
    }
  }
  std::ostringstream text;
  const auto list = [&](int count, const Shape& (Network::*shape)(int) const) {
    for (int index = 0; index < count; ++index) {
      text << (index == 0 ? "" : " and ") << to_string((network.*shape)(index));
    }
  };
  text << "Network from ";
  list(network.inputs(), &Network::input_shape);
  text << " to ";
  list(network.outputs(), &Network::output_shape);
  text << ", timed for one sample on one thread with "
       << to_string(context.isa());
  for (const Row& row : rows) {
    for (size_t column = 0; column < row.size(); ++column) {
      text << (column == 0 ? "\n" : "  ") << (column < text_columns ? std::left : std::right)
           << std::setw(static_cast<int>(widths[column])) << row[column];
    }
  }
  return text.str();
}

}  // namespace sylvite
