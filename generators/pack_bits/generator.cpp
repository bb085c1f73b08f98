#include <Halide.h>

#include <cstdint>
#include <map>
#include <string>

#include "generators/common.h"
#include "generators/pack_bits/formula.h"
#include "generators/pack_bits/kernels.h"
#include "schedules/pack_bits/cpu.h"

namespace sylvite {
namespace {

using namespace Halide;

/// Rows run along dimension 0. Columns run along dimension 1, and their kernels are the formula.
enum class Along : uint8_t { rows, columns };

std::map<std::string, Along> along_names() {
  return {{"rows", Along::rows}, {"columns", Along::columns}};
}

class PackBits : public Generator<PackBits> {
 public:
  GeneratorParam<Along> along{"along", Along::rows, along_names()};
  PackBitsParameters parameters;

  Input<Buffer<void, 2>> x{"x"};  // Bit patterns; x.type names their unsigned type.
  Input<uint64_t> largest_positive{"largest_positive"};
  Input<uint64_t> negative_zero{"negative_zero"};
  Input<bool> zero_is_positive{"zero_is_positive"};
  Output<Buffer<uint32_t, 2>> out{"out"};

  void generate() {
    start_at_zero(x, out);
    const SignRule rule{cast(x.type(), largest_positive), cast(x.type(), negative_zero),
                        zero_is_positive};
    if (along == Along::rows) {
      const Var word{"word"}, row{"row"};
      // SSE2 cannot compare 64-bit integers.
      const bool narrows = x.type().bits() == 64 && get_target().arch == Target::X86 &&
                           natural_vector_size<uint8_t>() == 16;
      out(word, row) = row_word(x, x.width(), word, row, rule, narrows);
    } else {
      columns_ = column_words(x, x.height(), rule);
      out(columns_.n, columns_.word) = columns_.words(columns_.n, columns_.word);
    }
  }

  void schedule() {
    if (along == Along::rows) {
      schedule_pack_rows_cpu(out, x, zero_is_positive, parameters);
    } else {
      schedule_pack_columns_cpu(columns_, get_pipeline(), x, zero_is_positive, parameters,
                                get_target());
    }
  }

 private:
  ColumnStages columns_;
};

class UnpackBits : public Generator<UnpackBits> {
 public:
  GeneratorParam<Along> along{"along", Along::rows, along_names()};
  PackBitsParameters parameters;

  Input<Buffer<uint32_t, 2>> bits{"bits"};
  Output<Buffer<int8_t, 2>> out{"out"};

  void generate() {
    start_at_zero(bits, out);
    const Var x{"x"}, y{"y"};
    if (along == Along::rows) {
      rows_ = row_signs(bits, out.width());
      out(x, y) = rows_.signs(x, y);
    } else {
      out(x, y) = sign_in_word(bits(x, y / word_bits), y);
    }
  }

  void schedule() {
    if (along == Along::rows) {
      schedule_unpack_rows_cpu(rows_, out, parameters);
    } else {
      schedule_unpack_columns_cpu(out, parameters);
    }
  }

 private:
  RowSigns rows_;
};

}  // namespace
}  // namespace sylvite

HALIDE_REGISTER_GENERATOR(sylvite::PackBits, pack_bits)
HALIDE_REGISTER_GENERATOR(sylvite::UnpackBits, unpack_bits)
