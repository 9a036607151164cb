// Elementwise ops that are formulas of other ops. Most are of the client dialect, CHLO.

#include <numbers>

#include "ir/math/formula.h"
#include "ir/math/math.h"
#include "stablehlo/import/shared.h"

namespace gx::stablehlo {
namespace {

using ir::Value;
using ir::Values;
namespace math = ir::math;

Translation unary(std::string_view name, Value (*function)(Value)) {
  return {fmt::format("chlo.{}", name), 1,
          [function](const SourceOp& op) { return Values{function(op.operands[0])}; }};
}

Translation binary(std::string_view name, Value (*function)(Value, Value)) {
  return {fmt::format("chlo.{}", name), 2, [function](const SourceOp& op) {
            return Values{function(op.operands[0], op.operands[1])};
          }};
}

/// The translation of another name.
Translate as(std::string name) {
  return [name = std::move(name)](const SourceOp& op) {
    return find_translation(name)->translate(op);
  };
}

Value conjugate(Value x) {
  return is_complex(x.dtype()) ? math::complex(math::real(x), -math::imag(x)) : x;
}

/// In float32 a narrow float without infinities can be compared with one.
Value widened(Value x) { return convert(x, arithmetic_type(x.dtype())); }

Value power_of_two(const SourceOp& op) {
  return math::power(full_like(op.operands[0], 2), op.operands[0]);
}

Value binary_logarithm(const SourceOp& op) {
  const Value x = op.operands[0];
  return convert(math::log(widened(x)) / std::numbers::ln2, x.dtype());
}

Value constant_like(const SourceOp& op) {
  return spread(constant(op.attributes.at("value").scalar()), op.operands[0].shape());
}

Value reduce_precision(const SourceOp& op) {
  const auto bits = [&](std::string_view name) {
    return static_cast<int>(std::clamp<int64_t>(op.attributes.at(name).integer(), -1, 64));
  };
  return math::reduce_precision(op.operands[0], bits("exponent_bits"), bits("mantissa_bits"));
}

/// An operand of lower rank takes the axes that the op lists, or else the last ones.
Value broadcast_operand(const SourceOp& op, Value x) {
  const Extents shape = op.result_type().shape;
  const int rank = static_cast<int>(shape.size());
  require(x.rank() <= rank, op.name, "{} does not broadcast to {}", x.type(), op.result_type());
  const Axes listed = op.axes("broadcast_dimensions");
  const bool is_placed = x.rank() < rank && !listed.empty();
  return broadcast(x, shape, is_placed ? listed : axis_range(rank - x.rank(), rank));
}

/// The op `plain`, after its operands are broadcast together.
Translation broadcasting(std::string_view dialect, std::string_view plain, int operands = 2) {
  return {fmt::format("chlo.broadcast_{}", plain), operands,
          [translate = as(fmt::format("{}.{}", dialect, plain))](SourceOp op) {
            for (Value& x : op.operands) x = broadcast_operand(op, x);
            return translate(op);
          }};
}

}  // namespace

Translations formula_translations() {
  Translations table = {
      unary("sinh", math::sinh),
      unary("cosh", math::cosh),
      unary("asin", math::asin),
      unary("acos", math::acos),
      unary("atan", math::atan),
      unary("asinh", math::asinh),
      unary("acosh", math::acosh),
      unary("atanh", math::atanh),
      unary("tan", math::tan),
      unary("square", math::square),
      unary("lgamma", math::lgamma),
      unary("digamma", math::digamma),
      unary("bessel_i1e", math::bessel_i1e),
      unary("conj", conjugate),
      unary("is_inf", [](Value x) { return math::is_infinite(widened(x)); }),
      unary("is_pos_inf", [](Value x) { return math::equal(widened(x), math::infinity); }),
      unary("is_neg_inf", [](Value x) { return math::equal(widened(x), -math::infinity); }),
      binary("polygamma", math::polygamma),
      binary("zeta", math::zeta),
      binary("next_after", math::next_after),
      binary("mulhi", math::multiply_high),
      {"chlo.constant", 0, as("stablehlo.constant")},
      {"chlo.constant_like", 1, single(constant_like)},
      {"stablehlo.exp2", 1, single(power_of_two)},
      {"stablehlo.log2", 1, single(binary_logarithm)},
      {"stablehlo.reduce_precision", 1, single(reduce_precision)},
      broadcasting("stablehlo", "select", 3),
  };
  for (const char* name : {"add", "subtract", "multiply", "divide", "remainder", "power", "maximum",
                           "minimum", "atan2", "and", "or", "xor", "shift_left",
                           "shift_right_logical", "shift_right_arithmetic", "complex", "compare"}) {
    table.push_back(broadcasting("stablehlo", name));
  }
  for (const char* name : {"lgamma", "digamma"}) {  // jaxlib has kernels for these.
    table.push_back({fmt::format("cpu_{}_ffi", name), 1, as(fmt::format("chlo.{}", name))});
  }
  for (const char* name : {"next_after", "polygamma", "zeta"}) {
    table.push_back(broadcasting("chlo", name));
  }
  return table;
}

}  // namespace gx::stablehlo
