#include <gradix/gradix.h>
#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <span>

#include "support/errors.h"

namespace gx {
namespace {

/// From a float64 scalar to another.
using Function = std::function<Array(const Array&)>;

enum class Mode { none, forward, reverse };

/// A way to get a function's value or derivative at a point, by means of one transformation.
struct Transformation {
  const char* name;
  Array (*apply)(const Function& f, const Array& x);
  int order = 0;
  /// How it differentiates the function itself.
  Mode mode = Mode::none;
  /// The way in which it cannot be differentiated.
  Mode refuses = Mode::none;
};

void PrintTo(const Transformation& transformation, std::ostream* out) {
  *out << transformation.name;
}

Array twice(const Array& x) { return x + x; }

Array by_jit(const Function& f, const Array& x) { return jit(f)(x); }
Array by_grad(const Function& f, const Array& x) { return grad(f)(x); }
Array by_value_and_grad(const Function& f, const Array& x) { return value_and_grad(f)(x).first; }
Array by_jvp(const Function& f, const Array& x) { return jvp(f, x, 2.0).second / 2; }
Array by_vjp(const Function& f, const Array& x) { return vjp(f, x).second(2.0) / 2; }
Array by_vmap(const Function& f, const Array& x) { return vmap(f)(stack({twice(x), x}))[1]; }
Array by_jacfwd(const Function& f, const Array& x) { return jacfwd(f)(x); }
Array by_jacrev(const Function& f, const Array& x) { return jacrev(f)(x); }
Array by_hessian(const Function& f, const Array& x) { return hessian(f)(x); }
Array by_checkpoint(const Function& f, const Array& x) { return checkpoint(f)(x); }

Array by_custom_jvp(const Function& f, const Array& x) {
  return custom_jvp(f, [&](const Array& y, const Array& dy) { return jvp(f, y, dy); })(x);
}

Array by_custom_vjp(const Function& f, const Array& x) {
  return custom_vjp(
      f, [&](const Array& y) { return std::pair(f(y), y); },
      [&](const Array& y, const Array& cotangent) { return grad(f)(y) * cotangent; })(x);
}

/// Its derivative would be doubled if the first term let any through.
Array by_stop_gradient(const Function& f, const Array& x) {
  const Array y = f(x);
  return stop_gradient(y) + y - stop_gradient(f(stop_gradient(x)));
}

Array by_cond(const Function& f, const Array& x) { return cond(x < 0, twice, f, x); }

Array by_switch(const Function& f, const Array& x) {
  return switch_((x > 0).astype(int32), std::vector<Function>{twice, f, twice}, x);
}

Array by_while_loop(const Function& f, const Array& x) {
  using State = std::pair<Array, Array>;
  const auto goes_on = [](const State& state) { return state.first < 2; };
  const auto step = [&](const State& state) {
    return State(state.first + 1, state.second + f(x) / 2);
  };
  return while_loop(goes_on, step, State(zeros({}, int32), zeros_like(x))).second;
}

Array by_fori_loop(const Function& f, const Array& x) {
  const auto step = [&](const Array& i, const Array& y) { return where(i == 0, y / 2, f(y)); };
  return fori_loop(0, 2, step, twice(x));
}

Array by_scan(const Function& f, const Array& x) {
  const auto step = [&](const Array& carry, const Array& y) { return std::pair(y, f(carry)); };
  return scan(step, twice(x), stack({x, x})).second[1];
}

const Transformation gradient = {"grad", by_grad, 1, Mode::reverse};

const std::vector<Transformation> transformations = {
    {"jit", by_jit},
    gradient,
    {"value_and_grad", by_value_and_grad, 0, Mode::reverse},
    {"jvp", by_jvp, 1, Mode::forward},
    {"vjp", by_vjp, 1, Mode::reverse},
    {"vmap", by_vmap},
    {"jacfwd", by_jacfwd, 1, Mode::forward},
    {"jacrev", by_jacrev, 1, Mode::reverse},
    {"hessian", by_hessian, 2, Mode::reverse},
    {"checkpoint", by_checkpoint},
    {"custom_jvp", by_custom_jvp},
    {"custom_vjp", by_custom_vjp, 0, Mode::none, Mode::forward},
    {"stop_gradient", by_stop_gradient},
    {"cond", by_cond},
    {"switch", by_switch},
    {"while_loop", by_while_loop, 0, Mode::none, Mode::reverse},
    {"fori_loop", by_fori_loop},
    {"scan", by_scan},
};

using Chain = std::span<const Transformation>;

/// Applies the first transformation to `y -> factor * y^2 * inner(2 y)`, where `inner` is made in
/// the same way from the rest of the chain, and captures `y` as its own factor.
Array nested(Chain chain, const Array& factor, const Array& x) {
  if (chain.empty()) return factor * x;
  return chain[0].apply(
      [&](const Array& y) { return factor * y * y * nested(chain.subspan(1), y, twice(y)); }, x);
}

/// `nested` is factor * coefficient * x^power.
struct Monomial {
  double coefficient = 1;
  int power = 1;
};

Monomial closed_form(Chain chain) {
  if (chain.empty()) return {};
  const Monomial inner = closed_form(chain.subspan(1));
  Monomial outer{std::ldexp(inner.coefficient, inner.power), inner.power + 3};
  for (int i = 0; i < chain[0].order; ++i) outer.coefficient *= outer.power--;
  return outer;
}

void check(const std::vector<Transformation>& chain) {
  SCOPED_TRACE(testing::PrintToString(chain));
  const Array result = nested(chain, full({}, 3, float64), full({}, 0.75, float64));
  const auto [coefficient, power] = closed_form(chain);
  EXPECT_EQ(result.type(), "float64[]");
  EXPECT_DOUBLE_EQ(result.item<double>(), 3 * coefficient * std::pow(0.75, power));
}

class Nesting : public testing::TestWithParam<Transformation> {};

TEST_P(Nesting, AroundEachTransformation) {
  const Transformation& outer = GetParam();
  // These three only call their function, unless they are differentiated.
  const bool is_inert =
      outer.apply == by_checkpoint || outer.apply == by_custom_jvp || outer.apply == by_custom_vjp;
  for (const Transformation& inner : transformations) {
    if (inner.refuses != Mode::none && inner.refuses == outer.mode) {
      EXPECT_TRUE(test::fails_with(inner.name, [&] { check({outer, inner}); }));
      continue;
    }
    check({outer, inner});
    if (is_inert && inner.refuses == Mode::none) check({gradient, outer, inner});
  }
}

INSTANTIATE_TEST_SUITE_P(Every, Nesting, testing::ValuesIn(transformations),
                         testing::PrintToStringParamName());

TEST(DeepNesting, ASampleOfTheTriples) {
  std::vector<Transformation> willing = transformations;
  std::erase_if(willing, [](const Transformation& each) { return each.refuses != Mode::none; });
  const size_t n = willing.size();
  for (size_t i = 0; i < n * n * n; i += 101) {
    check({willing[i % n], willing[i / n % n], willing[i / n / n]});
  }
}

// These are 2 x, but claim that their derivative is 5.
Array misleading_jvp(const Array& x) {
  return custom_jvp(twice,
                    [](const Array& y, const Array& dy) { return std::pair(twice(y), 5 * dy); })(x);
}

Array misleading_vjp(const Array& x) {
  return custom_vjp(
      twice, [](const Array& y) { return std::pair(twice(y), std::tuple()); },
      [](std::tuple<>, const Array& cotangent) { return 5 * cotangent; })(x);
}

TEST(DeepNesting, CustomRulesSurviveStagingAndBatching) {
  const Array x = full({}, 0.75, float64);
  for (const auto between : {by_jit, by_vmap, by_checkpoint, by_cond, by_switch, by_scan}) {
    const Function forward = [&](const Array& y) { return between(misleading_jvp, y); };
    const Function backward = [&](const Array& y) { return between(misleading_vjp, y); };
    const Function batched = [&](const Array& y) { return by_vmap(jit(backward), y); };
    EXPECT_EQ(by_jvp(forward, x).item<double>(), 5);
    EXPECT_EQ(by_grad(forward, x).item<double>(), 5);
    EXPECT_EQ(by_grad(backward, x).item<double>(), 5);
    EXPECT_EQ(by_grad(jit(batched), x).item<double>(), 5);
  }
}

}  // namespace
}  // namespace gx
