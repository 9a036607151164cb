#include <gtest/gtest.h>

#include "driver/compiled.h"
#include "ir/build.h"
#include "ir/evaluate.h"
#include "support/literals.h"

namespace gx {
namespace {

using namespace ir;

struct Sorting {
  /// They are compared in turn.
  std::vector<DType> keys;
  Extents shape;
  int axis = 1;
  Comparison direction = Comparison::lt;
  std::optional<Range> kept;
};

Region comparator_of(const Sorting& sorting) {
  Types types;
  for (const DType dtype : sorting.keys) append(types, Types(2, {dtype}));
  append(types, Types(2, {int32}));
  return build(types, [&](const Values& x) {
    const std::function<Value(size_t)> before = [&](size_t key) {
      const Value leads = compare(sorting.direction, x[2 * key], x[2 * key + 1]);
      if (key + 1 == sorting.keys.size()) return leads;
      const Value ties = compare(Comparison::eq, x[2 * key], x[2 * key + 1]);
      return binary(BinaryKind::or_, leads, binary(BinaryKind::and_, ties, before(key + 1)));
    };
    return Values{before(0)};
  });
}

/// Sorts the keys with their positions.
void expect_sorted(const Sorting& sorting, const test::Compiled& way = {}) {
  const Types types = map_each(sorting.keys, [&](DType key) { return Type{key, sorting.shape}; });
  const Region graph = build(types, [&](Values x) {
    x.push_back(emit(Iota{{int32, sorting.shape}, sorting.axis}));
    return map_each(emit_all(Sort{sorting.axis, comparator_of(sorting)}, x), [&](Value sorted) {
      return sorting.kept ? slice_axis(sorted, sorting.axis, *sorting.kept) : sorted;
    });
  });
  std::mt19937_64 engine(1);
  // The narrow range gives many ties, which show whether the sort is stable.
  for (const test::Distribution& keys :
       {test::Distribution{-4, 4, 0}, {-2e9, 2e9, is_float(sorting.keys[0]) ? 0 : 0.3}}) {
    const Literals arguments =
        map_each(types, [&](const Type& type) { return test::random_literal(type, engine, keys); });
    EXPECT_TRUE(test::near(way(graph, arguments), evaluate(*graph, arguments)))
        << fmt::format("{} along {}", types[0], sorting.axis);
  }
}

TEST(Sorting, IsStableAtEveryLengthAndInBothDirections) {
  for (const DType dtype : {bool_, int8, uint16, int32, uint64, float32}) {
    for (const int64_t length : {2, 13, 64, 577}) {
      expect_sorted({{dtype}, {3, length}, 1, length % 2 == 0 ? Comparison::lt : Comparison::gt});
    }
  }
  for (const DType dtype : {int16, int32, int64})
    expect_sorted({{dtype}, {2, 1100}}, {test::avx2()});
  for (const int64_t length : {37, 500}) expect_sorted({{int32}, {3, length}}, {.symbolic = true});
}

TEST(Sorting, TakesAnyAxis) {
  expect_sorted({{int32}, {2, 31, 37}});
  expect_sorted({{int32}, {5, 9, 7}, 2});
  expect_sorted({{int32}, {70, 19}, 0});
}

TEST(Sorting, ComparesSeveralKeysInTurn) {
  expect_sorted({{int8, uint8}, {2, 300}});
  expect_sorted({{int32, int64, int16}, {2, 300}, 1, Comparison::gt});
  expect_sorted({{int32, int32}, {40, 7}});
}

TEST(Sorting, SharesOneLongRowAmongWorkers) {
  expect_sorted({{int32}, {20011}, 0}, {test::cramped()});
  expect_sorted({{int64}, {5000}, 0}, {.hardware = test::cramped(), .symbolic = true});
}

TEST(Sorting, SelectsEitherEnd) {
  for (const auto& [length, count] : {std::pair(9, 2), {9, 5}, {200, 7}, {300, 30}, {5003, 3}}) {
    expect_sorted({.keys = {int32}, .shape = {9, length}, .kept = Range{0, count}});
    expect_sorted(
        {.keys = {int16}, .shape = {9, length}, .kept = Range{length - count, length - 1}});
  }
  expect_sorted({.keys = {int64}, .shape = {9001}, .axis = 0, .kept = Range{2, 40, 3}},
                {test::cramped()});
}

}  // namespace
}  // namespace gx
