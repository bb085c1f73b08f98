#pragma once

#include <array>
#include <complex>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sylvite/patches.h"
#include "tests/cases/case.h"
#include "tests/cases/guarded_array.h"
#include "tests/reference/patches.h"

namespace sylvite::cases {

/// The two layouts of unfold and fold, and the two forms of unwrap and wrap.
enum class PatchForm : uint8_t { nchw, nhwc, columns, rows };

inline constexpr std::array all_patch_forms = {PatchForm::nchw, PatchForm::nhwc, PatchForm::columns,
                                               PatchForm::rows};

inline constexpr std::array summable_types = {type_of<float>,
                                              type_of<double>,
                                              type_of<std::complex<float>>,
                                              type_of<std::complex<double>>,
                                              type_of<int8_t>,
                                              type_of<uint8_t>,
                                              type_of<int16_t>,
                                              type_of<uint16_t>,
                                              type_of<int32_t>,
                                              type_of<uint32_t>,
                                              type_of<int64_t>,
                                              type_of<uint64_t>};

inline constexpr std::array half_types = {type_of<Float16>, type_of<BFloat16>};

struct PatchSpec {
  std::array<int64_t, 4> image;  ///< N, C, H and W, whatever the form.
  Window window;
  PatchForm form = PatchForm::nchw;
  Type type = type_of<float>;
  Reduce reduce = Reduce::sum;
  Placement placement = Placement::at_start;
  uint64_t seed = 0;
  std::optional<Type> folded_type = std::nullopt;  ///< Of fold's output, if it is not `type`.
  /// The axis z of a volume, whose form is nchw or nhwc.
  std::optional<reference::PatchAxis> depth = std::nullopt;
};

Window3d window_3d(const Window& window, const reference::PatchAxis& z);

/// The types that fold's output may have.
std::vector<Type> folded_types(Type type, Reduce reduce);

Type random_folded_type(Random& random, const PatchSpec& spec);

std::string to_string(const PatchSpec& spec);

/// Any form and summable type, and a window that fits, over up to `side` cells each way.
PatchSpec random_patch_spec(Random& random, int64_t side, int64_t channels);

/// The same with a float type of 16 bits, or for a volume of any type, and with all else drawn too.
PatchSpec random_half_spec(Random& random);
PatchSpec random_volume_spec(Random& random);

/// An image and its patches, with shapes worked out apart from the library.
class PatchCase : public Case {
 public:
  /// The bytes of the patches.
  [[nodiscard]] double work() const override;

 protected:
  PatchCase(const PatchSpec& patch_spec, Type image_type);

  PatchSpec spec;
  GuardedArray image, patches;
};

/// The image is random bit patterns, and the fill value is not zero.
class UnfoldCase : public PatchCase {
 public:
  explicit UnfoldCase(const PatchSpec& patch_spec);

  void run(const Context& context) override;
  [[nodiscard]] std::string check(const Context& context) override;
};

/// Integers span their whole range. Floats differ in size, so that the order of a sum shows.
class FoldCase : public PatchCase {
 public:
  explicit FoldCase(const PatchSpec& patch_spec);

  void run(const Context& context) override;
  [[nodiscard]] std::string check(const Context& context) override;
};

/// The bytes of the patches of a spec.
int64_t patch_bytes(const PatchSpec& spec);

}  // namespace sylvite::cases
