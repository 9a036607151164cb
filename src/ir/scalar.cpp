#include "ir/scalar.h"

#include <cmath>
#include <limits>

#include "base/float_format.h"

namespace gx::ir {
namespace {

template <class T>
constexpr bool is_complex_element = requires(T element) { element.imag(); };

double round_to(DType dtype, double value) {
  if (is_small_float(dtype)) return float_format(dtype).decode(float_format(dtype).encode(value));
  return dtype == float32 ? static_cast<float>(value) : value;
}

/// An integer as a double that rounds to any narrower float as the integer itself would: the
/// bits that do not fit survive as one sticky bit.
double without_double_rounding(std::uint64_t magnitude) {
  constexpr std::uint64_t dropped = (1U << 11) - 1;
  if (magnitude >> 53 != 0 && (magnitude & dropped) != 0) {
    magnitude = (magnitude & ~dropped) | (dropped + 1);
  }
  return static_cast<double>(magnitude);
}

std::uint64_t truncate_saturating(DType dtype, double value) {
  if (std::isnan(value)) return 0;
  const int value_bits = bit_width(dtype) - (is_signed(dtype) ? 1 : 0);
  const double limit = std::ldexp(1.0, value_bits);
  if (value >= limit) return highest_integer(dtype);
  if (value >= 0) return static_cast<std::uint64_t>(value);
  return is_signed(dtype) ? static_cast<int64_t>(std::max(value, -limit)) : 0;
}

}  // namespace

Scalar Scalar::wrap(DType dtype, std::uint64_t bits) {
  const int spare = 64 - bit_width(dtype);
  bits <<= spare;
  return {dtype, is_signed(dtype) ? static_cast<int64_t>(bits) >> spare : bits >> spare, 0};
}

Scalar Scalar::round(DType dtype, Complex value) {
  if (!is_complex(dtype)) return {dtype, 0, round_to(dtype, value.real())};
  const DType part = real_type(dtype);
  return {dtype, 0, {round_to(part, value.real()), round_to(part, value.imag())}};
}

Scalar Scalar::computed(DType dtype, double value) {
  return round(dtype, is_small_float(dtype) ? round_to(float32, value) : value);
}

int64_t Scalar::index() const {
  const auto value = static_cast<int64_t>(bits_);
  return is_unsigned(dtype_) && value < 0 ? std::numeric_limits<int64_t>::max() : value;
}

Scalar Scalar::to(DType dtype) const {
  if (dtype == dtype_) return *this;
  if (dtype == bool_) return boolean(is_inexact(dtype_) ? number_ != 0.0 : bits_ != 0);
  if (is_inexact(dtype_)) {
    return is_inexact(dtype) ? round(dtype, number_)
                             : wrap(dtype, truncate_saturating(dtype, real()));
  }
  if (is_integer(dtype)) return wrap(dtype, bits_);
  const bool negative = index() < 0;
  const std::uint64_t magnitude = negative ? -bits_ : bits_;
  const double value = real_type(dtype) == float64 ? static_cast<double>(magnitude)
                                                   : without_double_rounding(magnitude);
  return round(dtype, negative ? -value : value);
}

Scalar load(const Literal& literal, int64_t at) {
  const DType dtype = literal.type().dtype;
  if (is_narrow(dtype)) {
    const auto code = static_cast<std::uint64_t>(literal.data()[at]);
    return is_float(dtype) ? Scalar::round(dtype, float_format(dtype).decode(code))
                           : Scalar::wrap(dtype, code);
  }
  return dispatch(dtype, [&]<class T>(std::type_identity<T>) {
    const T element = reinterpret_cast<const T*>(literal.data())[at];
    if constexpr (std::is_integral_v<T>) {
      return Scalar::wrap(dtype, static_cast<std::uint64_t>(element));
    } else if constexpr (is_complex_element<T>) {
      return Scalar::round(dtype, {element.real(), element.imag()});
    } else {
      return Scalar::round(dtype, static_cast<double>(element));
    }
  });
}

void store(const Literal& literal, int64_t at, const Scalar& value) {
  const DType dtype = literal.type().dtype;
  const Scalar converted = value.to(dtype);
  if (is_narrow(dtype)) {
    const std::uint64_t code =
        is_float(dtype) ? float_format(dtype).encode(converted.real()) : converted.bits();
    literal.data()[at] = static_cast<std::byte>(code & width_mask(dtype));
    return;
  }
  dispatch(dtype, [&]<class T>(std::type_identity<T>) {
    T& element = reinterpret_cast<T*>(literal.data())[at];
    if constexpr (std::is_integral_v<T>) {
      element = static_cast<T>(converted.bits());
    } else if constexpr (is_complex_element<T>) {
      element = T(converted.complex());
    } else {
      element = T(converted.real());
    }
  });
}

DType widest_type(DType dtype) {
  if (is_complex(dtype)) return complex128;
  return is_float(dtype) ? float64 : dtype;
}

}  // namespace gx::ir
