#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "ir/graph.h"

namespace gx::optimize {

/// A rewrite of one node. It emits and returns values to stand for the node's results, or returns
/// none if it does not fit. The node's operands are already simple; what it emits is simplified
/// next.
///
/// No rule changes an integer, a rounding, an infinity, a NaN or the sign of a zero. But a sum is
/// free to leave out its initial zero, and a dropped op no longer flushes a subnormal.
struct Rule {
  Rule(std::string_view rule_name, std::function<ir::Values(const ir::Node&)> on_any_node)
      : name(rule_name), apply(std::move(on_any_node)) {}

  /// A rule for one kind of op.
  template <class T>
  Rule(std::string_view rule_name, ir::Values (*on_op)(const T&, const ir::Node&))
      : Rule(rule_name, [on_op](const ir::Node& node) {
          const T* op = node.op.as<T>();
          return op != nullptr ? on_op(*op, node) : ir::Values();
        }) {}

  std::string_view name;
  std::function<ir::Values(const ir::Node&)> apply;
};

std::vector<Rule> constant_rules();
std::vector<Rule> control_rules();
std::vector<Rule> elementwise_rules();
std::vector<Rule> loop_rules();
std::vector<Rule> reduction_rules();
std::vector<Rule> shape_rules();
std::vector<Rule> slice_rules();

}  // namespace gx::optimize
