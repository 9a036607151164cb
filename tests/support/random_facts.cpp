#include "support/random_facts.h"

#include <cmath>

#include "ir/build.h"
#include "support/literals.h"

namespace gx::test {
namespace {

using namespace ir;
using Complex = Scalar::Complex;
using Point = std::vector<double>;

constexpr double math_function_ulps = 8;

/// Finds the range and the steepest slope of `f` on a grid over the operands' bounds.
Facts survey(const Samples& operands, const std::function<Scalar(const std::vector<Scalar>&)>& f) {
  const bool has_parts = is_complex(operands[0].dtype());
  std::vector<Facts> sides;
  for (const Sample& operand : operands)
    sides.insert(sides.end(), has_parts ? 2 : 1, operand.facts);
  const auto at = [&](const Point& point) {
    std::vector<Scalar> arguments;
    for (size_t i = 0; i < point.size(); i += has_parts ? 2 : 1) {
      arguments.push_back(has_parts ? Scalar::round(complex128, {point[i], point[i + 1]})
                                    : Scalar::round(float64, point[i]));
    }
    return f(arguments).complex();
  };

  const int ticks = sides.size() == 1 ? 33 : sides.size() == 2 ? 5 : 3;
  Facts facts{Grade::approximate, INFINITY, -INFINITY};
  for (int cell = 0; cell < std::pow(ticks, sides.size()); ++cell) {
    Point point;
    for (int rest = cell; const Facts& side : sides) {
      point.push_back(std::lerp(side.low, side.high, rest % ticks / (ticks - 1.0)));
      rest /= ticks;
    }
    const Complex y = at(point);
    facts.low = std::min({facts.low, y.real(), has_parts ? y.imag() : y.real()});
    facts.high = std::max({facts.high, y.real(), has_parts ? y.imag() : y.real()});
    double error = 0;
    for (size_t i = 0; i < sides.size(); ++i) {
      constexpr double step = 1e-6;
      if (sides[i].error == 0) continue;
      Point moved = point;
      moved[i] += step;
      error += std::abs(at(moved) - y) / step * sides[i].error;
    }
    facts.error = std::max(facts.error, error);
  }
  return facts;
}

/// The facts of a math function's result. In a complex one, a small part inherits absolute errors.
Facts after_math_function(Facts facts, DType operand, DType result) {
  if (is_complex(operand)) facts.error += 2 * math_function_ulps * epsilon(result);
  return rounded(facts, result, is_small_float(result) ? 1 : math_function_ulps);
}

}  // namespace

double epsilon(DType dtype) { return ulps(dtype, 1).relative; }

bool is_checkable(const Facts& facts, DType dtype) {
  if (facts.grade == Grade::exact) return facts.spread <= max_spread;
  const double worst_share = is_small_float(dtype) ? 0.125 : 0.01;
  return facts.grade == Grade::whole || facts.error <= worst_share * facts.magnitude();
}

Facts join(const Facts& a, const Facts& b) {
  expect((a.grade == Grade::exact) == (b.grade == Grade::exact), "values of one kind");
  return {std::max(a.grade, b.grade), std::min(a.low, b.low),       std::max(a.high, b.high),
          std::max(a.error, b.error), std::max(a.spread, b.spread), a.is_product || b.is_product};
}

Facts rounded(Facts facts, DType dtype, double ulps) {
  const double largest_whole = std::min(1 / epsilon(dtype), 0x1p30) / (is_complex(dtype) ? 2 : 1);
  if (facts.grade == Grade::whole && facts.magnitude() <= largest_whole) return facts;
  const double share = ulps * epsilon(dtype) * (is_complex(dtype) ? 4 : 1);
  const double underflow = dtype == float16 ? 0x1p-24 : 0x1p-120;
  const double overflow = dtype == float16 ? 0x1p15 : 0x1p30;
  facts.grade = Grade::approximate;
  facts.error += facts.magnitude() < overflow ? share * facts.magnitude() + underflow : 0x1p100;
  facts.low -= share * std::abs(facts.low);
  facts.high += share * std::abs(facts.high);
  return facts;
}

Facts summed(const Facts& term, int64_t fewest, int64_t most, DType dtype) {
  const auto few = static_cast<double>(fewest);
  const auto many = static_cast<double>(most);
  const Facts total{term.grade, std::min(few * term.low, many * term.low),
                    std::max(few * term.high, many * term.high), many * term.error};
  return rounded(rounded(total, is_small_float(dtype) ? float32 : dtype, many + 1), dtype);
}

Facts multiplied(const Sample& a, const Sample& b) {
  Facts facts = survey({a, b}, [](auto& x) { return compute(BinaryKind::multiply, x[0], x[1]); });
  facts.grade = std::max(a.facts.grade, b.facts.grade);
  return facts;
}

Sample apply(UnaryKind kind, const Sample& x) {
  using enum UnaryKind;
  const Value result = unary(kind, x.value);
  Facts facts = survey({x}, [&](auto& operands) { return compute(kind, operands[0]); });
  if (kind == abs) facts.low = 0;
  if (kind == negate || kind == real || kind == imag || (kind == abs && is_float(x.dtype()))) {
    return {result, {x.facts.grade, facts.low, facts.high, x.facts.error}};
  }
  return {result, after_math_function(facts, x.dtype(), result.dtype())};
}

Sample apply(BinaryKind kind, const Sample& a, const Sample& b) {
  using enum BinaryKind;
  const Value result = binary(kind, a.value, b.value);
  if (kind == maximum || kind == minimum || kind == complex)
    return {result, join(a.facts, b.facts)};
  Facts facts = survey({a, b}, [&](auto& x) { return compute(kind, x[0], x[1]); });
  if (kind == power || kind == atan2) {
    return {result, after_math_function(facts, a.dtype(), a.dtype())};
  }
  if (kind != divide) facts.grade = std::max(a.facts.grade, b.facts.grade);
  if (kind == multiply && a.value == b.value && is_float(a.dtype())) facts.low = 0;
  // A sum that takes a product unrounded is off by that rounding, which `a` and `b` allow for.
  return {result, rounded(facts, result.dtype())};
}

Sample uniform(const Type& type, Complex number) {
  const Literal element(Type{type.dtype});
  store(element, 0, Scalar::round(complex128, number));
  const double other = is_complex(type.dtype) ? number.imag() : number.real();
  const bool is_whole = std::trunc(number.real()) == number.real() && std::trunc(other) == other;
  return {broadcast(constant(element), type.shape, {}),
          {is_whole ? Grade::whole : Grade::approximate, std::min(number.real(), other),
           std::max(number.real(), other)}};
}

Sample confine(const Sample& x, double center, double radius) {
  if (x.facts.low >= center - radius && x.facts.high <= center + radius) return x;
  const Type& type = x.value.type();
  Sample y = x;
  while (y.facts.magnitude() > radius) {
    const double halvings = std::min(std::ceil(std::log2(y.facts.magnitude() / radius)) + 1, 14.0);
    y = apply(BinaryKind::multiply, y, uniform(type, std::exp2(-halvings)));
  }
  return center == 0 ? y : apply(BinaryKind::add, y, uniform(type, {center, center}));
}

}  // namespace gx::test
