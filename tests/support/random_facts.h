#pragma once

#include <functional>

#include "ir/graph.h"
#include "ir/scalar.h"

// What is known of a random program's values without running it. An implementation may reorder
// sums, contract products into them and flush subnormals, and its math functions are not exact.
namespace gx::test {

enum class Grade : std::uint8_t {
  /// All implementations give the same bits, NaNs aside. Integers and bools are always so.
  exact,
  /// Small whole numbers, whose sums and products are the same in any order but for a zero's sign.
  whole,
  /// Finite, and within `error` of the reference. It must not reach an op that jumps.
  approximate,
};

struct Facts {
  Grade grade = Grade::exact;

  // If not exact: bounds on each element, or on each part of a complex one.
  double low = 0;
  double high = 0;
  double error = 0;

  // If an exact float: finite elements other than 0 have exponents within this of 0.
  int spread = 0;
  /// It may be a product that a sum would take unrounded.
  bool is_product = false;

  double magnitude() const { return std::max(-low, high); }
};

/// Up to here no float32 is subnormal.
inline constexpr int max_spread = 120;

/// The number of elements, with empty axes counted as 1, since an op may fill those.
inline int64_t volume(const Extents& shape) {
  return product(map_each(shape, [](Extent extent) { return max(extent, 1); })).value();
}

struct Sample {
  ir::Value value;
  Facts facts;

  DType dtype() const { return value.dtype(); }
  const Extents& shape() const { return value.shape(); }
  int rank() const { return value.rank(); }
  int64_t extent(int axis) const { return shape()[axis].value(); }
  int64_t size() const { return value.type().size().value(); }
};

using Samples = std::vector<Sample>;

double epsilon(DType dtype);
/// Whether comparing such a value with the reference is both safe and telling.
bool is_checkable(const Facts& facts, DType dtype);
/// Holds for the elements of both, which must be both exact or neither.
Facts join(const Facts& a, const Facts& b);
/// After a rounding to `dtype`, by up to `ulps` on either side of the comparison.
Facts rounded(Facts facts, DType dtype, double ulps = 1);
/// Of a sum of `fewest` to `most` such terms.
Facts summed(const Facts& term, int64_t fewest, int64_t most, DType dtype);
/// Of the product before it is rounded.
Facts multiplied(const Sample& a, const Sample& b);

// Elementwise ops on values that are not exact. The op must be continuous within their bounds.
Sample apply(ir::UnaryKind kind, const Sample& x);
Sample apply(ir::BinaryKind kind, const Sample& a, const Sample& b);

/// A broadcast constant, which `dtype` must hold exactly.
Sample uniform(const Type& type, ir::Scalar::Complex number);
/// Scales and shifts the value, if need be, to lie within `radius` of `center`.
Sample confine(const Sample& x, double center, double radius);

}  // namespace gx::test
