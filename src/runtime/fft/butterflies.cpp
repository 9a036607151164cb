#include "runtime/fft/butterflies.h"

#include <cstring>

// Every x86 processor that Gradix runs on has AVX2.
#ifdef __x86_64__
#pragma clang attribute push(__attribute__((target("avx2"))), apply_to = function)
#endif

namespace gx::runtime::fft {
namespace {

using std::int64_t;

/// V is a real number or a vector of them.
template <class V>
struct Point {
  V re, im;

  Point operator+(const Point& z) const { return {re + z.re, im + z.im}; }
  Point operator-(const Point& z) const { return {re - z.re, im - z.im}; }
  Point times(auto real) const { return {re * real, im * real}; }
  Point times(auto x, auto y) const { return {re * x - im * y, re * y + im * x}; }
  Point times_i() const { return {-im, re}; }
};

/// The transform of `Radix` points, in place.
template <int Radix, class V, class T>
[[gnu::always_inline]] inline void butterfly(Point<V>* x, const std::complex<T>* roots) {
  if constexpr (Radix == 2) {
    const Point<V> difference = x[0] - x[1];
    x[0] = x[0] + x[1];
    x[1] = difference;
  } else if constexpr (Radix == 4) {
    const Point<V> even_sum = x[0] + x[2], even_difference = x[0] - x[2];
    const Point<V> odd_sum = x[1] + x[3], odd_difference = (x[1] - x[3]).times_i();
    x[0] = even_sum + odd_sum;
    x[1] = even_difference - odd_difference;
    x[2] = even_sum - odd_sum;
    x[3] = even_difference + odd_difference;
  } else {
    // Points k and Radix - k meet conjugate roots, which halves the products.
    constexpr int half = Radix / 2;
    const Point<V> first = x[0];
    Point<V> sums[half + 1], differences[half + 1];
    for (int k = 1; k <= half; ++k) {
      sums[k] = x[k] + x[Radix - k];
      differences[k] = (x[k] - x[Radix - k]).times_i();
      x[0] = x[0] + sums[k];
    }
    for (int j = 1; j <= half; ++j) {
      Point<V> even = first + sums[1].times(roots[j].real());
      Point<V> odd = differences[1].times(roots[j].imag());
      for (int k = 2; k <= half; ++k) {
        even = even + sums[k].times(roots[j * k % Radix].real());
        odd = odd + differences[k].times(roots[j * k % Radix].imag());
      }
      x[j] = even + odd;
      x[Radix - j] = even - odd;
    }
  }
}

template <class T, int Lanes>
using Vector [[gnu::vector_size(Lanes * sizeof(T))]] = T;

/// `run` is a multiple of the lanes.
template <int Radix, int Lanes, class T>
void sweep(const Pass<T> pass, Split<T> from, Split<T> to, int64_t run) {
  using V = std::conditional_t<Lanes == 1, T, Vector<T, Lanes>>;
  for (int64_t group = 0; group < pass.groups; ++group) {
    const std::complex<T>* twiddles = pass.roots + Radix + group * (Radix - 1);
    for (int64_t lane = 0; lane < run; lane += Lanes) {
      Point<V> x[Radix];
      for (int k = 0; k < Radix; ++k) {
        const int64_t at = (k * pass.groups + group) * run + lane;
        std::memcpy(&x[k].re, from.re + at, sizeof(V));
        std::memcpy(&x[k].im, from.im + at, sizeof(V));
      }
      butterfly<Radix>(x, pass.roots);
      for (int j = 1; j < Radix && group != 0; ++j) {
        x[j] = x[j].times(twiddles[j - 1].real(), twiddles[j - 1].imag());
      }
      for (int j = 0; j < Radix; ++j) {
        const int64_t at = (group * Radix + j) * run + lane;
        std::memcpy(to.re + at, &x[j].re, sizeof(V));
        std::memcpy(to.im + at, &x[j].im, sizeof(V));
      }
    }
  }
}

template <size_t Choice = 0, class T>
void sweep_by_radix(const Pass<T>& pass, Split<T> from, Split<T> to, int64_t run) {
  if constexpr (Choice < radices.size()) {
    constexpr int radix = radices[Choice];
    constexpr int lanes = 32 / sizeof(T);
    if (pass.radix != radix) return sweep_by_radix<Choice + 1>(pass, from, to, run);
    if (run % lanes == 0) return sweep<radix, lanes>(pass, from, to, run);
    if constexpr (radix <= 5) {
      if (run % (lanes / 2) == 0) return sweep<radix, lanes / 2>(pass, from, to, run);
    }
    sweep<radix, 1>(pass, from, to, run);
  }
}

}  // namespace
}  // namespace gx::runtime::fft

#ifdef __x86_64__
#pragma clang attribute pop
#endif

namespace gx::runtime::fft {

template <class T>
void Pass<T>::apply(Split<T> from, Split<T> to, int64_t run) const {
  sweep_by_radix(*this, from, to, run);
}

template struct Pass<float>;
template struct Pass<double>;

}  // namespace gx::runtime::fft
