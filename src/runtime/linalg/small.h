#pragma once

#include "runtime/linalg/problem.h"

// The commonest routines, with LAPACK's meaning, for small matrices. OpenBLAS's versions take a
// lock that all threads share, which costs a batch of them more than its arithmetic.
namespace gx::runtime::linalg {

inline bool is_small(const Matrix& a) { return a.rows <= 12 && a.columns <= 12; }

/// Each returns LAPACK's status.
int small_cholesky(const Matrix& a, char part);
int small_lu(const Matrix& a, int* pivots);

struct TriangularSystem {
  char side, part, transposition, diagonal;
};

void small_triangular_solve(const TriangularSystem& system, const Matrix& a, const Matrix& b);

}  // namespace gx::runtime::linalg
