#pragma once

#include <sstream>

#include "sylvite/error.h"

namespace sylvite::runtime {

/// Throws an Error whose message is the parts in sequence. Out of line, to keep checks cheap.
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorCode code, const Parts&... parts) {
  std::ostringstream message;
  message.imbue(std::locale::classic());
  (message << ... << parts);
  throw Error(code, message.str());
}

}  // namespace sylvite::runtime
