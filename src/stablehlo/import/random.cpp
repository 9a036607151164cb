// Random bits from Threefry and Philox (Salmon et al., "Parallel random numbers: as easy as 1, 2,
// 3", 2011). Counters map to elements as they do in XLA, so a seed gives the same numbers on both.

#include <atomic>
#include <cmath>
#include <numbers>

#include "ir/axes.h"
#include "ir/build.h"
#include "ir/checks.h"
#include "runtime/external.h"
#include "stablehlo/import/shared.h"

namespace gx::stablehlo {
namespace {

using namespace ir;
using enum BinaryKind;

Value low_word(Value x) { return convert(x, uint32); }
Value high_word(Value x) { return low_word(binary(shift_right_logical, x, full_like(x, 32))); }

Value join_words(Value low, Value high) {
  const Value wide = convert(high, uint64);
  const Value shifted = binary(shift_left, wide, full_like(wide, 32));
  return binary(or_, convert(low, uint64), shifted);
}

Value count_value(Extent count) { return convert(extent_value(count), uint64); }

/// start, start + 1, ... in row-major order.
Value counters(Value start, const Extents& shape) {
  const Value offsets = reshape(emit(Iota{{uint64, {product(shape)}}}), shape);
  return spread(start, shape) + offsets;
}

/// The first elements along `axis` of all the parts, then their second ones, up to `count`.
Value interleave(const Values& parts, int axis, Extent count) {
  Extents shape = parts[0].shape();
  shape[axis] *= std::ssize(parts);
  const Values columns = map_each(parts, [&](Value x) { return insert_axis(x, axis + 1, 1); });
  return slice_axis(reshape(concatenate(columns, axis + 1), shape), axis, {0, count});
}

/// Words of 32 or 64 bits, and the state after them without its key.
struct Draw {
  Value bits;
  Values counter;
};

Values threefry(Value key, Value counter, const Extents& shape) {
  const Value keys = spread(key, shape);
  const Value counts = counters(counter, shape);
  return emit_all(Threefry{},
                  {low_word(keys), high_word(keys), low_word(counts), high_word(counts)});
}

Draw draw_threefry(Value key, Value counter, const Extents& shape, bool is_wide) {
  if (is_wide || shape.empty()) {
    const Values words = threefry(key, counter, shape);
    return {is_wide ? join_words(words[0], words[1]) : words[0],
            {counter + count_value(product(shape))}};
  }
  // A hash gives two neighbours along the first even axis, or else along the longest.
  auto halved = std::ranges::find_if(shape, [](Extent n) { return n.value() % 2 == 0; });
  if (halved == shape.end()) halved = std::ranges::max_element(shape, {}, &Extent::value);
  const int axis = static_cast<int>(halved - shape.begin());
  Extents half = shape;
  half[axis] = ceil_div(shape[axis], 2);
  return {interleave(threefry(key, counter, half), axis, shape[axis]),
          {counter + count_value(product(half))}};
}

Values philox(Value key, Values x) {
  constexpr double multipliers[] = {0xD2511F53, 0xCD9E8D57};
  constexpr double key_steps[] = {0x9E3779B9, 0xBB67AE85};
  const Extents shape = x[0].shape();
  Values keys = {low_word(key), high_word(key)};
  for (int round = 0; round < 10; ++round) {
    const Values products = map_each(Axes{0, 1}, [&](int i) {
      const Value wide = convert(x[2 * i], uint64);
      return wide * full_like(wide, multipliers[i]);
    });
    const auto mix = [&](int i) {
      const Value mixed = binary(xor_, high_word(products[1 - i]), x[2 * i + 1]);
      return binary(xor_, mixed, spread(keys[i], shape));
    };
    x = {mix(0), low_word(products[1]), mix(1), low_word(products[0])};
    for (const int i : {0, 1}) keys[i] = keys[i] + scalar(uint32, key_steps[i]);
  }
  return x;
}

/// The counter has 128 bits.
Draw draw_philox(Value key, Value low, Value high, const Extents& shape, bool is_wide) {
  const auto carried = [&](Value sum) {
    const Value carry = convert(compare(Comparison::lt, sum, spread(low, sum.shape())), uint64);
    return spread(high, sum.shape()) + carry;
  };
  const Extent count = product(shape);
  const Extent hashes = ceil_div(count, is_wide ? 2 : 4);
  const Value lows = counters(low, {hashes});
  const Value highs = carried(lows);
  Values words = philox(key, {low_word(lows), high_word(lows), low_word(highs), high_word(highs)});
  if (is_wide) words = {join_words(words[0], words[1]), join_words(words[2], words[3])};
  const Value next = low + count_value(hashes);
  return {reshape(interleave(words, 0, count), shape), {next, carried(next)}};
}

Values generate_bits(const SourceOp& op, const Type& result) {
  const Value given = op.operands[0];
  const bool in_halves = given.type() == Type{uint32, {4}};
  const Value state = in_halves ? emit(Bitcast{uint64}, reshape(given, {2, 2})) : given;
  const std::string algorithm = op.attributes.string_or("rng_algorithm", "DEFAULT");
  const bool is_threefry = algorithm == "THREE_FRY";
  require(is_threefry || algorithm == "PHILOX" || algorithm == "DEFAULT", op.name,
          "{} is no algorithm", algorithm);
  require(state.type() == Type{uint64, {2}} || (!is_threefry && state.type() == Type{uint64, {3}}),
          op.name, "{} cannot take {} as its state", algorithm, given.type());
  require(is_integer(result.dtype) || is_float(result.dtype), op.name, "cannot fill {} with bits",
          result);
  require_valid(op.name, result);

  const int length = static_cast<int>(state.shape()[0].value());
  const Values words = map_each(
      axis_range(0, length), [&](int i) { return reshape(slice_axis(state, 0, {i, i + 1}), {}); });
  const bool is_wide = itemsize(result.dtype) == 8;
  // With a state of two words, Philox has its key as the high half of the counter too.
  const Draw draw = is_threefry
                        ? draw_threefry(words[0], words[1], result.shape, is_wide)
                        : draw_philox(words[0], words[1], words[2 % length], result.shape, is_wide);
  Values next = joined(Values{words[0]}, draw.counter);
  next.resize(length);
  const Value joint = concatenate(map_each(next, [](Value x) { return reshape(x, {1}); }), 0);
  const Value bits = is_integer(result.dtype)
                         ? convert(draw.bits, result.dtype)
                         : emit(Bitcast{result.dtype}, convert(draw.bits, bits_type(result.dtype)));
  return {in_halves ? reshape(emit(Bitcast{uint32}, joint), {4}) : joint, bits};
}

Values rng_bit_generator(const SourceOp& op) { return generate_bits(op, op.result_type(1)); }

Values dynamic_rng_bit_generator(const SourceOp& op) {
  return generate_bits(op, {op.result_dtype(1), op.constant_shape(1)});
}

/// `rng` has no state of its own, so each use of it takes the next key of the process.
Value next_key() {
  constexpr const char* target = "gradix.next_key";
  runtime::register_target(target, [](const runtime::Invocation& call) {
    static std::atomic<std::uint64_t> keys_taken;
    *reinterpret_cast<std::uint64_t*>(call.results[0]) = keys_taken++;
  });
  return call_target(target, {}, {{uint64}}, {}, Effects::ordered)[0];
}

/// Uniform in the open interval from 0 to 1.
Value unit_interval(Value bits, DType dtype) {
  const int digits = dtype == float64 ? 52 : 23;
  const Value whole =
      convert(binary(shift_right_logical, bits, full_like(bits, 64 - digits)), dtype);
  const Value centered = whole + full_like(whole, 0.5);
  return centered * full_like(whole, std::ldexp(1, -digits));
}

/// Operands: the interval's ends, or the mean and the deviation; then the shape.
Value rng(const SourceOp& op) {
  const Type result{op.result_dtype(), op.constant_shape(2)};
  const bool is_normal = op.attributes.at("rng_distribution").string() == "NORMAL";
  require(is_float(result.dtype) || (!is_normal && !is_complex(result.dtype)), op.name,
          "cannot draw {}", result);
  const Value key = next_key();
  const Value bits = draw_threefry(key, scalar(uint64, 0), result.shape, true).bits;
  const DType wide = !is_float(result.dtype) ? uint64 : arithmetic_type(result.dtype);
  const Value a = spread(convert(op.operands[0], wide), result.shape);
  const Value b = spread(convert(op.operands[1], wide), result.shape);
  if (wide == uint64) return convert(a + binary(remainder, bits, b - a), result.dtype);

  const Value unit = unit_interval(bits, wide);
  if (is_normal) {
    const Value normal = unary(UnaryKind::erf_inv, unit + unit - full_like(unit, 1));
    return convert(a + normal * b * full_like(b, std::numbers::sqrt2), result.dtype);
  }
  const Value drawn = convert(a + unit * (b - a), result.dtype);
  const Value is_inside = compare(Comparison::lt, convert(drawn, wide), b);  // It may round up.
  return select(is_inside, drawn, convert(a, result.dtype));
}

}  // namespace

Translations random_translations() {
  return {
      {"stablehlo.rng", 3, single(rng)},
      {"stablehlo.rng_bit_generator", 1, rng_bit_generator},
      {"stablehlo.dynamic_rng_bit_generator", 2, dynamic_rng_bit_generator},
  };
}

}  // namespace gx::stablehlo
