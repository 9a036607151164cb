#include "ir/axes.h"
#include "ir/build.h"
#include "ir/checks.h"
#include "ir/ops/movement.h"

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

}  // namespace gx::ir
