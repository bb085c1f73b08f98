// Runs prepared steps. A batch goes through all of them in chunks that stay in the cache.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "network/steps.h"
#include "network/workspaces.h"
#include "sylvite/network.h"

namespace sylvite {

class [[gnu::visibility("hidden")]] Network::State {
 public:
  State(std::vector<network::Step> steps, const Shape& input, ImageLayout input_layout,
        const Shape& output);

  [[nodiscard]] const Shape& input_shape() const { return input_shape_; }
  [[nodiscard]] const Shape& output_shape() const { return output_shape_; }
  [[nodiscard]] std::vector<LayerInfo> layers() const;

  /// The arguments have been checked, and are not empty.
  void run(const AnyConstView& x, const AnyView& out, const Context& context) const;
  [[nodiscard]] std::vector<LayerInfo> profile(const Context& serial) const;

 private:
  /// Sets the offsets for chunks of this many samples, and returns the bytes that they span.
  int64_t place_outputs(int64_t samples);

  /// Step 0. Returns dense floats, channels last, which are `x` itself if it is such.
  const void* load(const AnyConstView& x, std::byte* workspace, const Context& context) const;
  void run_step(size_t index, const void* loaded, int64_t count, std::byte* workspace,
                const Context& context) const;
  void run_chunk(const AnyConstView& x, const AnyView& out, std::byte* workspace,
                 const Context& context) const;

  std::vector<network::Step> steps_;
  Shape input_shape_, output_shape_;
  Shape input_axes_;  ///< The order of the input's axes that puts its channels last.
  /// A workspace holds the output of each step at its offset, and then the scratch memory.
  std::vector<int64_t> offsets_;
  int64_t chunk_ = 1, scratch_offset_ = 0, workspace_bytes_ = 0;
  double nanoseconds_per_sample_ = 0;  ///< A low estimate.
  mutable network::Workspaces workspaces_;
};

}  // namespace sylvite
