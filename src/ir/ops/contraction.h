#pragma once

#include "ir/literal.h"
#include "ir/ops/movement.h"
#include "ir/value.h"

// Both operands have one element type. The result's may be a wider one of the same kind; the sum
// is held in it, or in float32 if it is a small float.
namespace gx::ir {

/// The result's axes are the batch axes, the left operand's free axes, then the right one's.
struct Dot {
  static constexpr std::string_view name = "dot_general";
  Axes lhs_batch;
  Axes rhs_batch;
  Axes lhs_contracting;
  Axes rhs_contracting;
  DType dtype = float32;
  bool operator==(const Dot&) const = default;
};

/// How the kernel moves along one spatial axis. Interior padding dilates the input.
struct ConvolutionAxis {
  Padding padding;
  int64_t stride = 1;
  int64_t kernel_dilation = 1;
  bool operator==(const ConvolutionAxis&) const = default;
};

/// A grouped cross-correlation in one layout; other layouts are transposes and reshapes of it.
///   input   [batch, spatial..., group, in]
///   kernel  [spatial..., in, group, out]
///   result  [batch, spatial..., group, out]
struct Convolution {
  static constexpr std::string_view name = "convolution";
  std::vector<ConvolutionAxis> axes;
  DType dtype = float32;
  bool operator==(const Convolution&) const = default;
};

}  // namespace gx::ir
