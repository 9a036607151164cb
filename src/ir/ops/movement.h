#pragma once

#include "ir/literal.h"
#include "ir/value.h"

// Ops that only move elements, by a rule that does not depend on data.
namespace gx::ir {

/// Operand axis i becomes result axis `axes[i]`, stretched if its extent is the constant 1.
struct Broadcast {
  static constexpr std::string_view name = "broadcast_in_dim";
  Extents shape;
  Axes axes;
  bool operator==(const Broadcast&) const = default;
};

struct Reshape {
  static constexpr std::string_view name = "reshape";
  Extents shape;
  bool operator==(const Reshape&) const = default;
};

/// Result axis i is operand axis `permutation[i]`.
struct Transpose {
  static constexpr std::string_view name = "transpose";
  Axes permutation;
  bool operator==(const Transpose&) const = default;
};

struct Reverse {
  static constexpr std::string_view name = "reverse";
  Axes axes;
  bool operator==(const Reverse&) const = default;
};

/// start, start + stride, ... below limit.
struct Range {
  Extent start;
  Extent limit;
  int64_t stride = 1;

  static Range all(Extent extent) { return {0, extent}; }
  Extent count() const { return ceil_div(limit - start, stride); }
  bool operator==(const Range&) const = default;
};

/// Keeps one range of indices per axis.
struct Slice {
  static constexpr std::string_view name = "slice";
  std::vector<Range> ranges;
  bool operator==(const Slice&) const = default;
};

/// Elements added before, after and between those of one axis. A negative edge crops.
struct Padding {
  Extent low;
  Extent high;
  int64_t interior = 0;
  bool operator==(const Padding&) const = default;
};

/// Operands: the array and the scalar to fill with.
struct Pad {
  static constexpr std::string_view name = "pad";
  std::vector<Padding> axes;
  bool operator==(const Pad&) const = default;
};

struct Concatenate {
  static constexpr std::string_view name = "concatenate";
  int axis = 0;
  bool operator==(const Concatenate&) const = default;
};

/// Slides a window along `axis`, which becomes two axes, the position and the offset within the
/// window: result[..., p, w, ...] = x[..., p * stride + w * dilation, ...]. Pooling is a reduction
/// over windows, and convolution a product with them.
struct Windows {
  static constexpr std::string_view name = "windows";
  int axis = 0;
  Extent size;
  int64_t stride = 1;
  int64_t dilation = 1;
  bool operator==(const Windows&) const = default;
};

}  // namespace gx::ir
