#include "target/cpu/vectorize.h"

#include <algorithm>
#include <span>
#include <unordered_map>
#include <utility>

#include "kernel/analysis.h"
#include "kernel/rewrite.h"
#include "target/cpu/arrange.h"
#include "target/cpu/product.h"
#include "target/cpu/transpose.h"

namespace gx::cpu {
namespace {

using namespace kernel;
using Body = std::function<void(Block&, Index)>;

/// In instructions. A sweep this small is unrolled whole, which lets its arrays live in registers.
constexpr double max_unrolled_sweep = 160;
/// A body this long is not repeated for the last lanes, where masks are free.
constexpr int long_body = 24;
/// Running values that advance side by side, to hide the latency of combining them.
constexpr int max_chains = 4;
constexpr int max_strip_vectors = 8;
/// A row of running values, or a transposed tile, that stays in the first cache.
constexpr int64_t near_bytes = 8 << 10;

/// A Loop, or a copy of its body for each step.
void repeat(Block& block, Index count, bool unrolled, const Body& body) {
  if (!unrolled || !count.constant()) return block.loop(count, body);
  for (int64_t step = 0; step < *count.constant(); ++step) body(block, step);
}

/// Runs `body` at each point of the axes, with a rewriter that stands for that point.
void for_each_point(Block& block, std::span<const Axis> axes, bool unrolled, const Rewriter& outer,
                    const std::function<void(Block&, Rewriter)>& body) {
  if (axes.empty()) return body(block, outer);
  repeat(block, axes[0].extent, unrolled, [&](Block& inner, Index step) {
    Rewriter here = outer;
    here.replace(axes[0].variable, step);
    for_each_point(inner, axes.subspan(1), unrolled, here, body);
  });
}

Axis take(std::vector<Axis>& axes, size_t position) {
  const Axis axis = axes[position];
  axes.erase(axes.begin() + static_cast<std::ptrdiff_t>(position));
  return axis;
}

/// Whether a lane is among the first `count`.
Expr among_first(const Axis& lane, Index count) {
  return lane.variable.expr() < max(min(count, lane.extent), 0).expr();
}

/// Keeps the lanes outside `active` away from memory.
Rewriter masking(const Axis& lane, Expr active) {
  if (is_true(active)) return {};
  return Rewriter([=](Access access) {
    if (depends_on(access.offset, lane.variable) || depends_on(access.guard, lane.variable)) {
      access.guard = access.guard & active;
    }
    return access;
  });
}

/// The running values of a sweep's reductions, side by side in local buffers.
class Accumulators {
 public:
  Accumulators(Block& block, const std::vector<Reduction>& reductions, int64_t count)
      : reductions_(reductions) {
    for (const Reduction& reduction : reductions) {
      const DType dtype = reduction.accumulator.dtype();
      slots_.push_back({allocate_local(block, dtype, count), dtype});
    }
  }

  Exprs at(Index slot) const {
    return map_each(slots_,
                    [&](const Access& first) { return load({first.buffer, first.dtype, slot}); });
  }

  std::vector<Store> set(Index slot, const Exprs& values) const {
    std::vector<Store> stores;
    for (size_t i = 0; i < values.size(); ++i)
      stores.push_back({{slots_[i].buffer, slots_[i].dtype, slot}, values[i]});
    return stores;
  }

  Exprs combine(const Exprs& running, const Exprs& incoming) const {
    const auto& [accumulator, next, combined, initial, value] = reductions_[0];
    if (reductions_.size() == 1 && is_float(value.dtype()) &&
        incoming[0]->kind == ExprKind::multiply && combined == accumulator + next) {
      return {fma(incoming[0]->operands[0], incoming[0]->operands[1], running[0])};
    }
    Rewriter bind;
    for (size_t i = 0; i < reductions_.size(); ++i) {
      bind.replace(reductions_[i].accumulator, running[i]);
      bind.replace(reductions_[i].incoming, incoming[i]);
    }
    return map_each(reductions_,
                    [&](const Reduction& reduction) { return bind(reduction.combined); });
  }

