#include "ir/axes.h"
#include "ir/build.h"
#include "ir/checks.h"
#include "ir/ops/contraction.h"
#include "ir/reference.h"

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

Literal Convolution::evaluate(const Type& result, const Literal& input,
                              const Literal& kernel) const {
  const int n = static_cast<int>(axes.size());
  Pad pad{std::vector<Padding>(n + 3)};
  for (int i = 0; i < n; ++i) pad.axes[i + 1] = axes[i].padding;
  const Literal padded =
      Op(pad).evaluate(Literals{input, Literal::scalar(input.type().dtype, 0)})[0];

  const Extents summed = pick(kernel.type().shape, axis_range(0, n + 1));
  const Literal products(result);
  for_each_index(result.shape, [&](const Index& index) {
    Index in_input = index;
    Index in_kernel = index;  // Ends in the group and the output feature, as the result does.
    SumOfProducts sum(dtype);
    for_each_index(summed, [&](const Index& tap) {
      for (int i = 0; i < n; ++i) {
        in_input[i + 1] = index[i + 1] * axes[i].stride + tap[i] * axes[i].kernel_dilation;
      }
      in_input.back() = tap.back();
      std::ranges::copy(tap, in_kernel.begin());
      sum.add(load(padded, in_input), load(kernel, in_kernel));
    });
    store(products, offset_of(result, index), sum.value());
  });
  return products;
}

}  // namespace gx::ir
