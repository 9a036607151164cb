#pragma once

#include <fmt/core.h>
#include <gradix/dtype.h>

#include <type_traits>

#include "base/error.h"

namespace gx {

enum class DTypeKind : std::uint8_t { boolean, signed_integer, unsigned_integer, real, complex };

DTypeKind kind_of(DType dtype);
/// The bits of a value, which may be fewer than it takes in memory.
int bit_width(DType dtype);
/// StableHLO's spelling, such as "f32" or "ui8".
std::string_view stablehlo_name(DType dtype);

inline bool is_signed(DType t) { return kind_of(t) == DTypeKind::signed_integer; }
inline bool is_unsigned(DType t) { return kind_of(t) == DTypeKind::unsigned_integer; }
inline bool is_integer(DType t) { return is_signed(t) || is_unsigned(t); }
inline bool is_float(DType t) { return kind_of(t) == DTypeKind::real; }
inline bool is_complex(DType t) { return kind_of(t) == DTypeKind::complex; }
inline bool is_inexact(DType t) { return is_float(t) || is_complex(t); }
/// A float that is stored narrow and computed in float32, with one rounding per op.
inline bool is_small_float(DType t) { return is_float(t) && bit_width(t) < 32; }

/// The type of a complex number's parts; any other type is returned as it is.
DType real_type(DType dtype);
DType complex_type(DType part);
DType signed_type(int bytes);
DType unsigned_type(int bytes);

/// Calls `f(std::type_identity<T>{})` with the C++ type of the elements.
template <class F>
decltype(auto) dispatch(DType dtype, F&& f) {
  using std::type_identity;
  // clang-format off
  switch (dtype) {
    case bool_: return f(type_identity<bool>{});
    case int8: return f(type_identity<std::int8_t>{});
    case int16: return f(type_identity<std::int16_t>{});
    case int32: return f(type_identity<std::int32_t>{});
    case int64: return f(type_identity<std::int64_t>{});
    case uint8: return f(type_identity<std::uint8_t>{});
    case uint16: return f(type_identity<std::uint16_t>{});
    case uint32: return f(type_identity<std::uint32_t>{});
    case uint64: return f(type_identity<std::uint64_t>{});
    case float16: return f(type_identity<Float16>{});
    case bfloat16: return f(type_identity<BFloat16>{});
    case float32: return f(type_identity<float>{});
    case float64: return f(type_identity<double>{});
    case complex64: return f(type_identity<std::complex<float>>{});
    case complex128: return f(type_identity<std::complex<double>>{});
  }
  // clang-format on
  unreachable();
}

}  // namespace gx

template <>
struct fmt::formatter<gx::DType> {
  constexpr auto parse(format_parse_context& context) { return context.begin(); }
  auto format(gx::DType dtype, format_context& context) const {
    return fmt::format_to(context.out(), "{}", gx::name(dtype));
  }
};
