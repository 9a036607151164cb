#include "target/cpu/prefix.h"

#include <algorithm>
#include <bit>

#include "kernel/strips.h"
#include "target/cpu/routines.h"
#include "target/cpu/schedule.h"

namespace gx::cpu {
namespace {

using namespace kernel;

Exprs from_lane(const Exprs& tuple, Index source) {
  return map_each(tuple, [&](Expr x) { return kernel::from_lane(x, source.expr()); });
}

/// Each lane combined with all those before it, over distances that double.
Exprs within_vector(const std::vector<Reduction>& reductions, const Axis& lane) {
  Exprs running = values_of(reductions);
  for (int64_t distance = 1; distance < *lane.extent.constant(); distance *= 2) {
    const Exprs earlier = from_lane(running, (lane.variable - distance) % lane.extent);
    running = select(lane.variable < distance, running, combine(reductions, earlier, running));
  }
  return running;
}

}  // namespace

void run_prefix(Block& block, const Sweep& sweep, const Hardware& hardware) {
  const Axis along = sweep.reduced_axes[0];
  int element_bytes = 4;
  for (const Expr value : values_of(sweep.reductions))
    element_bytes = std::max(element_bytes, itemsize(value.dtype()));
  const auto longest = static_cast<std::uint64_t>(std::max<int64_t>(along.extent.estimate(), 2));
  const auto width = static_cast<int64_t>(
      std::bit_ceil(std::min<std::uint64_t>(longest, hardware.vector_bytes / element_bytes)));
  const Axis lane = new_axis(width);
  // The last lane, written so that the result counts as a vector.
  const Index last(lane.variable.expr() | static_cast<std::uint64_t>(width - 1));

  for_each_point(block, sweep.axes, false, [&](Block& outer, Rewriter point) {
    const Sweep row = point(sweep);
    Block body;
    const Tuples carry(map_each(row.reductions, [&](const Reduction& reduction) {
      const DType dtype = reduction.value.dtype();
      return Access{allocate_local(body, dtype, width), dtype};
    }));
    const auto vector_at = [&](Block& step, Index number, Index remaining) {
      const Sweep vector = masking(lane, among_first(lane, remaining))(
          Rewriter(along.variable, number * width + lane.variable)(row));
      const Exprs own = within_vector(vector.reductions, lane);
      const auto after_carry = [&](const Exprs& x) {
        return select(number < 1, x, combine(row.reductions, carry.get(lane.variable), x));
      };
      // The next carry does not wait for a move between lanes of this one.
      std::vector<Store> stores = carry.set(lane.variable, after_carry(from_lane(own, last)));
      append(stores, stores_with(vector, after_carry(own)));
      step.add(Sweep{.axes = {lane}, .stores = std::move(stores)});
    };
    const Index whole = max(along.extent, 0) / width;
    const Index rest = max(along.extent, 0) % width;
    const Exprs zeros =
        map_each(values_of(row.reductions), [](Expr x) { return from_bits(x.dtype(), 0); });
    body.add(Sweep{.axes = {lane}, .stores = carry.set(lane.variable, zeros)});
    body.loop(whole, [&](Block& step, Index number) { vector_at(step, number, width); });
    body.when(0 < rest, [&](Block& step) { vector_at(step, whole, rest); });
    outer.add(std::move(body));
  });
}

}  // namespace gx::cpu
