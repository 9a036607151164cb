#include "ir/axes.h"
#include "optimize/examples.h"
#include "optimize/optimize.h"
#include "optimize/rewrite.h"
#include "support/random_program.h"

namespace gx::optimize {
namespace {

using namespace ir;
using Body = std::function<Values(const Values&)>;

Value sine(Value x) { return unary(UnaryKind::sin, x); }
Value matmul(Value a, Value b) { return emit(Dot{{}, {}, {1}, {0}}, a, b); }

Values repeat(int steps, const Values& invariants, const Values& carries, const Body& body) {
  const Values operands = joined(invariants, carries);
  return emit_all(Scan{build(types_of(operands), body), steps, static_cast<int>(invariants.size()),
                       static_cast<int>(carries.size())},
                  operands);
}

/// The optimized graph, after checking its meaning.
Region optimized(const Types& parameters, const Body& body) {
  const Region original = build(parameters, body);
  const Region result = optimize(original);
  expect_same_meaning(*result, *original, 0, test::ulps(float32, 64));
  return result;
}

const Node& last_node(const Region& graph) { return graph->nodes().back(); }

TEST(Optimize, ReturnsAGraphWithNothingToDo) {
  const Region graph =
      build(Types{f32({3})}, [](const Values& x) { return Values{sum(sine(x[0]), {0})}; });
  EXPECT_EQ(optimize(graph), graph);
}

TEST(Optimize, MergesEqualWorkAcrossCallsButNotAcrossABarrier) {
  const Region graph = optimized({f32({3})}, [](const Values& x) {
    const Call call{build(types_of(x), [](const Values& y) { return Values{sine(y[0])}; })};
    return Values{emit(call, emit(StopGradient{}, x[0])) * sine(x[0]), sine(emit(Barrier{}, x[0]))};
  });
  EXPECT_EQ(outline(*graph), "sine multiply optimization sine");
}

TEST(Optimize, KeepsSourceLines) {
  const Location here = Location::current();
  const Region graph = optimized({f32({3}), f32({3})}, [&](const Values& x) {
    const CallSite site(here);
    const Value z = binary(BinaryKind::complex, x[0], x[1]);
    return Values{unary(UnaryKind::abs, z * z) / full_like(x[0], 4)};
  });
  for (const Node& node : graph->nodes()) {
    EXPECT_TRUE(node.op.is<Parameter>() || node.location.line() == here.line()) << node.op.name();
  }
}

TEST(Optimize, KeepsTheSpellingOfExtents) {
  // The sum has a constant extent of 1, which stretches; its second operand does not.
  const Region graph = build(Types{i32({Extent::symbol(0)})}, [](const Values& x) {
    return Values{broadcast(zeros(i32({1})) + x[0], {5}, {0})};
  });
  const Region result = optimize(graph);
  EXPECT_FALSE(any_node(*result, [](const Node& node) {
    return node.types[0] == i32({5}) && !node.operands[0].type().is_static();
  }));
  const int64_t sizes[] = {1};
  expect_same_meaning(*test::with_static_extents(*result, sizes),
                      *test::with_static_extents(*graph, sizes));
}

TEST(Optimize, DoesNotFoldASliceThatStartsAtARunTimeSize) {
  const Extent n = Extent::symbol(0);
  const Region graph = build(Types{i32({n})}, [&](const Values& /*unused*/) {
    return Values{slice_axis(constant(test::literal(i32({3}), {4, 5, 6})), 0, {n, n + 1})};
  });
  const int64_t sizes[] = {2};
  expect_same_meaning(*test::with_static_extents(*optimize(graph), sizes),
                      *test::with_static_extents(*graph, sizes));
}

TEST(Optimize, TakesALongChainWithoutDeepRecursion) {
  const Region graph = build(Types{f32({1})}, [](const Values& x) {
    Value pieces = x[0];
    for (int i = 0; i < 20'000; ++i) pieces = concatenate({pieces, x[0]}, 0);
    return Values{slice_axis(pieces, 0, {0, 2})};
  });
  EXPECT_EQ(optimize(graph)->results()[0].type(), f32({2}));
}

TEST(Decompose, AConvolutionOfOneGroupNeedsNoTranspose) {
  const Region graph = optimized({f32({2, 6, 3}), f32({3, 3, 4})}, [](const Values& x) {
    const Value y = emit(Convolution{{{.padding = {1, 1}}}}, reshape(x[0], {2, 6, 1, 3}),
                         reshape(x[1], {3, 3, 1, 4}));
    return Values{reshape(y, {2, 6, 4})};
  });
  EXPECT_EQ(outline(*graph), "reshape optimization pad windows reshape dot");
}

TEST(Decompose, WritesOutOnlyAShortAndNarrowDot) {
  const auto keeps_dot = [](int64_t terms, int64_t columns) {
    const Region graph = optimized({f32({20, terms}), f32({terms, columns})},
                                   [](const Values& x) { return Values{matmul(x[0], x[1])}; });
    return outline(*graph) == "dot";
  };
  EXPECT_FALSE(keeps_dot(4, 8));
  EXPECT_TRUE(keeps_dot(5, 8));
  EXPECT_TRUE(keeps_dot(4, 9));
}

TEST(DeadCode, KeepsOnlyTheCarriesThatAResultNeeds) {
  const Region graph = optimized(Types(5, f32({2})), [](const Values& x) {
    return Values{repeat(4, {x[0]}, {x[1], x[2], x[3], x[4]}, [](const Values& c) {
      return Values{c[1] + c[2], c[3], sine(c[3]), c[4] * c[0] * c[1], c[4]};
    })[0]};
  });
  EXPECT_EQ(outline(*graph), "scan{add sine}");
  EXPECT_EQ(last_node(graph).operands.size(), 3);
  EXPECT_EQ(last_node(graph).types.size(), 3);
}

TEST(DeadCode, TrimsABarrier) {
  const Region graph = optimized({f32({2})}, [](const Values& x) {
    return Values{emit_all(Barrier{}, {sine(x[0]), -x[0]})[1]};
  });
  EXPECT_EQ(outline(*graph), "negate optimization");
}

TEST(Hoist, LeavesNestedLoops) {
  const Region graph = optimized({f32({5, 5}), f32({5, 5})}, [](const Values& x) {
    return repeat(2, {x[0]}, {x[1]}, [](const Values& y) {
      return repeat(3, {y[0]}, {y[1]},
                    [](const Values& z) { return Values{z[1] + sine(matmul(z[0], z[0]))}; });
    });
  });
  EXPECT_EQ(outline(*graph), "dot sine scan{scan{add}}");
}

TEST(Hoist, KeepsInWhatWouldGrowMemory) {
  const Region graph = optimized({f32({20}), f32({20, 20})}, [](const Values& x) {
    return repeat(2, {x[0]}, {x[1]}, [](const Values& y) {
      const Value row = sine(y[0]);
      const Value rows = insert_axis(row, 0, 20);
      return Values{y[1] + rows * insert_axis(row, 1, 20)};
    });
  });
  EXPECT_EQ(outline(*graph), "sine scan{broadcast broadcast multiply add}");
}

TEST(Hoist, KeepsInALoopThatMayNeverEnd) {
  const Region graph = build(Types{f32(), f32()}, [](const Values& x) {
    return repeat(2, {x[0]}, {x[1]}, [](const Values& y) {
      const Region is_positive = build(Types{f32()}, [](const Values& z) {
        return Values{compare(Comparison::gt, z[0], scalar(float32, 0))};
      });
      const Region step = build(Types{f32()}, [](const Values& z) { return Values{sine(z[0])}; });
      return Values{y[1] + emit(While{is_positive, step}, y[0])};
    });
  });
  EXPECT_EQ(outline(*optimize(graph)), "scan{while{compare}{sine} add}");
}

TEST(OrientProducts, SwapsOperandsInsteadOfTransposing) {
  const Types parameters = {f32({3, 6}), f32({6, 5})};
  const Region alone = optimized(
      parameters, [](const Values& x) { return Values{transpose(matmul(x[0], x[1]), {1, 0})}; });
  EXPECT_EQ(outline(*alone), "dot");
  const Region shared = optimized(parameters, [](const Values& x) {
    const Value product = matmul(x[0], x[1]);
    return Values{product, transpose(product, {1, 0})};
  });
  EXPECT_EQ(outline(*shared), "dot transpose");
}

TEST(OrientProducts, KeepsTheLastAxisLast) {
  const Region graph = optimized({f32({2, 3, 6}), f32({2, 6, 5})}, [](const Values& x) {
    return Values{transpose(emit(Dot{{0}, {0}, {2}, {1}}, x[0], x[1]), {2, 0, 1})};
  });
  EXPECT_EQ(last_node(graph).op.as<Transpose>()->permutation, (Axes{1, 0, 2}));
}

}  // namespace
}  // namespace gx::optimize
