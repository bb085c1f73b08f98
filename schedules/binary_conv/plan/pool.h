// max_pool_bits on the CPU. The kernel fills vectors with the words of a pixel. Where those are
// few, it is given whole rows as pixels instead, and pools down the image and then across it.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <optional>

#include "generators/cache_layout.h"
#include "kernels/binary_conv.h"
#include "runtime/call.h"
#include "schedules/binary_conv/plan/patches.h"
#include "sylvite/binary_conv.h"

namespace sylvite {

class BitPooling {
 public:
  using Flip = std::optional<View<const uint32_t, 1>>;
  using Output = View<uint32_t, 4>;

  BitPooling(const BitImages& x, const Output& out, const Window& window, const Flip& flip)
      : x_(x),
        out_(out),
        window_(window),
        flip_(flip),
        words_(x.extent(3)),
        row_words_((window.padding.left + x.extent(2) + window.padding.right) * words_),
        by_rows_(suits_rows()) {}

  [[nodiscard]] double estimated_nanoseconds() const {
    constexpr double words_per_nanosecond = 32;
    const auto rows = static_cast<double>(out_.extent(0) * out_.extent(1));
    const auto down = static_cast<double>(std::min(window_.size.y, x_.extent(1)));
    const auto across = static_cast<double>(std::min(window_.size.x, x_.extent(2)));
    const auto pixels = static_cast<double>(out_.extent(2));
    return rows * (by_rows_ || strip_windows() > 0
                       ? (down + across) * static_cast<double>(row_words_) / words_per_nanosecond
                       : down * across * pixels *
                             std::max(static_cast<double>(words_) / words_per_nanosecond, 0.5));
  }

  void run(runtime::Call& call) const {
    const int64_t strip = strip_windows();
    if (strip == 0) {
      return run_tiles(call);
    }
    call.for_each(ceil_div(out_.extent(2), strip), [&](int64_t index, runtime::Call& inner) {
      const int64_t count = std::min(strip, out_.extent(2) - index * strip);
      const int64_t begin = index * strip * window_.stride.x - window_.padding.left;
      const int64_t end = begin + (count - 1) * window_.stride.x + window_.size.x;
      const int64_t first = std::max<int64_t>(begin, 0), last = std::min(end, x_.extent(2));
      Window window = window_;
      window.padding.left = first - begin;
      window.padding.right = end - last;
      BitPooling(x_.slice(2, first, last - first), out_.slice(2, index * strip, count), window,
                 flip_)
          .run_tiles(inner);
    });
  }

 private:
  static constexpr int64_t tile_words = 4096, vector_words = 8;
  using Tile = std::array<uint32_t, tile_words>;

  /// Rows of narrow pixels that overfill a tile are cut into strips of this many windows. It is 0
  /// for other rows, and where a strip would be too short to repay its calls.
  [[nodiscard]] int64_t strip_windows() const {
    constexpr int64_t fewest = 64;
    if (row_words_ <= tile_words || words_ >= vector_words) {
      return 0;
    }
    const int64_t windows = (tile_words / words_ - window_.size.x) / window_.stride.x + 1;
    return windows >= fewest ? windows : 0;
  }

  /// A tile is some rows of one image, or several whole images.
  void run_tiles(runtime::Call& call) const {
    const int64_t room = std::max<int64_t>(tile_words / row_words_, 1);
    int64_t rows = std::min(room, out_.extent(1)), images = room / rows;
    if (by_rows_ && closes_gaps()) {
      rows = std::min(rows, (room - window_.size.y) / window_.stride.y + 1);
      images = rows < out_.extent(1) ? 1 : std::min(images, room / rows_under(rows));
    }
    const int64_t down = ceil_div(out_.extent(1), rows);
    const int64_t tiles = ceil_div(out_.extent(0), images) * down;
    call.for_each_task(tiles, [&](int64_t tile, runtime::Call& serial) {
      const int64_t image = tile / down * images, row = tile % down * rows;
      const int64_t count = std::min(images, out_.extent(0) - image);
      const BitImages x = x_.slice(0, image, count);
      const Output out =
          out_.slice(0, image, count).slice(1, row, std::min(rows, out_.extent(1) - row));
      Window window = window_;
      window.padding.top -= row * window.stride.y;
      if (by_rows_) {
        pool_by_rows(serial, x, out, window);
      } else {
        pool(serial, x, out, window, flip_);
      }
    });
  }

  [[nodiscard]] bool suits_rows() const {
    if (row_words_ > tile_words) {
      return false;
    }
    // In steps of the kernel. Rows are pooled at every pixel, so a stride wastes work.
    constexpr int64_t step_words = 32;
    const int64_t down = std::min(window_.size.y, x_.extent(1)), across = window_.size.x;
    const int64_t pixels = out_.extent(2), pixel = ceil_div(words_, step_words);
    const int64_t row = ceil_div(row_words_, step_words);
    const int64_t input_row = has_dense_rows() || closes_gaps() ? row : x_.extent(2) * pixel;
    const int64_t copied = pixels + (closes_gaps() ? window_.stride.y * x_.extent(2) / 2 : 0);
    return down * input_row + across * row + copied * ceil_div(words_, vector_words) / 2 <
           pixels * down * std::min(across, x_.extent(2)) * pixel;
  }

