// How the CPU kernels of the quaternion operators lay out terms in working memory.
#pragma once

namespace sylvite {

/// The eight terms of a quaternion are the lanes of the vectors, so that no channel count wastes
/// any. They are kept in units of this size: one unit of floats, or two of doubles, far apart.
inline constexpr int unit_bytes = 32;

/// The rows of the dense factor of a matrix product are readable up to a multiple of this.
inline constexpr int column_multiple = 4;

}  // namespace sylvite
