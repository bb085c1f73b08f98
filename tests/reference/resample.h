#pragma once

namespace sylvite::reference {

/// Along the row first. Every step is rounded to float.
inline float interpolated(float top_left, float top_right, float bottom_left, float bottom_right,
                          float down, float across) {
  const float top = top_left + (top_right - top_left) * across;
  const float bottom = bottom_left + (bottom_right - bottom_left) * across;
  return top + (bottom - top) * down;
}

}  // namespace sylvite::reference
