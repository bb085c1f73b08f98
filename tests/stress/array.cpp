#include "tests/stress/array.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <new>
#include <numeric>
#include <utility>

#include "sylvite/binary_gemm.h"
#include "tests/cases/guarded_array.h"
#include "tests/cases/guarded_pages.h"

namespace sylvite::stress {
namespace {

const int64_t page = sysconf(_SC_PAGESIZE);

int64_t whole_pages(int64_t bytes) { return (bytes + page - 1) / page * page; }

/// The size of the floats that a type is made of, or 0 if the language has no such floats.
int float_bytes(Type type) {
  if (type.kind == TypeKind::complex_float) {
    return type.bytes / 2;
  }
  return type.kind == TypeKind::ieee_float && type.bytes >= 4 ? type.bytes : 0;
}

template <class T>
void fill_with_small_numbers(Bytes& bytes, cases::Random& random) {
  for (size_t at = 0; at < bytes.size(); at += sizeof(T)) {
    const auto number = static_cast<T>(static_cast<int>(random() % 8) * 2 - 7);
    std::memcpy(&bytes[at], &number, sizeof(T));
  }
}

template <class T>
bool same_numbers(const Bytes& a, const Bytes& b) {
  for (size_t at = 0; at < a.size(); at += sizeof(T)) {
    T x = 0, y = 0;
    std::memcpy(&x, &a[at], sizeof(T));
    std::memcpy(&y, &b[at], sizeof(T));
    if (x != y) {
      return false;
    }
  }
  return true;
}

/// Around the places where offsets in bytes or in elements outgrow 32 bits.
int64_t far_stride(const Operand& operand, int64_t extent, cases::Random& random) {
  const int64_t reach = int64_t{1} << random.between(29, 33);
  const int64_t stride = reach / (extent - 1) + (random() % 2 == 0 ? 0 : random.between(1, 99));
  return std::min(stride, operand.is(narrow) ? max_word_stride : max_extent);
}

}  // namespace

int64_t element_count(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

Bytes random_elements(const Operand& operand, cases::Random& random) {
  Bytes bytes(element_count(operand.shape) * operand.type.bytes, 0);
  if (operand.is(zeros)) {
    return bytes;
  }
  if (const int size = float_bytes(operand.type); size > 0) {
    (size == 4 ? fill_with_small_numbers<float> : fill_with_small_numbers<double>)(bytes, random);
    return bytes;
  }
  const uint64_t mask = operand.type == type_of<bool> ? 0x0101'0101'0101'0101 : UINT64_MAX;
  for (size_t at = 0; at < bytes.size(); at += 8) {
    const uint64_t bits = random() & mask;
    std::memcpy(&bytes[at], &bits, std::min<size_t>(8, bytes.size() - at));
  }
  return bytes;
}

bool same_values(Type type, const Bytes& a, const Bytes& b) {
  const int size = float_bytes(type);
  return a == b || (size == 4 && same_numbers<float>(a, b)) ||
         (size == 8 && same_numbers<double>(a, b));
}

Layout random_layout(const Operand& operand, cases::Random& random) {
  const Shape& shape = operand.shape;
  const auto one_in = [&](int count) { return random() % count == 0; };
  Layout layout{dense_strides(shape), -1, one_in(2)};
  if (operand.is(dense) || one_in(4)) {
    return layout;
  }
  const int free_axes = shape.size() - (operand.is(any_strides) ? 0 : 1);
  std::array<int, max_rank> order{};
  std::iota(order.begin(), order.end(), 0);
  if (free_axes > 1 && one_in(2)) {
    std::swap(order[random() % free_axes], order[random() % free_axes]);
  }
  constexpr int64_t most_far_positions = 20;
  if (const int axis = static_cast<int>(random() % shape.size());
      axis < free_axes && shape[axis] > 1 && shape[axis] <= most_far_positions && one_in(2)) {
    layout.far_axis = axis;
  }

  int64_t span = free_axes < shape.size() ? shape[free_axes] : 1;
  for (int position = free_axes - 1; position >= 0; --position) {
    const int axis = order[position];
    int64_t stride = span + (one_in(3) ? random.between(1, 5) : 0);
    if (axis == layout.far_axis) {
      stride = far_stride(operand, shape[axis], random);
    } else if (!operand.is(output) && one_in(8)) {
      stride = random.between(0, one_in(2) ? 0 : span);  // Its positions share elements.
    }
    span += axis == layout.far_axis ? 0 : (shape[axis] - 1) * stride;
    layout.strides[axis] = one_in(5) ? -stride : stride;
  }
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1 && one_in(3)) {
      layout.strides[axis] = std::array<int64_t, 4>{0, -3, INT64_MIN, INT64_MAX}[random() % 4];
    }
  }
  return layout;
}

Reservation::Reservation(int64_t bytes)
    : data_(static_cast<char*>(mmap(nullptr, whole_pages(bytes) + 2 * page, PROT_NONE,
                                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))),
      bytes_(whole_pages(bytes)) {
  if (data_ == MAP_FAILED) {
    throw std::bad_alloc();
  }
  data_ += page;
}

Reservation::~Reservation() { munmap(data_ - page, bytes_ + 2 * page); }