  /// All that a sweep does at these points, with its running values in this slot.
  std::vector<Store> step(const std::vector<Sweep>& points, Index slot,
                          Expr active = boolean(true)) const {
    const Exprs before = at(slot);
    Exprs after = before;
    for (const Sweep& point : points)
      after = combine(after, map_each(point.reductions, &Reduction::value));
    for (size_t i = 0; i < after.size(); ++i) after[i] = select(active, after[i], before[i]);
    std::vector<Store> stores = set(slot, after);
    for (const Sweep& point : points) append(stores, point.stores);
    return stores;
  }

  std::vector<Store> finish(const std::vector<Store>& finals, Index slot) const {
    const Exprs results = at(slot);
    Rewriter bind;
    for (size_t i = 0; i < results.size(); ++i)
      bind.replace(reductions_[i].accumulator, results[i]);
    return bind(finals);
  }

 private:
  std::vector<Reduction> reductions_;
  std::vector<Access> slots_;
};

class Vectorizer {
 public:
  Vectorizer(const Hardware& hardware, Routines& routines)
      : hardware_(hardware), routines_(routines) {}

  void rewrite(Block& block) {
    for (Statement& statement : std::exchange(block.statements, {})) {
      if (Sweep* whole = statement.as<Sweep>()) {
        sweep(block, std::move(*whole));
      } else if (const Product* product = statement.as<Product>()) {
        multiply(block, *product, hardware_, routines_);
      } else {
        for (Block* inner : statement.blocks()) rewrite(*inner);
        block.statements.push_back(std::move(statement));
      }
    }
  }

 private:
  /// How one sweep is run.
  struct Schedule {
    int width;
    int instructions;
    bool unrolled;
  };

  static Schedule schedule(const Sweep& sweep, const Lanes& lanes) {
    const int instructions =
        instruction_count(point_roots(sweep)) + static_cast<int>(sweep.stores.size());
    std::vector<Axis> steps = sweep.all_axes();
    if (lanes.axis) steps[*lanes.axis].extent = ceil_div(steps[*lanes.axis].extent, lanes.width);
    const double length = estimated_volume(steps) * std::max(instructions, 1) +
                          estimated_volume(std::span(steps).first(sweep.axes.size())) *
                              instruction_count(roots_of(sweep.finals));
    return {lanes.width, instructions, volume(steps).constant() && length <= max_unrolled_sweep};
  }

  void sweep(Block& block, Sweep whole) {
    whole = coalesce(std::move(whole));
    if (volume(whole.axes) == 0) return;
    Lanes lanes = choose_lanes(whole, hardware_);
    if (whole.reductions.empty()) follow_pieces(whole, lanes);
    const Schedule plan = schedule(whole, lanes);
    if (lanes.axis >= whole.axes.size()) {
      const Axis along = take(whole.reduced_axes, *lanes.axis - whole.axes.size());
      return reduce_along_lanes(block, whole, along, plan);
    }
    if (lanes.axis && whole.reductions.empty()) {
      std::vector<Sweep> parts = cut_at_guards(whole, *lanes.axis, lanes.width);
      if (parts.size() > 1) return parts_in_turn(block, std::move(parts), *lanes.axis);
      if (transpose_loads(block, whole, *lanes.axis)) return;
    }
    const Axis along = lanes.axis ? take(whole.axes, *lanes.axis) : new_axis(1);
    for_each_point(block, whole.axes, plan.unrolled, {}, [&](Block& body, Rewriter point) {
      if (whole.reductions.empty()) {
        map_row(body, point(whole.stores), along, plan);
      } else {
        reduce_across_lanes(body, point(whole), along, plan);
      }
    });
  }

