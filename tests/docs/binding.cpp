// The binding in docs/adding-an-operator.md. It is compiled, but not linked.

#include "wrappers/python/binding.h"

namespace sylvite {

enum class Layout : uint8_t { nchw, nhwc };  // NOLINT(misc-use-internal-linkage)
Shape op_shape(const Shape& x, Size2d kernel_size, Layout layout);
void op(const AnyConstView& x, const AnyView& out, Size2d kernel_size, Layout layout,
        const Context& context);

namespace python {
namespace {
constexpr const char* op_doc = "";
#include "adding-an-operator_8.inc"
}  // namespace
}  // namespace python
}  // namespace sylvite
