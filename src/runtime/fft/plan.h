#pragma once

#include <array>
#include <complex>
#include <memory>
#include <vector>

#include "base/support.h"

// The tables for transforms of one length.
namespace gx::runtime::fft {

/// Complex numbers whose parts are in separate arrays, or side by side in one. Without `im` they
/// are real.
template <class T>
struct Numbers {
  T* re = nullptr;
  T* im = nullptr;
  int step = 1;

  static Numbers paired(T* parts) { return {parts, parts + 1, 2}; }
  Numbers operator+(int64_t count) const {
    return {re + count * step, im == nullptr ? nullptr : im + count * step, step};
  }
  std::complex<T> operator[](int64_t at) const {
    return {re[at * step], im == nullptr ? 0 : im[at * step]};
  }
  void set(int64_t at, std::complex<T> z) const {
    re[at * step] = z.real();
    if (im != nullptr) im[at * step] = z.imag();
  }
};

template <class T>
class Table {
 public:
  Table() = default;
  Table(int64_t size, const std::function<std::complex<T>(int64_t)>& entry);
  Numbers<T> numbers() const {
    auto* parts = const_cast<T*>(parts_.data());
    return {parts, parts + parts_.size() / 2};
  }

 private:
  std::vector<T> parts_;
};

/// The plan of this kind for a length. Recent ones are kept.
template <class Plan>
std::shared_ptr<const Plan> plan_for(int64_t length);

/// A larger prime factor makes a length a convolution, so that all take O(n log n).
inline constexpr int max_radix = 61;
bool needs_convolution(int64_t length);
/// Rough cycles for a tile of lines of this length.
double tile_cycles(int64_t length);

/// Bluestein's algorithm: a product with the chirp, a circular convolution of `size` points with a
/// filter, and the chirp again.
template <class T>
struct Convolution {
  explicit Convolution(int64_t length);

  int64_t size;
  Table<T> chirp;
  /// Transformed, and divided by the size.
  Table<T> filter;
};

/// For twice as many real points: -i exp(-pi i k / length), for k up to the length.
template <class T>
struct HalfTurns {
  explicit HalfTurns(int64_t length);
  Table<T> table;
};

/// Joins each `radix` neighbouring transforms of `span` points into one, in place.
template <class T>
struct Pass {
  int radix;
  int64_t span;
  /// The radix's roots of unity; then, for each point, the twiddles of inputs 1 to radix - 1.
  std::vector<std::complex<T>> roots;
};

/// For lines that are transformed side by side, one to a lane.
template <class T>
struct TilePlan {
  explicit TilePlan(int64_t points);

  int64_t length;
  double cycles;
  /// Where each point starts out. There is one more, which stays where it is.
  std::vector<int64_t> places;
  std::vector<Pass<T>> passes;
  /// In place of the passes.
  std::shared_ptr<const Convolution<T>> convolution;
  std::shared_ptr<const TilePlan> padded;
};

/// For one line, which fills the lanes as a matrix of `rows` by `columns`. Its columns are
/// transformed, twiddled and stored as rows, and then the columns of that are transformed.
template <class T>
struct FoldedPlan {
  explicit FoldedPlan(int64_t length);

  int64_t rows = 1, columns = 1;
  double cycles = 0;
  /// If there are none, no fold is as quick as a convolution.
  std::shared_ptr<const TilePlan<T>> first, second;
  /// A twiddle is the product of one for [row, lane] and one for [tile, row].
  Table<T> by_lane, by_tile;
};

}  // namespace gx::runtime::fft
