#pragma once

#include <fmt/core.h>
#include <gradix/dtype.h>

#include <optional>
#include <span>
#include <type_traits>

#include "base/error.h"

namespace gx {

enum class DTypeKind : std::uint8_t { boolean, signed_integer, unsigned_integer, real, complex };

std::span<const DType> all_dtypes();
DTypeKind kind_of(DType dtype);
/// The bits of a value, which may be fewer than it takes in memory.
int bit_width(DType dtype);
/// StableHLO's spelling, such as "f32" or "ui8".
std::string_view stablehlo_name(DType dtype);
/// The type that NumPy or StableHLO spells this way.
std::optional<DType> dtype_named(std::string_view spelling);

inline bool is_signed(DType t) { return kind_of(t) == DTypeKind::signed_integer; }
inline bool is_unsigned(DType t) { return kind_of(t) == DTypeKind::unsigned_integer; }
inline bool is_integer(DType t) { return is_signed(t) || is_unsigned(t); }
inline bool is_float(DType t) { return kind_of(t) == DTypeKind::real; }
inline bool is_complex(DType t) { return kind_of(t) == DTypeKind::complex; }
inline bool is_inexact(DType t) { return is_float(t) || is_complex(t); }
/// A float that is stored narrow and computed in float32, with one rounding per op.
inline bool is_small_float(DType t) { return is_float(t) && bit_width(t) < 32; }
/// A type that C++ and the targets lack: a float of up to 8 bits, or an integer of fewer. Whatever
/// reads one ignores the bits of its byte above its width.
inline bool is_narrow(DType t) { return t != bool_ && bit_width(t) < (is_float(t) ? 16 : 8); }

/// The low bits that a real type takes up.
inline std::uint64_t width_mask(DType t) { return ~std::uint64_t{0} >> (64 - bit_width(t)); }
inline std::uint64_t highest_integer(DType t) { return width_mask(t) >> (is_signed(t) ? 1 : 0); }

/// The type of a complex number's parts; any other type is returned as it is.
DType real_type(DType dtype);
DType complex_type(DType part);
DType signed_type(int bytes);
DType unsigned_type(int bytes);
/// The narrowest unsigned type that holds the bits of a real type.
DType bits_type(DType dtype);
/// The type in which one is computed: float32 for a small float, a byte for a narrow integer.
DType arithmetic_type(DType dtype);
/// Whether a conversion from `narrow` to `wide` never loses anything.
bool holds_every_value(DType wide, DType narrow);

/// Calls `f(std::type_identity<T>{})` with the C++ type of the elements, which are not narrow.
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
    default: fail("dispatch", "C++ has no type for {}", name(dtype));
  }
  // clang-format on
}

}  // namespace gx

template <>
struct fmt::formatter<gx::DType> {
  constexpr auto parse(format_parse_context& context) { return context.begin(); }
  auto format(gx::DType dtype, format_context& context) const {
    return fmt::format_to(context.out(), "{}", gx::name(dtype));
  }
};
