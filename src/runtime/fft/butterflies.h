#pragma once

#include <numbers>
#include <optional>

#include "runtime/fft/lanes.h"

namespace gx::runtime::fft {

/// Transforms of a tile whose points are at their plan's places, by decimation in time.
template <class T, int Bytes>
class Butterflies {
 public:
  using Point = Lanes<T, Bytes>::Point;

  /// Lines that lie side by side in memory, with their parts apart. A pass can work on them there.
  struct Columns {
    Numbers<T> numbers;
    int64_t stride, used;
    bool is_far;
  };

  /// If `from` is given the points come from there, and if `to` is given they go there, scaled.
  /// Either needs a plan of at least two passes.
  static void transform(const TilePlan<T>& plan, Point* tile,
                        const std::optional<Columns>& from = {},
                        const std::optional<Columns>& to = {}, T scale = 1) {
    if (plan.passes.empty()) return;
    const Pass<T>*first = plan.passes.data(), *last = &plan.passes.back();
    if (from) {
      with_radix(*first++, [&](auto radix) { take_in<radix>(plan, *from, tile); });
    }
    if (!to) return depth_first(first, last, tile, plan.length);
    if (first != last) {
      const int64_t run = plan.length <= near_points ? plan.length : last->span;
      for (int64_t at = 0; at < plan.length; at += run)
        depth_first(first, last - 1, tile + at, run);
    }
    with_radix(*last, [&](auto radix) { give_out<radix>(*last, tile, *to, scale); });
  }

 private:
  using Simd = Lanes<T, Bytes>;
  static constexpr int64_t near_points = (24 << 10) / sizeof(Point);

  /// A part that fits in the first cache takes all its passes there.
  static void depth_first(const Pass<T>* first, const Pass<T>* last, Point* part, int64_t length) {
    if (length > near_points && first != last) {
      for (int64_t at = 0; at < length; at += last->span)
        depth_first(first, last - 1, part + at, last->span);
      first = last;
    }
    for (; first <= last; ++first)
      with_radix(*first, [&](auto radix) { sweep<radix>(*first, part, length); });
  }

  /// The largest radix stands for any odd one.
  template <int Radix = 8>
  static void with_radix(const Pass<T>& pass, const auto& work) {
    if constexpr (Radix == 1) {
      work(std::integral_constant<int, max_radix>());
    } else if (pass.radix == Radix) {
      work(std::integral_constant<int, Radix>());
    } else {
      with_radix<Radix == 7 ? 5 : Radix - 1>(pass, work);
    }
  }

  template <int Radix>
  [[gnu::noinline, gnu::flatten]] static void sweep(const Pass<T>& pass, Point* tile,
                                                    int64_t length) {
    const int64_t span = pass.span;
    for (Point* part = tile; part < tile + length; part += pass.radix * span)
      join<Radix>(pass, part, [=](int64_t k, const Point& z) { part[k] = z; });
  }

  template <int Radix>
  [[gnu::noinline, gnu::flatten]] static void take_in(const TilePlan<T>& plan, const Columns from,
                                                      Point* tile) {
    const int radix = plan.passes[0].radix;
    const std::complex<T>* roots = plan.passes[0].roots.data();
    const int64_t* places = plan.places.data();
    const int64_t apart = plan.length / radix;
    const Numbers<T> numbers{from.numbers.re, from.numbers.im};
    for (int64_t k = 0; k < apart; ++k) {
      Point* const to = tile + places[k];
      const auto x = [=](int j) {
        const int64_t at = (k + j * apart) * from.stride;
        if (from.is_far) Simd::prefetch(numbers, at + Simd::count);
        return Simd::load(numbers, at, from.used);
      };
      butterfly<Radix>(radix, roots, x, [=](int j, const Point& z) { to[j] = z; });
    }
  }

