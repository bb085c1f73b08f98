#include "tests/cases/patches/case.h"

#include <algorithm>
#include <bit>
#include <complex>
#include <cstring>
#include <functional>
#include <sstream>
#include <vector>

#include "tests/reference/patches.h"

namespace sylvite::cases {
namespace {

reference::PatchAxis down(const PatchSpec& spec) {
  const Window& w = spec.window;
  return {spec.image[2], w.size.y, w.stride.y, w.dilation.y, w.padding.top, w.padding.bottom};
}

reference::PatchAxis across(const PatchSpec& spec) {
  const Window& w = spec.window;
  return {spec.image[3], w.size.x, w.stride.x, w.dilation.x, w.padding.left, w.padding.right};
}

reference::PatchAxis deep(const PatchSpec& spec) {
  return spec.depth.value_or(reference::PatchAxis{1, 1, 1, 1, 0, 0});
}

int64_t taps_of(const PatchSpec& spec) {
  return deep(spec).size * spec.window.size.y * spec.window.size.x;
}

std::optional<reference::HalfFormat> half_format(Type type) {
  if (type != type_of<Float16> && type != type_of<BFloat16>) {
    return std::nullopt;
  }
  return reference::HalfFormat{type == type_of<Float16> ? 10 : 7};
}

bool is_unwrap(PatchForm form) { return form == PatchForm::columns || form == PatchForm::rows; }

PatchLayout layout(PatchForm form) {
  return form == PatchForm::nhwc ? PatchLayout::nhwc : PatchLayout::nchw;
}

Shape image_shape(const PatchSpec& spec) {
  const auto [n, c, h, w] = spec.image;
  if (const int64_t d = deep(spec).image; spec.depth) {
    return spec.form == PatchForm::nhwc ? Shape{n, d, h, w, c} : Shape{n, c, d, h, w};
  }
  return spec.form == PatchForm::nhwc ? Shape{n, h, w, c} : Shape{n, c, h, w};
}

Shape patches_shape(const PatchSpec& spec) {
  const int64_t n = spec.image[0], c = spec.image[1];
  const int64_t taps = taps_of(spec);
  const int64_t windows = deep(spec).places() * down(spec).places() * across(spec).places();
  switch (spec.form) {
    case PatchForm::nchw:
      return {n, c * taps, windows};
    case PatchForm::nhwc:
      return {n, windows, taps * c};
    case PatchForm::columns:
      return {n, c, windows, taps};
    default:
      return {n, c, taps, windows};
  }
}

/// One channel of one image, and its patches.
struct Plane {
  Plane(const PatchSpec& spec, const AnyView& image, const AnyView& patches, int64_t n, int64_t c)
      : image_bytes_(image.type().bytes), patch_bytes_(patches.type().bytes) {
    const Shape &i = image.strides(), &p = patches.strides();
    const int64_t channels = spec.image[1], taps = taps_of(spec);
    using Steps = std::array<int64_t, 3>;
    const bool is_nhwc = spec.form == PatchForm::nhwc;
    const int y = i.size() - (is_nhwc ? 3 : 2);
    image_steps_ = {i[is_nhwc ? y + 2 : 1], i[y], i[y + 1], i[y - 1]};
    // In the order of PatchForm.
    const std::array forms = {Steps{taps * p[1], p[1], p[2]}, Steps{p[2], channels * p[2], p[1]},
                              Steps{p[1], p[3], p[2]}, Steps{p[1], p[2], p[3]}};
    patch_steps_ = forms[static_cast<size_t>(spec.form)];
    image_ =
        static_cast<const char*>(image.data()) + (n * i[0] + c * image_steps_[0]) * image_bytes_;
    patches_ =
        static_cast<const char*>(patches.data()) + (n * p[0] + c * patch_steps_[0]) * patch_bytes_;
  }

  [[nodiscard]] const char* cell(int64_t z, int64_t y, int64_t x) const {
    return image_ +
           (z * image_steps_[3] + y * image_steps_[1] + x * image_steps_[2]) * image_bytes_;
  }
  [[nodiscard]] const char* element(const reference::Tap& tap) const {
    return patches_ + (tap.tap * patch_steps_[1] + tap.window * patch_steps_[2]) * patch_bytes_;
  }

