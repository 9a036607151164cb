#include "support/literals.h"

#include <cmath>
#include <ostream>

#include "base/float_format.h"
#include "ir/print.h"
#include "ir/reference.h"

namespace gx::test {
namespace {

using ir::Literal;
using ir::Scalar;

double uniform(std::mt19937_64& engine) { return static_cast<double>(engine() >> 11) * 0x1p-53; }

const FloatFormat& format_of(DType dtype) {
  return float_format(is_inexact(dtype) ? real_type(dtype) : float64);
}

double random_number(DType dtype, std::mt19937_64& engine, const Distribution& distribution) {
  const auto [low, high, special] = distribution;
  if (uniform(engine) < special) {
    const FloatFormat& format = format_of(dtype);
    // Converted to an integer type, the large ones saturate to its ends.
    const double magnitudes[] = {0, 1, INFINITY, NAN, format.smallest_normal(), format.largest()};
    const double magnitude = magnitudes[engine() % std::size(magnitudes)];
    return engine() % 2 == 0 ? magnitude : -magnitude;
  }
  if (is_inexact(dtype)) return low + (high - low) * uniform(engine);
  const double first = is_unsigned(dtype) ? std::max(low, 0.0) : low;
  return std::floor(first + (high + 1 - first) * uniform(engine));
}

bool close(double actual, double expected, double allowed) {
  if (std::isnan(actual) || std::isnan(expected)) return std::isnan(actual) == std::isnan(expected);
  if (std::isinf(expected)) return actual == expected;
  return std::abs(actual - expected) <= allowed;
}

bool close(const Scalar& actual, const Scalar& expected, const Tolerance& tolerance) {
  if (!is_inexact(actual.dtype())) return actual.bits() == expected.bits();
  const bool exact = tolerance.relative == 0 && tolerance.absolute == 0;
  const auto finite = [](double part) { return std::isfinite(part) ? std::abs(part) : 0; };
  const double scale = std::max(finite(expected.real()), finite(expected.complex().imag()));
  const auto parts_close = [&](double a, double b) {
    if (exact && b == 0 && std::signbit(a) != std::signbit(b)) return false;
    return close(a, b, tolerance.absolute + tolerance.relative * scale);
  };
  return parts_close(actual.real(), expected.real()) &&
         parts_close(actual.complex().imag(), expected.complex().imag());
}

std::string text_of(const Scalar& x) {
  if (is_float(x.dtype())) return fmt::format("{}", x.real());
  return ir::to_text(ir::generate({x.dtype()}, [&](int64_t) { return x; }));
}

}  // namespace

Literal literal(const Type& type, const std::vector<double>& elements) {
  expect(type.size() == std::ssize(elements), "one value per element");
  return ir::generate(type, [&](int64_t at) { return Scalar::round(float64, elements[at]); });
}

std::vector<double> to_doubles(const Literal& literal) {
  std::vector<double> elements(literal.type().size().value());
  for (int64_t at = 0; at < std::ssize(elements); ++at) {
    elements[at] = ir::load(literal, at).to(float64).real();
  }
  return elements;
}

Literal random_literal(const Type& type, std::mt19937_64& engine,
                       const Distribution& distribution) {
  return ir::generate(type, [&](int64_t) {
    if (type.dtype == bool_) return Scalar::boolean(engine() % 2 == 0);
    const double real = random_number(type.dtype, engine, distribution);
    const double imag =
        is_complex(type.dtype) ? random_number(type.dtype, engine, distribution) : 0;
    return Scalar::round(complex128, {real, imag});
  });
}

Tolerance ulps(DType dtype, double count) {
  const double allowed = count * format_of(dtype).epsilon();
  return {allowed, allowed};
}

testing::AssertionResult near(const Literal& actual, const Literal& expected,
                              const Tolerance& tolerance) {
  const Type& type = expected.type();
  if (actual.type() != type) {
    return testing::AssertionFailure() << "got " << actual.type().text() << ", not " << type.text();
  }
  const int64_t size = type.size().value();
  for (int64_t at = 0; at < size; ++at) {
    const Scalar got = ir::load(actual, at);
    const Scalar wanted = ir::load(expected, at);
    if (close(got, wanted, tolerance)) continue;
    return testing::AssertionFailure()
           << "element " << at << " is " << text_of(got) << ", not " << text_of(wanted)
           << "\n  actual:   " << actual << "\n  expected: " << expected;
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult near(const ir::Literals& actual, const ir::Literals& expected,
                              const Tolerance& tolerance) {
  if (actual.size() != expected.size()) {
    return testing::AssertionFailure() << actual.size() << " results, not " << expected.size();
  }
  for (size_t i = 0; i < actual.size(); ++i) {
    if (auto result = near(actual[i], expected[i], tolerance); !result) {
      return result << "\n  in result " << i;
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace gx::test

std::ostream& gx::ir::operator<<(std::ostream& out, const Literal& literal) {
  constexpr int64_t most_elements = 200;
  const Type& type = literal.type();
  return out << type.text() << ' '
             << (type.size().value() > most_elements ? "..." : to_text(literal));
}
