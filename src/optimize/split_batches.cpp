#include "optimize/split_batches.h"

#include <ranges>

#include "ir/axes.h"
#include "ir/build.h"
#include "optimize/hoist.h"
#include "optimize/plan_split.h"
#include "optimize/rewrite.h"
#include "optimize/simplify.h"
#include "transform/graphs.h"

namespace gx::optimize {
namespace {

using namespace ir;

constexpr int most_families = 4;

class Splitter {
 public:
  Splitter(const Graph& graph, const ParallelAxes& axes, const Split& split)
      : graph_(graph), axes_(axes), split_(split), copies_(graph), used_outside_(graph) {
    std::vector<const Round*> map_of(graph.nodes().size());
    for (const Round& round : split.rounds) {
      for (const Node* node : round.inside) map_of[node->id] = &round;
    }
    for (const Value result : graph.results()) used_outside_[result] = true;
    for (const Node& node : graph.nodes() | std::views::reverse) {
      for (const Value operand : node.operands)
        used_outside_[operand] |= is_redone(node) || map_of[node.id] != map_of[operand.node->id];
    }
  }

  Values emit_all(const Values& parameters) {
    copies_.set(graph_.parameters(), parameters);
    for (const auto& [before, inside, is_split] : split_.rounds) {
      for (const Node* node : before) copy(*node);
      if (is_split) emit_map(inside);
      for (const Node* node : inside) {
        if (!is_split || is_redone(*node)) copy(*node);
      }
    }
    return copies_[graph_.results()];
  }

 private:
  std::optional<int> batch_axis(Value value) const { return axes_.axis_in(value, {split_.family}); }

  bool is_summed(Value value) const { return axes_.is_summed(value, split_.family); }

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
  const Split& split_;
  ValueMap<Value> copies_;
  ValueMap<bool> used_outside_;
};

Region split(Region graph, const Hardware& hardware) {
  using enum ParallelAxes::Sums;

  for (const ParallelAxes::Sums sums : {allowed, barred}) {
    for (int i = 0; i < most_families && may_split(*graph, hardware); ++i) {
      const ParallelAxes axes(*graph, sums);
      const std::optional<Split> found = plan_split(*graph, axes, sums, hardware);
      if (!found) break;
      graph = build(types_of(graph->parameters()), [&](const Values& parameters) {
        return Splitter(*graph, axes, *found).emit_all(parameters);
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
        Region region = split(whole, hardware);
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
