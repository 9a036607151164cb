#include "ir/axes.h"
#include "ir/build.h"
#include "ir/checks.h"
#include "ir/ops/contraction.h"

namespace gx::ir {
namespace {

Windows windows_of(const ConvolutionAxis& axis, Extent kernel_size) {
  return {.size = kernel_size, .stride = axis.stride, .dilation = axis.kernel_dilation};
}

}  // namespace

Type Convolution::infer(const Type& input, const Type& kernel) const {
  require_accumulator(name, input, kernel, dtype);
  const int n = static_cast<int>(axes.size());
  require(input.rank() == n + 3 && kernel.rank() == n + 3, name,
          "with {} spatial axes, the input {} and the kernel {} must have rank {}", n, input,
          kernel, n + 3);
  require(may_equal(input.shape[n + 1], kernel.shape[n + 1]) &&
              may_equal(input.shape[n + 2], kernel.shape[n]),
          name,
          "the input {} ([..., group, in]) does not match the kernel {} ([..., in, group, out])",
          input, kernel);
  Type result = input.with(dtype);
  result.shape.back() = kernel.shape.back();
  for (int i = 0; i < n; ++i) {
    const ConvolutionAxis& axis = axes[i];
    require(axis.stride > 0 && axis.kernel_dilation > 0 && axis.padding.interior >= 0, name,
            "the stride and dilations along spatial axis {} of {} must be positive", i, input);
    const Extent padded = axis.padding.apply(input.shape[i + 1]);
    require(may_be_at_most(0, padded), name, "the padding crops more than axis {} of {} holds",
            i + 1, input);
    result.shape[i + 1] = windows_of(axis, kernel.shape[i]).count(padded);
  }
  return result;
}

}  // namespace gx::ir
