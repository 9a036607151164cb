#include "base/dtype.h"

#include <algorithm>
#include <array>
#include <ostream>

#include "base/float_format.h"

namespace gx {
namespace {

using enum DTypeKind;
using enum FloatFormat::Specials;

struct Traits {
  DType dtype;
  std::string_view name;
  std::string_view stablehlo_name;
  DTypeKind kind;
  int bits;
  FloatFormat format = {};
};

constexpr auto table = std::to_array<Traits>({
    {bool_, "bool", "i1", boolean, 1},
    {int1, "int1", "si1", signed_integer, 1},
    {int2, "int2", "i2", signed_integer, 2},
    {int4, "int4", "i4", signed_integer, 4},
    {int8, "int8", "i8", signed_integer, 8},
    {int16, "int16", "i16", signed_integer, 16},
    {int32, "int32", "i32", signed_integer, 32},
    {int64, "int64", "i64", signed_integer, 64},
    {uint1, "uint1", "ui1", unsigned_integer, 1},
    {uint2, "uint2", "ui2", unsigned_integer, 2},
    {uint4, "uint4", "ui4", unsigned_integer, 4},
    {uint8, "uint8", "ui8", unsigned_integer, 8},
    {uint16, "uint16", "ui16", unsigned_integer, 16},
    {uint32, "uint32", "ui32", unsigned_integer, 32},
    {uint64, "uint64", "ui64", unsigned_integer, 64},
    {float4_e2m1fn, "float4_e2m1fn", "f4E2M1FN", real, 4, {2, 1, 1, none}},
    {float6_e2m3fn, "float6_e2m3fn", "f6E2M3FN", real, 6, {2, 3, 1, none}},
    {float6_e3m2fn, "float6_e3m2fn", "f6E3M2FN", real, 6, {3, 2, 3, none}},
    {float8_e3m4, "float8_e3m4", "f8E3M4", real, 8, {3, 4, 3}},
    {float8_e4m3, "float8_e4m3", "f8E4M3", real, 8, {4, 3, 7}},
    {float8_e4m3fn, "float8_e4m3fn", "f8E4M3FN", real, 8, {4, 3, 7, highest_code}},
    {float8_e4m3fnuz, "float8_e4m3fnuz", "f8E4M3FNUZ", real, 8, {4, 3, 8, negative_zero}},
    {float8_e4m3b11fnuz, "float8_e4m3b11fnuz", "f8E4M3B11FNUZ", real, 8, {4, 3, 11, negative_zero}},
    {float8_e5m2, "float8_e5m2", "f8E5M2", real, 8, {5, 2, 15}},
    {float8_e5m2fnuz, "float8_e5m2fnuz", "f8E5M2FNUZ", real, 8, {5, 2, 16, negative_zero}},
    {float8_e8m0fnu, "float8_e8m0fnu", "f8E8M0FNU", real, 8, {8, 0, 127, highest_code, true}},
    {float16, "float16", "f16", real, 16, {5, 10, 15}},
    {bfloat16, "bfloat16", "bf16", real, 16, {8, 7, 127}},
    {float32, "float32", "f32", real, 32, {8, 23, 127}},
    {float64, "float64", "f64", real, 64, {11, 52, 1023}},
    {complex64, "complex64", "complex<f32>", complex, 64},
    {complex128, "complex128", "complex<f64>", complex, 128},
});

constexpr auto dtypes = [] {
  std::array<DType, table.size()> all{};
  for (size_t code = 0; code < all.size(); ++code) all[code] = static_cast<DType>(code);
  return all;
}();
static_assert(std::ranges::equal(dtypes, table, {}, {}, &Traits::dtype));

const Traits& traits(DType dtype) { return table[static_cast<size_t>(dtype)]; }

template <class Predicate>
std::optional<DType> find_type(Predicate matches) {
  const auto* found = std::ranges::find_if(table, matches);
  return found == table.end() ? std::nullopt : std::optional(found->dtype);
}

DType integer_type(DTypeKind kind, int bits) {
  const auto found = find_type([&](const Traits& t) { return t.kind == kind && t.bits == bits; });
  if (!found) unreachable();
  return *found;
}

}  // namespace

std::span<const DType> all_dtypes() { return dtypes; }
std::string_view name(DType dtype) { return traits(dtype).name; }
std::string_view stablehlo_name(DType dtype) { return traits(dtype).stablehlo_name; }
DTypeKind kind_of(DType dtype) { return traits(dtype).kind; }
int bit_width(DType dtype) { return traits(dtype).bits; }
int itemsize(DType dtype) { return (bit_width(dtype) + 7) / 8; }
const FloatFormat& float_format(DType dtype) { return traits(dtype).format; }
std::ostream& operator<<(std::ostream& out, DType dtype) { return out << name(dtype); }

std::optional<DType> dtype_named(std::string_view spelling) {
  return find_type(
      [&](const Traits& t) { return t.name == spelling || t.stablehlo_name == spelling; });
}

DType real_type(DType dtype) {
  if (!is_complex(dtype)) return dtype;
  return dtype == complex128 ? float64 : float32;
}
DType complex_type(DType part) { return real_type(part) == float64 ? complex128 : complex64; }
DType signed_type(int bytes) { return integer_type(signed_integer, 8 * bytes); }
DType unsigned_type(int bytes) { return integer_type(unsigned_integer, 8 * bytes); }

DType bits_type(DType dtype) {
  const int bits = bit_width(dtype);
  return bits == 6 ? uint8 : integer_type(unsigned_integer, bits);
}

DType arithmetic_type(DType dtype) {
  if (is_small_float(dtype)) return float32;
  return is_narrow(dtype) ? integer_type(kind_of(dtype), 8) : dtype;
}

bool holds_every_value(DType wide, DType narrow) {
  if (wide == narrow) return true;
  if (is_complex(wide)) return holds_every_value(real_type(wide), real_type(narrow));
  if (is_complex(narrow) || wide == bool_) return false;
  const int value_bits = bit_width(narrow) - (is_signed(narrow) ? 1 : 0);
  if (is_integer(wide)) {
    if (is_float(narrow) || (is_signed(narrow) && is_unsigned(wide))) return false;
    return value_bits <= bit_width(wide) - (is_signed(wide) ? 1 : 0);
  }
  const FloatFormat& to = float_format(wide);
  if (to.only_powers) return false;
  if (!is_float(narrow)) {
    return value_bits <= to.fraction_bits + 1 && value_bits <= to.max_exponent();
  }
  const FloatFormat& from = float_format(narrow);
  return to.has_infinity() && from.fraction_bits <= to.fraction_bits &&
         from.largest() <= to.largest() &&
         from.min_exponent() - from.fraction_bits >= to.min_exponent() - to.fraction_bits;
}

}  // namespace gx
