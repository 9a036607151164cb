#include "cli/assertions.h"

#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/float_format.h"
#include "ir/build.h"
#include "ir/ops/external.h"
#include "ir/print.h"

namespace gx::cli {
namespace {

constexpr const char* target = "gradix.check";

enum class Test : std::uint8_t { equal, within_tolerance, within_ulps };

int64_t held = 0;

/// The numbers of a format from one to the other. It works on bits, since the program's thread
/// takes subnormals for zero.
std::uint64_t ulps_between(const FloatFormat& format, std::uint64_t a, std::uint64_t b) {
  const double x = format.decode(a);
  const double y = format.decode(b);
  if (!std::isfinite(x) || !std::isfinite(y)) {
    const bool same = x == y || (std::isnan(x) && std::isnan(y));
    return same ? 0 : std::numeric_limits<std::uint64_t>::max();
  }
  const bool opposite = ((a ^ b) & format.sign_mask()) != 0;
  a &= format.magnitude_mask();
  b &= format.magnitude_mask();
  return opposite ? a + b : std::max(a, b) - std::min(a, b);
}

struct Assertion {
  Test test;
  double tolerance;
  std::uint64_t min_ulps;
  std::uint64_t max_ulps;

  bool holds(DType dtype, std::uint64_t actual, std::uint64_t expected) const {
    if (!is_float(dtype)) return ((actual ^ expected) & width_mask(dtype)) == 0;
    const FloatFormat& format = float_format(dtype);
    const std::uint64_t ulps = ulps_between(format, actual, expected);
    if (test == Test::equal) return ulps == 0 && !std::isnan(format.decode(actual));
    if (test == Test::within_ulps) return min_ulps <= ulps && ulps <= max_ulps;
    return ulps == 0 || std::abs(format.decode(actual) - format.decode(expected)) <= tolerance;
  }
};

void check(const runtime::Invocation& invocation) {
  const runtime::ExternalCall& call = invocation.call;
  const Assertion assertion{
      .test = static_cast<Test>(call.integer("test")),
      .tolerance = std::bit_cast<double>(call.integer("tolerance")),
      .min_ulps = static_cast<std::uint64_t>(call.integer("min_ulps")),
      .max_ulps = static_cast<std::uint64_t>(call.integer("max_ulps")),
  };
  const Type& type = call.operands[0];
  const DType part = real_type(type.dtype);
  const auto copy = [&](void* to, int operand, int64_t offset, DType dtype) {
    std::memcpy(to, static_cast<const std::byte*>(invocation.operands[operand]) + offset,
                itemsize(dtype));
  };
  for (int64_t offset = 0; offset < type.bytes().value(); offset += itemsize(part)) {
    std::uint64_t actual = 0;
    std::uint64_t expected = 0;
    copy(&actual, 0, offset, part);
    copy(&expected, 1, offset, part);
    if (assertion.holds(part, actual, expected)) continue;

    const int64_t element = offset / itemsize(type.dtype);
    const auto text = [&](int operand) {
      const ir::Literal value(Type{type.dtype});
      copy(value.data(), operand, element * itemsize(type.dtype), type.dtype);
      return ir::to_text(value);
    };
    fail(call.string("name"), "element {} of the {} is {}, and {} was expected (at {})", element,
         type, text(0), text(1), call.string("origin"));
  }
  ++held;
}

ir::Values emit_assertion(const stablehlo::SourceOp& op, Test test) {
  const ir::Value actual = op.operand(0);
  const ir::Value expected = op.name.ends_with("_const")
                                 ? ir::constant(op.attributes.at("value").elements().expand())
                                 : op.operand(1);
  require(actual.type() == expected.type(), op.name, "cannot compare {} with {}", actual.type(),
          expected.type());
  // The custom calls take no attributes, and are more lenient than the ops' defaults.
  const bool is_custom_call = op.operation.name != op.name;
  const stablehlo::Attribute* given = op.attributes.find("tolerance");
  const double tolerance = given != nullptr ? given->real() : is_custom_call ? 1e-3 : 1e-4;

  runtime::register_target(target, check);
  ir::call_target(
      target, {actual, expected}, {},
      {{"name", std::string(op.name)},
       {"origin", op.operation.origin.text()},
       {"test", static_cast<int64_t>(test)},
       {"tolerance", std::bit_cast<int64_t>(tolerance)},
       {"min_ulps", op.attributes.integer_or("min_ulp_difference", 0)},
       {"max_ulps", op.attributes.integer_or("max_ulp_difference", is_custom_call ? 3 : 1)}},
      ir::Effects::ordered);
  // Some tests give the custom call a result, which they never use.
  return map_each(op.result_types,
                  [](const stablehlo::ValueType& type) { return ir::zeros(type.array_type()); });
}

}  // namespace

stablehlo::Translate find_assertion(std::string_view name) {
  static constexpr std::pair<std::string_view, Test> tests[] = {
      {"check.expect_eq", Test::equal},
      {"check.expect_eq_const", Test::equal},
      {"check.expect_almost_eq", Test::within_tolerance},
      {"check.expect_almost_eq_const", Test::within_tolerance},
      {"check.expect_close", Test::within_ulps},
  };
  for (const auto& [known, test] : tests) {
    if (name == known) return std::bind(emit_assertion, std::placeholders::_1, test);
  }
  return {};
}

int64_t assertions_held() { return held; }

}  // namespace gx::cli
