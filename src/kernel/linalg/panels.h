#pragma once

#include "kernel/linalg/worksheet.h"

// What the blocked factorizations share. A matrix is kept as panels of columns, which is the form
// that a product wants its right side in, and each panel is one task's.
namespace gx::kernel::linalg {

/// A triangular matrix, of which `at` need not give the diagonal or the other half.
struct Triangle {
  Elements at;
  int64_t order;
  bool is_lower = true;
};

/// Says what becomes of a row of x, once the rows that were solved before have been taken from it.
struct RowRule {
  std::function<Expr(Index row, Expr remainder)> element = [](Index, Expr x) { return x; };
  /// If given, the first column that matters, and what is done to the row afterwards.
  std::function<Index(Index row)> first_column;
  std::function<void(Index row)> finish;
};

/// Solves for some rows of x in place. The rows from `first_solved` up to them are solved already.
/// Both count in the order of solving, which for an upper triangle is from the bottom.
void substitute(Worksheet& sheet, const Triangle& triangle, const Matrix& x, Span rows,
                Index first_solved, const RowRule& rule);

/// For a factorization. A matrix that is little larger than a panel is as quick in one, with far
/// less code.
int64_t factor_width(const Worksheet& sheet, DType dtype, int64_t rows, int64_t columns);

/// A matrix of `rows` by `columns` in working memory.
class Panels {
 public:
  Panels(Worksheet& sheet, DType dtype, int64_t rows, int64_t columns);
  /// One column-major panel, if the columns are so few and long that vectors should run down them.
  static Panels by_shape(Worksheet& sheet, DType dtype, int64_t rows, int64_t columns);

  int64_t count() const { return gx::ceil_div(columns_, width()); }
  int64_t width() const { return all_.columns; }
  Matrix operator[](Index panel) const { return all_.from(panel * rows_); }
  /// The panel's columns, among the first `limit`.
  Span columns(Index panel, int64_t limit) const;
  /// Rough cycles to copy a panel, and to multiply one by a square.
  double copy_cycles() const { return static_cast<double>(rows_ * width()) / 2; }
  double product_cycles() const { return copy_cycles() * static_cast<double>(width()) / 16; }

  void read(Index panel, const Elements& elements) const;
  void write(Index panel, const std::function<Access(Index, Index)>& place) const;

 private:
  Panels(Worksheet& sheet, int64_t rows, const Matrix& only)
      : sheet_(sheet), rows_(rows), columns_(only.columns), all_(only) {}
  void copy(Index panel, const std::function<Store(Access, Index, Index)>& store) const;

  Worksheet& sheet_;
  int64_t rows_, columns_;
  Matrix all_;
};

/// The right-hand sides of a system, and where their solutions go.
struct Sides {
  DType dtype;
  int64_t rows, columns;
  Elements b;
  std::function<Access(Index, Index)> x;
};

/// Has `solve` turn each panel of the sides into its solution, in about `terms` multiplications for
/// an element.
void solve_by_panels(Worksheet& sheet, const Sides& sides, int64_t terms,
                     const std::function<void(const Matrix&)>& solve);

struct PanelSteps {
  std::function<void(Index panel)> read;
  /// Applies a factored panel to a later one.
  std::function<void(Index factored, Index panel)> update;
  std::function<void(Index panel)> factor;
};

/// Factors the first `factored` of some panels in turn. Each is factored by the task that updates
/// it last, while the other tasks are still at their updates, which take about `cycles`.
void factor_in_turn(Worksheet& sheet, int64_t panels, int64_t factored, double cycles,
                    const PanelSteps& steps);

}  // namespace gx::kernel::linalg