  /// Keeps apart the few pieces from which a small array was stacked, while little is done to them.
  /// In one vector each would wait for the slowest.
  void follow_pieces(const Sweep& map, Lanes& lanes) {
    const auto points = volume(map.axes).constant();
    if (!points) return;
    int64_t piece = *points;
    if (instruction_count(roots_of(map)) < long_body) {
      for (const Access& load : loads_in(roots_of(map))) {
        const auto known = pieces_.find(load.buffer);
        const bool spans =
            lanes.axis && constant_stride(load.offset, map.axes[*lanes.axis].variable) == 1;
        if (spans && known != pieces_.end() && known->second * max_chains >= *points)
          piece = std::min(piece, known->second);
      }
    }
    if (piece < *points) lanes.width = static_cast<int>(std::min<int64_t>(lanes.width, piece));
    for (const auto& [target, value] : map.stores) {
      if (target.buffer->home == Home::local) pieces_[target.buffer] = piece;
    }
  }

  /// Runs the parts one after another within each row, so that memory is visited once.
  void parts_in_turn(Block& block, std::vector<Sweep> parts, size_t axis) {
    const std::vector<Axis> rows(parts[0].axes.begin(),
                                 parts[0].axes.begin() + static_cast<std::ptrdiff_t>(axis));
    const bool few = estimated_volume(rows) <= max_chains;
    for_each_point(block, rows, few, {}, [&](Block& body, Rewriter row) {
      for (Sweep part : parts) {
        part.axes.erase(part.axes.begin(), part.axes.begin() + static_cast<std::ptrdiff_t>(axis));
        sweep(body, row(std::move(part)));
      }
    });
  }

