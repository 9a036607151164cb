#include "support/random_program.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "ir/build.h"
#include "ir/evaluate.h"
#include "ir/reference.h"
#include "ir/verify.h"
#include "transform/batch.h"
#include "transform/call_rule.h"
#include "transform/graphs.h"
#include "transform/jvp.h"
#include "transform/partial_eval.h"
#include "transform/transpose.h"

// Each runner gives the program's own results by way of a transformation, and throws if what the
// transformation adds is wrong. Either way, the failing program is shrunk and printed.
namespace gx::transform {
namespace {

using ir::Literal;
using ir::Literals;
using ir::Region;
using ir::Values;

constexpr test::RandomOptions any_program = {.elements = 30};
constexpr test::RandomOptions smooth_program = {.elements = 20, .smooth = true};

Literals run(const Region& graph, const Literals& arguments) {
  ir::verify(*graph, "the transformation");
  return ir::evaluate(*graph, arguments);
}

void demand(const testing::AssertionResult& verdict, std::string_view what) {
  require(static_cast<bool>(verdict), what, "{}", verdict.message());
}

Types types_of(const Literals& literals) { return map_each(literals, &Literal::type); }

/// Random choices that depend on the graph alone, so that a failure repeats.
class Dice {
 public:
  explicit Dice(const Region& graph) : engine_(graph->nodes().size()) {}

  int below(int count) { return static_cast<int>(engine_() % count); }
  Mask most_of(const Mask& allowed) {
    return map_each(allowed, [&](bool flag) { return flag && below(4) != 0; });
  }
  Literal like(const Literal& x) { return test::random_literal(x.type(), engine_); }
  Literals like(const Literals& xs) {
    return map_each(xs, [&](const Literal& x) { return like(x); });
  }

