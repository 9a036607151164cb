#pragma once

#include <gradix/array.h>

#include "base/dtype.h"

// JAX's type promotion, with float32 and int32 as the types that weak values default to.
namespace gx::api {

/// An element type, and whether it yields to the other operand's.
struct Promoted {
  DType dtype = bool_;
  bool weak = false;
};

inline Promoted promoted(const Array& x) { return {x.dtype(), x.is_weak()}; }
/// The least upper bound in the promotion lattice.
Promoted join(Promoted a, Promoted b);
inline Promoted promoted(const Array& a, const Array& b) { return join(promoted(a), promoted(b)); }
Promoted promoted(const std::vector<Array>& arrays);
/// The float that holds the result of, say, a square root.
Promoted inexact(Promoted type);

/// Refuses a value outside the range of an integer type.
void check_fits(int64_t value, DType dtype);
/// A C++ number is rounded once, straight to the type. An integer that does not fit is an error.
Array convert(const Operand& x, Promoted type);
inline Array convert(const Operand& x, DType dtype) { return convert(x, Promoted{dtype}); }
/// Values to store in `target`, in its type. Floats into integers, and the like, are an error.
Array convert_update(const Operand& values, const Array& target);
inline Array to_inexact(const Operand& x) { return convert(x, inexact(promoted(x))); }
/// As an inexact type of at least float32's precision, in which to compute several steps.
Array widen(const Operand& x);
/// Rounds what was computed from `widen(x)` to the type of `to_inexact(x)`.
inline Array narrow(const Array& result, const Array& x) {
  return convert(result, inexact(promoted(x)));
}

}  // namespace gx::api
