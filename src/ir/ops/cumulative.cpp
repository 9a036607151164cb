#include "ir/axes.h"
#include "ir/build.h"
#include "ir/checks.h"
#include "ir/ops/reduction.h"

namespace gx::ir {

Types Cumulative::infer(std::span<const Type> operands) const {
  require_same_shapes(name, operands);
  require_axis(name, axis, operands[0]);
  require_combiner(name, combiner, operands);
  return map_each(operands, [&](const Type& x) { return operands[0].with(x.dtype); });
}

}  // namespace gx::ir
