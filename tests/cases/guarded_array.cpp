#include "tests/cases/guarded_array.h"

#include <sys/mman.h>

#include <algorithm>
#include <new>
#include <string_view>

#include "tests/cases/guarded_pages.h"

namespace sylvite::cases {
namespace {

constexpr std::byte marker{0xA5};

thread_local ContentHash* current_hash = nullptr;

int64_t count_changed(std::span<const std::byte> bytes) {
  return std::ssize(bytes) - std::ranges::count(bytes, marker);
}

}  // namespace

void for_each_row(const Shape& extents, const std::function<void(const Shape&)>& visit) {
  if (std::ranges::find(extents, 0) != extents.end()) {
    return;
  }
  Shape index;
  while (index.size() < extents.size()) {
    index.push_back(0);
  }
  for (int axis = 0; axis >= 0;) {
    visit(index);
    for (axis = extents.size() - 2; axis >= 0 && ++index[axis] == extents[axis]; --axis) {
      index[axis] = 0;
    }
  }
}

int64_t offset_of(const Shape& index, const Shape& strides) {
  int64_t offset = 0;
  for (int axis = 0; axis < index.size(); ++axis) {
    offset += index[axis] * strides[axis];
  }
  return offset;
}

SparsePages::SparsePages(size_t bytes)
    : data_(mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)),
      bytes_(bytes) {
  if (data_ == MAP_FAILED) {
    throw std::bad_alloc();
  }
}

SparsePages::~SparsePages() { munmap(data_, bytes_); }

ContentHash::ContentHash() { current_hash = this; }

ContentHash::~ContentHash() { current_hash = nullptr; }

void ContentHash::add(std::span<const std::byte> bytes) {
  if (current_hash != nullptr) {
    const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    current_hash->value_ += std::hash<std::string_view>()(text);
  }
}

std::string ContentHash::line(const std::string& name) const {
  return "hash " + std::to_string(value_) + " " + name + "\n";
}

GuardedArray::GuardedArray(Type type, const Shape& extents, Placement placement)
    : view_(nullptr, type, extents, extents),
      at_end_(placement == Placement::at_end || placement == Placement::padded) {
  const bool reversed = placement == Placement::reversed;
  const int64_t gap = reversed || placement == Placement::padded ? 3 : 0;
  Shape strides = extents;
  int64_t span = 1, origin = 0;
  for (int axis = extents.size() - 1; axis >= 0; --axis) {
    const bool outer = axis < extents.size() - 1;
    const int64_t stride = outer ? span + gap : 1;
    const int64_t reach = std::max<int64_t>(extents[axis] - 1, 0) * stride;
    strides[axis] = outer && reversed ? -stride : stride;
    origin += outer && reversed ? reach : 0;
    span += reach;
  }

  const auto bytes = static_cast<size_t>(span * type.bytes);
  usable_ = take_guarded_pages(bytes);
  view_ = {&usable_[at_end_ ? usable_.size() - bytes : 0] + origin * type.bytes, type, extents,
           strides};
  reset();
}

GuardedArray::~GuardedArray() {
  if (is_hashed_) {
    ContentHash::add(usable_);
  }
  give_back(usable_);
}

GuardedArray::Mirror::Mirror(const GuardedArray& host, const Context& context)
    : pages(context, host.usable_.size()),
      usable(host.at_end_ ? pages.bytes().last(host.usable_.size()).data() : pages.bytes().data()),
      view(usable + (static_cast<std::byte*>(host.view_.data()) - host.usable_.data()),
           host.view_.type(), host.view_.extents(), host.view_.strides(), Memory::cuda) {
  pages.copy(usable, host.usable_.data(), host.usable_.size());
}

const AnyView& GuardedArray::mirror(const Context& context) const {
  return (mirror_.has_value() ? *mirror_ : mirror_.emplace(*this, context)).view;
}

void GuardedArray::fetch() {
  if (mirror_.has_value()) {
    mirror_->pages.copy(usable_.data(), mirror_->usable, usable_.size());
  }
}

void GuardedArray::reset() {
  mirror_.reset();
  std::ranges::fill(usable_, marker);
}

bool GuardedArray::untouched() const { return count_changed(usable_) == 0; }

bool GuardedArray::gaps_untouched() const {
  const int64_t bytes = view_.type().bytes;
  const auto row_bytes = static_cast<size_t>(view_.extent(view_.rank() - 1) * bytes);
  int64_t changed = count_changed(usable_);
  for_each_row(view_.extents(), [&](const Shape& index) {
    const auto* row =
        static_cast<std::byte*>(view_.data()) + offset_of(index, view_.strides()) * bytes;
    changed -= count_changed({row, row_bytes});
  });
  return changed == 0;
}

}  // namespace sylvite::cases
