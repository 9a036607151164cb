// Products that leave out masked blocks give what the whole product gives.

#include <gtest/gtest.h>

#include <cmath>

#include "driver/compiled.h"
#include "ir/build.h"
#include "ir/evaluate.h"
#include "ir/scalar.h"
#include "support/literals.h"

namespace gx {
namespace {

using namespace ir;

constexpr int64_t heads = 2;
constexpr int64_t length = 301;

/// Each query sees the keys from `farthest` before it to `nearest` before it. Gives the weighted
/// values, and what their gradient multiplies the other way round.
Region attention(DType dtype, int nearest, int farthest, double fill) {
  const Type sequence{dtype, {heads, length, 20}};
  return build(Types(3, sequence), [&](const Values& x) {
    const Type places{int32, {heads, length, length}};
    const Value distance = emit(Iota{places, 1}) - emit(Iota{places, 2});
    const Value sees =
        binary(BinaryKind::and_, compare(Comparison::ge, distance, full(places, nearest)),
               compare(Comparison::le, distance, full(places, farthest)));
    const Value products = emit(Dot{{0}, {0}, {2}, {2}}, x[0], x[1]);
    const Value scores = select(sees, products, full_like(products, fill));
    const auto along_rows = [&](BinaryKind kind, Value y) {
      return broadcast(reduce(kind, y, {2}), places.shape, {0, 1});
    };
    const Value e = unary(UnaryKind::exp, scores - along_rows(BinaryKind::maximum, scores));
    const Value weights = convert(e / along_rows(BinaryKind::add, e), dtype);
    return Values{emit(Dot{{0}, {0}, {2}, {1}}, weights, x[2]),
                  emit(Dot{{0}, {0}, {1}, {1}}, weights, x[0])};
  });
}

Literals arguments_of(const Graph& graph) {
  std::mt19937_64 engine(3);
  return map_each(graph.parameters(),
                  [&](Value x) { return test::random_literal(x.type(), engine, {-1, 1}); });
}

void expect_right(const Region& graph, const Literals& arguments, double tolerance = 1e-5) {
  const Literals expected = evaluate(*graph, arguments);
  for (const Hardware& hardware : {runtime::host_hardware(), test::cramped(test::avx2())})
    EXPECT_TRUE(
        test::near(test::Compiled{hardware}(graph, arguments), expected, {tolerance, tolerance}));
}

TEST(Masks, SkipBlocksBeforeAndAfterAWindow) {
  const Region graph = attention(float32, 0, 70, -INFINITY);
  expect_right(graph, arguments_of(*graph));
  std::string kernels;
  driver::compile(graph, {.inspect = [&](std::string_view stage, std::string_view text) {
                    if (stage == "kernel") kernels = text;
                  }});
  EXPECT_NE(kernels.find("while"), std::string::npos) << "nothing looks for masked blocks";
}

TEST(Masks, SkipBlocksOfBfloat16) {
  const Region graph = attention(bfloat16, 0, length, -1e9);
  expect_right(graph, arguments_of(*graph), 1e-2);
}

TEST(Masks, KeepTheUniformWeightsOfARowThatSeesNothing) {
  const Region graph = attention(float32, 100, length, -1e30);
  expect_right(graph, arguments_of(*graph));
}

TEST(Masks, KeepTheNanOfAMaskedInfiniteValue) {
  const Region graph = attention(float32, 0, length, -1e30);
  const Literals arguments = arguments_of(*graph);
  arguments[2].elements<float>().back() = INFINITY;
  expect_right(graph, arguments);
}

}  // namespace
}  // namespace gx
