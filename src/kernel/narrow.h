#pragma once

#include "kernel/expr.h"

// To a target, an element of a narrow type is a byte that it loads, selects and stores. What the
// byte means is spelled out here, in ordinary arithmetic.
namespace gx::kernel {

/// x, of any type, in its arithmetic type. It is exact.
Expr widen(Expr x);
/// The reverse: x is of the arithmetic type of `dtype`. Floats round and integers wrap.
Expr narrow(DType dtype, Expr x);
/// The bits of a narrow x in an int8 or a uint8, extended as that type's sign asks.
Expr extend(DType byte, Expr x);

}  // namespace gx::kernel