  [[nodiscard]] bool has_dense_rows() const { return x_.stride(2) == words_; }

  /// Whether pixels that are narrow and apart are first copied side by side.
  [[nodiscard]] bool closes_gaps() const {
    return !has_dense_rows() && words_ < vector_words && window_.size.y <= tile_words / row_words_;
  }

  /// The rows, padding included, that this many rows of windows span.
  [[nodiscard]] int64_t rows_under(int64_t rows) const {
    return (rows - 1) * window_.stride.y + window_.size.y;
  }

  /// Only the top and the left of the window's padding count, and the top may be negative.
  static void pool(runtime::Call& call, const BitImages& x, const Output& out, const Window& window,
                   const Flip& flip) {
    const auto narrow = [](int64_t value) { return static_cast<int32_t>(value); };
    // The kernel reads a flip even if there is none, so a pixel stands in.
    call.run(kernels::max_pool_bits, runtime::ShapeClass::general, x, flip.has_value(),
             flip.value_or(View<const uint32_t, 1>(x.data(), {x.extent(3)})), narrow(window.size.y),
             narrow(window.size.x), narrow(window.stride.y), narrow(window.stride.x),
             narrow(window.padding.top), narrow(window.padding.left), out);
  }

  void pool_by_rows(runtime::Call& call, BitImages x, const Output& out, Window window) const {
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): only what is written is read.
    alignas(line_bytes) Tile flips, columns, windows;
    const int64_t images = out.extent(0), rows = out.extent(1), all = images * rows * row_words_;
    const auto flips_of = [&](int64_t count) {
      return flip_.has_value() ? Flip({flips.data(), {count}}) : std::nullopt;
    };
    // Padding never wins, so it holds the flip.
    if (flip_.has_value()) {
      std::copy_n(flip_->data(), words_, flips.data());
      for (int64_t done = words_; done < all; done *= 2) {
        std::copy_n(flips.data(), std::min(done, all - done), &flips[done]);
      }
    }
    const int64_t length = x.extent(2) * words_;
    if (length < row_words_ && flip_.has_value()) {
      std::copy_n(flips.data(), all, columns.data());
    } else if (length < row_words_) {
      std::fill_n(columns.data(), all, 0);
    }

    if (closes_gaps()) {
      const int64_t first = std::max<int64_t>(-window.padding.top, 0);
      const int64_t end = std::min(rows_under(rows) - window.padding.top, x.extent(1));
      const Output dense(windows.data(), {images, end - first, x.extent(2), words_});
      copy_pixels(x.slice(1, first, end - first), dense);
      x = dense;
      window.padding.top += first;
    }
    const int64_t pixels = x.stride(2) == words_ ? 1 : x.extent(2), lanes = length / pixels;
    pool(call,
         {x.data(),
          {images, x.extent(1), pixels, lanes},
          {x.stride(0), x.stride(1), x.stride(2), 1}},
         {&columns[window.padding.left * words_],
          {images, rows, pixels, lanes},
          {rows * row_words_, row_words_, lanes, 1}},
         {.size = {window.size.y, 1},
          .stride = {window.stride.y, 1},
          .padding = {window.padding.top, 0}},
         flips_of(lanes));

    // The rows follow each other as one. The windows that straddle two are never picked.
    const int64_t starts = all - (window.size.x - 1) * words_;
    pool(call, {columns.data(), {1, 1, window.size.x, starts}, {0, 0, words_, 1}},
         {windows.data(), {1, 1, 1, starts}}, {.size = {1, window.size.x}}, flips_of(starts));
    copy_pixels({windows.data(),
                 out.extents(),
                 {rows * row_words_, row_words_, window.stride.x * words_, 1}},
                out);
  }

  static void copy_pixels(const BitImages& from, const Output& to) {
    const auto [images, rows, width, words] = to.extents();
    const int64_t step = from.stride(2), gap = to.stride(2);
    // A dense row is one pixel, which moves of a constant size copy faster only while it is short.
    const int64_t pixels = step == words && gap == words ? 1 : width;
    const int64_t length = width / pixels * words;
    for (int64_t image = 0; image < images; ++image) {
      const auto for_each_pixel = [&, rows = rows](const auto move) {
        for (int64_t row = 0; row < rows; ++row) {
          const uint32_t* const source = &from(image, row, 0, 0);
          uint32_t* const target = &to(image, row, 0, 0);
#pragma GCC unroll 4
          for (int64_t pixel = 0; pixel < pixels; ++pixel) {
            move(source + pixel * step, reinterpret_cast<uint8_t*>(target + pixel * gap));
          }
        }
      };
      if (length > 4 * vector_words) {
        for_each_pixel([length](const uint32_t* source, uint8_t* target) {
          std::memcpy(target, source, length * word_bytes);
        });
      } else {
        Channels{0, length * word_bits}.for_each_move(for_each_pixel);
      }
    }
  }

  const BitImages& x_;
  const Output& out_;
  const Window& window_;
  const Flip& flip_;
  int64_t words_;
  int64_t row_words_;  ///< With the padding.
  bool by_rows_;
};

}  // namespace sylvite
