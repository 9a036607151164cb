#include "ir/ops/elementwise.h"
#include "ir/axes.h"
#include "ir/build.h"
#include "ir/checks.h"

namespace gx::ir {

Type Compare::infer(const Type& a, const Type& b) const {
  require_same_dtype(name, a, b);
  require_same_shape(name, a, b);
  return a.with(bool_);
}

Type Select::infer(const Type& condition, const Type& a, const Type& b) const {
  require(condition.dtype == bool_, name, "the condition must be bool, not {}", condition);
  require_same_dtype(name, a, b);
  require_same_shape(name, a, b);
  require_same_shape(name, condition, a);
  return a;
}

Type Convert::infer(const Type& x) const { return x.with(dtype); }

Type Bitcast::infer(const Type& x) const {
  require((x.dtype == bool_) == (dtype == bool_) && is_complex(x.dtype) == is_complex(dtype), name,
          "cannot reread {} as {}", x, dtype);
  const int from = itemsize(x.dtype);
  const int to = itemsize(dtype);
  Type result = x.with(dtype);
  if (to < from) result.shape.emplace_back(from / to);
  if (to > from) {
    require(x.rank() > 0 && may_equal(x.shape.back(), to / from), name,
            "{} needs a last axis of {} to be read as {}", x, to / from, dtype);
    result.shape.pop_back();
  }
  return result;
}

Types Threefry::infer(std::span<const Type> operands) const {
  const auto is_word = [](const Type& type) { return type.dtype == uint32; };
  require(operands.size() == 4 && std::ranges::all_of(operands, is_word), name,
          "takes four uint32 arrays, not {}", listed(operands));
  require_same_shapes(name, operands);
  return {operands[0], operands[0]};
}

}  // namespace gx::ir
