// Cutting an image into patches (im2col), and adding them back (col2im). With window.h's geometry,
//
//   patch[n, c, oy, ox, ky, kx] = image[n, c, oy * stride.y - top  + ky * dilation.y,
//                                             ox * stride.x - left + kx * dilation.x]
//
// and the operators differ only in the order of those six axes. Below, K = size.y * size.x is the
// number of taps, and L = OH * OW the number of places for the window.
#pragma once

#include <complex>
#include <cstdint>
#include <type_traits>

#include "sylvite/context.h"
#include "sylvite/view.h"
#include "sylvite/window.h"

namespace sylvite {

/// The order of an image's axes. It also selects the order of its patches.
enum class PatchLayout : uint8_t {
  nchw,  ///< [N, C, H, W] and [N, C * K, L], as in PyTorch.
  nhwc,  ///< [N, H, W, C] and [N, L, K * C], which multiplies with HWIO weights.
};

/// Any real or complex number, held exactly until the type of the array is known.
struct FillValue {
  template <class T>
    requires std::is_arithmetic_v<T>
  constexpr FillValue(T value) : real(static_cast<long double>(value)) {}
  template <class T>
  constexpr FillValue(std::complex<T> value) : real(value.real()), imaginary(value.imag()) {}

  long double real, imaginary = 0;
};

struct UnfoldOptions {
  PatchLayout layout = PatchLayout::nchw;
  /// The value of the padding. A float type rounds it, unless that overflows; any other must hold
  /// it exactly.
  FillValue fill = 0;
};

/// The shape of the output of unfold.
Shape unfold_shape(const Shape& x, const Window& window, PatchLayout layout = PatchLayout::nchw);

/// Copies each window of `x`, bit for bit and of any type, to `out`, which has the same type.
/// Both may lack the axis N.
void unfold(const AnyConstView& x, const AnyView& out, const Window& window,
            const UnfoldOptions& options = {}, const Context& context = {});

/// What becomes of the values that several patches hold for one cell. Terms are added in increasing
/// (ky, kx) order and every NaN result is the positive quiet one, so results have the same bits on
/// every CPU. A cell that no patch covers is 0.
enum class Reduce : uint8_t {
  sum,   ///< Integers are exact in the type that fold_type gives.
  mean,  ///< Over the patches that cover the cell. Integers give the exact mean, ties to even.
};

struct FoldOptions {
  PatchLayout layout = PatchLayout::nchw;
  Reduce reduce = Reduce::sum;
};

/// The type of the output of fold and wrap. It is that of the patches, except that a sum of 8-bit
/// integers has 32 bits and one of other integers 64, with the same signedness. So no sum
/// overflows, unless its elements have 64 bits; those wrap around.
Type fold_type(Type patches, Reduce reduce = Reduce::sum);

/// The shape of the output of fold. Throws unless `columns` are the patches of such an image.
Shape fold_shape(const Shape& columns, Size2d image_size, const Window& window,
                 PatchLayout layout = PatchLayout::nchw);

/// The adjoint of unfold: adds each element of `columns` to the cell of `out` that it came from,
/// and drops those of the padding. `columns` holds any type but bool. Floats of 16 bits are
/// added, and divided for the mean, in float, and then rounded.
/// `out` is overwritten, and has the type that fold_type gives. For a sum of integers it may
/// be narrower, down to the type of `columns`, and the sum then wraps around as ArrayFire's does.
void fold(const AnyConstView& columns, const AnyView& out, const Window& window,
          const FoldOptions& options = {}, const Context& context = {});

/// A number for each axis of a volume: `3` for all, or `{z, y, x}`.
struct Size3d {
  constexpr Size3d(int64_t all) : z(all), y(all), x(all) {}
  constexpr Size3d(int64_t along_z, int64_t along_y, int64_t along_x)
      : z(along_z), y(along_y), x(along_x) {}

  int64_t z, y, x;
};

/// The cells added around a volume: `1` on all sides, `{z, y, x}`, or one such triple before the
/// volume and another after it.
struct Padding3d {
  constexpr Padding3d(int64_t all) : before(all), after(all) {}
  constexpr Padding3d(int64_t z, int64_t y, int64_t x) : before(z, y, x), after(before) {}
  constexpr Padding3d(int64_t front, int64_t top, int64_t left, int64_t back, int64_t bottom,
                      int64_t right)
      : before(front, top, left), after(back, bottom, right) {}

  Size3d before, after;
};

/// A Window with a third axis, and the same limits.
struct Window3d {
  Size3d size = 0;
  Size3d stride = 1;
  Size3d dilation = 1;
  Padding3d padding = 0;
};

/// unfold and fold for volumes: [N, C, D, H, W] in the layout nchw, and [N, D, H, W, C] in nhwc.
/// Taps and windows are counted along x, then y, then z, and terms are added in that order of taps.
/// These are no overloads, since `{.size = 3}` would then be ambiguous.
Shape unfold3d_shape(const Shape& x, const Window3d& window,
                     PatchLayout layout = PatchLayout::nchw);
void unfold3d(const AnyConstView& x, const AnyView& out, const Window3d& window,
              const UnfoldOptions& options = {}, const Context& context = {});
Shape fold3d_shape(const Shape& columns, Size3d volume_size, const Window3d& window,
                   PatchLayout layout = PatchLayout::nchw);
void fold3d(const AnyConstView& columns, const AnyView& out, const Window3d& window,
            const FoldOptions& options = {}, const Context& context = {});

struct UnwrapOptions {
  /// [N, C, L, K] if set, else [N, C, K, L]. ArrayFire lists axes in reverse, so that its columns
  /// are our rows.
  bool is_column = true;
  FillValue fill = 0;
};

/// The shape of the output of unwrap.
Shape unwrap_shape(const Shape& x, const Window& window, bool is_column = true);

/// ArrayFire's unwrap: unfold of each plane of [N, C, H, W] by itself. N, or N and C, may be
/// absent.
void unwrap(const AnyConstView& x, const AnyView& out, const Window& window,
            const UnwrapOptions& options = {}, const Context& context = {});

struct WrapOptions {
  bool is_column = true;
  Reduce reduce = Reduce::sum;
};

/// The shape of the output of wrap. Throws unless `patches` are those of such an image.
Shape wrap_shape(const Shape& patches, Size2d image_size, const Window& window,
                 bool is_column = true);

/// ArrayFire's wrap: the adjoint of unwrap, with the types and arithmetic of fold.
void wrap(const AnyConstView& patches, const AnyView& out, const Window& window,
          const WrapOptions& options = {}, const Context& context = {});

}  // namespace sylvite
