#pragma once

#include <array>
#include <complex>
#include <cstdint>

namespace gx::runtime::fft {

/// Complex numbers with their parts in separate arrays, so that vectors need no shuffles.
template <class T>
struct Split {
  T* re;
  T* im;

  std::complex<T> operator[](std::int64_t at) const { return {re[at], im[at]}; }
  void set(std::int64_t at, std::complex<T> z) const {
    re[at] = z.real();
    im[at] = z.imag();
  }
  /// The forward transform of this view is the inverse transform of the numbers.
  Split swapped() const { return {im, re}; }
};

/// In the order in which a length is divided by them.
inline constexpr std::array radices = {4, 2, 3, 5, 7, 11, 13};

/// One pass of Stockham's algorithm. It turns `run` interleaved transforms of length
/// `radix * groups` into `radix * run` of length `groups`.
template <class T>
struct Pass {
  int radix;
  std::int64_t groups;
  /// The radix's roots of unity; then, for each group, the twiddles of outputs 1 to radix - 1.
  const std::complex<T>* roots;

  void apply(Split<T> from, Split<T> to, std::int64_t run) const;
};

}  // namespace gx::runtime::fft
