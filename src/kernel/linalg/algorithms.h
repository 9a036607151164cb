#pragma once

#include "kernel/linalg/worksheet.h"
#include "runtime/external.h"

// Real factorizations, each with the operands, results and meaning of the runtime's target of the
// name given; see runtime/linalg/routines.h.
namespace gx::kernel::linalg {

struct Operand {
  int64_t rows, columns;
  Elements at;
};

struct Result {
  int64_t rows, columns;
  std::function<Access(Index row, Index column)> at;
  /// If not, nothing reads it and it has no memory.
  bool is_wanted = true;
};

/// One member of a batch. A vector is one row.
struct Problem {
  const runtime::ExternalCall& call;
  DType dtype;
  std::vector<Operand> operands;
  std::vector<Result> results;

  bool says(std::string_view attribute, char letter) const {
    return call.integer(attribute) == letter;
  }
  /// Writes a whole result, if it is wanted.
  void give(Worksheet& sheet, int number, const Elements& elements) const {
    const Result& result = results[number];
    if (!result.is_wanted) return;
    sheet.fill({0, result.rows}, {0, result.columns},
               [&](Index i, Index j) { return Store{result.at(i, j), elements(i, j)}; });
  }
};

void cholesky(Worksheet& sheet, const Problem& problem);             // potrf
void triangular_solve(Worksheet& sheet, const Problem& problem);     // trsm
void tridiagonal_solve(Worksheet& sheet, const Problem& problem);    // gtsv
void lu(Worksheet& sheet, const Problem& problem);                   // lu
void qr(Worksheet& sheet, const Problem& problem);                   // geqrf
void householder_product(Worksheet& sheet, const Problem& problem);  // orgqr
void symmetric_eigen(Worksheet& sheet, const Problem& problem);      // syevd
void singular_values(Worksheet& sheet, const Problem& problem);      // gesdd, gesvd

}  // namespace gx::kernel::linalg
