#include "ir/axes.h"
#include "ir/build.h"
#include "ir/checks.h"
#include "ir/ops/movement.h"
#include "ir/reference.h"

namespace gx::ir {

Type Windows::infer(const Type& x) const {
  require_axis(name, axis, x);
  require(may_be_at_most(1, size) && stride > 0 && dilation > 0, name,
          "the size {}, stride {} and dilation {} of a window over {} must be positive", size,
          stride, dilation, x);
  Type result{x.dtype, inserted(x.shape, axis + 1, size)};
  result.shape[axis] = count(x.shape[axis]);
  return result;
}

Literal Windows::evaluate(const Type& result, const Literal& x) const {
  return rearrange(result, x, [&](Index index) {
    index[axis] = index[axis] * stride + index[axis + 1] * dilation;
    return erased(std::move(index), axis + 1);
  });
}

}  // namespace gx::ir