 private:
  std::array<int64_t, 4> image_steps_{};  ///< Of the channel, y, x and z.
  std::array<int64_t, 3> patch_steps_{};  ///< Of the channel, the tap and the window.
  const char *image_, *patches_;
  int64_t image_bytes_, patch_bytes_;
};

/// The first plane that `matches` rejects, or a write outside the output, as text.
std::string find_difference(const PatchSpec& spec, const GuardedArray& image,
                            const GuardedArray& patches, const GuardedArray& out,
                            const std::function<bool(const Plane&)>& matches) {
  for (int64_t n = 0; n < spec.image[0]; ++n) {
    for (int64_t c = 0; c < spec.image[1]; ++c) {
      if (!matches({spec, image.any(), patches.any(), n, c})) {
        return to_string(spec) + ": wrong in plane " + to_string(Shape{n, c});
      }
    }
  }
  return out.gaps_untouched() ? "" : to_string(spec) + ": wrote outside the output";
}

/// Sets each element, or each part of a complex one, to the result of `next`.
template <class T, class Next>
void fill_parts(const AnyView& array, Next next) {
  const int64_t parts = array.type().bytes / sizeof(T);
  for_each_row(array.extents(), [&](const Shape& index) {
    std::generate_n(static_cast<T*>(array.data()) + parts * offset_of(index, array.strides()),
                    parts * array.extent(array.rank() - 1), std::ref(next));
  });
}

/// Calls `visit` with a value of the type, or of its parts if it is complex.
template <class Visit>
void with_part_type(Type type, const Visit& visit) {
  if (type.kind == TypeKind::complex_float) {
    type = {TypeKind::ieee_float, static_cast<uint8_t>(type.bytes / 2)};
  }
  [&]<class... T>(T... zero) { ((type == type_of<T> ? visit(zero) : void()), ...); }(
      int8_t{}, uint8_t{}, int16_t{}, uint16_t{}, int32_t{}, uint32_t{}, int64_t{}, uint64_t{},
      float{}, double{});
}

/// 1 in a real type, and 1 - 2i in a complex one.
FillValue fill_value(Type type) {
  return type.kind == TypeKind::complex_float ? FillValue(std::complex(1.0, -2.0)) : FillValue(1);
}

std::array<char, 16> fill_bytes(Type type) {
  std::array<char, 16> bytes{1};
  const auto store = [&](Type when, auto value) {
    if (type == when) {
      std::memcpy(bytes.data(), &value, sizeof(value));
    }
  };
  store(type_of<Float16>, uint16_t{0x3C00});
  store(type_of<BFloat16>, uint16_t{0x3F80});
  store(type_of<float>, 1.0F);
  store(type_of<double>, 1.0);
  store(type_of<std::complex<float>>, std::complex(1.0F, -2.0F));
  store(type_of<std::complex<double>>, std::complex(1.0, -2.0));
  return bytes;
}

/// T is float for the floats of 16 bits.
template <class T>
bool is_folded(const PatchSpec& spec, const Plane& plane) {
  const int64_t height = spec.image[2], width = spec.image[3];
  const int64_t cells = deep(spec).image * height * width;
  const std::optional<reference::HalfFormat> half = half_format(spec.type);
  const size_t bytes =
      std::is_integral_v<T> || half ? spec.folded_type.value_or(spec.type).bytes : sizeof(T);
  for (size_t part = 0; part < spec.type.bytes; part += sizeof(T)) {
    std::vector<reference::Folded<T>> expected(cells);
    reference::for_each_tap(deep(spec), down(spec), across(spec), [&](const reference::Tap& tap) {
      if (tap.inside) {
        const char* element = plane.element(tap) + part;
        expected[(tap.z * height + tap.y) * width + tap.x].add(
            half ? static_cast<T>(half->value(*reinterpret_cast<const uint16_t*>(element)))
                 : *reinterpret_cast<const T*>(element));
      }
    });
    for (int64_t i = 0; i < cells; ++i) {
      const auto value = expected[i].result(spec.reduce == Reduce::mean);
      const uint16_t rounded = half ? half->bits(static_cast<float>(value)) : 0;
      const void* bits = half ? static_cast<const void*>(&rounded) : &value;
      const char* cell = plane.cell(i / width / height, i / width % height, i % width);
      if (std::memcmp(bits, cell + part, bytes) != 0) {
        return false;
      }
    }
  }
  return true;
}

}  // namespace

std::string to_string(const PatchSpec& spec) {
  const auto pair = [](Size2d size) { return shape_name({size.y, size.x}); };
  const auto [top, left, bottom, right] = spec.window.padding;
  std::ostringstream text;
  text << to_string(spec.type) << to_string(Shape(spec.image))
       << " form=" << static_cast<int>(spec.form) << " size=" << pair(spec.window.size)
       << " stride=" << pair(spec.window.stride) << " dilation=" << pair(spec.window.dilation)
       << " padding=" << to_string(Shape{top, left, bottom, right})
       << " reduce=" << static_cast<int>(spec.reduce)
       << " into=" << to_string(spec.folded_type.value_or(spec.type))
       << " placement=" << static_cast<int>(spec.placement) << " seed=" << spec.seed;
  if (const auto [cells, size, stride, dilation, before, after] = deep(spec); spec.depth) {
    text << " depth=" << to_string(Shape{cells, size, stride, dilation, before, after});
  }
  return text.str();
}

Window3d window_3d(const Window& window, const reference::PatchAxis& z) {
  const auto [size, stride, dilation, padding] = window;
  return {{z.size, size.y, size.x},
          {z.stride, stride.y, stride.x},
          {z.dilation, dilation.y, dilation.x},
          {z.before, padding.top, padding.left, z.after, padding.bottom, padding.right}};
}

std::vector<Type> folded_types(Type type, Reduce reduce) {
  std::vector<Type> types = {type};
  if (reduce == Reduce::sum && type.kind < TypeKind::ieee_float) {
    for (int bytes = 2 * type.bytes; bytes <= std::min(4 * type.bytes, 8); bytes *= 2) {
      types.push_back({type.kind, static_cast<uint8_t>(bytes)});
    }
  }
  return types;
}

Type random_folded_type(Random& random, const PatchSpec& spec) {
  const std::vector<Type> types = folded_types(spec.type, spec.reduce);
  return types[random() % types.size()];
}

PatchSpec random_patch_spec(Random& random, int64_t side, int64_t channels) {
  const auto pair = [&](int64_t most) {
    return Size2d{random.between(1, most), random.between(1, most)};
  };
  const auto pad = [&] { return std::max<int64_t>(random.between(-3, 4), 0); };
  const Window w{pair(5), pair(random() % 4 == 0 ? 7 : 2), pair(random() % 3 == 0 ? 3 : 1),
                 Padding{pad(), pad(), pad(), pad()}};
  const Size2d size = pair(side);
  return {{random.between(1, 2), random.between(1, channels),
           std::max(size.y, (w.size.y - 1) * w.dilation.y + 1 - w.padding.top - w.padding.bottom),
           std::max(size.x, (w.size.x - 1) * w.dilation.x + 1 - w.padding.left - w.padding.right)},
          w,
          all_patch_forms[random() % 4],
          summable_types[random() % summable_types.size()]};
}

PatchSpec random_half_spec(Random& random) {
  PatchSpec spec =
      random_patch_spec(random, random() % 4 == 0 ? 24 : 9, random() % 4 == 0 ? 20 : 4);
  spec.type = half_types[random() % 2];
  spec.reduce = random() % 2 == 0 ? Reduce::sum : Reduce::mean;
  spec.placement = all_placements[random() % 4];
  spec.seed = random();
  return spec;
}

PatchSpec random_volume_spec(Random& random) {
  PatchSpec spec = random_half_spec(random);
  if (random() % 6 != 0) {
    spec.type = summable_types[random() % summable_types.size()];
  }
  spec.folded_type = random_folded_type(random, spec);
  spec.form = all_patch_forms[random() % 2];
  reference::PatchAxis z{random.between(0, 6), random.between(1, 3), random.between(1, 3),
                         random.between(1, 3), random.between(0, 2), random.between(0, 2)};
  z.image = std::max(z.image, (z.size - 1) * z.dilation + 1 - z.before - z.after);
  spec.depth = z;
  return spec;
}

int64_t patch_bytes(const PatchSpec& spec) {
  int64_t bytes = spec.type.bytes;
  for (const int64_t extent : patches_shape(spec)) {
    bytes *= extent;
  }
  return bytes;
}

PatchCase::PatchCase(const PatchSpec& patch_spec, Type image_type)
    : spec(patch_spec),
      image(image_type, image_shape(spec), spec.placement),
      patches(spec.type, patches_shape(spec), spec.placement) {}

double PatchCase::work() const { return static_cast<double>(patch_bytes(spec)); }

UnfoldCase::UnfoldCase(const PatchSpec& patch_spec) : PatchCase(patch_spec, patch_spec.type) {
  Random random(spec.seed);
  fill_parts<uint8_t>(image.any(), [&] { return static_cast<uint8_t>(random()); });
}

void UnfoldCase::run(const Context& context) {
  const FillValue fill = fill_value(spec.type);
  if (spec.depth) {
    unfold3d(image.any(context), patches.any(context), window_3d(spec.window, deep(spec)),
             {layout(spec.form), fill}, context);
  } else if (is_unwrap(spec.form)) {
    unwrap(image.any(context), patches.any(context), spec.window,
           {spec.form == PatchForm::columns, fill}, context);
  } else {
    unfold(image.any(context), patches.any(context), spec.window, {layout(spec.form), fill},
           context);
  }
}

std::string UnfoldCase::check(const Context& context) {
  patches.reset();
  run(context);
  patches.fetch();
  const std::array<char, 16> fill = fill_bytes(spec.type);
  return find_difference(spec, image, patches, patches, [&](const Plane& plane) {
    bool equal = true;
    reference::for_each_tap(deep(spec), down(spec), across(spec), [&](const reference::Tap& tap) {
      const char* expected = tap.inside ? plane.cell(tap.z, tap.y, tap.x) : fill.data();
      equal = equal && std::memcmp(plane.element(tap), expected, spec.type.bytes) == 0;
    });
    return equal;
  });
}

FoldCase::FoldCase(const PatchSpec& patch_spec)
    : PatchCase(patch_spec, patch_spec.folded_type.value_or(patch_spec.type)) {
  Random random(spec.seed);
  if (const auto half = half_format(spec.type)) {
    // Near 1; among the subnormals; near the largest; or any pattern, NaNs included.
    const int near = 4 << half->digits, one = half->bias() << half->digits;
    const auto [least, count] = std::array<std::array<int, 2>, 4>{
        {{one, near}, {0, near}, {half->infinity() - near, near}, {0, 0x8000}}}[spec.seed % 4];
    fill_parts<uint16_t>(patches.any(), [&, least = least, count = count] {
      return static_cast<uint16_t>(least + random() % count + random() % 2 * 0x8000);
    });
  }
  with_part_type(spec.type, [&]<class T>(T /*type*/) {
    fill_parts<T>(patches.any(), [&] {
      const uint64_t bits = random();
      if constexpr (std::is_floating_point_v<T>) {
        return static_cast<T>(static_cast<int64_t>(bits) >> (bits % 8)) * T{0x1p-60};
      } else {
        return static_cast<T>(bits);
      }
    });
  });
}

void FoldCase::run(const Context& context) {
  if (spec.depth) {
    fold3d(patches.any(context), image.any(context), window_3d(spec.window, deep(spec)),
           {layout(spec.form), spec.reduce}, context);
  } else if (is_unwrap(spec.form)) {
    wrap(patches.any(context), image.any(context), spec.window,
         {spec.form == PatchForm::columns, spec.reduce}, context);
  } else {
    fold(patches.any(context), image.any(context), spec.window, {layout(spec.form), spec.reduce},
         context);
  }
}

std::string FoldCase::check(const Context& context) {
  image.reset();
  run(context);
  image.fetch();
  return find_difference(spec, image, patches, image, [&](const Plane& plane) {
    bool equal = false;
    with_part_type(half_format(spec.type) ? type_of<float> : spec.type,
                   [&]<class T>(T /*type*/) { equal = is_folded<T>(spec, plane); });
    return equal;
  });
}

}  // namespace sylvite::cases
