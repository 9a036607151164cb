#include "ir/axes.h"
#include "ir/build.h"
#include "ir/checks.h"
#include "ir/ops/indexing.h"
#include "ir/reference.h"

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

/// The index into `x` of an element of the slice.
Index in_array(const Type& x, const Extents& sizes, std::span<const Literal> starts, Index index) {
  for (size_t axis = 0; axis < index.size(); ++axis) {
    const int64_t last_start = (x.shape[axis] - sizes[axis]).value();
    index[axis] += std::clamp<int64_t>(load(starts[axis]).index(), 0, last_start);
  }
  return index;
}

}  // namespace

Type DynamicSlice::infer(std::span<const Type> operands) const {
  require(!operands.empty(), name, "needs an array");
  require_slice(name, operands[0], sizes, operands.subspan(1));
  return {operands[0].dtype, sizes};
}

Literal DynamicSlice::evaluate(const Type& result, std::span<const Literal> operands) const {
  return rearrange(result, operands[0], [&](const Index& index) {
    return in_array(operands[0].type(), sizes, operands.subspan(1), index);
  });
}

Type DynamicUpdateSlice::infer(std::span<const Type> operands) const {
  require(operands.size() >= 2, name, "needs an array and an update, not {}", listed(operands));
  require_same_dtype(name, operands[0], operands[1]);
  require_slice(name, operands[0], operands[1].shape, operands.subspan(2));
  return operands[0];
}

Literal DynamicUpdateSlice::evaluate(const Type& result, std::span<const Literal> operands) const {
  const Literal updated = clone(operands[0]);
  const Extents& sizes = operands[1].type().shape;
  for_each_index(sizes, [&](const Index& index) {
    copy_element(operands[1], index, updated, in_array(result, sizes, operands.subspan(2), index));
  });
  return updated;
}

}  // namespace gx::ir
