// Elimination in which each row may trade places with the next, and so gain a third element.

#include "kernel/linalg/algorithms.h"
#include "kernel/linalg/panels.h"

namespace gx::kernel::linalg {
namespace {

/// U by its three diagonals, and what each step did to the rows.
struct Factors {
  Matrix diagonal, beside, beyond, multiples, exchanges;
};

Factors factor(Worksheet& sheet, const Problem& problem, int64_t n) {
  const auto vector = [&] { return sheet.vector(problem.dtype, n); };
  const Factors f{vector(), vector(), vector(), vector(), vector()};
  const auto given = [&](int operand, Index i) { return problem.operands[operand].at(0, i); };
  const Expr zero = constant(problem.dtype, 0);
  const auto above = [&](Index i) { return select(i < n - 1, given(2, i), zero); };
  const Access first = sheet.variable(given(1, 0)), second = sheet.variable(above(0));
  sheet.steps({0, n - 1}, [&](Index i) {
    const Exprs row = {load(first), load(second), zero};
    const Exprs next = {given(0, i + 1), given(1, i + 1), above(i + 1)};
    const Expr exchanges = abs(row[0]) < abs(next[0]);
    const auto pivot = [&](int j) { return select(exchanges, next[j], row[j]); };
    const auto other = [&](int j) { return select(exchanges, row[j], next[j]); };
    const Expr multiple = other(0) / pivot(0);
    sheet.set({{f.diagonal.at(i), pivot(0)},
               {f.beside.at(i), pivot(1)},
               {f.beyond.at(i), pivot(2)},
               {f.multiples.at(i), multiple},
               {f.exchanges.at(i), cast(problem.dtype, exchanges)},
               {first, fma(-multiple, pivot(1), other(1))},
               {second, fma(-multiple, pivot(2), other(2))}});
  });
  sheet.set({{f.diagonal.at(n - 1), load(first)},
             {f.beside.at(n - 1), above(n - 1)},
             {f.beyond.at(n - 1), zero}});
  return f;
}

void substitute(Worksheet& sheet, const Factors& f, const Matrix& x, int64_t n) {
  // The rows that the next step waits for stay in registers.
  const Matrix near = sheet.vector(x.origin.dtype, x.columns);
  const Matrix far = sheet.vector(x.origin.dtype, x.columns);
  const Span columns = sheet.columns_of(x);
  sheet.each(columns, [&](Index j) -> Stores { return {{near.at(j), x(0, j)}}; });
  sheet.steps({0, n - 1}, [&](Index i) {
    sheet.each(columns, [&](Index j) -> Stores {
      const Expr exchanges = f.exchanges[i] > 0.0;
      const Expr pivot = select(exchanges, x(i + 1, j), near[j]);
      const Expr other = select(exchanges, near[j], x(i + 1, j));
      return {{x.at(i, j), pivot}, {near.at(j), fma(-f.multiples[i], pivot, other)}};
    });
  });
  sheet.each(columns, [&](Index j) -> Stores {
    const Expr zero = like(near[j], 0);
    return {{x.at(n - 1, j), near[j]}, {near.at(j), zero}, {far.at(j), zero}};
  });
  sheet.steps({0, n}, [&](Index step) {
    const Index i = n - 1 - step;
    sheet.each(columns, [&](Index j) -> Stores {
      const Expr rest = fma(-f.beside[i], near[j], fma(-f.beyond[i], far[j], x(i, j)));
      const Expr solved = rest * (1 / f.diagonal[i]);
      return {{x.at(i, j), solved}, {near.at(j), solved}, {far.at(j), near[j]}};
    });
  });
}

}  // namespace

void tridiagonal_solve(Worksheet& sheet, const Problem& problem) {
  const Operand& b = problem.operands[3];
  const int64_t n = b.rows;
  const Factors f = factor(sheet, problem, n);
  const auto unless_given = [&](int operand, Index i, Expr is_new, Expr element) {
    return select(is_new, element, problem.operands[operand].at(0, i));
  };
  problem.give(sheet, 0, [&](Index, Index i) {
    return unless_given(0, i, (0 < i) & (i < n - 1), f.beyond[max(i - 1, 0)]);
  });
  problem.give(sheet, 1, f.diagonal);
  problem.give(sheet, 2,
               [&](Index, Index i) { return unless_given(2, i, i < n - 1, f.beside[i]); });

  // The status is the number of the first zero on the diagonal, counting from 1.
  const Expr from_end = sheet.largest({0, n}, [&](Index i) {
    return select(equal(f.diagonal[i], 0.0), cast(int32, (n - i).expr()), constant(int32, 0));
  });
  problem.give(sheet, 4, [&](Index, Index) {
    return select(from_end > 0.0, static_cast<double>(n + 1) - from_end, from_end);
  });
  if (!problem.results[3].is_wanted) return;
  solve_by_panels(sheet, {problem.dtype, n, b.columns, b.at, problem.results[3].at}, 4,
                  [&](const Matrix& x) { substitute(sheet, f, x, n); });
}

}  // namespace gx::kernel::linalg
