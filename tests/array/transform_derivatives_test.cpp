#include <cmath>
#include <complex>
#include <map>

#include "array/expected.h"

namespace gx {
namespace {

using expected::holds;

Array cube(const Array& x) { return x * x * x; }

struct Line {
  Array slope;
  Array offset;
  int power = 2;
};

Array squared_error(const Line& line, const Array& x, const Array& y) {
  return sum(power(line.slope * x + line.offset - y, line.power));
}

TEST(Grad, HasTheTypeOfItsArgument) {
  const Line slopes =
      grad(squared_error)(Line{full({}, 2.0f), ones({2})}, array({1, 2}), ones({2}));
  EXPECT_TRUE(holds(slopes.slope, "float32[]", {20}));
  EXPECT_TRUE(holds(slopes.offset, "float32[2]", {4, 8}));
  EXPECT_EQ(slopes.power, 2);
  EXPECT_TRUE(holds(grad(cube)(2.0), "float32[]", {12}));
  EXPECT_TRUE(holds(grad(cube)(full({}, 2, bfloat16)), "bfloat16[]", {12}));
}

TEST(Grad, ChoosesArgumentsAndPassesAuxiliaryResults) {
  const auto f = [](const Array& a, int n, const Array& b) {
    return std::pair(a * b * n, std::map<std::string, Array>{{"sum", a + b}});
  };
  const auto [result, slopes] = value_and_grad(f, argnums<2, 0>, has_aux)(3.0, 2, 5.0);
  EXPECT_TRUE(holds(result.first, "float32[]", {30}));
  EXPECT_TRUE(holds(result.second.at("sum"), "float32[]", {8}));
  EXPECT_TRUE(holds(std::get<0>(slopes), "float32[]", {6}));
  EXPECT_TRUE(holds(std::get<1>(slopes), "float32[]", {10}));
  const auto [slope, aux] = grad(f, has_aux)(3.0, 2, full({}, 5.0f));
  EXPECT_TRUE(holds(slope, "float32[]", {10}));
  EXPECT_TRUE(holds(aux.at("sum"), "float32[]", {8}));
}

TEST(Grad, IsZeroForWhatTheResultIgnores) {
  const auto first = [](const Arrays& xs) { return sum(xs[0] + stop_gradient(xs[1])); };
  const Arrays slopes = grad(first)(Arrays{ones({2}), ones({2}), ones({0, 3})});
  EXPECT_TRUE(holds(slopes[0], "float32[2]", {1, 1}));
  EXPECT_TRUE(holds(slopes[1], "float32[2]", {0, 0}));
  EXPECT_TRUE(holds(slopes[2], "float32[0,3]", {}));
  EXPECT_TRUE(holds(grad([](const Array&) { return 7.0; })(1.0), "float32[]", {0}));
}

TEST(Grad, FollowsOrdinaryControlFlowOutsideJit) {
  const auto f = [](Array x) {
    if (x < 0) return -x;
    while (x.item<float>() < 10) x *= x;
    return x;
  };
  EXPECT_TRUE(holds(grad(f)(-2.0), "float32[]", {-1}));
  EXPECT_TRUE(holds(grad(f)(2.0), "float32[]", {32}));
  EXPECT_TRUE(holds(grad(grad(f))(2.0), "float32[]", {48}));
  EXPECT_TRUE(holds(jvp(f, 4.0, 1.0).second, "float32[]", {8}));
}

TEST(Grad, KeepsNestedPerturbationsApart) {
  const auto f = [](const Array& x) { return x * grad([&](const Array& y) { return x + y; })(x); };
  EXPECT_TRUE(holds(grad(f)(1.0), "float32[]", {1}));
}

TEST(Grad, ConjugatesAsJaxDoes) {
  const auto norm = [](const Array& z) { return real(z * conj(z)); };
  EXPECT_TRUE(holds(grad(norm)(full({}, std::complex(3.0, 4.0))), "complex64[]", {6, -8}));
}

TEST(Jvp, TakesATupleOfArguments) {
  const auto f = [](const Array& x, const Array& n) { return std::pair(x * x * n, n + 1); };
  const auto [values, tangents] = jvp(f, std::tuple(3.0, 2), std::tuple(0.5, 0));
  EXPECT_TRUE(holds(values.first, "float32[]", {18}));
  EXPECT_TRUE(holds(tangents.first, "float32[]", {6}));
  EXPECT_TRUE(holds(tangents.second, "int32[]", {0}));
}

TEST(Vjp, GivesAPullbackThatCanBeReusedAndTransformed) {
  const auto f = [](const Array& a, const Array& b) { return std::pair(a * b, sum(a)); };
  const auto [values, pullback] = vjp(f, std::tuple(array({1.0f, 2.0f}), array({3.0f, 4.0f})));
  EXPECT_TRUE(holds(values.first, "float32[2]", {3, 8}));
  const auto [da, db] = pullback(std::pair(array({1.0f, 10.0f}), full({}, 100.0f)));
  EXPECT_TRUE(holds(da, "float32[2]", {103, 140}));
  EXPECT_TRUE(holds(db, "float32[2]", {1, 20}));
  const auto rows = jit(vmap(pullback))(std::pair(eye(2), zeros({2})));
  EXPECT_TRUE(holds(std::get<0>(rows), "float32[2,2]", {3, 0, 0, 4}));
  EXPECT_TRUE(holds(std::get<0>(pullback(std::pair(Array(), ones({})))), "float32[2]", {1, 1}));
}

TEST(Jacobians, PutTheResultsAxesFirst) {
  const Array m = array({{1.0f, 2.0f}, {3.0f, 4.0f}, {5.0f, 6.0f}});
  const auto f = [&](const Array& x) { return matmul(m, x * x); };
  const Array x = array({{1.0f}, {10.0f}});
  EXPECT_TRUE(holds(jacfwd(f)(x), "float32[3,1,2,1]", {2, 40, 6, 80, 10, 120}));
  EXPECT_TRUE(holds(jacrev(f)(x), "float32[3,1,2,1]", {2, 40, 6, 80, 10, 120}));
}

TEST(Jacobians, NestTheArgumentsTreeInTheResults) {
  const auto f = [](const Array& a, const Array& b) { return sum(a * a) * b; };
  const auto [by_a, by_b] = hessian(f, argnums<0, 1>)(array({1.0f, 2.0f}), 3.0);
  EXPECT_TRUE(holds(std::get<0>(by_a), "float32[2,2]", {6, 0, 0, 6}));
  EXPECT_TRUE(holds(std::get<1>(by_a), "float32[2]", {2, 4}));
  EXPECT_TRUE(holds(std::get<0>(by_b), "float32[2]", {2, 4}));
  EXPECT_TRUE(holds(std::get<1>(by_b), "float32[]", {0}));
}

TEST(Vmap, MapsAnyAxesOfAnyArguments) {
  const auto f = [](const Array& x, const Array& y) { return std::pair(x * y, sum(y)); };
  const auto [products, total] =
      vmap(f, in_axes(-1, unmapped), out_axes(1, unmapped))(expected::counting({2, 3}), arange(2));
  EXPECT_TRUE(holds(products, "int32[2,3]", {0, 0, 0, 3, 4, 5}));
  EXPECT_TRUE(holds(total, "int32[]", {1}));
  EXPECT_TRUE(
      holds(vmap(f, in_axes(0, unmapped))(arange(3), arange(3)).second, "int32[3]", {3, 3, 3}));
  EXPECT_TRUE(holds(vmap(cube)(zeros({0, 2})), "float32[0,2]", {}));
}

TEST(Vmap, GivesPerExampleGradients) {
  const auto per_example = vmap(grad(squared_error), in_axes(unmapped, 0, 0));
  const Line slopes = per_example(Line{full({}, 2.0f), ones({})}, array({1, 2}), ones({2}));
  EXPECT_TRUE(holds(slopes.slope, "float32[2]", {4, 16}));
  EXPECT_TRUE(holds(slopes.offset, "float32[2]", {4, 8}));
}

/// log(1 + exp(x)), whose plain derivative is NaN for a large x.
Array softplus(const Array& x) {
  return custom_jvp([](const Array& y) { return log(1 + exp(y)); },
                    [](const Array& y, const Array& dy) {
                      return std::pair(softplus(y), dy / (1 + exp(-y)));
                    })(x);
}

TEST(CustomJvp, MayCallItselfAndServesEveryOrder) {
  EXPECT_TRUE(holds(grad(softplus)(100.0), "float32[]", {1}));
  const auto jitted = jit(softplus);
  EXPECT_TRUE(holds(jitted(zeros({})), "float32[]", {std::log(2)}));
  EXPECT_TRUE(holds(grad(jitted)(zeros({})), "float32[]", {0.5}));
  EXPECT_TRUE(holds(grad(grad(jitted))(zeros({})), "float32[]", {0.25}));
  EXPECT_TRUE(holds(grad(grad(grad(grad(jitted))))(zeros({})), "float32[]", {-0.125}));
}

TEST(CustomVjp, ClipsGradientsInsideAScan) {
  const auto clipped = custom_vjp(
      [](const Array& x, const Array&) { return x; },
      [](const Array& x, const Array& limit) { return std::pair(x, limit); },
      [](const Array& limit, const Array& g) { return std::pair(minimum(g, limit), Array()); });
  const auto f = [&](const Array& x, const Array& limit) {
    return scan([&](const Array& y) { return 3 * clipped(y, limit); }, x, 4);
  };
  const auto slopes = vmap(grad(f, argnums<0, 1>))(ones({2}), array({10.0f, 1000.0f}));
  EXPECT_TRUE(holds(std::get<0>(slopes), "float32[2]", {10, 81}));
  EXPECT_TRUE(holds(std::get<1>(slopes), "float32[2]", {0, 0}));
}

TEST(CustomVjp, DifferentiatesAWhileLoopImplicitly) {
  const auto newton = [](const Array& a) {
    return while_loop([&](const Array& x) { return abs(x * x - a) > 1e-6; },
                      [&](const Array& x) { return (x + a / x) / 2; }, a);
  };
  const auto root = custom_vjp(
      newton,
      [&](const Array& a) {
        const Array x = newton(a);
        return std::pair(x, x);
      },
      [](const Array& x, const Array& g) { return g / (2 * x); });
  EXPECT_TRUE(holds(jit(vmap(grad(root)))(array({4.0f, 16.0f})), "float32[2]", {0.25, 0.125}));
}

}  // namespace
}  // namespace gx
