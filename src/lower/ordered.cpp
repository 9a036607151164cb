#include "lower/ordered.h"

#include <algorithm>
#include <cmath>

#include "ir/axes.h"
#include "ir/build.h"
#include "kernel/analysis.h"
#include "kernel/elementwise.h"
#include "kernel/recurrence.h"
#include "kernel/scatter.h"
#include "lower/cost.h"

namespace gx::lower {
namespace {

using namespace kernel;

/// Work that is cut along an ordered axis goes in parts of at least so many launches' time.
constexpr double min_part_launches = 8;
/// A row this long sorts faster among several workers.
constexpr int64_t min_shared_sort = 4096;
/// A run of memory is cut among workers only if each gets this many elements of it.
constexpr int64_t min_wide_share = 512;
/// Consecutive updates of one element wait for each other, unless they go to different copies.
constexpr int64_t interleaved_copies = 4;

/// How many tasks the stage has enough work for.
int64_t worthwhile_tasks(const Stage& stage, const Machine& machine) {
  return static_cast<int64_t>(ordered_cycles(stage, machine) / machine.launch_cycles /
                              min_part_launches);
}

bool share_recurrence(Block& block, const Stage& stage, const Machine& machine) {
  const Sweep& sweep = stage.sweep;
  const int64_t length = sweep.reduced_axes[0].extent.estimate();
  const int64_t parts = std::min(worthwhile_tasks(stage, machine), int64_t{4} * machine.cores);
  if (!volume(sweep.all_axes()).constant() || parts < 2 || machine.cores == 1) return false;
  // Strips of columns jump through memory, which only the near caches serve well.
  const bool has_columns = contiguous_axis(sweep).has_value();
  const bool is_far =
      has_columns && sweep.axes.size() == 1 && length >= 2 * min_run * parts &&
      stage.node->types[0].bytes().value_or(0) > 4 * machine.near_bytes * machine.cores;
  const double tiles = estimated_volume(sweep.axes) / (has_columns ? min_wide_share : 1);
  if (!is_far && (tiles > machine.cores / 2.0 || length < 2 * min_run)) return false;
  run_in_parts(block, sweep, round_up(ceil_div(length, parts), min_run));
  return true;
}

bool share_sort(Block& block, const Stage& stage, const Workers& workers) {
  const auto rows = volume(stage.sweep.axes).constant();
  if (!rows || *rows >= int64_t{2} * workers.count || *rows % workers.count == 0 ||
      stage.ordering.length.value_or(min_shared_sort) < min_shared_sort)
    return false;
  sort(block, stage.sweep, stage.ordering, workers);
  return true;
}

bool share_rows(Block& block, const Stage& stage, const Machine& machine, const Workers& workers) {
  const Index rows = stage.sweep.axes[0].extent;
  const int64_t parts =
      std::clamp<int64_t>(worthwhile_tasks(stage, machine), 1, int64_t{16} * workers.count);
  const int64_t length = ceil_div(rows.estimate(), parts);
  workers.each(block, ceil_div(rows, length), [&](Block& task, Index number) {
    Sweep part = stage.sweep;
    Rewriter local;
    restrict_axis(part.axes[0], number * length, block_length(rows, length, number), local);
    sorted_scatter(task, local(part));
  });
  return true;
}

// The copies shape sums, so they follow the machine's cores. Owners only share out one order.
bool share_scatter(Block& block, const Stage& stage, const Machine& machine,
                   const Workers& workers) {
  const Sweep& sweep = stage.sweep;
  const Type& array = stage.node->types[0];
  const auto points = volume(sweep.all_axes()).constant();
  if (!points || !array.is_static()) return false;
  const double window = estimated_volume(window_of(sweep));
  const double tiles =
      estimated_volume(sweep.axes) / window * std::max(window / min_wide_share, 1.0);
  const int64_t worthwhile = worthwhile_tasks(stage, machine);
  if (tiles >= machine.cores) return false;

  // Clearing and joining a copy is cheap beside single updates, but not beside whole windows.
  const int64_t bytes = array.bytes().value();
  const int64_t affordable = 2 * *points /
                             std::min<int64_t>(volume(window_of(sweep)).estimate(), 4) /
                             array.size().value();
  const int64_t tasks = std::min(
      {worthwhile, affordable, int64_t{machine.cores}, sweep.reduced_axes[0].extent.estimate()});
  const bool can_copy =
      is_constant(sweep.reductions[0].initial) && sweep.stores[0].target.buffer->bytes == bytes;
  const int64_t owners = std::min<int64_t>(workers.count, worthwhile);
  if (can_copy && tasks >= 1 &&
      (tasks >= std::max(2, machine.cores / 8) || affordable >= 8 * interleaved_copies)) {
    const bool interleaves = affordable >= 4 * interleaved_copies * tasks &&
                             bytes * interleaved_copies <= machine.near_bytes / 2;
    scatter_into_copies(block, sweep, tasks, interleaves ? interleaved_copies : 1, workers);
  } else if (owners >= 2 && bytes > machine.near_bytes / (window < 8 ? 1 : 4)) {
    scatter_by_owner(block, sweep, static_cast<int>(owners));
  } else if (tiles < 2) {
    scatter(block, sweep);
  } else {
    return false;
  }
  return true;
}

}  // namespace

// Points that differ along a batch axis, or a window axis that no index moves, cannot collide.
Axes colliding_axes(const ir::IndexMap& map, const std::vector<Axis>& space, const Indices& index) {
  const Axes entry_axes = other_axes(static_cast<int>(space.size()), map.window_axes);
  Axes axes =
      pick(entry_axes, other_axes(static_cast<int>(entry_axes.size()), map.index_batch_axes));
  std::erase_if(axes, [&](int axis) { return space[axis].extent == 1; });
  if (axes.empty()) return axes;
  for (const int axis : map.window_axes) {
    const auto moves = [&](int indexed) {
      return depends_on(index[indexed], space[axis].variable);
    };
    if (std::ranges::any_of(map.indexed_axes, moves)) axes.push_back(axis);
  }
  return axes;
}

bool has_sorted_rows(const ir::Node& scatter) {
  const Type& array = scatter.types[0];
  const ir::Value indices = scatter.operands[1];
  const ir::IndexMap by_row{axis_range(1, array.rank()), {0}, {0}};
  if (scatter.types.size() != 1 || !array.is_static() || array.shape[0].value() < 2 ||
      scatter.op.as<ir::Scatter>()->map != by_row || !indices.node->op.is<ir::Broadcast>() ||
      indices.dtype() != int32 ||
      ir::erased(scatter.operands[2].shape(), 0) != ir::erased(array.shape, 0))
    return false;
  const ir::Value rows = indices.node->operands[0];
  const auto* sort = rows.node->op.as<ir::Sort>();
  if (sort == nullptr || rows.index != 0 || rows.rank() != 1) return false;
  const ir::Node& test = *sort->comparator->results()[0].node;
  return test.op == ir::Op(ir::Compare{ir::Comparison::lt}) &&
         test.operands == pick(sort->comparator->parameters(), {0, 1});
}

std::vector<Reduction> with_identity(std::vector<Reduction> reductions, const ir::Graph& combiner) {
  using enum ir::BinaryKind;
  for (Reduction& reduction : reductions) reduction.initial = reduction.accumulator;
  const auto kind = ir::combiner_kind(combiner);
  const DType dtype = reductions[0].value.dtype();
  if (!kind || is_narrow(dtype) ||
      !contains(std::array{add, multiply, maximum, minimum, and_, or_, xor_}, *kind))
    return reductions;
  reductions[0].initial = kind == add && is_float(dtype)
                              ? constant(dtype, -0.0)
                              : kernel::apply(ir::Constant{ir::identity_of(*kind, dtype)}, {});
  return reductions;
}

Expr compare_tuples(const ir::Graph& comparator, const Exprs& values,
                    std::vector<Reduction>& members) {
  Exprs variables;
  while (variables.size() < 2 * values.size())
    variables.push_back(Context::current().new_variable(values[variables.size() / 2].dtype()));
  const Expr before = kernel::apply(comparator, variables)[0];
  for (size_t i = 0; i < values.size(); ++i) {
    const Expr first = variables[2 * i];
    const Expr second = variables[2 * i + 1];
    if (depends_on(before, Index(first)) || depends_on(before, Index(second)))
      members.push_back({first, second, select(before, first, second), first, values[i]});
  }
  return before;
}

SortUses::SortUses(const ir::Graph& graph) {
  for (const ir::Node& node : graph.nodes()) {
    if (node.op.is<ir::Sort>()) uses_[&node];
    for (const ir::Value operand : node.operands) note(operand, &node);
  }
  for (const ir::Value result : graph.results()) note(result, nullptr);
}

void SortUses::note(ir::Value result, const ir::Node* user) {
  const auto* sort = result.node->op.as<ir::Sort>();
  if (sort == nullptr) return;
  Uses& uses = uses_[result.node];
  uses.results.push_back(result);
  const auto* slice = user != nullptr ? user->op.as<ir::Slice>() : nullptr;
  const ir::Range range = slice != nullptr ? slice->ranges[sort->axis] : ir::Range{0, INT64_MAX};
  uses.first = std::min(uses.first, range.start.value_or(0));
  uses.limit = std::max(uses.limit, range.limit.value_or(INT64_MAX));
}

ir::Range SortUses::places(const ir::Node& sort) const {
  const Uses& uses = uses_.at(&sort);
  const Extent length = sort.types[0].shape[sort.op.as<ir::Sort>()->axis];
  if (!length.is_static() || uses.first >= uses.limit) return {0, length};
  const int64_t limit = std::min(uses.limit, length.value());
  return limit <= length.value() - uses.first ? ir::Range{0, limit} : ir::Range{uses.first, length};
}

double ordered_cycles(const Stage& stage, const Machine& machine) {
  const Sweep& sweep = stage.sweep;
  const double points = estimated_volume(sweep.all_axes());
  const double plain = (instruction_count(point_roots(sweep)) + 1) / machine.element_rate;
  if (stage.kind == Stage::Kind::recurrence) return points * 3 * plain;
  if (stage.kind == Stage::Kind::sorted_scatter)
    return points / estimated_volume(std::span(sweep.axes).first(1)) * 2 * plain;
  if (stage.kind == Stage::Kind::scatter)
    return points * (plain + 3 / std::min(estimated_volume(window_of(sweep)), 24.0));
  const double levels = std::log2(estimated_volume(sweep.reduced_axes) + 1);
  const bool is_whole = is_true(sweep.stores[0].target.guard);
  return points * (plain + (is_whole ? 2 + levels * levels / machine.element_rate : 1));
}

void emit_ordered(Block& block, const Stage& stage, const Sweep& tile) {
  if (stage.kind == Stage::Kind::recurrence) return run_in_order(block, tile);
  if (stage.kind == Stage::Kind::scatter) return scatter(block, tile);
  if (stage.kind == Stage::Kind::sorted_scatter) return sorted_scatter(block, tile);
  sort(block, tile, stage.ordering, {});
}

bool share_ordered_axis(Block& block, const Stage& stage, const Machine& machine,
                        const Workers& workers) {
  if (stage.kind == Stage::Kind::recurrence) return share_recurrence(block, stage, machine);
  if (stage.kind == Stage::Kind::scatter) return share_scatter(block, stage, machine, workers);
  if (stage.kind == Stage::Kind::sorted_scatter) return share_rows(block, stage, machine, workers);
  return stage.kind == Stage::Kind::sort && share_sort(block, stage, workers);
}

}  // namespace gx::lower
