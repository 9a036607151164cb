// Compiled factorizations against the runtime's, which are LAPACK's.

#include <gtest/gtest.h>

#include "driver/compiled.h"
#include "ir/axes.h"
#include "ir/build.h"
#include "ir/evaluate.h"
#include "ir/factorizations.h"
#include "support/errors.h"
#include "support/literals.h"

namespace gx {
namespace {

using namespace ir;
using Settings = runtime::ExternalCall::Attributes;

struct Size {
  DType dtype;
  Extents batch;
  int64_t rows, columns;

  Type of(const Extents& member) const { return {dtype, joined(batch, member)}; }
  Type integers(const Extents& member = {}) const { return of(member).with(int32); }
  Type matrices() const { return of({rows, columns}); }
  Type squares() const { return of({rows, rows}); }
  int64_t shorter() const { return std::min(rows, columns); }
};

/// Straight-line code, lanes with and without loops, whole rows, and panels.
const Size sizes[] = {
    {float32, {}, 3, 2},  {float64, {19}, 2, 3},  {float32, {2, 21}, 9, 7},
    {float32, {}, 21, 1}, {float64, {3}, 13, 37}, {float64, {}, 75, 70},
};

/// Random, with `diagonal` added along the diagonal of each matrix.
Literal noise(const Type& type, double diagonal = 0) {
  std::mt19937_64 engine(type.size().value());
  std::vector<double> x = test::to_doubles(test::random_literal(type, engine, {-1, 1}));
  const int64_t n = type.shape.back().value();
  for (int64_t at = 0; at < std::ssize(x); ++at) x[at] += at % n == at / n % n ? diagonal : 0;
  return test::literal(type, x);
}

/// Compares what `kept` makes of the call's results.
void expect_as_lapack(const std::string& target, const Literals& operands, const Types& results,
                      const Settings& settings = {}, const test::Compiled& way = {},
                      const std::function<Values(Values)>& kept = std::identity()) {
  const Region graph = build(map_each(operands, &Literal::type), [&](const Values& x) {
    const Values y = call_target(target, x, results, settings);
    EXPECT_TRUE(is_compiled(y[0].node->op.as<External>()->call));
    return kept(y);
  });
  EXPECT_TRUE(test::near(way(graph, operands), evaluate(*graph, operands),
                         test::ulps(operands[0].type().dtype, 2000)))
      << target << " of " << fmt::format("{}", operands.back().type());
}

void expect_factors(const Size& x, const test::Compiled& way = {}) {
  const Type taus = x.of({x.shorter()});
  const Literal dominant = noise(x.squares(), static_cast<double>(x.rows));
  expect_as_lapack("potrf", {dominant}, {x.squares(), x.integers()},
                   {{"uplo", x.rows % 2 == 1 ? 'L' : 'U'}}, way);
  expect_as_lapack("trsm", {dominant, noise(x.matrices())}, {x.matrices()},
                   {{"side", 'L'}, {"uplo", 'L'}, {"trans_x", 'T'}, {"diag", 'N'}}, way);
  expect_as_lapack("lu", {noise(x.matrices())},
                   {x.matrices(), x.integers({x.shorter()}), x.integers({x.rows})}, {}, way);
  expect_as_lapack("geqrf", {noise(x.matrices())}, {x.matrices(), taus}, {}, way, [&](Values y) {
    const Value tall = slice_axis(y[0], y[0].rank() - 1, {0, x.shorter()});
    return joined(y, call_target("orgqr", {tall, y[1]}, {tall.type()}));
  });
}

TEST(Factorizations, AgreeWithLapackInEachStyle) {
  for (const Size& size : sizes) expect_factors(size);
}

TEST(Factorizations, AgreeWithLapackOnNarrowVectorsAndSmallCaches) {
  expect_factors({float32, {11}, 5, 6}, {.hardware = test::avx2()});
  expect_factors({float64, {}, 50, 83}, {.hardware = test::cramped(test::avx2())});
}

TEST(Factorizations, RunDownTheColumnsOfATallMatrix) {
  const Size x{float64, {}, 2100, 5};
  expect_as_lapack("geqrf", {noise(x.matrices())}, {x.matrices(), x.of({5})}, {}, {},
                   [&](const Values& y) { return call_target("orgqr", y, {x.matrices()}); });
}

TEST(Factorizations, SolveTridiagonalSystems) {
  for (const Size& x : {sizes[1], sizes[2], sizes[3], sizes[5]}) {
    const Type band = x.of({x.rows});
    const Literal weak = noise(band), strong = test::literal(band, [&] {
                                        return map_each(test::to_doubles(weak), [](double y) {
                                          return y > 0 ? 3 + y : 0.25;
                                        });
                                      }());
    expect_as_lapack("gtsv", {weak, strong, weak, noise(x.matrices())},
                     {band, band, band, x.matrices(), x.integers()});
  }
}

TEST(Factorizations, RotateToTheSameValuesAndDirections) {
  const auto unsigned_vectors = [](Value x) { return unary(UnaryKind::abs, x); };
  for (const Size& x : {sizes[0], sizes[1], Size{float64, {11}, 9, 7}}) {
    expect_as_lapack("syevd", {noise(x.squares())}, {x.squares(), x.of({x.rows}), x.integers()},
                     {{"mode", 'V'}, {"uplo", 'L'}}, {},
                     [&](Values y) { return Values{unsigned_vectors(y[0]), y[1], y[2]}; });
    const int64_t k = x.shorter();
    expect_as_lapack(
        "gesdd", {noise(x.matrices())},
        {x.matrices(), x.of({k}), x.of({x.rows, k}), x.of({k, x.columns}), x.integers()},
        {{"mode", 'S'}}, {}, [&](Values y) {
          return Values{y[1], unsigned_vectors(y[2]), unsigned_vectors(y[3]), y[4]};
        });
  }
}

TEST(Factorizations, SayWhereAMatrixStopsBeingPositive) {
  for (const Size& x : {sizes[1], sizes[5]}) {
    expect_as_lapack("potrf", {noise(x.squares(), x.rows > 2 ? 6 : 0.5)},
                     {x.squares(), x.integers()}, {{"uplo", 'L'}}, {},
                     [](Values y) { return Values{y[1]}; });
  }
}

TEST(Factorizations, RefuseArraysThatDoNotFit) {
  const Literal a = noise({float32, {3, 3}}), b = noise({float32, {2, 3}});
  const Region graph = build(Types{a.type(), b.type()}, [&](const Values& x) {
    return call_target("trsm", x, {b.type()},
                       {{"side", 'L'}, {"uplo", 'L'}, {"trans_x", 'N'}, {"diag", 'N'}});
  });
  EXPECT_TRUE(test::fails_with("the right-hand side does not fit",
                               [&] { test::Compiled()(graph, {a, b}); }));
}

TEST(Factorizations, GiveTheSameBitsOnAnyNumberOfThreads) {
  const Size x{float32, {2}, 270, 270};
  const Region graph = build(Types{x.squares()}, [&](const Values& a) {
    const Value factor = call_target("potrf", a, {x.squares(), x.integers()}, {{"uplo", 'L'}})[0];
    return call_target("trsm", {factor, a[0]}, {x.squares()},
                       {{"side", 'R'}, {"uplo", 'L'}, {"trans_x", 'N'}, {"diag", 'N'}});
  });
  const auto on = [&](int threads) {
    test::Compiled way;
    way.hardware.threads = threads;
    return way(graph, {noise(x.squares(), 270)});
  };
  const Literals alone = on(1);
  for (const int threads : {2, 3, 7}) EXPECT_TRUE(test::near(on(threads), alone)) << threads;
}

}  // namespace
}  // namespace gx
