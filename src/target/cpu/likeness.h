#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "kernel/statement.h"

// The steps of an unrolled loop differ in the rows that they touch and in a few numbers. With those
// as arguments, they are one function. The blocks here hold only sweeps.
namespace gx::cpu {

/// What was taken out of a block, for its caller to supply.
struct Differences {
  /// In bytes.
  std::unordered_map<const kernel::Buffer*, int64_t> starts;
  std::unordered_map<kernel::Expr, kernel::Index> values;

  /// Completes a call that passes the block's own buffers and variables.
  void supply(kernel::Call& call) const;
};

/// Counts each buffer's offsets from the lowest constant that is added to any of them.
void take_out_starts(kernel::Block& sweeps, Differences& differences);

/// Remembers blocks that are alike but for their floats.
class Families {
 public:
  /// Turns into variables the floats in which the block's family has differed so far, and returns
  /// whether there are any. `text` is the block's listing.
  bool take_out_floats(kernel::Block& sweeps, const std::string& text, Differences& differences);

 private:
  /// By the listing without its floats. A float that has differed is null.
  std::unordered_map<std::string, kernel::Exprs> floats_;
};

}  // namespace gx::cpu
