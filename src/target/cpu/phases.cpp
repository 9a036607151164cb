#include "target/cpu/phases.h"

#include "kernel/analysis.h"
#include "kernel/rewrite.h"
#include "target/cpu/arrange.h"

namespace gx::cpu {
namespace {

using namespace kernel;

constexpr double fewest_points = 256;
constexpr int64_t max_stores = 8;

int64_t period_along(const Sweep& map, Index variable) {
  int64_t period = 0;
  walk(map_each(loads_in(roots_of(map)), &Access::guard), [&](Expr x) {
    if (x->kind == ExprKind::floor_mod && constant_stride(Index(x->operands[0]), variable) == 1)
      period = std::max(period, Index(x->operands[1]).constant().value_or(0));
    return true;
  });
  return period;
}

}  // namespace

std::vector<Sweep> split_phases(const Sweep& map) {
  if (!map.reductions.empty() || estimated_volume(map.axes) < fewest_points) return {};
  for (size_t axis = map.axes.size(); axis-- > 0;) {
    const auto [variable, extent] = map.axes[axis];
    const int64_t period = period_along(map, variable);
    if (period < 2 || period > max_shuffled_stride || extent.estimate() < period ||
        period * std::ssize(map.stores) > max_stores)
      continue;
    Sweep whole{.axes = map.axes};
    whole.axes[axis] = new_axis(max(extent, 0) / period);
    for (int64_t phase = 0; phase < period; ++phase)
      append(whole.stores,
             Rewriter(variable, whole.axes[axis].variable * period + phase)(map.stores));
    Sweep rest = map;
    Rewriter at_end;
    restrict_axis(rest.axes[axis], extent / period * period, max(extent, 0) % period, at_end);
    return {whole, at_end(rest)};
  }
  return {};
}

}  // namespace gx::cpu
