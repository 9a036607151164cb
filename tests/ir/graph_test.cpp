#include <gtest/gtest.h>

#include <cmath>

#include "ir/derivatives.h"
#include "ir/examples.h"
#include "ir/print.h"
#include "ir/verify.h"

namespace gx::ir {
namespace {

using test::literal;

Region row_sums() {
  return build(Types{{float32, {2, 3}}},
               [](const Values& x) { return Values{sum(unary(UnaryKind::exp, x[0]), {1})}; });
}

TEST(Print, GivesStableHlosGenericForm) {
  EXPECT_EQ(
      to_text(*row_sums()),
      R"("func.func"() <{function_type = (tensor<2x3xf32>) -> tensor<2xf32>, sym_name = "main"}> ({
^bb0(%arg0: tensor<2x3xf32>):
  %0 = "stablehlo.exponential"(%arg0) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %1 = "stablehlo.constant"() <{value = dense<0.0> : tensor<f32>}> : () -> tensor<f32>
  %2 = "stablehlo.reduce"(%0, %1) <{dimensions = array<i64: 1>}> ({
  ^bb0(%arg1: tensor<f32>, %arg2: tensor<f32>):
    %3 = "stablehlo.add"(%arg1, %arg2) : (tensor<f32>, tensor<f32>) -> tensor<f32>
    "stablehlo.return"(%3) : (tensor<f32>) -> ()
  }) : (tensor<2x3xf32>, tensor<f32>) -> tensor<2xf32>
  "func.return"(%2) : (tensor<2xf32>) -> ()
}) : () -> ()
)");
}

TEST(Print, SpellsElements) {
  EXPECT_EQ(to_text(literal({float32, {2, 2}}, {0.1, -0.0, 1e30, -INFINITY})),
            "[[0.1, -0.0], [1.0e+30, 0xFF800000]]");
  EXPECT_EQ(to_text(literal({bool_, {2}}, {1, 0})), "[true, false]");
  EXPECT_EQ(to_text(Literal::integer(uint64, -1)), "18446744073709551615");
  EXPECT_EQ(to_text(Literal::scalar(complex64, 2)), "(2.0,0.0)");
}

TEST(Print, SpellsOps) {
  const auto expect_text = [](const Op& op, const Types& operands, std::string_view part) {
    const std::string text = to_text(*graph_of(op, operands));
    EXPECT_NE(text.find(part), std::string::npos) << text;
  };
  const Type x{float32, {Extent::symbol(0)}};
  expect_text(Constant{literal({int8, {99}}, std::vector(99, 1.0))}, {}, "<__elided__>");
  expect_text(Windows{0, 2}, {x}, R"("gradix.windows"(%arg0) <{dilation = 1 : i64,)");
  expect_text(Barrier{}, {x, x}, "(%0#0, %0#1) : (tensor<?xf32>, tensor<?xf32>)");
  expect_text(Dot{{}, {}, {0}, {0}}, {x, x},
              "#stablehlo.dot<lhs_contracting_dimensions = [0], rhs_contracting_dimensions = [0]>");
}

/// The verifier's complaint about a graph once `damage` is done to its last node.
std::string complaint(const std::function<void(Node&)>& damage) {
  const Region graph = row_sums();
  damage(const_cast<Node&>(graph->nodes().back()));
  try {
    verify(*graph, "damage");
  } catch (const Error& error) {
    return error.what();
  }
  return "none";
}

TEST(Verify, BlamesThePassForEachKindOfDamage) {
  const Region other = row_sums();
  const std::string blame = "damage: left a malformed graph: ";
  const std::string unordered =
      blame + "reduce: node 3 uses a value that no earlier node of its graph gives";
  EXPECT_EQ(complaint([](Node&) {}), "none");
  EXPECT_EQ(complaint([](Node& node) { node.operands[0] = node.result(); }), unordered);
  EXPECT_EQ(complaint([](Node& node) { node.operands[0].index = 1; }), unordered);
  EXPECT_EQ(complaint([&](Node& node) { node.operands[0] = other->parameters()[0]; }), unordered);
  EXPECT_EQ(complaint([](Node& node) { node.types[0].dtype = int8; }),
            blame + "reduce: node 3 has the types [int8[2]] but gives [float32[2]]");
  const Region leaking =
      build(Types(2, {float32}), [&](const Values&) { return Values{other->nodes()[2].result()}; });
  EXPECT_EQ(complaint([&](Node& node) { node.op = Reduce{{1}, leaking}; }),
            blame + "return: a result is not a value of its graph");
}

TEST(Op, ComparesByAttributesAndRegions) {
  const Op sum = Reduce{{0}, combiner(BinaryKind::add, float32)};
  const Op product =
      sum.map_regions([](const Region&) { return combiner(BinaryKind::multiply, float32); });
  EXPECT_TRUE(sum == Op(Reduce{{0}, combiner(BinaryKind::add, float32)}));
  EXPECT_FALSE(sum == product);
  EXPECT_EQ(combiner_kind(*product.regions().at(0)), BinaryKind::multiply);
  const Op zero = Constant{Literal::scalar(float32, 0)};
  EXPECT_TRUE(zero == Op(Constant{Literal::integer(float32, 0)}));
  EXPECT_FALSE(zero == Op(Constant{Literal::scalar(float32, -0.0)}));
}

TEST(Near, TellsLiteralsApart) {
  const auto number = [](double value) { return Literal::scalar(float32, value); };
  EXPECT_TRUE(test::near(number(NAN), number(-NAN)));
  EXPECT_TRUE(test::near(number(1.01), number(1), {.relative = 0.1}));
  EXPECT_FALSE(test::near(number(1.2), number(1), {.relative = 0.1}));
  EXPECT_FALSE(test::near(number(1), number(INFINITY), {.relative = 0.1}));
  EXPECT_FALSE(test::near(number(NAN), number(1), {.absolute = 1}));
  EXPECT_FALSE(test::near(number(-0.0), number(0)));
  EXPECT_FALSE(test::near(number(1), Literal::scalar(float64, 1)));
}

}  // namespace
}  // namespace gx::ir
