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

Value token(const SourceOp& /*op*/) { return zeros(leaf_type({.kind = ValueType::Kind::token})); }

}  // namespace

Translations control_translations() {
  return {
      {"stablehlo.while", variadic, while_op},
      {"stablehlo.case", 1, case_op},
      {"stablehlo.if", 1, if_op},
      {"stablehlo.optimization_barrier", variadic, barrier},
      {"stablehlo.tuple", variadic, pass_through},
      {"stablehlo.get_tuple_element", variadic, get_tuple_element},
      {"stablehlo.after_all", variadic, single(token)},
      {"stablehlo.create_token", 0, single(token)},
  };
}

}  // namespace gx::stablehlo
