// PyTorch's ordinary tensors, read through DLPack's C exchange API. The way through Python costs
// more for each tensor than the launch of a kernel.
#pragma once

#include <nanobind/ndarray.h>

#include <optional>

#include "wrappers/python/arrays.h"

namespace sylvite::python {

struct BorrowedTensor {
  nb::dlpack::dltensor description;  ///< Valid until Python code runs.
  void* stream = nullptr;            ///< PyTorch's current one on that device.
};

/// Nothing for any other object, for a tensor that needs a closer look, or for an older PyTorch.
std::optional<BorrowedTensor> borrow_tensor(nb::handle value, Access access);

/// Raises the version of an ordinary tensor, and returns whether `value` is one.
bool note_plain_write(nb::handle value);

}  // namespace sylvite::python
