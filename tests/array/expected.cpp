#include "array/expected.h"

#include <cmath>
#include <functional>
#include <numeric>

#include "base/dtype.h"

namespace gx::expected {
namespace {

double tolerance(DType dtype) {
  if (dtype == bfloat16) return 0x1p-8;
  if (dtype == float16) return 0x1p-11;
  if (real_type(dtype) == float32) return 2e-6;
  return is_inexact(dtype) ? 1e-14 : 0;
}

/// Converts on the host, which spares a kernel per type.
std::vector<double> as_doubles(const Array& x) {
  std::vector<double> numbers;
  dispatch(x.dtype(), [&]<class T>(std::type_identity<T>) {
    for (const T element : x.to_vector<T>()) {
      if constexpr (requires { element.imag(); }) {
        numbers.insert(numbers.end(), {element.real(), element.imag()});
      } else {
        numbers.push_back(static_cast<double>(element));
      }
    }
  });
  return numbers;
}

std::vector<int> positions(const Shape& shape) {
  std::vector<int> all(std::accumulate(shape.begin(), shape.end(), size_t{1}, std::multiplies()));
  std::iota(all.begin(), all.end(), 0);
  return all;
}

}  // namespace

testing::AssertionResult holds(const Array& x, std::string_view type,
                               const std::vector<double>& elements) {
  const std::vector<double> actual = as_doubles(x);
  const auto agree = [&](double got, double wanted) {
    if (!std::isfinite(wanted)) return got == wanted || (std::isnan(got) && std::isnan(wanted));
    return std::abs(got - wanted) <= tolerance(x.dtype()) * std::abs(wanted);
  };
  if (x.type() == type && std::ranges::equal(actual, elements, agree)) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "it is " << x.type() << " " << x;
}

testing::AssertionResult fails(const std::function<void()>& body, std::string_view message,
                               Location at) {
  try {
    body();
  } catch (const Error& error) {
    if (error.what() == fmt::format("{} (at {}:{})", message, at.file_name(), at.line())) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << "on line " << at.line() << " it threw: " << error.what();
  }
  return testing::AssertionFailure() << "it did not throw";
}

Array counting(const Shape& shape) { return array(positions(shape), shape); }

Array scrambled(const Shape& shape) {
  std::vector<float> elements;
  for (const int i : positions(shape)) elements.push_back(static_cast<float>(i * 7 % 11 - 5) / 4);
  return array(elements, shape);
}

}  // namespace gx::expected
