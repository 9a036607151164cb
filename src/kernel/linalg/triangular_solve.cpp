// T X = B. A system on the right is the transpose of one on the left.

#include "kernel/analysis.h"
#include "kernel/linalg/algorithms.h"
#include "kernel/linalg/panels.h"

namespace gx::kernel::linalg {
namespace {

struct System : Sides {
  Triangle triangle;
  bool has_unit_diagonal;

  Expr divided(Expr value, Expr diagonal) const {
    return has_unit_diagonal ? value : value * (1 / diagonal);
  }
};

bool is_row_major(const Elements& a, int64_t order) {
  const Index column = new_axis(order).variable;
  const Expr element = a(new_axis(order).variable, column);
  return element->kind == ExprKind::load && is_true(access_of(element).guard) &&
         constant_stride(access_of(element).offset, column) == 1;
}

Matrix copy_of(Worksheet& sheet, DType dtype, const Triangle& triangle) {
  const int64_t n = triangle.order, height = sheet.panel_width(dtype, n);
  const Matrix copy = sheet.matrix(dtype, n, n);
  sheet.tasks(gx::ceil_div(n, height), static_cast<double>(n * height) / 4, [&](Index strip) {
    const Index first = strip * height, end = first + min(n - first, height);
    sheet.fill({first, end}, triangle.is_lower ? Span{0, end} : Span{first, n},
               [&](Index i, Index j) { return Store{copy.at(i, j), triangle.at(i, j)}; });
  });
  return copy;
}

/// With one column, vectors must run down the triangle's columns.
void solve_for_vector(Worksheet& sheet, const System& system) {
  const auto& [t, n, is_lower] = system.triangle;
  const int64_t side = std::min<int64_t>(n, 32);
  const Matrix x = sheet.vector(system.dtype, n);
  sheet.loop(gx::ceil_div(n, side), [&](Index number) {
    const Index size = min(n - number * side, side);
    const Index first = is_lower ? number * side : n - number * side - size;
    const Matrix rest = sheet.vector(system.dtype, side);
    const Matrix turned = sheet.matrix(system.dtype, side, side);
    sheet.fill({0, size}, {0, size},
               [&](Index k, Index i) { return Store{turned.at(k, i), t(first + i, first + k)}; });
    sheet.sums(
        {0, size}, is_lower ? Span{0, first} : Span{first + size, n},
        [&](Index i, Index k) { return t(first + i, k) * x[k]; },
        [&](Index i, Expr sum) -> Stores { return {{rest.at(i), system.b(first + i, 0) - sum}}; });
    sheet.loop(size, [&](Index step) {
      const Index k = is_lower ? step : size - 1 - step;
      const Expr solved = sheet.hold(system.divided(rest[k], turned(k, k)));
      sheet.set({{x.at(first + k), solved}, {system.x(first + k, 0), solved}});
      sheet.each(sheet.columns_of(rest), [&](Index i) -> Stores {
        return {{rest.at(i), fma(-solved, turned(k, i), rest[i])}};
      });
    });
  });
}

void solve_for_matrix(Worksheet& sheet, const System& system) {
  Triangle triangle = system.triangle;
  const int64_t n = triangle.order, columns = system.columns;
  const bool is_reread = sheet.works_on_rows() ? columns > sheet.panel_width(system.dtype, columns)
                                               : !sheet.is_unrolled() && columns > 1;
  if (is_reread && !is_row_major(triangle.at, n))
    triangle.at = copy_of(sheet, system.dtype, triangle);
  solve_by_panels(sheet, system, n / 2, [&](const Matrix& x) {
    substitute(sheet, triangle, x, {0, n}, 0,
               {[&](Index i, Expr rest) { return system.divided(rest, triangle.at(i, i)); }});
  });
}

}  // namespace

void triangular_solve(Worksheet& sheet, const Problem& problem) {
  const Operand &a = problem.operands[0], &b = problem.operands[1];
  const bool on_right = problem.says("side", 'R');
  const bool is_turned = problem.says("trans_x", 'N') == on_right;
  const auto& x = problem.results[0].at;
  const System system{
      {problem.dtype, a.rows, on_right ? b.rows : b.columns, on_right ? transposed(b.at) : b.at,
       [&](Index i, Index j) { return on_right ? x(j, i) : x(i, j); }},
      {is_turned ? transposed(a.at) : a.at, a.rows, problem.says("uplo", 'L') != is_turned},
      problem.says("diag", 'U'),
  };
  const bool is_vector = system.columns == 1 && sheet.works_on_rows();
  (is_vector ? solve_for_vector : solve_for_matrix)(sheet, system);
}

}  // namespace gx::kernel::linalg
