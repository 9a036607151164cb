#include "optimize/split_batches.h"

#include <ranges>

#include "ir/axes.h"
#include "ir/build.h"
#include "optimize/hoist.h"
#include "optimize/parallel_axes.h"
#include "optimize/rewrite.h"
#include "optimize/simplify.h"
#include "transform/graphs.h"

namespace gx::optimize {
namespace {

using namespace ir;

/// An example with fewer elements than this fills vectors only together with others.
constexpr int64_t large_example = 128;
constexpr int64_t lanes = 16;
/// The most that a part takes: of small examples, in bytes of one element of each, and of examples
/// that share weights, in rows.
constexpr int64_t most_lane_bytes = 256;
constexpr int64_t most_rows = 48;
constexpr int64_t fewest_rows = 6;
constexpr int64_t typical_steps = 50;
constexpr int most_families = 4;

bool is_map(const Op& op) { return op.is<Scan>() && op.as<Scan>()->carries == 0; }
bool is_recurrence(const Op& op) { return op.is<While, Scan>() && !is_map(op); }

int64_t size_of(Value value) { return value.type().size().value(); }

/// Each part reads all the weights in each step, so they must stay in its cache.
int64_t most_weight_bytes(const Hardware& hardware) { return hardware.l2_bytes / 2; }

/// What one pass through a loop does.
struct Load {
  double work = 0;
  int64_t largest = 0;
  int64_t weight_bytes = 0;
  int widest = 4;

  void add(const Node& node, int64_t batch, double times) {
    if (const auto* scan = node.op.as<Scan>()) times *= static_cast<double>(scan->length.value());
    if (node.op.is<While>()) times *= typical_steps;
    if (node.op.is<Scan, While, Case>()) {
      for (const Region& region : node.op.regions()) {
        for (const Node& inner : region->nodes()) add(inner, batch, times);
      }
      return;
    }
    for (const Value value : joined(node.operands, node.results())) {
      if (node.op.is<Dot>() && !contains(value.shape(), Extent(batch)))
        weight_bytes = std::max(weight_bytes, value.type().bytes().value());
    }
    if (!is_elementwise(node.op) && !node.op.is<Dot, Reduce>()) return;
    work += times * static_cast<double>(size_of(node.result()));
    if (contains(node.result().shape(), Extent(batch)))
      largest = std::max(largest, size_of(node.result()));
    if (is_float(node.result().dtype())) widest = std::max(widest, itemsize(node.result().dtype()));
  }
};

/// The examples in a part, if the loop gains from being split.
std::optional<int64_t> part_extent(const Node& loop, int64_t batch, const Hardware& hardware) {
  Load load;
  load.add(loop, batch, 1);
  const bool is_brief = load.work < static_cast<double>(4 * hardware.l1_bytes);
  if (is_brief || load.weight_bytes > most_weight_bytes(hardware)) return std::nullopt;
  const int64_t near_elements = hardware.l1_bytes / load.widest;
  const int64_t example = std::max<int64_t>(load.largest / batch, 1);
  const bool has_weights = load.weight_bytes > 1024;
  const int64_t multiple = example < large_example && !has_weights ? lanes : 1;
  const int64_t most = has_weights    ? most_rows
                       : multiple > 1 ? most_lane_bytes / load.widest
                                      : std::max<int64_t>(near_elements / example, 1);
  const int64_t parts = round_up(ceil_div(batch, most), hardware.cores);
  const int64_t extent =
      std::max(round_up(ceil_div(batch, parts), multiple), has_weights ? fewest_rows : 1);
  // Workers can share a large step as it is, and do better so than as too few parts.
  const bool starves = load.largest > 4 * near_elements && batch < hardware.cores * extent;
  return extent < batch && !starves ? std::optional(extent) : std::nullopt;
}

/// An extent near `wanted` of parts that do not overlap, and that two workers can share evenly.
std::optional<int64_t> exact_extent(int64_t batch, int64_t wanted) {
  for (int64_t extent = wanted; 2 * extent >= wanted; --extent) {
    const int64_t parts = batch / extent;
    if (batch % extent == 0 && (parts % 2 == 0 || parts > 4)) return extent;
  }
  return std::nullopt;
}

struct Split {
  ParallelAxes::Family family;
  int64_t batch;
  int64_t extent;
};

/// The longest family along which a loop can be split. With sums, only a loop that has some counts.
std::optional<Split> find_split(const Graph& graph, const ParallelAxes& axes,
                                ParallelAxes::Sums sums, const Hardware& hardware) {
  for (const Node& node : graph.nodes()) {
    if (!is_recurrence(node.op)) continue;
    std::optional<Split> best;
    for (const Value result : node.results()) {
      for (int axis = 0; axis < result.rank(); ++axis) {
        const int64_t batch = result.shape()[axis].value();
        const ParallelAxes::Family family = axes.family(result, axis);
        if ((best && best->batch >= batch) || !axes.can_split(node, family)) continue;
        std::optional<int64_t> extent = part_extent(node, batch, hardware);
        if (extent && sums == ParallelAxes::Sums::allowed) {
          const auto is_summed = [&](Value x) { return axes.is_summed(x, family); };
          extent = std::ranges::any_of(node.results(), is_summed) ? exact_extent(batch, *extent)
                                                                  : std::nullopt;
        }
        if (extent) best = {family, batch, *extent};
      }
    }
    if (best) return best;
  }
  return std::nullopt;
}

class Splitter {
 public:
  Splitter(const Graph& graph, const ParallelAxes& axes, Split split, const Hardware& hardware)
      : graph_(graph), axes_(axes), split_(split), copies_(graph), used_outside_(graph) {
    // A round ends where something needs the whole batch.
    for (const Node& node : graph.nodes()) {
      const bool splits =
          axes.can_split(node, split.family) && weight_bytes(node) <= most_weight_bytes(hardware);
      size_t round = 0;
      for (const Value operand : node.operands) {
        const int source = operand.node->id;
        const bool waits = is_inside_[source] && (!splits || is_summed(operand));
        round = std::max(round, round_of_[source] + (waits ? 1 : 0));
      }
      round_of_.push_back(round);
      is_inside_.push_back(splits);
      rounds_.resize(std::max(rounds_.size(), round + 1));
      (splits ? rounds_[round].inside : rounds_[round].before).push_back(&node);
    }
    for (const Value result : graph.results()) used_outside_[result] = true;
    for (const Node& node : graph.nodes() | std::views::reverse) {
      for (const Value operand : node.operands) {
        used_outside_[operand] |= !is_inside_[node.id] || is_redone(node) ||
                                  round_of_[node.id] != round_of_[operand.node->id];
      }
    }
  }

