#pragma once

#include <complex>
#include <cstdint>

#include "ir/literal.h"
#include "ir/ops/elementwise.h"

namespace gx::ir {

/// One element of any type, held exactly in the widest type of its kind. The reference meanings
/// compute on these, so that each is written once and not once per type.
class Scalar {
 public:
  using Complex = std::complex<double>;

  /// `bits` wrapped to a bool or integer type.
  static Scalar wrap(DType dtype, std::uint64_t bits);
  /// `value` rounded to a float or complex type.
  static Scalar round(DType dtype, Complex value);
  /// The result of float arithmetic: small floats round through float32.
  static Scalar computed(DType dtype, double value);
  static Scalar boolean(bool value) { return wrap(bool_, value ? 1 : 0); }

  DType dtype() const { return dtype_; }
  /// A bool or an integer, extended to 64 bits by its own signedness.
  std::uint64_t bits() const { return bits_; }
  /// An integer as an index. Unsigned values that int64 cannot hold stay large.
  int64_t index() const;
  /// A float, or the real part of a complex number.
  double real() const { return number_.real(); }
  Complex complex() const { return number_; }

  /// As Convert.
  Scalar to(DType dtype) const;

 private:
  Scalar(DType dtype, std::uint64_t bits, Complex number)
      : dtype_(dtype), bits_(bits), number_(number) {}

  DType dtype_;
  std::uint64_t bits_;
  Complex number_;
};

/// The element at this position in row-major order.
Scalar load(const Literal& literal, int64_t at = 0);
/// Writes the value, converted to the literal's element type.
void store(const Literal& literal, int64_t at, const Scalar& value);

/// The type in which the reference holds a sum or product of this type.
DType widest_type(DType dtype);

// The meanings of the elementwise ops, each defined beside the op's other rules.
Scalar compute(UnaryKind kind, const Scalar& x);
Scalar compute(BinaryKind kind, const Scalar& a, const Scalar& b);
bool holds(Comparison direction, const Scalar& a, const Scalar& b);

}  // namespace gx::ir
