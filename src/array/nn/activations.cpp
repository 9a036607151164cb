#include <gradix/gradix.h>

#include <cmath>
#include <numbers>

#include "array/nn/tangent_rule.h"
#include "array/numpy/primitives.h"

namespace gx::nn {

using namespace api;
using ir::BinaryKind;

namespace {

Array wide_real(const Operand& x) {
  check_real(x);
  return widen(x);
}

/// Reduces over the axes and broadcasts back.
Array across(BinaryKind kind, const Array& x, const Axes& axes) {
  return restore_axes(reduced(kind, x, axes), x.shape(), axes);
}

Array below_maximum(const Array& x, const Axes& axes) {
  const Array wide = wide_real(x);
  return wide - across(BinaryKind::maximum, wide, axes);
}

}  // namespace

Array relu(const Operand& x) {
  const Entry entry("relu", x);
  return where(x <= 0, 0, x);
}

Array leaky_relu(const Operand& x, double slope) {
  const Entry entry("leaky_relu", x);
  const Array v = wide_real(x);
  return narrow(where(v >= 0, v, slope * v), x);
}

Array elu(const Operand& x, double alpha) {
  const Entry entry("elu", x);
  const Array v = wide_real(x);
  const Array is_positive = v > 0;
  // An overflow in the branch that is not taken would make the gradient NaN.
  return narrow(where(is_positive, v, alpha * expm1(where(is_positive, 0, v))), x);
}

Array gelu(const Operand& x) {
  const Entry entry("gelu", x);
  const Array v = wide_real(x);
  return narrow(0.5 * v * erfc(v * (-1 / std::numbers::sqrt2)), x);
}

Array gelu_tanh(const Operand& x) {
  const Entry entry("gelu_tanh", x);
  const Array v = wide_real(x);
  const Array inner = std::sqrt(2 / std::numbers::pi) * (v + 0.044715 * power(v, 3));
  return narrow(v * (0.5 * (1 + tanh(inner))), x);
}

Array silu(const Operand& x) {
  const Entry entry("silu", x);
  const Array v = wide_real(x);
  return narrow(v * sigmoid(v), x);
}

Array sigmoid(const Operand& x) {
  const Entry entry("sigmoid", x);
  check_real(x);
  return bind_op(ir::Unary{ir::UnaryKind::logistic}, {to_inexact(x)});
}

Array log_sigmoid(const Operand& x) {
  const Entry entry("log_sigmoid", x);
  return -softplus(-to_inexact(x));
}

Array softplus(const Operand& x) {
  const Entry entry("softplus", x);
  return logaddexp(x, 0);
}

Array softmax(const Operand& x, const AxisList& axes) {
  const Entry entry("softmax", x);
  const Axes along = checked_axes(x, axes);
  return with_tangent_rule(
      to_inexact(x),
      [along](const Array& logits) {
        const Array weights = exp(below_maximum(logits, along));
        return narrow(weights / across(BinaryKind::add, weights, along), logits);
      },
      [along](const Array& /*logits*/, const Array& result, const Array& tangent) {
        const Array p = widen(result);
        const Array change = widen(tangent);
        return narrow(p * (change - across(BinaryKind::add, p * change, along)), result);
      });
}

Array log_softmax(const Operand& x, const AxisList& axes) {
  const Entry entry("log_softmax", x);
  const Axes along = checked_axes(x, axes);
  return with_tangent_rule(
      to_inexact(x),
      [along](const Array& logits) {
        const Array shifted = below_maximum(logits, along);
        const Array total = log(reduced(BinaryKind::add, exp(shifted), along));
        return narrow(shifted - restore_axes(total, logits.shape(), along), logits);
      },
      [along](const Array& /*logits*/, const Array& result, const Array& tangent) {
        const Array change = widen(tangent);
        return narrow(change - across(BinaryKind::add, exp(widen(result)) * change, along), result);
      });
}

}  // namespace gx::nn
