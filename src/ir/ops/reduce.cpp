#include "ir/axes.h"
#include "ir/build.h"
#include "ir/checks.h"
#include "ir/ops/reduction.h"
#include "ir/reference.h"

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

Literals Reduce::evaluate(const Types& results, std::span<const Literal> operands) const {
  const auto arrays = operands.first(results.size());
  const auto identities = operands.last(results.size());
  const Type& x = arrays[0].type();
  const Literals reduced = allocate(results);
  for_each_index(results[0].shape, [&](const Index& kept) {
    Accumulator total(*combiner, {identities.begin(), identities.end()});
    Index index(x.rank());
    place(index, other_axes(x.rank(), axes), kept);
    for_each_index(pick(x.shape, axes), [&](const Index& position) {
      place(index, axes, position);
      total.combine(tuple_at(arrays, index));
    });
    store_tuple(reduced, kept, total.value());
  });
  return reduced;
}

}  // namespace gx::ir
