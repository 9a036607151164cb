#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "lower/group.h"

namespace gx::lower {

/// A tile that cuts an axis along which memory is contiguous keeps this many elements of it.
inline constexpr int64_t min_run = 64;

/// One access of a stage, seen from each of the stage's independent axes.
struct Touch {
  const Buffer* buffer;
  bool written;
  double bytes;
  std::vector<bool> depends;
  std::vector<std::optional<int64_t>> digit_strides;
};

/// What the cost model needs to know of a stage.
struct Profile {
  std::vector<Touch> touches;
  double compute_cycles = 0;
  /// For each independent axis: whether some access is contiguous along it, and whether it is a row
  /// of a product.
  std::vector<bool> contiguous;
  std::vector<bool> is_row;
};

double compute_cycles(const Stage& stage, const Machine& machine);
/// Whether an access that spans the sweep's points is contiguous along the axis.
bool is_contiguous_axis(const std::vector<kernel::Access>& accesses, const kernel::Axis& axis);
/// The size, near `wanted`, of blocks that cover an extent evenly.
int64_t even_block(int64_t extent, int64_t wanted, int64_t multiple);

/// Predicts the time of groups of one plan's stages.
class CostModel {
 public:
  CostModel(const Plan& plan, const Machine& machine);

  const Profile& profile(int stage) const { return profiles_[stage]; }
  double alone(int stage) const;
  /// Sets the group's blocks and `parallel` to the best, and returns the cycles it then takes.
  double tune(Group& group) const;

 private:
  /// A buffer as a group uses it.
  struct Use;
  std::vector<Use> uses_of(const Group& group) const;
  double tile_cycles(const Group& group, const std::vector<Use>& uses) const;

  const Plan& plan_;
  const Machine& machine_;
  std::vector<Profile> profiles_;
  /// How many accesses each temporary has. Other buffers are not listed.
  std::unordered_map<const Buffer*, int> touch_counts_;
};

}  // namespace gx::lower
