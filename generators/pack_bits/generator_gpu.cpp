// Arrays are (lane, offset, index along the packed axis), and a Sweep finds the offsets.

#include <Halide.h>

#include <algorithm>
#include <cstdint>

#include "generators/gpu/sweep.h"
#include "generators/pack_bits/formula.h"
#include "generators/pack_bits/gpu_layout.h"
#include "generators/pack_bits/kernels.h"
#include "schedules/pack_bits/gpu.h"

namespace sylvite {
namespace {

using namespace Halide;

/// The generic kernels store whole words, and take any strides. Rows are stored in parts of a word,
/// so that the loads of neighbouring threads lie close together.
class PackBitsOnGpu : public Generator<PackBitsOnGpu> {
 public:
  GeneratorParam<int> element_bits{"element_bits", 32, 8, 64};
  GeneratorParam<int> lanes{"lanes", 1, 1, wide_lanes};
  SweepParameters parameters;

  Input<Buffer<void, 3>> x{"x"};  // The lanes of x.type in one load hold one element or several.
  Input<int32_t> count{"count"};
  Input<uint64_t> largest_positive{"largest_positive"};
  Input<uint64_t> negative_zero{"negative_zero"};
  Input<bool> zero_is_positive{"zero_is_positive"};
  PlanInput<Sweep> sweep{"sweep"};
  Output<Buffer<void, 3>> out{"out"};

  void generate() {
    const int width = out.type().bits();
    const bool rows = width < word_bits;
    const int in_lane = x.type().bits() / element_bits, in_load = in_lane * lanes;
    lay_flat(x, lanes);

    SweepStages s(read_plan<Sweep>(sweep), rows ? packed_parts_per_thread : 1);
    const Place<Expr> place = s.place(s.k, s.thread);
    const Expr group = cast<int>(place.position);
    const Var piece{"piece"};
    Func loads{"loads"};
    const Expr load = min(group * (width / in_load) + piece, x.dim(2).max());
    loads(s.lane, piece, s.k, s.thread) = x(s.lane, planned(place.in, x, 1), planned(load, x, 2));

    const Type pattern = UInt(std::max<int>(element_bits, 32));
    const SignRule rule{cast(pattern, largest_positive), cast(pattern, negative_zero),
                        zero_is_positive};
    const auto lane = [&](int i) {
      return cast(pattern, loads(i % lanes, i / lanes, s.k, s.thread));
    };
    Expr signs = cast<uint32_t>(0);
    if (in_lane == 1) {
      signs = from_bits(UInt(32), width, [&](int i) { return rule.accepts(lane(i)); });
    } else {
      for (int i = 0; i < width / in_lane; ++i) {
        signs = signs | signs_of_each(rule, lane(i), element_bits) << i * in_lane;
      }
    }
    s.results(s.lane, s.k, s.pass, s.thread) =
        cast(out.type(), without_spare_bits(signs, width, group, count));
    s.store_to(out, 1);

    if (rows) {
      x.dim(2).set_stride(lanes);
      out.dim(2).set_stride(1);
    }
    schedule_pack_bits_gpu(s, loads, out, parameters);
  }
};

class UnpackBitsOnGpu : public Generator<UnpackBitsOnGpu> {
 public:
  GeneratorParam<Unpacked> form{"form",
                                Unpacked::one,
                                {{"one", Unpacked::one},
                                 {"sixteen_along", Unpacked::sixteen_along},
                                 {"four_across", Unpacked::four_across}}};
  SweepParameters parameters;

  Input<Buffer<uint32_t, 3>> bits{"bits"};
  PlanInput<Sweep> sweep{"sweep"};
  Output<Buffer<void, 3>> out{"out"};

  void generate() {
    lay_flat(bits, 1);
    SweepStages s(read_plan<Sweep>(sweep), unpacked_per_thread(form));
    s.results(s.lane, s.k, s.pass, s.thread) = values(s);
    const int lanes = form == Unpacked::sixteen_along ? wide_lanes : 1;
    s.store_to(out, lanes);
    if (form == Unpacked::sixteen_along) {
      out.dim(2).set_stride(lanes);
    }
    schedule_sweep_gpu(s, out, parameters);
  }

 private:
  [[nodiscard]] Expr word_at(const Expr& offset, const Expr& word) const {
    return bits(0, planned(offset, bits, 1), planned(word, bits, 2));
  }

  [[nodiscard]] Expr values(const SweepStages& s) const {
    const auto [in, unused, position] = s.place(s.k, s.thread);
    if (form == Unpacked::one) {
      return sign_in_word(word_at(in, position / word_bits), position);
    }
    if (form == Unpacked::sixteen_along) {
      const Expr nibble =
          word_at(in, position / 2) >> (position % 2 * 16 + cast<uint32_t>(4 * s.lane)) & 0xF;
      // The product holds four copies of the nibble, seven bits apart.
      return unpacked_signs(nibble * 0x20'4081);
    }
    // All the positions of a thread are in one byte of each column.
    const Place<Expr> first = s.place(0, s.thread);
    Expr octets = cast<uint32_t>(0);
    for (int column = 0; column < word_bytes; ++column) {
      const Expr word = word_at(first.in + column, first.position / word_bits);
      octets = octets | (word >> first.position % word_bits & 0xFF) << 8 * column;
    }
    return unpacked_signs(octets >> position % 8);
  }
};

}  // namespace
}  // namespace sylvite

HALIDE_REGISTER_GENERATOR(sylvite::PackBitsOnGpu, pack_bits)
HALIDE_REGISTER_GENERATOR(sylvite::UnpackBitsOnGpu, unpack_bits)