  Values emit_all(const Values& parameters) {
    copies_.set(graph_.parameters(), parameters);
    for (const auto& [before, inside] : rounds_) {
      for (const Node* node : before) copy(*node);
      const bool loops =
          std::ranges::any_of(inside, [](const Node* node) { return is_recurrence(node->op); });
      if (loops) emit_map(inside);
      for (const Node* node : inside) {
        if (!loops || is_redone(*node)) copy(*node);
      }
    }
    return copies_[graph_.results()];
  }

 private:
  struct Round {
    std::vector<const Node*> before;
    std::vector<const Node*> inside;
  };

  std::optional<int> batch_axis(Value value) const { return axes_.axis_in(value, {split_.family}); }

  bool is_summed(Value value) const { return axes_.is_summed(value, split_.family); }

  int64_t weight_bytes(const Node& node) const {
    Load load;
    load.add(node, split_.batch, 1);
    return load.weight_bytes;
  }

  /// A repetition is made again outside, and not stacked.
  bool is_redone(const Node& node) const {
    return node.op.is<Broadcast>() && used_outside_[node.result()];
  }

  void copy(const Node& node) {
    if (node.op.is<Parameter>()) return;
    const auto site = CallSite::replace(node.location);
    copies_.set(node.results(), ir::emit_all(node.op, copies_[node.operands]));
  }

