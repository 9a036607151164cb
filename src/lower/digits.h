#pragma once

#include <optional>

#include "kernel/buffer.h"

// Reading an offset as a number, one of whose digits is the variable of a tiled axis.
namespace gx::lower {

/// The stride, in bytes, at which the axis is a digit of the offset wherever the guard holds.
/// Two accesses with the same one stay within the same tile of their buffer.
std::optional<int64_t> digit_stride(const kernel::Access& access, const kernel::Axis& axis);

/// The part of one digit's range that a tile holds.
struct DigitRange {
  int64_t stride_bytes;
  int64_t extent;
  kernel::Index origin;
  int64_t length;

  bool operator==(const DigitRange&) const = default;
};

/// The offset in a buffer that holds only the tile. The ranges come in order of falling stride.
kernel::Index offset_in_tile(const kernel::Access& access, const std::vector<DigitRange>& ranges);

}  // namespace gx::lower
