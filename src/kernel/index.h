#pragma once

#include <optional>
#include <span>
#include <vector>

#include "kernel/expr.h"

namespace gx::kernel {

/// An int64 expression in canonical form: a constant plus multiples of atoms. Divisions are undone
/// wherever the bounds allow, so that a reshape followed by its inverse leaves no trace and a
/// contiguous access shows as a coefficient of 1.
class Index {
 public:
  struct Term {
    Expr atom;
    int64_t coefficient;
  };

  Index(int64_t value = 0) : expr_(from_bits(int64, value)) {}
  Index(Extent extent);
  explicit Index(Expr expr) : expr_(expr) {}
  static Index sum(std::vector<Term> terms, int64_t constant);

  Expr expr() const { return expr_; }
  Bounds bounds() const { return expr_->bounds; }
  std::optional<int64_t> constant() const;
  /// The constant; else the upper bound, up to `guess`. For heuristics only.
  int64_t estimate(int64_t guess = 1024) const;
  std::vector<Term> terms() const;
  int64_t constant_part() const;

  /// Identity, as for Expr.
  bool operator==(const Index&) const = default;

  friend Index operator+(Index a, Index b);
  friend Index operator*(Index a, Index b);
  friend Index operator-(Index a, Index b) { return a + b * -1; }
  /// Rounds down. The divisor counts as at least 1.
  friend Index operator/(Index a, Index b);
  friend Index operator%(Index a, Index b);
  friend Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
  friend Index round_up(Index a, Index multiple) { return ceil_div(a, multiple) * multiple; }
  friend Index min(Index a, Index b);
  friend Index max(Index a, Index b);
  friend Expr operator<(Index a, Index b);
  friend Expr operator<=(Index a, Index b) { return a < b + 1; }
  friend Expr equal(Index a, Index b) { return equal((a - b).expr(), 0.0); }

 private:
  Expr expr_;
};

using Indices = std::vector<Index>;

/// A variable that runs from 0 up to an extent.
struct Axis {
  Index variable;
  Index extent;
};

Axis new_axis(Index extent);
Index volume(std::span<const Axis> axes);
/// The volume if it is constant, else a guess.
double estimated_volume(std::span<const Axis> axes);

/// The row-major offset of `index` in an array of this shape, and back.
Index flatten(const Indices& index, const Indices& shape);
Indices unflatten(Index offset, const Indices& shape);
/// The row-major position among the points of these axes.
Index flatten(std::span<const Axis> axes);

}  // namespace gx::kernel
