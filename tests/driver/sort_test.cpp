#include <gtest/gtest.h>

#include "driver/compiled.h"
#include "ir/build.h"
#include "ir/evaluate.h"
#include "support/literals.h"

namespace gx {
namespace {

using namespace ir;

/// Sorts rows of keys with their positions.
void expect_sorted(DType dtype, Comparison direction, int64_t length,
                   const test::Compiled& way = {}) {
  const Region comparator = build(Types{{dtype}, {dtype}, {int32}, {int32}}, [&](const Values& x) {
    return Values{compare(direction, x[0], x[1])};
  });
  const Region graph = build(Types{{dtype, {3, length}}}, [&](const Values& x) {
    return emit_all(Sort{1, comparator}, {x[0], emit(Iota{x[0].type().with(int32), 1})});
  });
  std::mt19937_64 engine(length);
  // The narrow range gives many ties, which show whether the sort is stable.
  for (const test::Distribution& keys :
       {test::Distribution{-4, 4, 0}, {-2e9, 2e9, is_integer(dtype) ? 0.3 : 0}}) {
    const Literals arguments = {test::random_literal({dtype, {3, length}}, engine, keys)};
    EXPECT_TRUE(test::near(way(graph, arguments), evaluate(*graph, arguments)))
        << fmt::format("{} of {}", length, dtype);
  }
}

TEST(Sorting, IsStableAtEveryLengthAndInBothDirections) {
  for (const DType dtype : {int8, uint16, int32, uint64, float32}) {
    for (const int64_t length : {1, 128, 129}) {
      expect_sorted(dtype, length % 2 == 0 ? Comparison::lt : Comparison::gt, length);
    }
  }
  expect_sorted(int64, Comparison::lt, 3000, {test::avx2()});
  for (const int64_t length : {37, 500})
    expect_sorted(int32, Comparison::lt, length, {.symbolic = true});
}

}  // namespace
}  // namespace gx
