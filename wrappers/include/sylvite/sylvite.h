// Everything in sylvite.
#pragma once

#include "sylvite/binary_conv.h"
#include "sylvite/binary_gemm.h"
#include "sylvite/context.h"
#include "sylvite/error.h"
#include "sylvite/hamming.h"
#include "sylvite/image_to_tensor.h"
#include "sylvite/pack_bits.h"
#include "sylvite/patches.h"
#include "sylvite/pool.h"
#include "sylvite/quaternion.h"
#include "sylvite/reorder.h"
#include "sylvite/type.h"
#include "sylvite/view.h"
#include "sylvite/window.h"