  void emit_map(const std::vector<const Node*>& nodes) {
    std::unordered_set<Value> seen;
    Values inputs;
    Values outputs;
    for (const Node* node : nodes) {
      for (const Value operand : node->operands) {
        if (seen.insert(operand).second) inputs.push_back(operand);
      }
      for (const Value result : node->results()) {
        seen.insert(result);
        if (used_outside_[result] && !is_redone(*node)) outputs.push_back(result);
      }
    }
    const int64_t parts = ceil_div(split_.batch, split_.extent);
    const Value numbers = emit(Iota{{int64, {parts}}});
    const Values stacks = transform::emit_scan(
        parts, false, {copies_[inputs], {}, {numbers * full_like(numbers, split_.extent)}},
        [&](const transform::Loop<Value>& step) {
          std::unordered_map<Value, Value> part;
          const auto parts_of = [&](const Values& values) {
            return map_each(values, [&](Value value) { return part.at(value); });
          };
          for (size_t i = 0; i < inputs.size(); ++i)
            part[inputs[i]] = cut(step.invariants[i], batch_axis(inputs[i]), step.steps[0]);
          for (const Node* node : nodes) {
            const auto site = CallSite::replace(node->location);
            for (const Value result :
                 axes_.emit_part(*node, parts_of(node->operands), {split_.family}, split_.extent))
              part[node->result(result.index)] = result;
          }
          return parts_of(outputs);
        });
    for (size_t i = 0; i < outputs.size(); ++i)
      copies_[outputs[i]] =
          is_summed(outputs[i]) ? sum(stacks[i], {0}) : assemble(stacks[i], batch_axis(outputs[i]));
  }

  /// The last part steps back to fit, as a dynamic slice does, and so repeats some examples.
  Value cut(Value whole, std::optional<int> axis, Value origin) const {
    if (!axis) return whole;
    DynamicSlice slice{whole.shape()};
    slice.sizes[*axis] = split_.extent;
    Values starts(whole.rank(), scalar(int64, 0));
    starts[*axis] = origin;
    return ir::emit_all(slice, joined(Values{whole}, starts))[0];
  }

  Value assemble(Value stack, std::optional<int> axis) const {
    const auto run_of = [&](int64_t first, int64_t count) {
      const Value some = slice_axis(stack, 0, {first, first + count});
      Extents shape = erased(stack.shape(), 0);
      if (!axis) return reshape(some, shape);
      shape[*axis] = count * split_.extent;
      return reshape(move_axis(some, 0, *axis), shape);
    };
    if (!axis) return run_of(0, 1);
    const int64_t whole = split_.batch / split_.extent;
    const int64_t rest = split_.batch % split_.extent;
    if (rest == 0) return run_of(0, whole);
    const Value last = slice_axis(run_of(whole, 1), *axis, {split_.extent - rest, split_.extent});
    return concatenate({run_of(0, whole), last}, *axis);
  }

  const Graph& graph_;
  const ParallelAxes& axes_;
  Split split_;
  ValueMap<Value> copies_;
  ValueMap<bool> used_outside_;
  std::vector<size_t> round_of_;
  std::vector<bool> is_inside_;
  std::vector<Round> rounds_;
};

bool has_run_time_size(const Node& node) {
  return !std::ranges::all_of(node.types, &Type::is_static) ||
         (node.op.is<Scan>() && !node.op.as<Scan>()->length.is_static());
}

Region split(Region graph, const Hardware& hardware) {
  using enum ParallelAxes::Sums;
  const auto loops = [](const Node& node) { return is_recurrence(node.op); };
  for (const ParallelAxes::Sums sums : {allowed, barred}) {
    for (int i = 0; i < most_families && std::ranges::any_of(graph->nodes(), loops); ++i) {
      const ParallelAxes axes(*graph, sums);
      const std::optional<Split> found = find_split(*graph, axes, sums, hardware);
      if (!found) break;
      graph = build(types_of(graph->parameters()), [&](const Values& parameters) {
        return Splitter(*graph, axes, *found, hardware).emit_all(parameters);
      });
    }
  }
  return graph;
}

}  // namespace

Region split_batches(const Region& graph, const Hardware& hardware) {
  if (any_node(*graph, has_run_time_size)) return graph;
  const Region parts =
      apply_recursively(graph, [&](const Region& whole, const RegionPass& recurse) {
        const Region region = split(whole, hardware);
        const auto remade = [&](const Op& op) {
          return op.is<Case>() || is_recurrence(op) ? op.map_regions(recurse) : op;
        };
        if (std::ranges::all_of(region->nodes(), [&](const Node& node) {
              return remade(node.op).regions() == node.op.regions();
            }))
          return region;
        return build(types_of(region->parameters()), [&](const Values& parameters) {
          return interpret(*region, parameters, [&](const Node& node, Values operands) {
            return emit_all(remade(node.op), std::move(operands));
          });
        });
      });
  return parts == graph ? graph : hoist_invariants(simplify(parts));
}

}  // namespace gx::optimize