std::span<char> Reservation::open(const char* first, int64_t bytes) const {
  const std::span pages(data_ + (first - data_) / page * page,
                        data_ + whole_pages(first - data_ + bytes));
  if (mprotect(pages.data(), pages.size(), PROT_READ | PROT_WRITE) != 0) {
    throw std::bad_alloc();
  }
  return pages;
}

Array::Array(const Operand& operand, const Layout& layout)
    : view_(nullptr, operand.type, operand.shape, layout.strides) {
  // In bytes: where the first element lies, and what one position of the far axis covers.
  int64_t origin = 0, slab = operand.type.bytes, slabs = 1, pitch = 0;
  for (int axis = 0; axis < view_.rank(); ++axis) {
    const int64_t steps = view_.extent(axis) - 1;
    const int64_t stride = steps > 0 ? view_.stride(axis) * operand.type.bytes : 0;
    origin -= std::min<int64_t>(stride, 0) * steps;
    if (axis == layout.far_axis) {
      slabs += steps;
      pitch = std::abs(stride);
    } else {
      slab += std::abs(stride) * steps;
    }
  }
  const int64_t span = (slabs - 1) * pitch + slab;
  const int64_t offset = layout.at_end ? whole_pages(span) - span : 0;
  char* first = nullptr;
  if (layout.far_axis < 0) {
    const std::span<std::byte> pages = cases::take_guarded_pages(span);
    first =
        pages_.emplace_back(reinterpret_cast<char*>(pages.data()), pages.size()).data() + offset;
  } else {
    const Reservation& memory = far_memory_.emplace(span);
    first = memory.data() + offset;
    for (int64_t index = 0; index < slabs; ++index) {
      pages_.push_back(memory.open(first + index * pitch, slab));
    }
  }
  for (const std::span<char> pages : pages_) {
    std::memset(pages.data(), 0x5A, pages.size());
  }
  view_ = {first + origin, operand.type, operand.shape, layout.strides};
}

Array::~Array() {
  if (!far_memory_.has_value()) {
    cases::give_back(std::as_writable_bytes(pages_.front()));
  }
}

template <class Visit>
void Array::for_each_run(const Visit& visit) const {
  const int64_t bytes = view_.type().bytes;
  auto* data = static_cast<char*>(view_.data());
  if (view_.strides() == dense_strides(view_.extents())) {
    return visit(data, element_count(view_.extents()) * bytes);
  }
  const int64_t length = view_.extent(view_.rank() - 1), step = view_.stride(view_.rank() - 1);
  const int64_t run = step == 1 ? length : 1;
  cases::for_each_row(view_.extents(), [&](const Shape& index) {
    char* row = data + cases::offset_of(index, view_.strides()) * bytes;
    for (int64_t i = 0; i < length; i += run) {
      visit(row + i * step * bytes, run * bytes);
    }
  });
}

Bytes Array::elements() const {
  Bytes elements;
  for_each_run([&](const char* run, int64_t bytes) { elements.append(run, bytes); });
  return elements;
}

void Array::assign(const Bytes& elements) {
  size_t done = 0;
  for_each_run([&](char* run, int64_t bytes) { done += elements.copy(run, bytes, done); });
}

Bytes Array::pages() const {
  Bytes bytes;
  for (const std::span<char> pages : pages_) {
    bytes.append(pages.data(), pages.size());
  }
  return bytes;
}

Arrays::Arrays(const std::vector<Operand>& operands, cases::Random& random, bool rearranged)
    : operands_(&operands) {
  for (const Operand& operand : operands) {
    arrays_
        .emplace_back(operand, rearranged ? random_layout(operand, random)
                                          : Layout{dense_strides(operand.shape)})
        .assign(random_elements(operand, random));
  }
}

Arrays Arrays::dense_copy() const {
  Arrays copy(*operands_);
  for (size_t i = 0; i < arrays_.size(); ++i) {
    const Operand& operand = (*operands_)[i];
    copy.arrays_.emplace_back(operand, Layout{dense_strides(operand.shape)})
        .assign(arrays_[i].elements());
  }
  return copy;
}

Arguments Arrays::arguments(const Context& context) const {
  Arguments arguments;
  arguments.context = context;
  for (size_t i = 0; i < arrays_.size(); ++i) {
    arguments.arrays.push_back({(*operands_)[i].name, arrays_[i].view()});
  }
  return arguments;
}

Bytes Arrays::pages() const {
  Bytes bytes;
  for (const Array& array : arrays_) {
    bytes += array.pages();
  }
  return bytes;
}

Arrays::Outputs Arrays::outputs() const {
  Outputs outputs(arrays_.size());
  for (size_t i = 0; i < arrays_.size(); ++i) {
    outputs[i] = (*operands_)[i].is(output) ? arrays_[i].elements() : "";
  }
  return outputs;
}

void Arrays::assign(const Outputs& outputs) {
  for (size_t i = 0; i < arrays_.size(); ++i) {
    if (!outputs[i].empty()) {
      arrays_[i].assign(outputs[i]);
    }
  }
}

bool Arrays::hold(const Outputs& outputs) const {
  for (size_t i = 0; i < arrays_.size(); ++i) {
    if (!outputs[i].empty() &&
        !same_values((*operands_)[i].type, arrays_[i].elements(), outputs[i])) {
      return false;
    }
  }
  return true;
}

}  // namespace sylvite::stress
