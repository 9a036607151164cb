#pragma once

#include <functional>
#include <optional>

#include "kernel/statement.h"

// The one generator of matrix products. Whatever computes its operands runs while they are staged
// into tiles, and whatever consumes the sums runs on each tile as it is finished.
namespace gx::kernel {

/// A sweep that sums lhs * rhs, with its axes sorted by which operands they index.
struct Contraction {
  std::vector<Axis> batch, rows, columns, depth;
  Expr lhs, rhs;
  /// The variable that stands for a finished sum in `finals`.
  Expr sum;
  std::vector<Store> finals;
};

/// The sweep as a contraction, if it is one.
std::optional<Contraction> as_contraction(const Sweep& sweep);
/// Whether the operands are reused enough to pay for working in tiles.
bool is_worth_tiling(const Contraction& contraction);

/// What a target says about its products.
struct MatrixEngine {
  /// The best form for operands of one type and sums of another, at about this size.
  std::function<ProductFormat(DType operand, DType sum, int64_t rows, int64_t columns,
                              int64_t depth)>
      format;
  /// Multiply-adds per cycle in that form.
  std::function<double(const ProductFormat&)> rate;
  /// The near memory that a task's tiles should fit in.
  int64_t tile_bytes = 0;
};

/// About how many cycles the multiply-adds take.
double product_cycles(const Contraction& contraction, const MatrixEngine& engine);

struct ContractionPlace {
  /// How many workers to share it among; 1 inside a task.
  int workers = 1;
  /// If the contraction is repeated with this operand unchanged, a block that runs once before,
  /// outside any grid; else null.
  std::function<Block*(Expr operand)> ahead;
};

void contract(Block& block, Contraction contraction, const MatrixEngine& engine,
              const ContractionPlace& place);

}  // namespace gx::kernel
