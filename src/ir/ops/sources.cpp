#include "ir/ops/sources.h"
#include "ir/checks.h"
#include "ir/reference.h"

namespace gx::ir {

Type Parameter::infer() const { return type; }

Literal Parameter::evaluate(const Type& result) const {
  fail(name, "{} has no value outside its graph", result);
}

Type Constant::infer() const { return literal.type(); }

Literal Constant::evaluate(const Type& /*result*/) const { return literal; }

Type Iota::infer() const {
  require_axis(name, axis, type);
  require(type.dtype != bool_, name, "cannot count in {}", type);
  return type;
}

Literal Iota::evaluate(const Type& result) const {
  const int64_t stride = product(std::span(result.shape).subspan(axis + 1)).value();
  const int64_t extent = result.shape[axis].value();
  return generate(result, [&](int64_t at) { return Scalar::wrap(int64, at / stride % extent); });
}

}  // namespace gx::ir
