#include "runtime/fft/fft.h"

#include <gtest/gtest.h>

#include <complex>
#include <numbers>
#include <random>

#include "runtime/thread_pool.h"
#include "support/errors.h"

namespace gx::runtime {
namespace {

template <class To, class From>
std::vector<To> transform(const std::vector<From>& x, const Extents& shape, bool inverse,
                          int threads = 1, int64_t axes = 1) {
  const Type signal{inverse ? dtype_of<To> : dtype_of<From>, shape};
  const Type spectrum = fft::spectrum_of(signal);
  const ExternalCall call{"fft",
                          {{"axes", axes}, {"inverse", int64_t{inverse}}},
                          {inverse ? spectrum : signal},
                          {inverse ? signal : spectrum}};
  std::vector<To> y(call.results[0].size().value());
  ThreadPool pool(threads);
  find_target("fft")(
      {call, std::array<const void*, 1>{x.data()}, std::array<void*, 1>{y.data()}, pool});
  return y;
}

template <class T>
std::vector<T> noise(int64_t size) {
  std::mt19937 engine(size);
  std::normal_distribution<double> normal;
  std::vector<T> x(size);
  for (T& element : x) {
    element = normal(engine);
    if constexpr (!std::is_floating_point_v<T>) element.imag(normal(engine));
  }
  return x;
}

/// Checks the last of several lines against the definition, and all of them there and back.
template <class Signal>
void check_length(int64_t n, int64_t lines) {
  using Real = decltype(std::abs(Signal()));
  using Exact = std::complex<long double>;
  const double tolerance = 4 * std::numeric_limits<Real>::epsilon() * std::log2(2 * n);
  const std::vector<Signal> x = noise<Signal>(lines * n);
  const auto y = transform<std::complex<Real>>(x, {lines, n}, false);
  const int64_t points = std::ssize(y) / lines;
  for (int64_t k = 0; k < points; k += 1 + n / 16) {
    Exact sum = 0;
    for (int64_t j = 0; j < n; ++j) {
      sum += Exact(x[(lines - 1) * n + j]) *
             std::polar(1.0L, -2 * std::numbers::pi_v<long double> * (j * k % n) / n);
    }
    ASSERT_LE(std::abs(Exact(y[(lines - 1) * points + k]) - sum), tolerance * std::sqrt(n))
        << "point " << k << " of " << n;
  }
  const std::vector<Signal> back = transform<Signal>(y, {lines, n}, true);
  for (size_t i = 0; i < x.size(); ++i) ASSERT_LE(std::abs(back[i] - x[i]), tolerance) << n;
}

TEST(Fft, MatchesTheDefinitionAtEveryKindOfLength) {
  std::vector<int> lengths = axis_range(1, 40);
  append(lengths, std::array{64, 97, 121, 169, 194, 360, 1001, 1024, 1226, 4099, 8200});
  for (const int n : lengths) {
    for (const int lines : {1, 11, 32}) {
      check_length<float>(n, lines);
      check_length<double>(n, lines);
      check_length<std::complex<float>>(n, lines);
      check_length<std::complex<double>>(n, lines);
    }
  }
}

TEST(Fft, TakesALargePrime) { check_length<std::complex<double>>(65'537, 1); }

TEST(Fft, GivesTheSameBitsOnAnyNumberOfThreads) {
  using Complex = std::complex<float>;
  for (const Extents& shape : {Extents{67, 360}, {67, 251}, {3, 30'000}, {1, 10'007}}) {
    const std::vector<float> x = noise<float>(product(shape).value());
    for (const int axes : {1, 2}) {
      const auto alone = transform<Complex>(x, shape, false, 1, axes);
      for (const int threads : {2, 3, 7})
        EXPECT_EQ(transform<Complex>(x, shape, false, threads, axes), alone);
    }
  }
}

TEST(Fft, RefusesMoreAxesThanThereAre) {
  EXPECT_TRUE(test::fails_with("cannot transform 2 axes of float32[4]", [] {
    transform<std::complex<float>>(noise<float>(4), {4}, false, 1, 2);
  }));
}

}  // namespace
}  // namespace gx::runtime
