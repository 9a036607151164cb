#include "target/cpu/schedule.h"

#include <algorithm>

#include "kernel/analysis.h"
#include "target/cpu/edges.h"

namespace gx::cpu {

using namespace kernel;

Schedule schedule(const Sweep& sweep, const Lanes& lanes, const Hardware& hardware) {
  constexpr double max_unrolled_sweep = 160;
  const int instructions =
      instruction_count(point_roots(sweep)) + static_cast<int>(sweep.stores.size());
  std::vector<Axis> steps = sweep.all_axes();
  if (lanes.axis) steps[*lanes.axis].extent = ceil_div(steps[*lanes.axis].extent, lanes.width);
  const double length = estimated_volume(steps) * std::max(instructions, 1) +
                        estimated_volume(std::span(steps).first(sweep.axes.size())) *
                            instruction_count(roots_of(sweep.finals));
  return {hardware, lanes.width, instructions,
          volume(steps).constant() && length <= max_unrolled_sweep};
}

void repeat(Block& block, Index count, bool unrolled,
            const std::function<void(Block&, Index)>& body) {
  if (!unrolled || !count.constant()) return block.loop(count, body);
  for (int64_t step = 0; step < *count.constant(); ++step) body(block, step);
}

void for_each_point(Block& block, std::span<const Axis> axes, bool unrolled,
                    const std::function<void(Block&, Rewriter)>& body, const Rewriter& outer) {
  if (axes.empty()) return body(block, outer);
  repeat(block, axes[0].extent, unrolled, [&](Block& inner, Index step) {
    Rewriter here = outer;
    here.replace(axes[0].variable, step);
    for_each_point(inner, axes.subspan(1), unrolled, body, here);
  });
}

Axis take(std::vector<Axis>& axes, size_t position) {
  const Axis axis = axes[position];
  axes.erase(axes.begin() + static_cast<std::ptrdiff_t>(position));
  return axis;
}

Expr among_first(const Axis& lane, Index count) {
  return lane.variable.expr() < max(min(count, lane.extent), 0).expr();
}

Rewriter masking(const Axis& lane, Expr active) {
  if (is_true(active)) return {};
  return Rewriter([=](Access access) {
    if (depends_on(access.offset, lane.variable) || depends_on(access.guard, lane.variable)) {
      access.guard = access.guard & active;
    }
    return access;
  });
}

void map_row(Block& block, const std::vector<Store>& stores, const Axis& along,
             const Schedule& plan) {
  const auto vector_of = [&](const std::vector<Store>& work, Index origin, int64_t lanes,
                             Index remaining) {
    const Axis lane = new_axis(lanes);
    Sweep vector{.stores = Rewriter(along.variable, origin + lane.variable)(work)};
    if (lanes > 1) vector.axes = {lane};
    return masking(lane, among_first(lane, remaining))(std::move(vector));
  };
  const auto vector_at = [&](Block& body, Index origin, int64_t lanes, Index remaining) {
    body.add(vector_of(stores, origin, lanes, remaining));
  };
  const int width = plan.width;
  const bool has_inside = !plan.unrolled && width > 1 && along.extent.estimate() >= 3 * width;
  if (const auto interior = has_inside ? interior_of(stores, along) : std::nullopt) {
    return block.loop(ceil_div(along.extent, width), [&](Block& body, Index step) {
      const Index first = step * width;
      const auto holds_at = [&](Index point) {
        return Rewriter(along.variable, point)(interior->holds);
      };
      const Expr is_inside =
          holds_at(first) & holds_at(first + width - 1) & (first + width <= along.extent);
      Switch choice{Index(cast(int64, ~is_inside)), std::vector<Block>(2)};
      choice.cases[0].add(vector_of(interior->stores, first, width, width));
      vector_at(choice.cases[1], first, width, along.extent - first);
      body.add(std::move(choice));
    });
  }
  const Index rest = along.extent % width;
  // A strided access needs whole vectors if it is to be a shuffle.
  const auto is_strided = [&](const Access& access) {
    return constant_stride(access.offset, along.variable) > 1;
  };
  const bool masks_all = rest != 0 && has_free_masks(plan.hardware) &&
                         plan.instructions >= long_body && !plan.unrolled &&
                         along.extent.estimate() > width &&
                         std::ranges::none_of(accesses_of({.stores = stores}), is_strided);
  if (masks_all) {
    return block.loop(ceil_div(along.extent, width), [&](Block& body, Index step) {
      vector_at(body, step * width, width, along.extent - step * width);
    });
  }
  repeat(block, along.extent / width, plan.unrolled,
         [&](Block& body, Index step) { vector_at(body, step * width, width, width); });
  const Index origin = along.extent / width * width;
  if (along.extent.constant()) {
    if (rest != 0) vector_at(block, origin, *rest.constant(), rest);
  } else {
    block.loop(min(rest, min(along.extent, 1)),
               [&](Block& body, Index) { vector_at(body, origin, width, rest); });
  }
}

}  // namespace gx::cpu
