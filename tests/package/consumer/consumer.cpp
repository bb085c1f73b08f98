// Calls one operator on several threads, catches its error, and prints the instruction set.

#include <sylvite/sylvite.h>

#include <algorithm>
#include <cstdint>
#include <iostream>
#include <vector>

int main() try {
  constexpr int64_t rows = 8192, columns = 1024, words = sylvite::packed_words(columns);
  std::vector<int8_t> values(rows * columns, -1);
  for (size_t i = 0; i < values.size(); i += 4) {
    values[i] = 1;
  }
  std::vector<uint32_t> bits(rows * words);
  const sylvite::View<int8_t, 2> x(values.data(), {rows, columns});
  const sylvite::View<uint32_t, 2> out(bits.data(), {rows, words});

  sylvite::pack_bits(x, out, {}, sylvite::Context::cpu(2));
  if (std::ranges::count(bits, 0x1111'1111U) != rows * words) {
    std::cerr << "The bits are wrong.\n";
    return 1;
  }
  try {
    sylvite::pack_bits(x, out.slice(0, 0, 1));
  } catch (const sylvite::Error& error) {
    std::cout << to_string(sylvite::isa()) << '\n';
    return error.code() == sylvite::ErrorCode::bad_shape ? 0 : 1;
  }
  std::cerr << "A wrong shape was accepted.\n";
  return 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
