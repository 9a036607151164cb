#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "ir/build.h"
#include "transform/call_rule.h"
#include "transform/jvp.h"
#include "transform/partial_eval.h"
#include "transform/transpose.h"

// What reverse mode keeps in memory, which no comparison of values can see.
namespace gx::transform {
namespace {

using namespace ir;
using testing::ElementsAre;
using testing::IsEmpty;

const Type row{float32, {8}};
const Type rows{float32, {5, 8}};

Value sine(Value x) { return unary(UnaryKind::sin, x); }

/// The types of the residuals that are neither arguments nor results.
std::vector<std::string> saved_by(const Region& graph, const Mask& active) {
  const Graph& forward = *linearize(graph, active).forward;
  const Values free = join(forward.parameters(), take(forward.results(), graph->results().size()));
  std::vector<std::string> saved;
  for (const Value residual : drop(forward.results(), graph->results().size())) {
    if (!contains(free, residual)) saved.push_back(residual.type().text());
  }
  return saved;
}

/// A scan of `step(w, carry, x)` over five rows, as a graph of (w, carry, xs).
Region recurrence(const std::function<Values(const Values&)>& step) {
  const Scan scan{build(Types{row, row, row}, step), 5, 1, 1};
  return build(Types{row, row, rows}, [&](const Values& in) { return emit_all(scan, in); });
}

Region two_sines() {
  return build(Types{row}, [](const Values& x) { return Values{sine(sine(x[0]))}; });
}

Region checkpointed(const Region& body) {
  return build(Types{row},
               [&](const Values& x) { return emit_all(call_with(body, Checkpoint{}), x); });
}

TEST(Residuals, ALinearFunctionSavesNothing) {
  const Region f = build(
      Types{row}, [](const Values& x) { return Values{sum(x[0] * full(row, 3) - x[0], {0})}; });
  EXPECT_THAT(saved_by(f, {true}), IsEmpty());
}

TEST(Residuals, CheapOpsAreRepeatedAndDearOnesSaved) {
  const Region cubic =
      build(Types{row}, [](const Values& x) { return Values{(x[0] + x[0]) * x[0] * x[0]}; });
  EXPECT_THAT(saved_by(cubic, {true}), IsEmpty());
  EXPECT_THAT(saved_by(two_sines(), {true}), ElementsAre("float32[8]", "float32[8]"));
}

TEST(Residuals, ABroadcastIsSavedAsItsSource) {
  const Region f = build(Types{rows, row}, [](const Values& x) {
    return Values{x[0] * broadcast(sine(x[1]), rows.shape, {1})};
  });
  EXPECT_THAT(saved_by(f, {true, false}), ElementsAre("float32[8]"));
}

TEST(Residuals, AScanStacksNeitherItsInvariantsNorItsInputs) {
  const Region f = recurrence([](const Values& p) { return Values{p[1] * sine(p[0]) * p[2]}; });
  EXPECT_THAT(saved_by(f, {false, true, false}), ElementsAre("float32[8]"));
}

TEST(Residuals, AScanStacksWhatChangesWithEachStep) {
  const Region f = recurrence([](const Values& p) { return Values{sine(p[1]) + p[2]}; });
  EXPECT_THAT(saved_by(f, {false, true, true}), ElementsAre("float32[5,8]"));
}

TEST(Residuals, ACheckpointSavesOnlyItsOperands) {
  EXPECT_THAT(saved_by(checkpointed(two_sines()), {true}), IsEmpty());
}

TEST(Residuals, ACheckpointRecomputesBehindABarrier) {
  const Region linear = linearize(checkpointed(two_sines()), {true}).linear;
  const Graph& backward = *transpose(linear, {false, true}, {true}).graph;
  const Graph& body = *backward.results()[0].node->op.as<Call>()->body;
  for (const Node& node : body.nodes()) {
    if (node.op.is<Barrier>()) continue;
    for (const Value parameter : body.parameters()) {
      EXPECT_FALSE(contains(node.operands, parameter)) << node.op.name();
    }
  }
  EXPECT_EQ(body.results().size(), 1);
}

TEST(Tangents, StaySymbolicWhereTheyAreZero) {
  const Region f = recurrence([](const Values& p) { return Values{p[1] * p[0], sine(p[2])}; });
  EXPECT_THAT(jvp(f, {true, false, false}).active, ElementsAre(true, false));
  EXPECT_THAT(jvp(f, {false, false, true}).active, ElementsAre(false, true));
}

TEST(Tangents, AreDerivedOncePerGraph) {
  const Region f = two_sines();
  EXPECT_EQ(jvp(f, {true}).graph, jvp(f, {true}).graph);
  EXPECT_NE(jvp(f, {true}).graph, jvp(f, {false}).graph);
}

}  // namespace
}  // namespace gx::transform
