#pragma once

#include <complex>
#include <cstdint>
#include <iosfwd>
#include <string_view>
#include <type_traits>

namespace gx {

/// The type of an array's elements. One of fewer than eight bits takes a byte in memory, with its
/// value in the low bits. The narrow floats are those of ml_dtypes.
enum class DType : std::uint8_t {
  bool_,
  int1,
  int2,
  int4,
  int8,
  int16,
  int32,
  int64,
  uint1,
  uint2,
  uint4,
  uint8,
  uint16,
  uint32,
  uint64,
  float4_e2m1fn,
  float6_e2m3fn,
  float6_e3m2fn,
  float8_e3m4,
  float8_e4m3,
  float8_e4m3fn,
  float8_e4m3fnuz,
  float8_e4m3b11fnuz,
  float8_e5m2,
  float8_e5m2fnuz,
  float8_e8m0fnu,
  float16,
  bfloat16,
  float32,
  float64,
  complex64,
  complex128,
};
using enum DType;

/// NumPy's name for the type, such as "float32".
std::string_view name(DType dtype);
/// The bytes that one element takes in memory.
int itemsize(DType dtype);
std::ostream& operator<<(std::ostream& out, DType dtype);

/// A 16-bit float, for moving data in and out. Conversion to it rounds to nearest, ties to even.
template <DType Format>
struct SmallFloat {
  std::uint16_t bits = 0;

  SmallFloat() = default;
  explicit SmallFloat(double value);
  operator float() const;
};
using Float16 = SmallFloat<float16>;
using BFloat16 = SmallFloat<bfloat16>;

/// A C++ type that can be an array's element.
template <class T>
concept Element = (std::is_arithmetic_v<T> && !std::is_same_v<T, long double>) ||
                  std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16> ||
                  std::is_same_v<T, std::complex<float>> || std::is_same_v<T, std::complex<double>>;

template <Element T>
inline constexpr DType dtype_of = [] {
  if (std::is_same_v<T, bool>) return bool_;
  if (std::is_same_v<T, Float16>) return float16;
  if (std::is_same_v<T, BFloat16>) return bfloat16;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? float32 : float64;
  if (!std::is_integral_v<T>) return sizeof(T) == 8 ? complex64 : complex128;
  if (sizeof(T) == 1) return std::is_signed_v<T> ? int8 : uint8;
  if (sizeof(T) == 2) return std::is_signed_v<T> ? int16 : uint16;
  if (sizeof(T) == 4) return std::is_signed_v<T> ? int32 : uint32;
  return std::is_signed_v<T> ? int64 : uint64;
}();

}  // namespace gx
