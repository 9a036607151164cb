#include "runtime/linalg/small.h"

#include <complex>

namespace gx::runtime::linalg {
namespace {

template <class T>
struct View {
  View(const Matrix& a, bool transposed)
      : data(a.as<T>()), down(transposed ? a.rows : 1), across(transposed ? 1 : a.rows) {}
  T& operator()(int i, int j) const { return data[i * down + j * across]; }

  T* data;
  int down, across;
};

template <class T>
T conjugate(T x) {
  if constexpr (std::is_floating_point_v<T>) {
    return x;
  } else {
    return std::conj(x);
  }
}

/// The upper factor is the transpose of the lower factor of the transpose.
template <class T>
int cholesky(View<T> a, int n) {
  for (int j = 0; j < n; ++j) {
    for (int k = 0; k < j; ++k) {
      const T factor = conjugate(a(j, k));
      for (int i = j; i < n; ++i) a(i, j) -= a(i, k) * factor;
    }
    if (std::real(a(j, j)) <= 0) return j + 1;
    const auto root = std::sqrt(std::real(a(j, j)));
    a(j, j) = root;
    for (int i = j + 1; i < n; ++i) a(i, j) /= root;
  }
  return 0;
}

template <class T>
int lu(View<T> a, int rows, int columns, int* pivots) {
  const auto size = [](T x) { return std::abs(std::real(x)) + std::abs(std::imag(x)); };
  int first_zero = 0;
  for (int k = 0; k < std::min(rows, columns); ++k) {
    int pivot = k;
    for (int i = k + 1; i < rows; ++i) pivot = size(a(i, k)) > size(a(pivot, k)) ? i : pivot;
    pivots[k] = pivot + 1;
    for (int j = 0; j < columns; ++j) std::swap(a(k, j), a(pivot, j));
    if (a(k, k) == T{0}) {
      if (first_zero == 0) first_zero = k + 1;
      continue;
    }
    for (int i = k + 1; i < rows; ++i) {
      const T factor = a(i, k) /= a(k, k);
      for (int j = k + 1; j < columns; ++j) a(i, j) -= factor * a(k, j);
    }
  }
  return first_zero;
}

/// A system on the right is the transpose of one on the left.
template <class T>
void substitute(const TriangularSystem& system, const Matrix& triangle, const Matrix& sides) {
  const bool on_right = system.side == 'R';
  const bool transposed = (system.transposition != 'N') != on_right;
  const bool forward = (system.part == 'L') != transposed;
  const View<T> a(triangle, transposed), b(sides, on_right);
  const int n = triangle.rows, count = on_right ? sides.rows : sides.columns;
  const auto at = [&](int i, int j) {
    return system.transposition == 'C' ? conjugate(a(i, j)) : a(i, j);
  };
  for (int step = 0; step < n; ++step) {
    const int k = forward ? step : n - 1 - step;
    for (int j = 0; j < count && system.diagonal == 'N'; ++j) b(k, j) /= at(k, k);
    for (int i = forward ? k + 1 : 0; i < (forward ? n : k); ++i) {
      const T factor = at(i, k);
      for (int j = 0; j < count; ++j) b(i, j) -= factor * b(k, j);
    }
  }
}

}  // namespace

int small_cholesky(const Matrix& a, char part) {
  return a.visit([&]<class T>(T*) { return cholesky<T>({a, part == 'U'}, a.rows); });
}

int small_lu(const Matrix& a, int* pivots) {
  return a.visit([&]<class T>(T*) { return lu<T>({a, false}, a.rows, a.columns, pivots); });
}

void small_triangular_solve(const TriangularSystem& system, const Matrix& a, const Matrix& b) {
  a.visit([&]<class T>(T*) { substitute<T>(system, a, b); });
}

}  // namespace gx::runtime::linalg
