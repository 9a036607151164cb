#include "optimize/decompose.h"

#include "ir/axes.h"
#include "ir/build.h"
#include "optimize/rewrite.h"

namespace gx::optimize {
namespace {

using namespace ir;

Value rotate_left(Value word, int bits) {
  return binary(BinaryKind::or_, binary(BinaryKind::shift_left, word, full_like(word, bits)),
                binary(BinaryKind::shift_right_logical, word, full_like(word, 32 - bits)));
}

/// Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (2011).
Values threefry(const Values& operands) {
  constexpr int rotations[2][4] = {{13, 15, 26, 6}, {17, 29, 16, 24}};
  constexpr double key_parity = 0x1BD11BDA;
  const Value both_keys = binary(BinaryKind::xor_, operands[0], operands[1]);
  const Value keys[] = {operands[0], operands[1],
                        binary(BinaryKind::xor_, both_keys, full_like(both_keys, key_parity))};

  Value a = operands[2] + keys[0];
  Value b = operands[3] + keys[1];
  for (int group = 1; group <= 5; ++group) {
    for (const int bits : rotations[(group - 1) % 2]) {
      a = a + b;
      b = binary(BinaryKind::xor_, rotate_left(b, bits), a);
    }
    a = a + keys[group % 3];
    const Value counted_key = keys[(group + 1) % 3] + full_like(b, group);
    b = b + counted_key;
  }
  return {a, b};
}

Value without_axis(Value x, int axis) { return reshape(x, erased(x.shape(), axis)); }

Value convolution(const Convolution& op, Value input, Value kernel) {
  const int spatial = static_cast<int>(op.axes.size());
  Pad pad{std::vector<Padding>(input.rank())};
  for (int i = 0; i < spatial; ++i) pad.axes[1 + i] = op.axes[i].padding;
  Value patches = emit(pad, input, scalar(input.dtype(), 0));

  // The patches become [batch, position, offset, position, offset, ..., group, in].
  Dot dot{.rhs_contracting = axis_range(0, spatial + 1), .dtype = op.dtype};
  for (int i = 0; i < spatial; ++i) {
    const ConvolutionAxis& axis = op.axes[i];
    patches =
        emit(Windows{1 + 2 * i, kernel.shape()[i], axis.stride, axis.kernel_dilation}, patches);
    dot.lhs_contracting.push_back(2 + 2 * i);
  }
  const int input_group = 1 + 2 * spatial;
  const int group = 1 + spatial;  // Of the kernel and of the result.

  if (kernel.shape()[group] == 1) {
    dot.lhs_contracting.push_back(input_group);
    patches = without_axis(patches, input_group);
    return insert_axis(emit(dot, patches, without_axis(kernel, group)), group, 1);
  }
  dot.lhs_batch = {input_group};
  dot.rhs_batch = {group};
  dot.lhs_contracting.push_back(input_group + 1);
  return move_axis(emit(dot, patches, kernel), 0, group);
}

}  // namespace

Region decompose(const Region& graph) {
  return replace_ops(
      graph, [](const Op& op) { return op.is<Threefry, Convolution>(); },
      [](const Op& op, const Values& operands) -> Values {
        if (op.is<Threefry>()) return threefry(operands);
        return {convolution(*op.as<Convolution>(), operands[0], operands[1])};
      });
}

}  // namespace gx::optimize
