#pragma once

#include <cstring>
#include <utility>

#include "runtime/fft/plan.h"

namespace gx::runtime::fft {

/// Vectors of `Bytes`, and complex numbers made of two.
template <class T, int Bytes>
struct Lanes {
  static constexpr int count = Bytes / sizeof(T);
  using Vector [[clang::ext_vector_type(count)]] = T;

  struct Point {
    Vector re, im;

    Point operator+(const Point& z) const { return {re + z.re, im + z.im}; }
    Point operator-(const Point& z) const { return {re - z.re, im - z.im}; }
    Point operator*(T x) const { return {re * x, im * x}; }
    Point operator*(const Point& z) const { return times(z.re, z.im); }
    Point operator*(std::complex<T> z) const { return times(z.real(), z.imag()); }
    Point times(auto x, auto y) const { return {re * x - im * y, re * y + im * x}; }
    Point plus_product(const Point& z, T x) const { return {z.re * x + re, z.im * x + im}; }
    Point times_i() const { return {-im, re}; }
    Point conjugated() const { return {re, -im}; }
    /// The forward transform of these is the inverse transform of the numbers, swapped.
    Point swapped() const { return {im, re}; }
  };

  /// Lane i of the result is lane `pick(i)` of a followed by b.
  template <auto pick>
  static Vector shuffle(Vector a, Vector b) {
    return [&]<int... I>(std::integer_sequence<int, I...>) {
      return __builtin_shufflevector(a, b, pick(I)...);
    }(std::make_integer_sequence<int, count>());
  }

  static Point reversed(Point z) {
    constexpr auto from_end = [](int i) { return count - 1 - i; };
    return {shuffle<from_end>(z.re, z.re), shuffle<from_end>(z.im, z.im)};
  }

  /// Exchanges one bit of the row's number with that of the column's, then the next, down to blocks
  /// of 16 bytes. Within those, zipping rows together is quicker.
  template <int Bit = count / 2>
  [[gnu::always_inline]] static void transpose(Vector* rows) {
#pragma unroll
    for (int row = 0; row < count; ++row) {
      if ((row & Bit) != 0) continue;
      const Vector a = rows[row], b = rows[row + Bit];
      rows[row] = shuffle<exchanged<Bit, 0>>(a, b);
      rows[row + Bit] = shuffle<exchanged<Bit, 1>>(a, b);
    }
    if constexpr (Bit > 1) transpose<Bit / 2>(rows);
  }

  /// Into the second cache.
  static void prefetch(Numbers<T> from, int64_t at) {
    __builtin_prefetch(from.re + at * from.step, 0, 2);
    __builtin_prefetch(from.step == 1 ? from.im + at : from.re + 2 * at + count, 0, 2);
  }

  // These touch only the first `used` elements, which may be any number.
  static Vector load(const T* from, int64_t used) {
    if (used < count) return __builtin_masked_load(mask(used), from, Vector{});
    Vector x;
    std::memcpy(&x, from, Bytes);
    return x;
  }

  static void store(T* to, Vector x, int64_t used) {
    if (used < count) return __builtin_masked_store(mask(used), x, to);
    std::memcpy(to, &x, Bytes);
  }

  [[gnu::always_inline]] static Point load(Numbers<T> from, int64_t at, int64_t used = count) {
    if (from.step == 1) return {load(from.re + at, used), load(from.im + at, used)};
    const Vector low = load(from.re + 2 * at, 2 * used);
    const Vector high = load(from.re + 2 * at + count, 2 * used - count);
    return {shuffle<[](int i) { return 2 * i; }>(low, high),
            shuffle<[](int i) { return 2 * i + 1; }>(low, high)};
  }

  [[gnu::always_inline]] static void store(Numbers<T> to, int64_t at, Point z,
                                           int64_t used = count) {
    if (to.step == 1) {
      store(to.re + at, z.re, used);
      return store(to.im + at, z.im, used);
    }
    constexpr auto low = [](int i) { return i / 2 + i % 2 * count; };
    constexpr auto high = [](int i) { return (i + count) / 2 + i % 2 * count; };
    store(to.re + 2 * at, shuffle<low>(z.re, z.im), 2 * used);
    store(to.re + 2 * at + count, shuffle<high>(z.re, z.im), 2 * used - count);
  }

 private:
  template <int Bit, int Row>
  static constexpr int exchanged(int i) {
    constexpr int block = 16 / sizeof(T);
    if (Bit >= block) return ((i & Bit) != 0 ? count + i - Bit : i) + Row * Bit;
    return i % 2 * count + i / block * block + (i % block + Row * block) / 2;
  }

  using Mask [[clang::ext_vector_type(count)]] = bool;

  static Mask mask(int64_t used) {
    const Vector numbers = []<int... I>(std::integer_sequence<int, I...>) {
      return Vector{I...};
    }(std::make_integer_sequence<int, count>());
    return __builtin_convertvector(numbers < static_cast<T>(used), Mask);
  }
};

}  // namespace gx::runtime::fft
