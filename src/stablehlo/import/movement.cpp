// Ops that make or move elements. Those that take a shape as an operand need a constant there.

#include "ir/axes.h"
#include "ir/build.h"
#include "ir/checks.h"
#include "stablehlo/import/shared.h"

namespace gx::stablehlo {
namespace {

using namespace ir;
using Integers = std::vector<int64_t>;

/// The declared shape of the result or, if that is open, the one that an operand holds.
Extents result_shape(const SourceOp& op, int operand) {
  const bool is_declared = op.result_types.empty() || op.result_types[0].is_static();
  return is_declared ? op.result_type().shape : op.constant_shape(operand);
}

void require_one_per_axis(const SourceOp& op, std::initializer_list<const Integers*> lists) {
  for (const Integers* list : lists) {
    require(std::ssize(*list) == op.operands[0].rank(), op.name,
            "{} needs one number per axis, not {}", op.operands[0].type(), listed(*list));
  }
}

Value constant_op(const SourceOp& op) {
  const Elements& value = op.attributes.at("value").elements();
  return spread(constant(value.stored), value.type.shape);
}

Value iota(const SourceOp& op) {
  return emit(Iota{{op.result_dtype(), result_shape(op, 0)}, op.axis("iota_dimension")});
}

Value broadcast_in_dim(const SourceOp& op) {
  return broadcast(op.operands[0], result_shape(op, 1), op.axes("broadcast_dimensions"));
}

Value broadcast_leading(const SourceOp& op) {
  const Value x = op.operands[0];
  const Integers sizes = op.attributes.integers_or_empty("broadcast_sizes");
  const int added = static_cast<int>(sizes.size());
  return broadcast(x, joined(Extents(sizes.begin(), sizes.end()), x.shape()),
                   axis_range(added, added + x.rank()));
}

Value reshape_op(const SourceOp& op) { return reshape(op.operands[0], result_shape(op, 1)); }

Value transpose_op(const SourceOp& op) { return transpose(op.operands[0], op.axes("permutation")); }

Value reverse(const SourceOp& op) { return emit(Reverse{op.axes("dimensions")}, op.operands[0]); }

Value concatenate_op(const SourceOp& op) {
  return emit_all(Concatenate{op.axis("dimension")}, op.operands)[0];
}

Value slice_by(const SourceOp& op, const Integers& starts, const Integers& limits,
               const Integers& strides) {
  require_one_per_axis(op, {&starts, &limits, &strides});
  Slice slice;
  for (size_t i = 0; i < starts.size(); ++i) {
    slice.ranges.push_back({starts[i], limits[i], strides[i]});
  }
  return emit(std::move(slice), op.operands[0]);
}

Value slice(const SourceOp& op) {
  return slice_by(op, op.attributes.integers_or_empty("start_indices"),
                  op.attributes.integers_or_empty("limit_indices"),
                  op.integers("strides", op.operands[0].rank(), 1));
}

/// With a static result, only the strides need be constant.
Value real_dynamic_slice(const SourceOp& op) {
  const Integers strides = op.constant_operand(3);
  if (op.result_types.empty() || !op.result_types[0].is_static()) {
    return slice_by(op, op.constant_operand(1), op.constant_operand(2), strides);
  }
  const Extents counts = op.result_type().shape;
  require_one_per_axis(op, {&strides});
  require(counts.size() == strides.size(), op.name, "cannot change the rank");
  Values operands = {op.operands[0]};
  DynamicSlice block;
  Slice thin;
  for (int axis = 0; axis < std::ssize(strides); ++axis) {
    require(strides[axis] > 0, op.name, "the strides {} must be positive", listed(strides));
    operands.push_back(reshape(slice_axis(op.operands[1], 0, {axis, axis + 1}), {}));
    block.sizes.push_back(Padding{.interior = strides[axis] - 1}.apply(counts[axis]));
    thin.ranges.push_back({0, block.sizes.back(), strides[axis]});
  }
  return emit(std::move(thin), emit_all(std::move(block), operands)[0]);
}

Value pad_by(const SourceOp& op, const Integers& low, const Integers& high,
             const Integers& interior) {
  require_one_per_axis(op, {&low, &high, &interior});
  Pad pad;
  for (size_t i = 0; i < low.size(); ++i) pad.axes.push_back({low[i], high[i], interior[i]});
  return emit(std::move(pad), op.operands[0], op.operands[1]);
}

Value pad(const SourceOp& op) {
  const int rank = op.operands[0].rank();
  return pad_by(op, op.integers("edge_padding_low", rank, 0),
                op.integers("edge_padding_high", rank, 0),
                op.integers("interior_padding", rank, 0));
}

Value dynamic_pad(const SourceOp& op) {
  return pad_by(op, op.constant_operand(2), op.constant_operand(3), op.constant_operand(4));
}

Extent extent_along_dimension(const SourceOp& op) {
  const int axis = op.axis("dimension");
  require_axis(op.name, axis, op.operands[0].type());
  return op.operands[0].shape()[axis];
}

Value get_dimension_size(const SourceOp& op) {
  return constant(Literal::integer(int32, extent_along_dimension(op).value()));
}

Value set_dimension_size(const SourceOp& op) {
  const Extents size = op.constant_shape(1);
  require(size.size() == 1, op.name, "the size must be a scalar");
  return slice_axis(op.operands[0], op.axis("dimension"), {0, size[0]});
}

}  // namespace

Translations movement_translations() {
  return {
      {"stablehlo.constant", 0, single(constant_op)},
      {"stablehlo.iota", 0, single(iota)},
      {"stablehlo.dynamic_iota", 1, single(iota)},
      {"stablehlo.broadcast", 1, single(broadcast_leading)},
      {"stablehlo.broadcast_in_dim", 1, single(broadcast_in_dim)},
      {"stablehlo.dynamic_broadcast_in_dim", 2, single(broadcast_in_dim)},
      {"stablehlo.reshape", 1, single(reshape_op)},
      {"stablehlo.dynamic_reshape", 2, single(reshape_op)},
      {"stablehlo.transpose", 1, single(transpose_op)},
      {"stablehlo.reverse", 1, single(reverse)},
      {"stablehlo.concatenate", variadic, single(concatenate_op)},
      {"stablehlo.slice", 1, single(slice)},
      {"stablehlo.real_dynamic_slice", 4, single(real_dynamic_slice)},
      {"stablehlo.pad", 2, single(pad)},
      {"stablehlo.dynamic_pad", 5, single(dynamic_pad)},
      {"stablehlo.get_dimension_size", 1, single(get_dimension_size)},
      {"stablehlo.set_dimension_size", 2, single(set_dimension_size)},
  };
}

}  // namespace gx::stablehlo
