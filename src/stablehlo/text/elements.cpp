#include "stablehlo/text/elements.h"

#include <charconv>
#include <cstring>

#include "ir/scalar.h"
#include "stablehlo/assemble.h"

namespace gx::stablehlo::text {
namespace {

template <class T, class... Base>
T parse(std::string_view digits, DType dtype, Base... base) {
  T value{};
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, base...);
  require(error == std::errc() && end == digits.end(), subject, "`{}` is not a value of {}", digits,
          stablehlo_name(dtype));
  return value;
}

ir::Scalar real_number(Scanner& in, DType dtype) {
  if (dtype == bool_ && in.accept("true")) return ir::Scalar::boolean(true);
  if (dtype == bool_ && in.accept("false")) return ir::Scalar::boolean(false);
  const std::string_view digits = in.number();
  if (is_float(dtype)) return ir::Scalar::round(dtype, parse<double>(digits, dtype));

  // MLIR's integers have no sign of their own, so 255 is as good an i8 as -1.
  const bool negative = digits.starts_with('-');
  const auto magnitude = parse<std::uint64_t>(digits.substr(negative ? 1 : 0), dtype);
  const std::uint64_t most = negative ? width_mask(dtype) / 2 + 1 : width_mask(dtype);
  require(magnitude <= most, subject, "{} is out of range for {}", digits, stablehlo_name(dtype));
  return ir::Scalar::wrap(dtype, negative ? -magnitude : magnitude);
}

void read_real(Scanner& in, const ir::Literal& into, int64_t at) {
  const DType dtype = into.type().dtype;
  if (!in.sees("0x")) return ir::store(into, at, real_number(in, dtype));
  const auto bits = parse<std::uint64_t>(in.number().substr(2), dtype, 16);
  require(bits <= width_mask(dtype), subject, "{:#x} has too many bits for {}", bits,
          stablehlo_name(dtype));
  std::memcpy(into.data() + at * itemsize(dtype), &bits, itemsize(dtype));
}

void read_nested(Scanner& in, std::span<const int64_t> shape, const ir::Literal& into,
                 int64_t& next) {
  if (shape.empty()) return read_element(in, into, next++);
  in.expect("[");
  for (int64_t i = 0; i < shape[0]; ++i) {
    if (i > 0 && !in.accept(",")) in.expected(fmt::format("{} items along this axis", shape[0]));
    read_nested(in, shape.subspan(1), into, next);
  }
  in.expect("]");
}

}  // namespace

std::string bytes_from(std::string_view hexadecimal) {
  require(hexadecimal.starts_with("0x"), subject, "a tensor's bytes must start with 0x");
  std::string bytes;
  for (size_t at = 2; at < hexadecimal.size(); at += 2) {
    bytes += hexadecimal_byte(hexadecimal.substr(at, 2));
  }
  return bytes;
}

void read_element(Scanner& in, const ir::Literal& into, int64_t at) {
  const DType dtype = into.type().dtype;
  if (!is_complex(dtype)) return read_real(in, into, at);
  const ir::Literal parts(Type{real_type(dtype), {into.type().size() * 2}}, into.memory());
  in.expect("(");
  read_real(in, parts, 2 * at);
  in.expect(",");
  read_real(in, parts, 2 * at + 1);
  in.expect(")");
}

Elements read_elements(Scanner& in, const ValueType& type, int64_t length) {
  if (in.sees("\"")) return elements_from_bytes(type, bytes_from(in.string()));
  if (in.sees(">")) return elements_from_bytes(type, "");
  const Type array = type.array_type();
  const bool splat = !in.sees("[");
  require(splat || array.size().value() <= length, subject, "too few elements for a {}",
          type.text());
  ir::Literal stored(splat ? Type{type.dtype} : array);
  int64_t next = 0;
  read_nested(in, std::span(type.shape).first(stored.type().rank()), stored, next);
  return {array, std::move(stored)};
}

}  // namespace gx::stablehlo::text
