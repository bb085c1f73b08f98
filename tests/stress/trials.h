// The ways in which a random operation is put to the test. Each returns what went wrong, if
// anything, and is a function of its seed alone.
#pragma once

#include <cstdint>
#include <string>

#include "tests/stress/operation.h"

namespace sylvite::stress {

struct Trial {
  cases::Random& random;
  const Operation& operation;
  Context context;
  uint64_t seed;
  /// Set before each call, so that it can be shown even if the call crashes.
  void (*show)(const Arguments&);
};

/// The result equals that of plain loops.
std::string compare_with_reference(const Trial& trial);
/// The same, and it prints a hash of the arrays for comparison with another build.
std::string print_hash(const Trial& trial);
/// Any layout gives the results of dense arrays, and nothing else is written.
std::string rearrange_arrays(const Trial& trial);
/// A batch of no samples is valid, even with null data.
std::string empty_the_batch(const Trial& trial);
/// Several threads call at once with the same inputs, context and prepared object.
std::string share_among_threads(const Trial& trial);

/// A view that breaks a rule is refused, and nothing is written.
std::string spoil_a_view(const Trial& trial);
/// The same for an array of another shape or type. Where that may be valid, the call may instead
/// write its outputs and nothing else.
std::string spoil_an_array(const Trial& trial);
/// The same for an option.
std::string spoil_a_value(const Trial& trial);

/// A batch of more than 2^31 elements and 4 GiB gives the results of a small one. The operation
/// must have a batch.
std::string enlarge_the_batch(const Trial& trial);

}  // namespace sylvite::stress
