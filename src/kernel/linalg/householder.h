#pragma once

#include "kernel/linalg/worksheet.h"

// Reflectors I - tau v v^T in LAPACK's form: v is 1 on the diagonal, and its rest is kept below.
namespace gx::kernel::linalg {

/// Makes the first columns of `a` triangular, from the diagonal element in row `rows.first` on.
/// Each tau goes to the place of its row.
void triangularize(Worksheet& sheet, const Matrix& a, Span rows, Index columns, const Matrix& taus);

/// Sets `q` to the first columns of the product of `count` reflectors.
void multiply_reflectors(Worksheet& sheet, const Matrix& q, int64_t rows, int64_t count,
                         const Elements& reflectors, const Elements& taus);

}  // namespace gx::kernel::linalg
