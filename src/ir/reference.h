#pragma once

#include <functional>
#include <span>
#include <vector>

#include "ir/graph.h"
#include "ir/scalar.h"

// The few loops from which the ops' reference meanings are written. They favor plainness over
// speed.
namespace gx::ir {

/// One position per axis.
using Index = std::vector<int64_t>;

/// Calls `visit` on each index into a static shape, in row-major order.
void for_each_index(const Extents& shape, const std::function<void(const Index&)>& visit);
/// The row-major position of an index, which must be in bounds.
int64_t offset_of(const Type& type, const Index& index);
inline Scalar load(const Literal& x, const Index& index) {
  return load(x, offset_of(x.type(), index));
}
/// Writes `positions` to these axes of the index.
void place(Index& index, const Axes& axes, const Index& positions);

/// The array whose element at each row-major position is `element(position)`.
Literal generate(const Type& type, const std::function<Scalar(int64_t)>& element);
/// The array whose element at each index is that of `x` at `source(index)`, bit for bit.
Literal rearrange(const Type& type, const Literal& x, const std::function<Index(Index)>& source);
Literal clone(const Literal& x);
void copy_element(const Literal& from, const Index& source, const Literal& to, const Index& target);

/// The elements of several arrays at one index, as scalars.
Literals tuple_at(std::span<const Literal> arrays, const Index& index);
void store_tuple(const Literals& arrays, const Index& index, const Literals& tuple);
Literals allocate(const Types& types);

/// A tuple that a combiner accumulates into. Plain sums and products are held wide.
class Accumulator {
 public:
  Accumulator(const Graph& combiner, Literals initial);
  void combine(const Literals& next);
  Literals value() const;

 private:
  const Graph& combiner_;
  Literals tuple_;
  std::optional<BinaryKind> kind_;
  std::optional<Scalar> wide_;
};

/// The sum of a contraction, held wide.
class SumOfProducts {
 public:
  explicit SumOfProducts(DType result) : sum_(Scalar::boolean(false).to(widest_type(result))) {}
  void add(const Scalar& a, const Scalar& b);
  const Scalar& value() const { return sum_; }

 private:
  Scalar sum_;
};

}  // namespace gx::ir
