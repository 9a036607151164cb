#include "ir/axes.h"
#include "ir/build.h"
#include "ir/checks.h"
#include "ir/ops/reduction.h"

namespace gx::ir {

Types Reduce::infer(std::span<const Type> operands) const {
  require(operands.size() % 2 == 0, name, "takes arrays and as many identities, not {}",
          listed(operands));
  const auto arrays = operands.first(operands.size() / 2);
  require_same_shapes(name, arrays);
  for (size_t i = 0; i < arrays.size(); ++i) {
    const Type& identity = operands[arrays.size() + i];
    require(identity == Type{arrays[i].dtype}, name,
            "the identity for {} must be a {} scalar, not {}", arrays[i], arrays[i].dtype,
            identity);
  }
  require_axes(name, "axes", axes, arrays[0]);
  require(std::ranges::is_sorted(axes), name, "the axes {} of {} must increase", listed(axes),
          arrays[0]);
  require_combiner(name, combiner, arrays);
  const Extents kept = pick(arrays[0].shape, other_axes(arrays[0].rank(), axes));
  return map_each(arrays, [&](const Type& array) { return Type{array.dtype, kept}; });
}

}  // namespace gx::ir
