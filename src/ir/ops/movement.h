#pragma once

#include "ir/rules.h"

// Ops that only move elements, by a rule that does not depend on data.
namespace gx::ir {

/// Operand axis i becomes result axis `axes[i]`, stretched if its extent is the constant 1.
struct Broadcast {
  static constexpr std::string_view name = "broadcast_in_dim";
  static constexpr Traits traits = {.operands = 1, .derivative = Derivative::linear};
  Extents shape;
  Axes axes;
  bool operator==(const Broadcast&) const = default;

  Type infer(const Type& x) const;
  Literal evaluate(const Type& result, const Literal& x) const;
  Value transpose(Value cotangent, const Slot& x) const;
  Batched batch(Extent batch_size, const Batched& x) const;
};

struct Reshape {
  static constexpr std::string_view name = "reshape";
  static constexpr Traits traits = {.operands = 1, .derivative = Derivative::linear};
  Extents shape;
  bool operator==(const Reshape&) const = default;

  Type infer(const Type& x) const;
  Literal evaluate(const Type& result, const Literal& x) const;
  Value transpose(Value cotangent, const Slot& x) const;
  Batched batch(Extent batch_size, const Batched& x) const;
};

/// Result axis i is operand axis `permutation[i]`.
struct Transpose {
  static constexpr std::string_view name = "transpose";
  static constexpr Traits traits = {.operands = 1, .derivative = Derivative::linear};
  Axes permutation;
  bool operator==(const Transpose&) const = default;

  Type infer(const Type& x) const;
  Literal evaluate(const Type& result, const Literal& x) const;
  Value transpose(Value cotangent, const Slot& x) const;
  Batched batch(Extent batch_size, const Batched& x) const;
};

struct Reverse {
  static constexpr std::string_view name = "reverse";
  static constexpr Traits traits = {.operands = 1, .derivative = Derivative::linear};
  Axes axes;
  bool operator==(const Reverse&) const = default;

  Type infer(const Type& x) const;
  Literal evaluate(const Type& result, const Literal& x) const;
  Value transpose(Value cotangent, const Slot& x) const;
  Batched batch(Extent batch_size, const Batched& x) const;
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
  static constexpr Traits traits = {.operands = 1, .derivative = Derivative::linear};
  std::vector<Range> ranges;
  bool operator==(const Slice&) const = default;

  Type infer(const Type& x) const;
  Literal evaluate(const Type& result, const Literal& x) const;
  Value transpose(Value cotangent, const Slot& x) const;
  Batched batch(Extent batch_size, const Batched& x) const;
};

/// Elements added before, after and between those of one axis. A negative edge crops.
struct Padding {
  Extent low;
  Extent high;
  int64_t interior = 0;

  /// The length of an axis of this extent once padded.
  Extent apply(Extent extent) const { return low + extent + max(extent - 1, 0) * interior + high; }
  /// This padding, with the high edge that brings an axis of `extent` to the length `padded`.
  Padding up_to(Extent padded, Extent extent) const {
    return {low, high + padded - apply(extent), interior};
  }
  bool operator==(const Padding&) const = default;
};

/// Operands: the array and the scalar to fill with.
struct Pad {
  static constexpr std::string_view name = "pad";
  static constexpr Traits traits = {.operands = 2, .derivative = Derivative::linear};
  std::vector<Padding> axes;
  bool operator==(const Pad&) const = default;

  Type infer(const Type& x, const Type& fill) const;
  Literal evaluate(const Type& result, const Literal& x, const Literal& fill) const;
  Tangents transpose(Value cotangent, const Slot& x, const Slot& fill) const;
  Batched batch(Extent batch_size, const Batched& x, const Batched& fill) const;
};

struct Concatenate {
  static constexpr std::string_view name = "concatenate";
  static constexpr Traits traits = {.derivative = Derivative::linear};
  int axis = 0;
  bool operator==(const Concatenate&) const = default;

  Type infer(std::span<const Type> operands) const;
  Literal evaluate(const Type& result, std::span<const Literal> operands) const;
  Tangents transpose(Value cotangent, std::span<const Slot> operands) const;
  Batched batch(Extent batch_size, std::span<const Batched> operands) const;
};

/// Slides a window along `axis`, which becomes two axes, the position and the offset within the
/// window: result[..., p, w, ...] = x[..., p * stride + w * dilation, ...]. Pooling is a reduction
/// over windows, and convolution a product with them.
struct Windows {
  static constexpr std::string_view name = "windows";
  static constexpr Traits traits = {.operands = 1, .derivative = Derivative::linear};
  int axis = 0;
  Extent size;
  int64_t stride = 1;
  int64_t dilation = 1;
  bool operator==(const Windows&) const = default;

  /// The elements from a window's first to its last.
  Extent reach() const { return Padding{.interior = dilation - 1}.apply(size); }
  /// The windows that fit an axis of this extent.
  Extent count(Extent extent) const { return max(floor_div(extent - reach(), stride) + 1, 0); }

  Type infer(const Type& x) const;
  Literal evaluate(const Type& result, const Literal& x) const;
  Value transpose(Value cotangent, const Slot& x) const;
  Batched batch(Extent batch_size, const Batched& x) const;
};

}  // namespace gx::ir
