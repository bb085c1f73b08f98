// Copies of a few words, for which a call of memcpy would take too long.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "schedules/binary_conv/plan/filters.h"

namespace sylvite {

/// A range of a pixel's channels, or of adjacent pixels that end on a word.
struct Channels {
  int64_t first, count;

  /// Cuts the copy to a patch into moves of a constant size, and calls `apply` with each, as a
  /// function of the pixel and the place in the patch. The last may write three bytes too many.
  template <class Apply>
  [[gnu::always_inline]] void for_each_move(const Apply& apply) const {
    if (first % word_bits != 0) {
      for (int64_t done = 0; done < count; done += word_bits) {
        const int64_t from = first + done, length = std::min<int64_t>(count - done, word_bits);
        apply([=](const uint32_t* pixel, uint8_t* out) {
          store(bits_at(pixel, from, length), out + done / 8);
        });
      }
      return;
    }
    const int64_t start = first / word_bits, words = count / word_bits;
    if (words >= 4) {
      move_words<4>(start, words, apply);
    } else if (words >= 2) {
      move_words<2>(start, words, apply);
    } else if (words == 1) {
      move_words<1>(start, words, apply);
    }
    if (count % word_bits != 0) {
      apply([=, mask = low_bits(count % word_bits)](const uint32_t* pixel, uint8_t* out) {
        store(pixel[start + words] & mask, out + words * word_bytes);
      });
    }
  }

 private:
  static void store(uint32_t bits, uint8_t* out) { std::memcpy(out, &bits, sizeof bits); }

  template <int64_t Step, class Apply>
  [[gnu::always_inline]] static void move_words(int64_t start, int64_t words, const Apply& apply) {
    for (int64_t done = 0; done < words; done += Step) {
      apply([start, word = std::min(done, words - Step)](const uint32_t* pixel, uint8_t* out) {
        std::memcpy(out + word * word_bytes, pixel + start + word, Step * word_bytes);
      });
    }
  }
};

}  // namespace sylvite
