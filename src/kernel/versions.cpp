#include "kernel/versions.h"

#include <algorithm>

#include "kernel/analysis.h"
#include "kernel/rewrite.h"

namespace gx::kernel {

std::optional<Versions> versions_of(const Operand& operand, const std::vector<Axis>& repetitions) {
  constexpr double fewest_uses = 3;
  Rewriter at_first;
  for (const Axis& axis : repetitions) at_first.replace(axis.variable, 0);
  Versions versions{operand};
  Rewriter count;
  bool is_closed = true;
  walk({operand.element}, [&](Expr x) {
    if (x.dtype() != int64 || x->leaves == 0 || x->kind == ExprKind::linear) return x->leaves != 0;
    if (is_constant(at_first(x)) && x->bounds.within(0, INT32_MAX)) {
      const Axis& axis = versions.axes.emplace_back(new_axis(x->bounds.high + 1));
      count.replace(x, axis.variable.expr());
      versions.number = versions.number * axis.extent + Index(x);
      return false;
    }
    const bool is_own = Index(x) == operand.free.variable || Index(x) == operand.depth.variable;
    is_closed = is_closed && (x->kind != ExprKind::variable || is_own);
    return is_closed;
  });
  if (!is_closed) return std::nullopt;
  if (versions.axes.empty()) return versions;

  versions.operand.element = count(operand.element);
  // The axes may pair up values that no repetition does.
  const auto is_inside = [](const Access& access) {
    return access.offset.bounds().within(
        0, access.buffer->bytes.value_or(0) / itemsize(access.dtype) - 1);
  };
  const bool pays = volume(repetitions).constant() &&
                    estimated_volume(repetitions) >= fewest_uses * estimated_volume(versions.axes);
  return pays && std::ranges::all_of(loads_in({versions.operand.element}), is_inside)
             ? std::optional(versions)
             : std::nullopt;
}

}  // namespace gx::kernel
