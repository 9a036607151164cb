#include "ir/ops/sources.h"
#include "ir/axes.h"
#include "ir/build.h"
#include "ir/checks.h"

namespace gx::ir {

Type Parameter::infer() const { return type; }

Type Constant::infer() const { return literal.type(); }

Type Iota::infer() const {
  require_axis(name, axis, type);
  require(type.dtype != bool_, name, "cannot count in {}", type);
  return type;
}

}  // namespace gx::ir
