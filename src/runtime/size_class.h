#pragma once

#include <bit>
#include <cstdint>

namespace gx::runtime {

/// A positive size, rounded up to whole `Unit`s and to one of `Steps` sizes per doubling.
template <std::int64_t Unit, unsigned Steps>
struct SizeClass {
  constexpr explicit SizeClass(std::int64_t request) {
    const std::uint64_t last_unit = static_cast<std::uint64_t>(request - 1) / Unit;
    const int shift = std::countl_zero(std::uint64_t{Steps}) - std::countl_zero(last_unit | Steps);
    const auto step = static_cast<std::int64_t>(last_unit >> shift);
    index = static_cast<int>(std::int64_t{Steps} * shift + step);
    bytes = ((step + 1) << shift) * Unit;
  }

  int index = 0;
  std::int64_t bytes = 0;
};

}  // namespace gx::runtime
