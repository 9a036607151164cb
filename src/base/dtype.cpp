#include "base/dtype.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <ostream>

namespace gx {
namespace {

struct Traits {
  std::string_view name;
  std::string_view stablehlo_name;
  DTypeKind kind;
  int bits;
  int fraction_bits = 0;
};

const Traits& traits(DType dtype) {
  using enum DTypeKind;
  static constexpr auto table = std::to_array<Traits>({
      {"bool", "i1", boolean, 1},
      {"int8", "i8", signed_integer, 8},
      {"int16", "i16", signed_integer, 16},
      {"int32", "i32", signed_integer, 32},
      {"int64", "i64", signed_integer, 64},
      {"uint8", "ui8", unsigned_integer, 8},
      {"uint16", "ui16", unsigned_integer, 16},
      {"uint32", "ui32", unsigned_integer, 32},
      {"uint64", "ui64", unsigned_integer, 64},
      {"float16", "f16", real, 16, 10},
      {"bfloat16", "bf16", real, 16, 7},
      {"float32", "f32", real, 32, 23},
      {"float64", "f64", real, 64, 52},
      {"complex64", "complex<f32>", complex, 64},
      {"complex128", "complex<f64>", complex, 128},
  });
  return table[static_cast<size_t>(dtype)];
}

DType find_type(DTypeKind kind, int bytes) {
  for (auto dtype = bool_; dtype <= complex128; dtype = DType(static_cast<int>(dtype) + 1)) {
    if (kind_of(dtype) == kind && bit_width(dtype) == 8 * bytes) return dtype;
  }
  unreachable();
}

/// The bit fields of an IEEE-style float.
struct Layout {
  explicit Layout(DType dtype)
      : fraction_bits(traits(dtype).fraction_bits),
        sign(1U << (bit_width(dtype) - 1)),
        infinity(sign - (1U << fraction_bits)),
        min_exponent(1 - static_cast<int>(infinity >> (fraction_bits + 1))) {}

  int fraction_bits;
  unsigned sign;
  unsigned infinity;
  int min_exponent;
};

}  // namespace

std::string_view name(DType dtype) { return traits(dtype).name; }
std::string_view stablehlo_name(DType dtype) { return traits(dtype).stablehlo_name; }
DTypeKind kind_of(DType dtype) { return traits(dtype).kind; }
int bit_width(DType dtype) { return traits(dtype).bits; }
int itemsize(DType dtype) { return (bit_width(dtype) + 7) / 8; }
std::ostream& operator<<(std::ostream& out, DType dtype) { return out << name(dtype); }

DType real_type(DType dtype) {
  return is_complex(dtype) ? find_type(DTypeKind::real, itemsize(dtype) / 2) : dtype;
}
DType complex_type(DType part) { return real_type(part) == float64 ? complex128 : complex64; }
DType signed_type(int bytes) { return find_type(DTypeKind::signed_integer, bytes); }
DType unsigned_type(int bytes) { return find_type(DTypeKind::unsigned_integer, bytes); }

template <DType Format>
SmallFloat<Format>::SmallFloat(double value) {
  const Layout layout(Format);
  unsigned magnitude = layout.infinity;
  if (std::isnan(value)) {
    magnitude |= 1U << (layout.fraction_bits - 1);
  } else if (std::isfinite(value)) {
    // Counting in units of the last place lets a rounding carry run into the exponent.
    const int exponent = std::max(std::ilogb(value), layout.min_exponent);
    const double units =
        std::nearbyint(std::ldexp(std::abs(value), layout.fraction_bits - exponent));
    const auto binade = static_cast<unsigned>(exponent - layout.min_exponent);
    magnitude =
        std::min(magnitude, (binade << layout.fraction_bits) + static_cast<unsigned>(units));
  }
  bits = static_cast<std::uint16_t>(magnitude | (std::signbit(value) ? layout.sign : 0));
}

template <DType Format>
SmallFloat<Format>::operator float() const {
  const Layout layout(Format);
  const unsigned magnitude = bits & ~layout.sign;
  float value = std::numeric_limits<float>::quiet_NaN();
  if (magnitude == layout.infinity) {
    value = std::numeric_limits<float>::infinity();
  } else if (magnitude < layout.infinity) {
    const unsigned binade = std::max(magnitude >> layout.fraction_bits, 1U) - 1;
    value = std::ldexp(static_cast<float>(magnitude - (binade << layout.fraction_bits)),
                       static_cast<int>(binade) + layout.min_exponent - layout.fraction_bits);
  }
  return (bits & layout.sign) != 0 ? -value : value;
}

template struct SmallFloat<float16>;
template struct SmallFloat<bfloat16>;

}  // namespace gx
