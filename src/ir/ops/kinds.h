#pragma once

#include <array>
#include <span>
#include <string_view>

#include "base/dtype.h"

// The sets of element types that elementwise ops take.
namespace gx::ir::kinds {

using enum DTypeKind;

inline constexpr std::array all = {boolean, signed_integer, unsigned_integer, real, complex};
inline constexpr std::array numbers = {signed_integer, unsigned_integer, real, complex};
inline constexpr std::array signed_numbers = {signed_integer, real, complex};
inline constexpr std::array real_numbers = {signed_integer, unsigned_integer, real};
inline constexpr std::array bitwise = {boolean, signed_integer, unsigned_integer};
inline constexpr std::array integers = {signed_integer, unsigned_integer};
inline constexpr std::array floats = {real};
inline constexpr std::array inexact = {real, complex};

/// An op's name and the element types that it takes.
struct Domain {
  std::string_view name;
  std::span<const DTypeKind> kinds;
};

}  // namespace gx::ir::kinds
