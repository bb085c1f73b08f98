// Prints what the environment leaves of the default context. It is read once in each process.

#include <iostream>

#include "sylvite/sylvite.h"

int main() {
  try {
    const auto isa = to_string(sylvite::isa());
    const int threads = sylvite::Context::cpu(7).threads();
    std::cout << "isa=" << isa << " threads=" << threads << '\n';
  } catch (const sylvite::Error& error) {
    std::cout << error.what() << '\n';
  }
}