 private:
  std::mt19937_64 engine_;
};

struct Pushed {
  Literals results;
  Mask active;
  Literals tangents;
};

Pushed push_forward(const Region& graph, const Literals& arguments, const Mask& active,
                    const Literals& tangents) {
  Literals inputs;
  auto tangent = tangents.begin();
  for (size_t i = 0; i < arguments.size(); ++i) {
    inputs.push_back(arguments[i]);
    if (active[i]) inputs.push_back(*tangent++);
  }
  const Jvp& both = jvp(graph, active);
  const Literals outputs = run(both.graph, inputs);
  Pushed pushed{.active = both.active};
  auto output = outputs.begin();
  for (const bool has_tangent : both.active) {
    pushed.results.push_back(*output++);
    if (has_tangent) pushed.tangents.push_back(*output++);
  }
  return pushed;
}

/// a + factor * b.
Literal add_scaled(const Literal& a, double factor, const Literal& b) {
  std::vector<double> sum = test::to_doubles(a);
  std::ranges::transform(sum, test::to_doubles(b), sum.begin(),
                         [&](double x, double y) { return x + factor * y; });
  return test::literal(a.type(), sum);
}

Literal zeros_like(const Literal& x) {
  return test::literal(x.type(), std::vector<double>(x.type().size().value()));
}

double largest(const Literals& literals) {
  double most = 0;
  for (const Literal& x : literals) {
    for (const double element : test::to_doubles(x)) most = std::max(most, std::abs(element));
  }
  return most;
}

/// Whether three values, taken a small step apart, lie on a line. A rare program has a NaN or a
/// rounding to integers, and then differences say nothing about its derivative.
bool is_straight(const Literal& behind, const Literal& here, const Literal& ahead, double within) {
  const Literal bend = add_scaled(add_scaled(ahead, 1, behind), -2, here);
  return std::ranges::all_of(test::to_doubles(bend),
                             [&](double x) { return std::abs(x) < within; });
}

Literals check_against_differences(const Region& graph, const Literals& arguments) {
  Dice dice(graph);
  const Mask active = dice.most_of(inexact(types_of(arguments)));
  const Literals tangents = dice.like(filter(arguments, active));
  const Pushed pushed = push_forward(graph, arguments, active, tangents);

  constexpr double step = 1e-5;
  const auto results_at = [&](double distance) {
    Literals moved = arguments;
    auto tangent = tangents.begin();
    for (size_t i = 0; i < moved.size(); ++i) {
      if (active[i]) moved[i] = add_scaled(moved[i], distance, *tangent++);
    }
    return ir::evaluate(*graph, moved);
  };
  const Literals ahead = results_at(step);
  const Literals behind = results_at(-step);
  // Rounding costs a difference about 1e-16 / step of the size of the intermediate values.
  const test::Tolerance tolerance{1e-6, 1e-7 * (1 + largest(pushed.results))};
  auto tangent = pushed.tangents.begin();
  for (size_t i = 0; i < ahead.size(); ++i) {
    const Literal zero = zeros_like(ahead[i]);
    const Literal slope = add_scaled(zero, 0.5 / step, add_scaled(ahead[i], -1, behind[i]));
    const Literal actual = pushed.active[i] ? *tangent++ : zero;
    if (!is_straight(behind[i], pushed.results[i], ahead[i], tolerance.absolute)) continue;
    demand(test::near(actual, slope, tolerance), "jvp");
  }
  return pushed.results;
}

double inner_product(const Literals& a, const Literals& b) {
  expect(types_of(a) == types_of(b), "vectors of one space");
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    const std::vector<double> x = test::to_doubles(a[i]);
    sum = std::inner_product(x.begin(), x.end(), test::to_doubles(b[i]).begin(), sum);
  }
  return sum;
}

/// The graph from the arguments and the `given` cotangents to the results and the cotangents of the
/// `active` arguments. `given` has a flag for each result with a tangent.
Region reverse_mode(const Region& graph, const Mask& active, const Mask& given) {
  const Linearized& parts = linearize(graph, active);
  const size_t results = parts.active.size();
  const Mask linear =
      join(Mask(parts.forward->results().size() - results, false), Mask(count(active), true));
  const Transposed& backward = transpose(parts.linear, linear, given, linear);
  const Types cotangents = filter(ir::types_of(parts.linear->results()), given);
  return ir::build(join(ir::types_of(graph->parameters()), cotangents), [&](const Values& in) {
    const Values out = ir::emit_inline(*parts.forward, take(in, active.size()));
    const Values inputs = join(drop(out, results), drop(in, active.size()));
    return join(take(out, results), ir::emit_inline(*backward.graph, inputs));
  });
}

/// <u, J v> = <transpose(J) u, v>.
Literals check_inner_products(const Region& graph, const Literals& arguments) {
  Dice dice(graph);
  const Mask active = dice.most_of(inexact(types_of(arguments)));
  const Literals v = dice.like(filter(arguments, active));
  const Literals tangents = push_forward(graph, arguments, active, v).tangents;
  const Mask given = dice.most_of(Mask(tangents.size(), true));
  const Literals u = dice.like(filter(tangents, given));

  const Literals outputs = run(reverse_mode(graph, active, given), join(arguments, u));
  const size_t results = graph->results().size();
  const double forward = inner_product(u, filter(tangents, given));
  const double backward = inner_product(drop(outputs, results), v);
  require(std::abs(forward - backward) <= 1e-11 * (1 + largest(tangents)), "transpose",
          "the inner products are {} forward and {} backward", forward, backward);
  return take(outputs, results);
}

/// Applies `check` to the program's reverse mode, whose cotangents are arguments too.
test::Runner on_the_gradient(const test::Runner& check) {
  return [=](const Region& graph, const Literals& arguments) {
    const Mask active = inexact(types_of(arguments));
    const Literals results = ir::evaluate(*graph, arguments);
    const Literals cotangents = Dice(graph).like(filter(results, jvp(graph, active).active));
    const Region gradient = reverse_mode(graph, active, Mask(cotangents.size(), true));
    return take(check(gradient, join(arguments, cotangents)), results.size());
  };
}

Region checkpointed(const Region& graph) {
  return ir::build(ir::types_of(graph->parameters()), [&](const Values& in) {
    return ir::emit_all(call_with(graph, Checkpoint{}), in);
  });
}

Literals run_in_halves(const Region& graph, const Literals& arguments) {
  const Mask known = Dice(graph).most_of(Mask(arguments.size(), true));
  const Split& split = partial_eval(graph, inverse(known));
  const Literals early = run(split.known, filter(arguments, known));
  const Literals late =
      run(split.unknown, join(drop(early, split.known_count()), filter(arguments, inverse(known))));
  auto next_early = early.begin();
  auto next_late = late.begin();
  return map_each(split.unknown_results,
                  [&](bool is_late) { return is_late ? *next_late++ : *next_early++; });
}

/// Splitting moves ops and repeats some, but changes no bit, even where nothing is smooth.
Literals check_linearization(const Region& graph, const Literals& arguments) {
  Dice dice(graph);
  const Mask active = dice.most_of(inexact(types_of(arguments)));
  const Literals tangents = dice.like(filter(arguments, active));
  const Linearized& parts = linearize(graph, active);
  const Literals outputs = run(parts.forward, arguments);
  demand(test::near(run(parts.linear, join(drop(outputs, parts.active.size()), tangents)),
                    push_forward(graph, arguments, active, tangents).tangents),
         "linearize");
  return take(outputs, parts.active.size());
}

Literal stacked(const Literals& examples, int axis) {
  return ir::evaluate(*ir::build(types_of(examples),
                                 [&](const Values& in) -> Values {
                                   const auto widen = [&](ir::Value x) {
                                     return ir::insert_axis(x, axis, 1);
                                   };
                                   return {ir::concatenate(map_each(in, widen), axis)};
                                 }),
                      examples)[0];
}

Literal example_of(const Literal& batch, int axis, int64_t position) {
  Type type = batch.type();
  type.shape.erase(type.shape.begin() + axis);
  return ir::rearrange(type, batch, [&](ir::Index index) {
    index.insert(index.begin() + axis, position);
    return index;
  });
}

/// The arguments take each place in a batch of strangers in turn, and must give the same there.
Literals run_in_batches(const Region& graph, const Literals& arguments) {
  Dice dice(graph);
  const int size = 1 + dice.below(3);
  const BatchAxes axes = map_each(arguments, [&](const Literal& x) {
    return dice.below(4) != 0 ? std::optional(dice.below(x.type().rank() + 1)) : std::nullopt;
  });
  const Batch& batched = batch(graph, axes, size);
  const auto run_at = [&](int place) {
    Literals inputs = arguments;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!axes[i]) continue;
      Literals examples = dice.like(Literals(size, arguments[i]));
      examples[place] = arguments[i];
      inputs[i] = stacked(examples, *axes[i]);
    }
    Literals results = run(batched.graph, inputs);
    for (size_t i = 0; i < results.size(); ++i) {
      if (batched.axes[i]) results[i] = example_of(results[i], *batched.axes[i], place);
    }
    return results;
  };
  const Literals first = run_at(0);
  for (int place = 1; place < size; ++place) demand(test::near(run_at(place), first), "batch");
  return first;
}

