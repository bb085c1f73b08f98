#include "benchmarks/sweep.h"

#include <malloc.h>

#include <fstream>
#include <numeric>
#include <sstream>
#include <stdexcept>
#include <utility>

// Clang, and so clang-tidy, often comes without omp.h.
extern "C" void omp_set_num_threads(int threads);

namespace sylvite::benchmarks {
namespace {

std::map<std::string, std::function<Field(const Sizes&)>>& operators() {
  static std::map<std::string, std::function<Field(const Sizes&)>> all;
  return all;
}

template <class Visit>
void for_each_line(std::istream& lines, const Visit& visit) {
  for (std::string name, shape; lines >> name >> std::ws && std::getline(lines, shape);) {
    if (operators().contains(name)) {
      visit(name, shape, operators()[name](Sizes(shape)));
    }
  }
}

/// Gives the same operands to everyone who asks while they live.
MakeCase shared(const MakeCase& make_case) {
  return [make_case, last = std::make_shared<std::weak_ptr<cases::Case>>()] {
    std::shared_ptr<cases::Case> operands = last->lock();
    if (!operands) {
      *last = operands = make_case();
    }
    return operands;
  };
}

/// oneDNN looks at the threads both when it plans and when it runs.
Rival on_threads(int threads, const Rival& peer) {
  return {peer.name + (threads == 1 ? "" : "_two_threads"), [threads, peer] {
            omp_set_num_threads(threads);
            return [threads, work = peer.prepare()] {
              omp_set_num_threads(threads);
              work();
            };
          }};
}

int64_t peak_resident_bytes() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (int64_t kilobytes = 0; word == "VmHWM:" && status >> kilobytes) {
      return 1024 * kilobytes;
    }
  }
  throw std::runtime_error("/proc/self/status does not give the peak of resident memory");
}

/// Returns free memory to the system, and brings the peak down to what remains.
void reset_peak() {
  malloc_trim(0);
  if (!(std::ofstream("/proc/self/clear_refs") << 5 << std::flush)) {
    throw std::runtime_error("/proc/self/clear_refs does not reset the peak of resident memory");
  }
}

}  // namespace

Sizes::Sizes(const std::string& text) {
  std::istringstream pairs(text);
  for (std::string name; std::getline(pairs >> std::ws, name, '=');) {
    pairs >> values_[name];
  }
}

bool Sizes::is(const std::string& name, std::string_view value) const {
  return values_.contains(name) && text(name) == value;
}

cases::Placement Sizes::placement() const {
  return strided() ? cases::Placement::padded : cases::Placement::at_start;
}

Type Sizes::type() const {
  for (const Type type :
       {type_of<int8_t>, type_of<uint8_t>, type_of<Float16>, type_of<float>, type_of<double>}) {
    if (is("type", to_string(type))) {
      return type;
    }
  }
  throw std::invalid_argument("unknown type: " + text("type"));
}

Window Sizes::window() const {
  const Sizes& s = *this;
  return {.size = s["kernel"], .stride = s["stride"], .padding = (s["kernel"] - 1) / 2};
}

Shape Sizes::images() const {
  const Sizes& s = *this;
  return {s["images"], s["height"], s["width"], s["channels"]};
}

int64_t Sizes::positions() const {
  const Shape x = images();
  const Window w = window();
  const auto along = [&](int64_t side) {
    return (side + 2 * w.padding.top - w.size.y) / w.stride.y + 1;
  };
  return x[0] * along(x[1]) * along(x[2]);
}

Swept::Swept(const std::string& name, std::function<Field(const Sizes&)> enter) {
  operators()[name] = std::move(enter);
}

void add_sweep(std::istream& lines) {
  for_each_line(lines, [](const std::string& name, const std::string& shape, const Field& field) {
    const MakeCase make_case = shared(field.make_case);
    std::vector rivals = {two_threads(make_case)};
    for (const Rival& peer : field.peers) {
      rivals.insert(rivals.end(), {on_threads(1, peer), on_threads(2, peer)});
    }
    rivals.insert(rivals.end(), field.limits.begin(), field.limits.end());
    contest(name, shape, make_case, rivals);
  });
}

void print_working_memory(std::istream& lines, std::ostream& out) {
  for_each_line(lines, [&](const std::string& name, const std::string& shape, const Field& field) {
    const std::shared_ptr<cases::Case> operands = field.make_case();
    reset_peak();
    const int64_t before = peak_resident_bytes();
    operands->run(Context::cpu(2));
    out << peak_resident_bytes() - before << ' ' << name << ' ' << shape << '\n';
  });
}

int64_t elements(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

}  // namespace sylvite::benchmarks
