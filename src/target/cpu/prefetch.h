#pragma once

#include "target/cpu/routines.h"

// A product fetches memory for what follows it, from a list of cache lines that its caller makes.
namespace gx::cpu {

/// The call, after statements that list the lines of the regions, if there are any. The list goes
/// to the routine's Prefetcher.
kernel::Block fetching(const std::vector<kernel::Region>& regions, kernel::Call call,
                       Routines& routines);

/// Fetches the listed lines at an even pace.
class Prefetcher {
 public:
  /// Adds the routine's last parameters, unless `lines_per_step` is 0. It is at most 8.
  Prefetcher(Function& routine, kernel::Index steps, int lines_per_step);

  void fetch(kernel::Block& block, kernel::Index step) const;

 private:
  int lines_per_step_;
  const kernel::Buffer* list_ = nullptr;
  /// How far each step advances, in fixed point.
  kernel::Index pace_;
};

}  // namespace gx::cpu