  /// The stores at each point of one axis.
  void map_row(Block& block, const std::vector<Store>& stores, const Axis& along,
               const Schedule& plan) const {
    const auto vector_at = [&](Block& body, Index origin, int64_t lanes, Index remaining) {
      const Axis lane = new_axis(lanes);
      Sweep vector{.stores = Rewriter(along.variable, origin + lane.variable)(stores)};
      if (lanes > 1) vector.axes = {lane};
      body.add(masking(lane, among_first(lane, remaining))(std::move(vector)));
    };
    const int width = plan.width;
    const Index rest = along.extent % width;
    const bool masks_all = rest != 0 && has_free_masks(hardware_) &&
                           plan.instructions >= long_body && !plan.unrolled &&
                           along.extent.estimate() > width;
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

  /// Each lane has a result of its own. A strip of them advances through the reduced axes together.
  void reduce_across_lanes(Block& block, const Sweep& row, const Axis& along,
                           const Schedule& plan) const {
    // A narrow strip stays in registers, but it reads memory in pieces that only a cache serves
    // well.
    const double depth = estimated_volume(row.reduced_axes);
    const double row_bytes =
        static_cast<double>(along.extent.estimate()) * hardware_.vector_bytes / plan.width;
    const bool in_registers =
        along.extent.constant() &&
        (depth <= 16 || depth * row_bytes <= static_cast<double>(hardware_.l2_bytes) ||
         row_bytes <= max_strip_vectors * hardware_.vector_bytes);
    const int vectors = std::clamp(
        4 * long_body / std::max(plan.instructions, 1) / static_cast<int>(row.reductions.size()), 1,
        max_strip_vectors);
    const int64_t strip = in_registers ? int64_t{vectors} * plan.width
                                       : near_bytes / hardware_.vector_bytes * plan.width;
    const Schedule per_strip{plan.width, plan.instructions, in_registers};

    // Several rows of memory stream in faster than one.
    const int together = in_registers || plan.instructions >= long_body ? 1 : max_chains;
    std::vector<Axis> depth_axes = row.reduced_axes;
    const Axis last = depth_axes.empty() ? new_axis(1) : take(depth_axes, depth_axes.size() - 1);

    const auto reduce_strip = [&](Block& outer, Index origin, Index length) {
      Axis part = along;
      Rewriter shift;
      restrict_axis(part, origin, length, shift);
      const Sweep inner = shift(row);
      Block body;
      const Accumulators running(body, row.reductions, std::min(strip, length.estimate(strip)));
      map_row(body, running.set(part.variable, map_each(inner.reductions, &Reduction::initial)),
              part, {plan.width, 1, in_registers});
      for_each_point(body, depth_axes, plan.unrolled, {}, [&](Block& run, Rewriter point) {
        const Sweep line = point(inner);
        const auto advance = [&](Block& step, Index first, int count) {
          std::vector<Sweep> points;
          for (int i = 0; i < count; ++i)
            points.push_back(Rewriter(last.variable, first + i)(line));
          map_row(step, running.step(points, part.variable), part, per_strip);
        };
        const Index batches = max(last.extent, 0) / together;
        repeat(run, batches, plan.unrolled,
               [&](Block& step, Index batch) { advance(step, batch * together, together); });
        run.loop(max(last.extent, 0) % together,
                 [&](Block& step, Index i) { advance(step, batches * together + i, 1); });
      });
      const int final_instructions = instruction_count(roots_of(inner.finals));
      map_row(body, running.finish(inner.finals, part.variable), part,
              {plan.width, final_instructions,
               in_registers && (plan.unrolled || final_instructions < long_body)});
      outer.add(std::move(body));
    };
    if (!along.extent.constant()) {
      return block.loop(ceil_div(along.extent, strip), [&](Block& body, Index number) {
        reduce_strip(body, number * strip, min(strip, along.extent - number * strip));
      });
    }
    repeat(block, along.extent / strip, plan.unrolled,
           [&](Block& body, Index number) { reduce_strip(body, number * strip, strip); });
    if (along.extent % strip != 0)
      reduce_strip(block, along.extent / strip * strip, along.extent % strip);
  }

  /// The lanes share each result, and are folded together at the end.
  static void reduce_along_lanes(Block& block, const Sweep& whole, const Axis& along,
                                 const Schedule& plan) {
    const int width = plan.width;
    int chains = plan.instructions >= long_body ? 1 : max_chains;
    while (chains > 1 && along.extent.estimate() < int64_t{2} * chains * width) chains /= 2;
    const Axis lane = new_axis(width);

    for_each_point(block, whole.axes, plan.unrolled, {}, [&](Block& outer, Rewriter result) {
      const Sweep row = result(whole);
      Block body;
      const Accumulators running(body, row.reductions, int64_t{chains} * width);
      const auto slot = [&](int chain) { return lane.variable + chain * width; };
      for (int chain = 0; chain < chains; ++chain) {
        body.add(Sweep{
            .axes = {lane},
            .stores = running.set(slot(chain), map_each(row.reductions, &Reduction::initial))});
      }
      for_each_point(body, row.reduced_axes, plan.unrolled, {}, [&](Block& run, Rewriter point) {
        const Sweep line = point(row);
        const auto advance = [&](Block& step, Index origin, int chain, Index remaining) {
          const Expr active = among_first(lane, remaining);
          const Sweep vector =
              masking(lane, active)(Rewriter(along.variable, origin + lane.variable)(line));
          step.add(Sweep{.axes = {lane}, .stores = running.step({vector}, slot(chain), active)});
        };
        const int span = chains * width;
        repeat(run, along.extent / span, plan.unrolled, [&](Block& step, Index number) {
          for (int chain = 0; chain < chains; ++chain)
            advance(step, number * span + chain * width, chain, width);
        });
        const Index rest = max(along.extent, 0) % span;
        repeat(run, ceil_div(rest, width), plan.unrolled, [&](Block& step, Index number) {
          advance(step, along.extent / span * span + number * width, 0, rest - number * width);
        });
      });
      body.add(Sweep{.stores = fold(body, running, row, chains, width).finish(row.finals, 0)});
      outer.add(std::move(body));
    });
  }

  /// Combines halves of the running values until one is left.
  static Accumulators fold(Block& block, Accumulators running, const Sweep& row, int chains,
                           int width) {
    for (int half = chains * width / 2; half >= 1; half /= 2) {
      const Accumulators folded(block, row.reductions, half);
      for (int origin = 0; origin < half; origin += width) {
        const Axis lane = new_axis(std::min(half, width));
        const Index slot = lane.variable + origin;
        Sweep step{
            .stores = folded.set(slot, running.combine(running.at(slot), running.at(slot + half)))};
        if (half > 1) step.axes = {lane};
        block.add(std::move(step));
      }
      running = folded;
    }
    return running;
  }

  /// Runs a sweep in tiles, each after transposing the loads that lie across its lanes, if any do.
  bool transpose_loads(Block& block, Sweep whole, size_t lane_axis) {
    std::optional<size_t> row_axis;
    std::vector<Access> turned;
    for (const Access& load : loads_in(roots_of(whole))) {
      const std::optional<size_t> axis = turning_axis(whole, load, lane_axis);
      if (!row_axis) row_axis = axis;
      if (axis && axis == row_axis) turned.push_back(load);
    }
    if (!row_axis) return false;
    const Axis rows = whole.axes[*row_axis];
    const Axis columns = whole.axes[lane_axis];
    std::erase_if(whole.axes, [&](const Axis& axis) {
      return axis.variable == rows.variable || axis.variable == columns.variable;
    });
    const auto tile_at = [&](const Access& access, Index row, Index column) {
      Rewriter corner(rows.variable, row);
      corner.replace(columns.variable, column);
      return Tile{corner(access), *stride(access.offset, rows.variable),
                  *stride(access.offset, columns.variable)};
    };
    const auto& [target, value] = whole.stores[0];
    const bool only_copies = whole.stores.size() == 1 && value == load(turned[0]) &&
                             is_true(target.guard) &&
                             constant_stride(target.offset, columns.variable) == 1 &&
                             stride(target.offset, rows.variable);

    for_each_point(block, whole.axes, false, {}, [&](Block& outer, Rewriter point) {
      if (only_copies) {
        return transpose(outer, tile_at(point(whole.stores[0].target), 0, 0),
                         tile_at(point(turned[0]), 0, 0), rows.extent, columns.extent, hardware_,
                         routines_);
      }
      const int64_t height =
          std::min<int64_t>(rows.extent.estimate(), 64 / itemsize(turned[0].dtype));
      const int64_t length = std::min(columns.extent.estimate(), near_bytes / 64);
      const auto part = [](const Axis& axis, int64_t size, Index number) {
        return axis.extent % size == 0 ? Index(size) : min(size, axis.extent - number * size);
      };
      outer.loop(ceil_div(rows.extent, height), [&](Block& strip, Index i) {
        strip.loop(ceil_div(columns.extent, length), [&](Block& body, Index j) {
          Sweep tile{.axes = {rows, columns}};
          Rewriter inside;
          restrict_axis(tile.axes[0], i * height, part(rows, height, i), inside);
          restrict_axis(tile.axes[1], j * length, part(columns, length, j), inside);
          for (const Access& source : turned) {
            const Access copy{allocate_local(body, source.dtype, height * length), source.dtype};
            transpose(body, {copy, length, 1}, tile_at(point(source), i * height, j * length),
                      tile.axes[0].extent, tile.axes[1].extent, hardware_, routines_);
            inside.replace(load(point(source)),
                           load({copy.buffer, copy.dtype,
                                 tile.axes[0].variable * length + tile.axes[1].variable}));
          }
          tile.stores = inside(point(whole.stores));
          const Schedule plan = schedule(tile, {1, choose_lanes(tile, hardware_).width});
          for_each_point(body, std::span(tile.axes).first(1), false, {},
                         [&](Block& line, Rewriter row) {
                           map_row(line, row(tile.stores), tile.axes[1], plan);
                         });
        });
      });
    });
    return true;
  }

  const Hardware& hardware_;
  Routines& routines_;
  /// How many elements of a local were last stored at once.
  std::unordered_map<const Buffer*, int64_t> pieces_;
};

}  // namespace

void vectorize(Block& block, const Hardware& hardware, Routines& routines) {
  Vectorizer(hardware, routines).rewrite(block);
}

}  // namespace gx::cpu
