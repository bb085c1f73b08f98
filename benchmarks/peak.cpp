// A library for Python's ctypes, so that the peak is timed in turn with the other contestants.
#include "benchmarks/peak.h"

extern "C" [[gnu::visibility("default")]] void multiply_add(double multiply_adds, bool wide) {
  sylvite::benchmarks::multiply_add_at_peak(multiply_adds, wide);
}
