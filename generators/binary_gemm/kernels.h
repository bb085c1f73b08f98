// Other operators include the product's formula by this name.
#pragma once

#include "generators/binary_gemm/formula.h"
