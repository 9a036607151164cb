#include "ir/axes.h"
#include "ir/build.h"
#include "ir/checks.h"
#include "ir/ops/reduction.h"
#include "ir/reference.h"

namespace gx::ir {

Types Cumulative::infer(std::span<const Type> operands) const {
  require_same_shapes(name, operands);
  require_axis(name, axis, operands[0]);
  require_combiner(name, combiner, operands);
  return map_each(operands, [&](const Type& x) { return operands[0].with(x.dtype); });
}

Literals Cumulative::evaluate(const Types& results, std::span<const Literal> operands) const {
  const Literals totals = allocate(results);
  const int64_t length = results[0].shape[axis].value();
  for_each_index(erased(results[0].shape, axis), [&](const Index& line) {
    std::optional<Accumulator> total;
    for (int64_t step = 0; step < length; ++step) {
      const Index index = inserted(line, axis, reverse ? length - 1 - step : step);
      if (total) {
        total->combine(tuple_at(operands, index));
      } else {
        total.emplace(*combiner, tuple_at(operands, index));
      }
      store_tuple(totals, index, total->value());
    }
  });
  return totals;
}

}  // namespace gx::ir
