#include "ir/axes.h"
#include "ir/build.h"
#include "ir/checks.h"
#include "ir/ops/indexing.h"

namespace gx::ir {
namespace {

void require_slice(std::string_view op, const Type& x, const Extents& sizes,
                   std::span<const Type> starts) {
  require(std::ranges::equal(sizes, x.shape, may_be_at_most), op,
          "a slice of shape {} does not fit {}", listed(sizes), x);
  const auto is_index = [](const Type& type) { return type.rank() == 0 && is_integer(type.dtype); };
  require(std::ssize(starts) == x.rank() && std::ranges::all_of(starts, is_index), op,
          "{} needs one integer scalar per axis as its start, not {}", x, listed(starts));
}

}  // namespace

Type DynamicSlice::infer(std::span<const Type> operands) const {
  require(!operands.empty(), name, "needs an array");
  require_slice(name, operands[0], sizes, operands.subspan(1));
  return {operands[0].dtype, sizes};
}

Type DynamicUpdateSlice::infer(std::span<const Type> operands) const {
  require(operands.size() >= 2, name, "needs an array and an update, not {}", listed(operands));
  require_same_dtype(name, operands[0], operands[1]);
  require_slice(name, operands[0], operands[1].shape, operands.subspan(2));
  return operands[0];
}

}  // namespace gx::ir
