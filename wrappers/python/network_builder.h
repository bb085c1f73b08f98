#pragma once

#include "wrappers/python/object.h"

namespace sylvite::python {

/// Adds NetworkBuilder and Value to the module.
void define_builder(nb::module_& module);

}  // namespace sylvite::python
