// The elementwise ops that have one right answer, compiled, against the reference on edge cases.

#include <gtest/gtest.h>

#include <cmath>

#include "base/float_format.h"
#include "driver/compiled.h"
#include "ir/build.h"
#include "ir/evaluate.h"
#include "ir/scalar.h"
#include "runtime/float_mode.h"
#include "support/literals.h"

namespace gx {
namespace {

using ir::BinaryKind;
using ir::Scalar;
using ir::UnaryKind;
using ir::Value;
using ir::Values;

std::vector<DType> real_types() {
  std::vector<DType> types(all_dtypes().begin(), all_dtypes().end());
  std::erase_if(types, is_complex);
  return types;
}

/// Every value of a narrow type, but for those whose products may be flushed to zero in float32.
std::vector<Scalar> every_value(DType dtype) {
  std::vector<Scalar> values;
  const ir::Literal element(Type{dtype});
  for (int code = 0; code < 1 << bit_width(dtype); ++code) {
    *element.data() = static_cast<std::byte>(code);
    const Scalar value = load(element);
    if (!std::isnormal(value.real()) || std::abs(std::ilogb(value.real())) < 64)
      values.push_back(value);
  }
  return values;
}

std::vector<Scalar> edge_cases(DType dtype) {
  if (is_narrow(dtype)) return every_value(dtype);
  std::vector<Scalar> cases;
  if (is_float(dtype)) {
    // Among them, values that a second rounding, on the way to a small float, would get wrong.
    for (const double x : {0.0,
                           0.5 - 0x1p-54,
                           0.5 - 0x1p-25,
                           0.5,
                           1.0,
                           1 + 0x1p-8 + 0x1p-40,
                           1 + 0x1p-11 + 0x1p-40,
                           1 + 0x3p-8 - 0x1p-40,
                           2.5,
                           127.5,
                           256.0,
                           65520.0,
                           0x1p23 + 1,
                           0x1p31,
                           0x1p32,
                           0x1p52 + 1,
                           0x1p63,
                           0x1p64,
                           1e300,
                           double{INFINITY},
                           double{NAN}}) {
      append(cases, std::array{Scalar::round(dtype, x), Scalar::round(dtype, -x)});
    }
    return cases;
  }
  const std::uint64_t width = bit_width(dtype);
  const std::uint64_t top = std::uint64_t{1} << (width - 1);
  const std::uint64_t bfloat16_tie = top / 2 + top / 512;
  for (const std::uint64_t x : std::to_array<std::uint64_t>(
           {0, 1, 2, 3, 7, 100, width - 1, width, bfloat16_tie, bfloat16_tie + 1, top - 1, top})) {
    append(cases, std::array{Scalar::wrap(dtype, x), Scalar::wrap(dtype, -x)});
  }
  return cases;
}

/// Applies `body` to every pair of edge cases.
void expect_as_reference(DType dtype, const std::function<Values(Value, Value)>& body) {
  const std::vector<Scalar> cases = edge_cases(dtype);
  const int64_t count = std::ssize(cases);
  const Type type{dtype, {count * count}};
  const ir::Literals arguments = {ir::Literal(type), ir::Literal(type)};
  for (int64_t i = 0; i < count * count; ++i) {
    store(arguments[0], i, cases[i / count]);
    store(arguments[1], i, cases[i % count]);
  }
  const ir::Region graph =
      ir::build(Types{type, type}, [&](const Values& x) { return body(x[0], x[1]); });
  const ir::Literals actual = test::Compiled{}(graph, arguments);
  const ir::Literals expected = ir::evaluate(*graph, arguments);
  for (size_t i = 0; i < actual.size(); ++i) {
    EXPECT_TRUE(test::near(actual[i], expected[i]))
        << "result " << i << ", " << graph->results()[i].node->op.name();
  }
}

std::vector<UnaryKind> unary_kinds(DType dtype) {
  using enum UnaryKind;
  if (is_float(dtype)) {
    return {negate, abs, sign, floor, ceil, round_nearest_even, round_nearest_afz, is_finite, sqrt};
  }
  if (dtype == bool_) return {not_};
  if (is_unsigned(dtype)) return {negate, not_, popcnt, count_leading_zeros};
  return {negate, abs, sign, not_, popcnt, count_leading_zeros};
}

std::vector<BinaryKind> binary_kinds(DType dtype) {
  using enum BinaryKind;
  std::vector<BinaryKind> kinds = {add, multiply, maximum, minimum};
  if (dtype != bool_) append(kinds, std::array{subtract, divide, remainder});
  if (!is_float(dtype)) append(kinds, std::array{and_, or_, xor_});
  if (is_integer(dtype)) {
    append(kinds, std::array{power, shift_left, shift_right_logical, shift_right_arithmetic});
  }
  return kinds;
}

class Elementwise : public testing::TestWithParam<DType> {};

TEST_P(Elementwise, OpsMatchTheReference) {
  expect_as_reference(GetParam(), [](Value a, Value b) {
    using enum ir::Comparison;
    Values results;
    for (const auto kind : unary_kinds(GetParam())) results.push_back(unary(kind, a));
    for (const auto kind : binary_kinds(GetParam())) results.push_back(binary(kind, a, b));
    for (const auto direction : {eq, ne, lt, le, gt, ge})
      results.push_back(compare(direction, a, b));
    return results;
  });
}

TEST_P(Elementwise, ConstantOperandsMatchTheReference) {
  using enum BinaryKind;
  const DType dtype = GetParam();
  expect_as_reference(dtype, [&](Value a, Value /*unused*/) {
    Values results;
    const auto add_all = [&](BinaryKind kind, const std::vector<double>& constants) {
      for (const double b : constants) results.push_back(binary(kind, a, full_like(a, b)));
    };
    for (const BinaryKind kind : {maximum, minimum}) add_all(kind, {0.0, -0.0, 1, NAN});
    // The reference rounds twice, through long double, which shows in float64.
    if (is_float(dtype) && dtype != float64) add_all(power, {0, 1, 2, -1, 0.5});
    if (!is_integer(dtype)) return results;
    for (const BinaryKind kind : {divide, remainder, power, shift_left, shift_right_arithmetic}) {
      add_all(kind, {0, -1, 7, 64});
    }
    return results;
  });
}

TEST_P(Elementwise, ConversionsRoundOnce) {
  expect_as_reference(GetParam(), [](Value a, Value /*unused*/) {
    return map_each(real_types(), [&](DType dtype) { return convert(a, dtype); });
  });
}

/// Each value of a narrow float, each tie between two, and their neighbours in `source`.
ir::Literal rounding_cases(DType dtype, DType source) {
  const FloatFormat& format = float_format(dtype);
  const double nudge = float_format(source).epsilon();
  std::vector<double> cases;
  for (std::uint64_t code = format.only_powers ? 2 : 1; code <= format.largest_code(); ++code) {
    const double value = format.decode(code);
    const double half_gap = (value - format.decode(code - 1)) / 2;
    for (const double x : {value - half_gap, value, value + half_gap}) {
      for (const double scale : {1 - nudge, 1.0, 1 + nudge})
        append(cases, std::array{x * scale, -x * scale});
    }
  }
  return test::literal({source, {std::ssize(cases)}}, cases);
}

TEST(NarrowFloats, RoundAsTheReferenceAtEveryTie) {
  ir::Literals arguments;
  std::vector<DType> targets;
  for (const DType dtype : all_dtypes()) {
    if (!is_narrow(dtype) || !is_float(dtype)) continue;
    for (const DType source : {float32, float64}) {
      arguments.push_back(rounding_cases(dtype, source));
      targets.push_back(dtype);
    }
  }
  const ir::Region graph = ir::build(map_each(arguments, &ir::Literal::type), [&](Values x) {
    for (size_t i = 0; i < targets.size(); ++i) x[i] = convert(x[i], targets[i]);
    return x;
  });
  EXPECT_TRUE(test::near(test::Compiled{}(graph, arguments), ir::evaluate(*graph, arguments)));
}

TEST(NarrowTypes, PackLowBitsFirstAndIgnoreTheRestOfAByte) {
  const ir::Literal bytes = test::literal({uint8, {4}}, {0xF1, 0x02, 0xFF, 0x08});
  const ir::Literals arguments = {{{int4, {4}}, bytes.memory()}};
  const ir::Region graph = ir::build(Types{arguments[0].type()}, [](const Values& x) {
    const Value word = emit(ir::Bitcast{uint16}, x[0]);
    return Values{word, convert(x[0], int32), emit(ir::Bitcast{float4_e2m1fn}, word),
                  emit(ir::Bitcast{uint2}, x[0])};
  });
  const ir::Literals expected = {test::literal({uint16}, {0x8F21}),
                                 test::literal({int32, {4}}, {1, 2, -1, -8}),
                                 test::literal({float4_e2m1fn, {4}}, {0.5, 1, -6, -0.0}),
                                 test::literal({uint2, {4, 2}}, {1, 0, 2, 0, 3, 3, 0, 2})};
  EXPECT_TRUE(test::near(ir::evaluate(*graph, arguments), expected));
  EXPECT_TRUE(test::near(test::Compiled{}(graph, arguments), expected));
}

TEST(NarrowTypes, AConvolutionPadsWithZerosThatItsTypeLacks) {
  const ir::Literals arguments = {test::literal({float8_e8m0fnu, {1, 2, 1, 1}}, {2, 8}),
                                  test::literal({float8_e8m0fnu, {2, 1, 1, 1}}, {1, 4})};
  const ir::Region graph = ir::build(map_each(arguments, &ir::Literal::type), [](const Values& x) {
    return Values{emit(ir::Convolution{{{.padding = {1, 1}}}, float32}, x[0], x[1])};
  });
  EXPECT_EQ(test::to_doubles(test::Compiled{}(graph, arguments)[0]),
            (std::vector<double>{8, 34, 8}));
}

TEST(Constants, AreFoldedAlikeOnAThreadThatFlushesSubnormals) {
  const ir::Literal least = ir::Literal::scalar(bfloat16, 0x1p-133);
  const ir::Region graph =
      ir::build({}, [&](const Values&) { return Values{-ir::constant(least)}; });
  const ir::Literal expected = ir::Literal::scalar(bfloat16, -0x1p-133);
  const runtime::FloatMode flushing;
  EXPECT_TRUE(test::Compiled{}(graph, {})[0] == expected);
}

INSTANTIATE_TEST_SUITE_P(, Elementwise, testing::ValuesIn(real_types()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace gx
