#pragma once

#include <unordered_set>
#include <vector>

#include "lower/machine.h"
#include "lower/stage.h"
#include "runtime/profile.h"

namespace gx::lower {

/// Divides a program into the kernels that a profiler times, and counts the work of each.
class Marks {
 public:
  explicit Marks(const Machine& machine) : machine_(machine) {}

  /// Says that what is added to the block next is these stages, which run together. The `inner`
  /// buffers only pass between them.
  void add(kernel::Block& block, const std::vector<Stage>& stages,
           const std::unordered_set<const Buffer*>& inner);

  /// Removes the marks that would take as long as what they time: a loop of short steps becomes one
  /// kernel, and so does a run of tiny ones.
  std::vector<runtime::Kernel> finish(kernel::Program& program) &&;

 private:
  struct Entry : runtime::Kernel {
    double cycles = 0;
    /// How many tiny kernels it stands for, if it is one.
    int tiny = 0;

    void absorb(const Entry& part, double times = 1);
  };

  Entry* entry_of(const kernel::Statement& statement);
  /// Returns the block's work. `open` is the kernel that runs when the block starts, if known.
  Entry thin_out(kernel::Block& block, Entry* open);

  const Machine& machine_;
  std::vector<Entry> entries_;
};

}  // namespace gx::lower