TEST(RandomPrograms, JvpMatchesFiniteDifferences) {
  test::check_random_programs(400, smooth_program, check_against_differences);
}

TEST(RandomPrograms, JvpOfTheGradientMatchesFiniteDifferences) {
  test::check_random_programs(160, smooth_program, on_the_gradient(check_against_differences));
}

TEST(RandomPrograms, TransposesKeepInnerProducts) {
  test::check_random_programs(400, smooth_program, check_inner_products);
}

TEST(RandomPrograms, TransposesOfTheGradientKeepInnerProducts) {
  test::check_random_programs(160, smooth_program, on_the_gradient(check_inner_products));
}

TEST(RandomPrograms, TransposesOfCheckpointsKeepInnerProducts) {
  test::check_random_programs(80, smooth_program, [](const Region& graph, const Literals& x) {
    check_inner_products(checkpointed(graph), x);
    return on_the_gradient(check_inner_products)(checkpointed(graph), x);
  });
}

TEST(RandomPrograms, HalvesMakeTheWhole) {
  test::check_random_programs(400, any_program, run_in_halves);
}

TEST(RandomPrograms, LinearizeMatchesJvp) {
  test::check_random_programs(400, any_program, check_linearization);
}

TEST(RandomPrograms, BatchesMatchALoop) {
  test::check_random_programs(400, any_program, run_in_batches);
}

}  // namespace
}  // namespace gx::transform
