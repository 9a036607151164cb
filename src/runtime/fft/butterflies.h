#pragma once

#include <numbers>

#include "runtime/fft/lanes.h"

namespace gx::runtime::fft {

/// Transforms of a tile whose points are at their plan's places, by decimation in time.
template <class T, int Bytes>
class Butterflies {
 public:
  using Point = Lanes<T, Bytes>::Point;

  static void transform(const TilePlan<T>& plan, Point* tile) {
    if (!plan.passes.empty()) depth_first(plan.passes.data(), &plan.passes.back(), tile);
  }

 private:
  static constexpr int64_t near_points = (24 << 10) / sizeof(Point);

  /// A part that fits in the first cache takes all its passes there.
  static void depth_first(const Pass<T>* first, const Pass<T>* last, Point* part) {
    const int64_t length = last->radix * last->span;
    if (length > near_points && first != last) {
      for (int i = 0; i < last->radix; ++i) depth_first(first, last - 1, part + i * last->span);
      first = last;
    }
    for (; first <= last; ++first) sweep_for(first->radix)(*first, part, length);
  }

  static auto* sweep_for(int radix) {
    // clang-format off
    switch (radix) {
      case 2: return sweep<2>;
      case 3: return sweep<3>;
      case 4: return sweep<4>;
      case 5: return sweep<5>;
      case 7: return sweep<7>;
      case 8: return sweep<8>;
      default: return sweep<max_radix>;
    }
    // clang-format on
  }

  /// The largest `Radix` stands for any odd one.
  template <int Radix>
  static void sweep(const Pass<T>& pass, Point* tile, int64_t length) {
    const int radix = Radix == max_radix ? pass.radix : Radix;
    const int64_t span = pass.span;
    const std::complex<T>* roots = pass.roots.data();
    for (Point* part = tile; part < tile + length; part += radix * span) {
      butterfly<Radix>(radix, roots, part, span, [&](int j) { return part[j * span]; });
      for (int64_t k = 1; k < span; ++k) {
        const std::complex<T>* twiddles = roots + radix + k * (radix - 1);
        butterfly<Radix>(radix, roots, part + k, span, [&](int j) {
          return j == 0 ? part[k] : part[k + j * span] * twiddles[j - 1];
        });
      }
    }
  }

  [[gnu::always_inline]] static std::array<Point, 4> four(Point a, Point b, Point c, Point d) {
    const Point even = a - c, odd = (b - d).times_i();
    return {(a + c) + (b + d), even - odd, (a + c) - (b + d), even + odd};
  }

  /// Stores the transform of the points `x(j)`, `span` apart.
  template <int Radix>
  [[gnu::always_inline]] static void butterfly(int radix, const std::complex<T>* roots, Point* to,
                                               int64_t span, const auto& x) {
    if constexpr (Radix == 2) {
      const Point a = x(0), b = x(1);
      to[0] = a + b;
      to[span] = a - b;
    } else if constexpr (Radix == 4) {
      const auto y = four(x(0), x(1), x(2), x(3));
      for (int j = 0; j < 4; ++j) to[j * span] = y[j];
    } else if constexpr (Radix == 8) {
      constexpr T root_half = std::numbers::sqrt2_v<T> / 2;
      const auto even = four(x(0), x(2), x(4), x(6)), odd = four(x(1), x(3), x(5), x(7));
      const Point first = odd[1] - odd[1].times_i(), third = odd[3] + odd[3].times_i();
      to[0] = even[0] + odd[0];
      to[span] = even[1].plus_product(first, root_half);
      to[2 * span] = even[2] - odd[2].times_i();
      to[3 * span] = even[3].plus_product(third, -root_half);
      to[4 * span] = even[0] - odd[0];
      to[5 * span] = even[1].plus_product(first, -root_half);
      to[6 * span] = even[2] + odd[2].times_i();
      to[7 * span] = even[3].plus_product(third, root_half);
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
      to[0] = total;
      for (int j = 1; j <= half; ++j) {
        Point even = first.plus_product(sums[1], roots[j].real());
        Point odd = differences[1] * roots[j].imag();
        for (int k = 2, power = j; k <= half; ++k) {
          power += power + j < radix ? j : j - radix;
          even = even.plus_product(sums[k], roots[power].real());
          odd = odd.plus_product(differences[k], roots[power].imag());
        }
        to[j * span] = even + odd.times_i();
        to[(radix - j) * span] = even - odd.times_i();
      }
    }
  }
};

}  // namespace gx::runtime::fft
