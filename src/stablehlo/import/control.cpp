// Loops and branches, and the tuples and tokens that pass through them.

#include <unordered_map>

#include "ir/axes.h"
#include "ir/build.h"
#include "stablehlo/import/scope.h"
#include "stablehlo/import/shared.h"

namespace gx::stablehlo {
namespace {

using namespace ir;

/// Regions that all take what any of them uses from outside, then their own arguments.
struct Closed {
  std::vector<ir::Region> regions;
  Values captures;
};

Closed close_regions(const SourceOp& op, size_t count, const Types& arguments) {
  require(op.operation.regions.size() == count, op.name, "needs {} regions, not {}", count,
          op.operation.regions.size());
  Closed closed;
  std::unordered_map<Value, int> positions;
  const auto closures = map_each(axis_range(0, static_cast<int>(count)),
                                 [&](int index) { return op.region(index, arguments); });
  for (const Closure& closure : closures) {
    for (const Value capture : closure.captures) {
      if (positions.emplace(capture, closed.captures.size()).second) {
        closed.captures.push_back(capture);
      }
    }
  }
  closed.regions = map_each(closures, [&](const Closure& closure) {
    if (closed.captures.empty()) return closure.graph;
    return build(joined(types_of(closed.captures), arguments), [&](const Values& x) {
      const Values own(x.begin() + std::ssize(closed.captures), x.end());
      const Values used = map_each(closure.captures, [&](Value v) { return x[positions.at(v)]; });
      return emit_inline(*closure.graph, joined(own, used));
    });
  });
  return closed;
}

Values while_op(const SourceOp& op) {
  const auto [regions, captures] = close_regions(op, 2, types_of(op.operands));
  return emit_all(While{regions[0], regions[1], static_cast<int>(captures.size())},
                  joined(captures, op.operands));
}

Values branch(const SourceOp& op, Value index, size_t count) {
  auto [regions, captures] = close_regions(op, count, {});
  return emit_all(Case{std::move(regions)}, joined(Values{index}, captures));
}

Values case_op(const SourceOp& op) {
  return branch(op, op.operands[0], op.operation.regions.size());
}

Values if_op(const SourceOp& op) {
  return branch(op, select(op.operands[0], scalar(int32, 0), scalar(int32, 1)), 2);
}

/// Operands: arrays, then carries. The region gives one step of each output, then the carries.
Values scan(const SourceOp& op) {
  if (op.operation.name != op.name) return {};  // A composite decomposes into the same loop.
  const std::vector<int64_t> segments = op.integers("operandSegmentSizes", 2, -1);
  require(segments[0] >= 0 && segments[0] <= std::ssize(op.operands), op.name,
          "must say how many of its operands are arrays");
  const int axis = op.axis("dimension");
  const Values carries(op.operands.begin() + segments[0], op.operands.end());
  const Values stacks = map_each(std::span(op.operands).first(segments[0]),
                                 [&](Value x) { return move_axis(x, axis, 0); });
  const Types steps = map_each(stacks, step_type);
  const Closure body = op.region(0, joined(steps, types_of(carries)));
  const int outputs = static_cast<int>(std::ssize(body.graph->results()) - std::ssize(carries));
  require(outputs >= 0 && body.captures.empty(), op.name,
          "its region must return the carries, and use only constants from outside");

  const auto rotated = [](Values values, int64_t first) {
    std::ranges::rotate(values, values.begin() + first);
    return values;
  };
  const ir::Region step = build(joined(types_of(carries), steps), [&](const Values& x) {
    return rotated(emit_inline(*body.graph, rotated(x, std::ssize(carries))), outputs);
  });
  const Extent length =
      stacks.empty() ? Extent(op.attributes.at("scan_dim_size").integer()) : stacks[0].shape()[0];
  const Scan loop{step, length, 0, static_cast<int>(carries.size()),
                  op.attributes.boolean_or("is_reverse", false)};
  Values results = rotated(emit_all(loop, joined(carries, stacks)), std::ssize(carries));
  for (Value& x : std::span(results).first(outputs)) x = move_axis(x, 0, axis);
  return results;
}

Values barrier(const SourceOp& op) {
  return op.operands.empty() ? Values() : emit_all(Barrier{}, op.operands);
}

Values get_tuple_element(const SourceOp& op) {
  require(op.operation.operands.size() == 1, op.name, "takes one tuple");
  const ValueType& tuple = op.scope.type_of(op.operation.operands[0]);
  const int index = op.axis("index");
  require(index < std::ssize(tuple.members), op.name, "{} has no member {}", tuple.text(), index);
  auto first = op.operands.begin();
  for (int i = 0; i < index; ++i) first += std::ssize(leaves_of(tuple.members[i]));
  return {first, first + std::ssize(leaves_of(tuple.members[index]))};
}

Values new_token(const SourceOp& /*op*/) { return {token()}; }

}  // namespace

Translations control_translations() {
  return {
      {"stablehlo.while", variadic, while_op},
      {"stablehlo.case", 1, case_op},
      {"stablehlo.if", 1, if_op},
      {"chlo.scan", variadic, scan},
      {"stablehlo.optimization_barrier", variadic, barrier},
      {"stablehlo.tuple", variadic, pass_through},
      {"stablehlo.get_tuple_element", variadic, get_tuple_element},
      {"stablehlo.after_all", variadic, new_token},
      {"stablehlo.create_token", 0, new_token},
  };
}

}  // namespace gx::stablehlo