  template <int Radix>
  [[gnu::noinline, gnu::flatten]] static void give_out(const Pass<T>& pass, Point* tile,
                                                       const Columns to, T scale) {
    const Numbers<T> numbers{to.numbers.re, to.numbers.im};
    join<Radix>(pass, tile, [=](int64_t k, const Point& z) {
      if (to.is_far) Simd::prefetch(numbers, k * to.stride + Simd::count);
      Simd::store(numbers, k * to.stride, z * scale, to.used);
    });
  }

  /// Joins the transforms that start at `part`, and calls `give(k, point)` for each point.
  template <int Radix>
  [[gnu::always_inline]] static void join(const Pass<T>& pass, const Point* part, const auto give) {
    const int radix = Radix == max_radix ? pass.radix : Radix;
    const int64_t span = pass.span;
    const std::complex<T>* roots = pass.roots.data();
    for (int64_t k = 0; k < span; ++k) {
      const std::complex<T>* twiddles = roots + radix + k * (radix - 1);
      const auto x = [=](int j) { return part[k + j * span]; };
      const auto y = [=](int j, const Point& z) { give(k + j * span, z); };
      if (k == 0) {
        butterfly<Radix>(radix, roots, x, y);
      } else {
        butterfly<Radix>(
            radix, roots, [=](int j) { return j == 0 ? x(0) : x(j) * twiddles[j - 1]; }, y);
      }
    }
  }

  [[gnu::always_inline]] static std::array<Point, 4> four(Point a, Point b, Point c, Point d) {
    const Point even = a - c, odd = (b - d).times_i();
    return {(a + c) + (b + d), even - odd, (a + c) - (b + d), even + odd};
  }

  /// Calls `y(j, point)` with the transform of the points `x(j)`, once it has read them all.
  template <int Radix>
  [[gnu::always_inline]] static void butterfly(int radix, const std::complex<T>* roots,
                                               const auto x, const auto y) {
    if constexpr (Radix == 2) {
      const Point a = x(0), b = x(1);
      y(0, a + b);
      y(1, a - b);
    } else if constexpr (Radix == 4) {
      const auto z = four(x(0), x(1), x(2), x(3));
      for (int j = 0; j < 4; ++j) y(j, z[j]);
    } else if constexpr (Radix == 8) {
      constexpr T root_half = std::numbers::sqrt2_v<T> / 2;
      const auto even = four(x(0), x(2), x(4), x(6)), odd = four(x(1), x(3), x(5), x(7));
      const Point first = odd[1] - odd[1].times_i(), third = odd[3] + odd[3].times_i();
      y(0, even[0] + odd[0]);
      y(1, even[1].plus_product(first, root_half));
      y(2, even[2] - odd[2].times_i());
      y(3, even[3].plus_product(third, -root_half));
      y(4, even[0] - odd[0]);
      y(5, even[1].plus_product(first, -root_half));
      y(6, even[2] + odd[2].times_i());
      y(7, even[3].plus_product(third, root_half));
    } else {
      // Points k and radix - k meet conjugate roots, which halves the products.
      const int half = Radix == max_radix ? radix / 2 : Radix / 2;
      const Point first = x(0);
      Point total = first, sums[Radix / 2 + 1], differences[Radix / 2 + 1];
      for (int k = 1; k <= half; ++k) {
        const Point a = x(k), b = x(radix - k);
        sums[k] = a + b;
        differences[k] = a - b;
        total = total + sums[k];
      }
      y(0, total);
      for (int j = 1; j <= half; ++j) {
        Point even = first.plus_product(sums[1], roots[j].real());
        Point odd = differences[1] * roots[j].imag();
        for (int k = 2, power = j; k <= half; ++k) {
          power += power + j < radix ? j : j - radix;
          even = even.plus_product(sums[k], roots[power].real());
          odd = odd.plus_product(differences[k], roots[power].imag());
        }
        y(j, even + odd.times_i());
        y(radix - j, even - odd.times_i());
      }
    }
  }
};

}  // namespace gx::runtime::fft
