#include "lower/digits.h"

#include "kernel/analysis.h"
#include "kernel/rewrite.h"

namespace gx::lower {
namespace {

using namespace kernel;

/// Swaps variables for ones with the tighter bounds that a guard gives them, and back.
struct Assumption {
  explicit Assumption(Expr guard) {
    for (const auto& [variable, bounds] : intervals_of(guard)) {
      if (bounds.low > bounds.high) continue;
      const Index narrow(Context::current().new_variable(int64, bounds));
      enter.replace(variable, narrow);
      leave.replace(narrow, variable);
    }
  }

  Rewriter enter;
  Rewriter leave;
};

}  // namespace

std::optional<int64_t> digit_stride(const Access& access, const Axis& axis) {
  const auto step = constant_stride(access.offset, axis.variable);
  if (!step || *step <= 0 || !axis.extent.constant()) return std::nullopt;
  Assumption guard(access.guard);
  if (guard.enter(access.offset) / *step % axis.extent != guard.enter(axis.variable))
    return std::nullopt;
  return *step * itemsize(access.dtype);
}

Index offset_in_tile(const Access& access, const std::vector<DigitRange>& ranges) {
  Assumption guard(access.guard);
  Index offset = guard.enter(access.offset);
  for (const auto& [stride_bytes, extent, origin, length] : ranges) {
    const int64_t step = stride_bytes / itemsize(access.dtype);
    offset = offset - (offset / (step * extent) * (extent - length) + origin) * step;
  }
  return guard.leave(offset);
}

}  // namespace gx::lower
