#include "sylvite/view.h"

#include <array>
#include <string>

#include "sylvite/type.h"

namespace sylvite {

std::string to_string(Type type) {
  constexpr std::array kinds = {"bool", "int", "uint", "float", "bfloat", "complex"};
  const auto index = static_cast<size_t>(type.kind);
  const std::string kind = index < kinds.size() ? kinds[index] : "unknown";
  return type == type_of<bool> ? kind : kind + std::to_string(8 * type.bytes);
}

std::string to_string(const Shape& shape) {
  std::string text = "[";
  for (const int64_t value : shape) {
    text += text.size() > 1 ? ", " : "";
    text += std::to_string(value);
  }
  return text + "]";
}

}  // namespace sylvite
