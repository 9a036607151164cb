#include "kernel/recurrence.h"

#include <algorithm>

#include "kernel/analysis.h"
#include "kernel/rewrite.h"

namespace gx::kernel {
namespace {

/// The widest strip of independent recurrences that advances together.
constexpr int64_t max_strip = 1024;

/// One step for each point of `strip`.
Sweep step_of(const Sweep& sweep, Axis strip, const std::vector<Access>& running, Expr is_first) {
  Rewriter combine;
  for (size_t i = 0; i < running.size(); ++i) {
    combine.replace(sweep.reductions[i].accumulator, load(running[i]));
    combine.replace(sweep.reductions[i].incoming, sweep.reductions[i].value);
  }
  Sweep step{.axes = {strip}};
  Rewriter advance;
  for (size_t i = 0; i < running.size(); ++i) {
    const Reduction& reduction = sweep.reductions[i];
    const Expr next = select(is_first, reduction.value, combine(reduction.combined));
    advance.replace(reduction.accumulator, next);
    step.stores.push_back({running[i], next});
  }
  append(step.stores, advance(sweep.stores));
  return step;
}

}  // namespace

void run_in_order(Block& block, const Sweep& sweep) {
  // Only an axis along which the output is contiguous is worth taking whole at each step.
  std::vector<Axis> outer = sweep.axes;
  Axis across = new_axis(1);
  const auto contiguous = std::ranges::find_if(outer, [&](const Axis& axis) {
    return constant_stride(sweep.stores[0].target.offset, axis.variable) == 1;
  });
  if (contiguous != outer.end()) {
    across = *contiguous;
    outer.erase(contiguous);
  }

  const int64_t width = std::clamp<int64_t>(across.extent.estimate(max_strip), 1, max_strip);
  block.loop(volume(outer), [&](Block& row_body, Index row) {
    row_body.loop(ceil_div(across.extent, width), [&](Block& body, Index strip_number) {
      Rewriter at_step;
      at_step.replace(outer, row);
      Axis strip = across;
      const Index origin = strip_number * width;
      restrict_axis(strip, origin, min(width, across.extent - origin), at_step);

      std::vector<Access> running;
      for (const Reduction& reduction : sweep.reductions) {
        const DType dtype = reduction.value.dtype();
        running.push_back({body.allocate(dtype, width), dtype, strip.variable});
        // The first step reads these before it discards them.
        body.add(Sweep{.axes = {strip}, .stores = {{running.back(), from_bits(dtype, 0)}}});
      }
      body.loop(volume(sweep.reduced_axes), [&](Block& step_body, Index step) {
        at_step.replace(sweep.reduced_axes, step);
        step_body.add(step_of(at_step(sweep), strip, running, step < 1));
      });
    });
  });
}

}  // namespace gx::kernel
