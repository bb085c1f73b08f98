// What the GPU kernels of the patch operators and their plan agree on. Steps count words.
#pragma once

#include <array>
#include <type_traits>

#include "generators/gpu/grid_layout.h"

namespace sylvite {

/// One word of the patches, or the step from one to another.
template <class Size>
struct PatchWord {
  Size y, x;            ///< Its position in the image, or in the padding.
  Size image, patches;  ///< Its offset in each.

  friend bool operator==(const PatchWord&, const PatchWord&)
    requires std::is_integral_v<Size>
  = default;
};

template <class Size>
PatchWord<Size> advanced(const std::type_identity_t<PatchWord<Size>>& word,
                         const PatchWord<Size>& step, const std::type_identity_t<Size>& count) {
  return {word.y + count * step.y, word.x + count * step.x, word.image + count * step.image,
          word.patches + count * step.patches};
}

/// The word of a cell, the taps and the windows along x and y, the plane and the image.
inline constexpr int gather_axes = 7;

/// The words that a thread loads before it stores any, if each has so many lanes and parts.
constexpr int gather_slots(int lanes, int parts) {
  if (lanes > 1) {
    return 3;
  }
  return parts > 1 ? 4 : 8;
}

/// Each step along an axis is one PatchWord, so the kernel need not know which axis is which. A
/// thread takes gather_slots positions of one axis, in each of several passes along another.
template <class Size, class Step>
struct GatherJob {
  /// How a thread finds its first word, as for a Walk.
  Size threads;
  std::array<Reciprocal<Size>, gather_axes - 1> inner_counts;
  PatchWord<Size> origin;
  std::array<PatchWord<Size>, gather_axes> steps;

  std::array<Size, gather_axes> slot_positions;  ///< The same steps along the axis of the slots.
  Size last_slot, slot_spacing;                  ///< In positions of that axis.
  PatchWord<Size> slot_step;                     ///< For one of them.

  Size passes;
  PatchWord<Size> pass_step;

  Size height, width;
  Size ignored;  ///< The word that the padding loads. A constant would cost more instructions.
  PatchWord<Size> packed_step;  ///< Between the elements of a word, if it has several.
  std::array<Size, 4> fill;     ///< Sixteen bytes of elements.
};

/// The offsets in one array of the axes that no window slides along.
template <class Step>
struct PlaneSteps {
  Step origin, plane, image;
};

/// A thread adds up one word of the image, in each of several planes.
template <class Size, class Step>
struct FoldJob {
  /// If tap t of window w falls on a position, so does tap t + tap_period of w - window_period.
  struct Axis {
    Size padding, windows, taps, dilation;
    Divisor<Size> stride;
    Divisor<Size> common;                     ///< The greatest divisor of both of those.
    Divisor<Size> tap_period, window_period;  ///< The stride and the dilation, divided by it.
    Size inverse;                             ///< Of window_period, modulo tap_period.
    Size scaled_inverse;                      ///< inverse * 2^32 / tap_period
    Size most;                                ///< The most taps on one position.
    Step image_step, window_step, tap_step;
  };

  /// The word of a cell, x, y, the group of planes, and the image.
  Grid<Size, 5> grid;
  Axis y, x;
  Size planes;
  PlaneSteps<Step> image, patches;
  Step flip;  ///< See IntegerTerm in generators/patches/arithmetic.h.
  Size average;
};

/// The planes of a group, when a word is one element. They share the search for their windows.
inline constexpr int fold_group = 4;

}  // namespace sylvite
