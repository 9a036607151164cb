#include "ir/axes.h"
#include "ir/build.h"
#include "ir/checks.h"
#include "ir/ops/reduction.h"

namespace gx::ir {

Types Sort::infer(std::span<const Type> operands) const {
  require_same_shapes(name, operands);
  require_axis(name, axis, operands[0]);
  Types pairs;
  for (const Type& x : operands) pairs.insert(pairs.end(), 2, Type{x.dtype});
  require_signature(name, "comparator", comparator, pairs, Types{{bool_}});
  require_scalar_ops(name, "comparator", *comparator);
  return map_each(operands, [&](const Type& x) { return operands[0].with(x.dtype); });
}

}  // namespace gx::ir
