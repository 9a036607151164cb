#pragma once

#include <cstdint>

#include "array/trace.h"

namespace gx::detail {

/// Custom rules are traced when their function is called, while all that they capture by reference
/// still exists. A rule may call its own function, so rules within rules are traced only as deep as
/// the derivatives in progress can reach, plus one for a pullback that is differentiated later.
class RuleDepth {
 public:
  RuleDepth() { ++depth_; }
  ~RuleDepth() { --depth_; }
  RuleDepth(const RuleDepth&) = delete;
  RuleDepth& operator=(const RuleDepth&) = delete;

  /// The orders of derivative that a call made now must have rules for.
  static int orders_needed() { return 1 + Trace::differentiating_count() - depth_; }

  /// Counts the calls whose rule was left out. A trace that saw one serves no higher orders.
  static constinit inline thread_local std::uint64_t omissions = 0;

 private:
  static constinit inline thread_local int depth_ = 0;
};

}  // namespace gx::detail
