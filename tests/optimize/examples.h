#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string>

#include "ir/build.h"
#include "ir/evaluate.h"
#include "ir/verify.h"
#include "support/literals.h"

namespace gx::optimize {

inline Type f32(Extents shape = {}) { return {float32, std::move(shape)}; }
inline Type i32(Extents shape = {}) { return {int32, std::move(shape)}; }

/// The names of a graph's ops but for parameters and constants, with those of loops and branches in
/// braces.
inline std::string outline(const ir::Graph& graph) {
  std::string text;
  for (const ir::Node& node : graph.nodes()) {
    if (node.op.is<ir::Parameter, ir::Constant>()) continue;
    const std::string_view name = node.op.name();
    text += (text.empty() ? "" : " ") + std::string(name.substr(0, name.find('_')));
    if (!node.op.is<ir::While, ir::Scan, ir::Case>()) continue;
    for (const ir::Region& region : node.op.regions()) text += "{" + outline(*region) + "}";
  }
  return text;
}

/// Runs both on the same random inputs, of which the share `special` are infinities and the like.
inline void expect_same_meaning(const ir::Graph& actual, const ir::Graph& expected,
                                double special = 0, const test::Tolerance& tolerance = {}) {
  ir::verify(actual, "the pass");
  std::mt19937_64 engine(1);
  for (int round = 0; round < 5; ++round) {
    const ir::Literals arguments = map_each(expected.parameters(), [&](ir::Value parameter) {
      return test::random_literal(parameter.type(), engine, {-4, 4, special});
    });
    EXPECT_TRUE(test::near(evaluate(actual, arguments), evaluate(expected, arguments), tolerance));
  }
}

}  // namespace gx::optimize
