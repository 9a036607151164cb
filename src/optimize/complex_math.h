#pragma once

#include "ir/graph.h"

// Functions of complex arrays, emitted as real ops. They avoid overflow and cancellation in
// intermediate values, and the sign of a zero imaginary part picks the side of a branch cut.
namespace gx::optimize {

struct Complex {
  ir::Value re;
  ir::Value im;
};

ir::Value magnitude(Complex z);
ir::Value compare(ir::Comparison direction, Complex a, Complex b);
/// The kinds whose result is complex.
Complex unary(ir::UnaryKind kind, Complex z);
Complex binary(ir::BinaryKind kind, Complex a, Complex b);

}  // namespace gx::optimize
