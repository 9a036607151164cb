#include "optimize/hoist.h"

#include <unordered_map>

#include "optimize/control.h"
#include "optimize/rewrite.h"
#include "optimize/simplify.h"

namespace gx::optimize {
namespace {

using namespace ir;

enum class Fate : std::uint8_t {
  varies,
  /// It is invariant but stays in the loop. Hoisted work may use a copy of it.
  redone,
  hoisted,
};

/// An array of this size is kept however little it was made from.
constexpr double negligible_bytes = 1024;

double estimated_bytes(const Type& type) {
  constexpr int64_t typical_extent = 1024;
  double bytes = itemsize(type.dtype);
  for (const Extent extent : type.shape)
    bytes *= static_cast<double>(extent.value_or(typical_extent));
  return bytes;
}

bool is_free(const Op& op) {
  return op.is<Parameter, Constant, Iota, Broadcast, Reshape, Transpose, Reverse, Slice, Pad,
               Concatenate, Windows, Bitcast>();
}

/// A Barrier is there to keep work late. A While may never end, and the loop may take no step.
bool is_pinned(const Node& node) {
  if (node.op.is<Barrier, While>()) return true;
  return std::ranges::any_of(node.op.regions(), [](const Region& region) {
    return any_node(*region, [](const Node& inner) { return inner.op.is<While>(); });
  });
}

int invariant_count(const Op& loop) {
  return loop.is<Scan>() ? loop.as<Scan>()->invariants : loop.as<While>()->invariants;
}

/// The fate of each node of a loop's region, by id.
std::vector<Fate> decide_fates(const Graph& region, int invariants) {
  std::vector<Fate> fates(region.nodes().size(), Fate::redone);
  for (size_t i = invariants; i < region.parameters().size(); ++i) {
    fates[region.parameters()[i].node->id] = Fate::varies;
  }
  // The size of the largest stored array that computing a value reads.
  ValueMap<double> footprints(region);
  const auto varies = [&](Value value) { return fates[value.node->id] == Fate::varies; };
  for (const Node& node : region.nodes()) {
    if (std::ranges::any_of(node.operands, varies) || is_pinned(node)) {
      fates[node.id] = Fate::varies;
      continue;
    }
    double read = 0;
    for (const Value operand : node.operands) read = std::max(read, footprints[operand]);
    const bool can_fuse = is_elementwise(node.op) || node.op.is<Gather, DynamicSlice>();
    const bool grows = estimated_bytes(node.types.front()) > std::max(read, negligible_bytes);
    if (!is_free(node.op) && !(can_fuse && grows)) fates[node.id] = Fate::hoisted;

    const bool is_stored = fates[node.id] == Fate::hoisted || node.op.is<Parameter, Constant>();
    for (const Value result : node.results()) {
      const double bytes = estimated_bytes(result.type());
      footprints[result] = is_stored ? bytes : std::min(bytes, read);
    }
  }
  return fates;
}

bool has_work_to_hoist(const Node& node) {
  const Op& op = node.op;
  return op.is<While, Scan>() && std::ranges::any_of(op.regions(), [&](const Region& region) {
           return contains(decide_fates(*region, invariant_count(op)), Fate::hoisted);
         });
}

/// Passes every hoisted value to the loop, and leaves it to `simplify` to drop the unused ones.
Values hoist_from(const Op& op, const Values& operands) {
  Control loop(op, operands);
  std::unordered_map<Value, size_t> input_holding;
  const int invariants = invariant_count(op);
  for (const Region& region : op.regions()) {
    const std::vector<Fate> fates = decide_fates(*region, invariants);
    Values arguments = operands;
    for (int i = 0; i < invariants; ++i) {
      arguments[i] = retype(arguments[i], region->parameters()[i].type());
    }
    interpret(*region, arguments, [&](const Node& node, Values outside) {
      if (fates[node.id] == Fate::varies) return Values(node.types.size());
      Values results = emit_all(node.op, std::move(outside));
      if (fates[node.id] == Fate::redone) return results;
      for (const Value result : results) {
        input_holding[node.result(result.index)] = loop.inputs.size();
        loop.inputs.push_back({result, Role::invariant});
      }
      return results;
    });
  }

  return loop.emit([&](const Graph& region, const Values& parameters, bool /*is_condition*/) {
    const Values originals(parameters.begin(), parameters.begin() + std::ssize(operands));
    return interpret(region, retype(originals, types_of(region.parameters())),
                     [&](const Node& node, const Values& inside) {
                       if (!input_holding.contains(node.result())) return emit_all(node.op, inside);
                       return map_each(node.results(), [&](Value result) {
                         return parameters[input_holding.at(result)];
                       });
                     });
  });
}

}  // namespace

Region hoist_invariants(const Region& graph) {
  const Region hoisted = replace_ops(graph, has_work_to_hoist, hoist_from);
  return hoisted == graph ? graph : simplify(hoisted);
}

}  // namespace gx::optimize
