#include "support/random_generator.h"

#include <cmath>

#include "ir/axes.h"
#include "ir/build.h"

namespace gx::test {
namespace {

using namespace ir;

constexpr int max_rank = 8;
constexpr int input_spread = 10;
constexpr double largest_drawn_whole = 4;

}  // namespace

Sample cast(const Sample& x, DType dtype, Grade grade) {
  const Facts& facts = x.facts;
  expect(facts.grade != Grade::approximate || grade == facts.grade, "a value without error");
  if (grade == Grade::exact) {
    // Adding +0 settles the sign of a zero.
    const Value settled = facts.grade == Grade::whole ? x.value + full_like(x.value, 0) : x.value;
    if (!is_inexact(dtype)) return {convert(settled, dtype)};
    const int spread = facts.grade == Grade::whole ? 32
                       : is_inexact(x.dtype())     ? facts.spread
                                                   : bit_width(x.dtype());
    return {convert(settled, dtype), {.spread = spread + 1, .is_product = facts.is_product}};
  }
  if (facts.grade == Grade::exact || (grade == Grade::whole && facts.magnitude() > 16)) {
    const Value integer = convert(x.value, int32);
    const Value modulus = full_like(integer, largest_drawn_whole + 1);
    return {convert(binary(BinaryKind::remainder, integer, modulus), dtype),
            {Grade::whole, -largest_drawn_whole, largest_drawn_whole}};
  }
  if (dtype == x.dtype()) return x;
  const Sample small = facts.magnitude() > 1000 ? confine(x, 0, 1000) : x;
  return {convert(small.value, dtype), rounded(join(small.facts, {Grade::whole}), dtype)};
}

Generator::Generator(const Generator& outer, Samples parameters)
    : engine_(outer.engine_),
      options_(outer.options_),
      depth_(outer.depth_ + 1),
      pool_(std::move(parameters)) {}

void Generator::run(int steps) {
  static const std::vector<Move> moves =
      joined(elementwise_moves(), movement_moves(), reduction_moves(), control_moves());
  std::vector<const Move*> deck;
  for (const Move& move : moves) {
    const int weight = is_smooth()  ? move.smooth_weight
                       : is_large() ? move.large_weight
                                    : move.weight;
    deck.insert(deck.end(), weight, &move);
  }
  for (int step = 0; step < steps; ++step) deck[between(0, std::ssize(deck) - 1)]->play(*this);
}

int Generator::between(int64_t low, int64_t high) {
  return static_cast<int>(low + static_cast<int64_t>(engine_() % (high - low + 1)));
}

bool Generator::chance(double probability) { return between(0, 9999) < probability * 10'000; }

Axes Generator::permutation(int rank) {
  Axes axes = axis_range(0, rank);
  for (int i = 1; i < rank; ++i) std::swap(axes[i], axes[between(0, i)]);
  return axes;
}

Axes Generator::some_axes(int rank, int count) {
  Axes axes = permutation(rank);
  axes.resize(count);
  std::ranges::sort(axes);
  return axes;
}

DType Generator::any_dtype() {
  if (is_smooth() || chance(is_large() ? 0.85 : 0.55)) return float_dtype();
  return chance(0.7) ? integer_dtype() : one_of({bool_, bool_, complex64, complex128});
}

DType Generator::integer_dtype() {
  if (chance(0.1)) return one_of({int1, int2, int4, int4, uint1, uint2, uint4});
  return one_of({int8, int16, int32, int32, int32, int64, uint8, uint16, uint32, uint64});
}

DType Generator::float_dtype() {
  return is_smooth() ? float64 : one_of({float32, float32, float32, float64, bfloat16, float16});
}

Grade Generator::any_grade(DType dtype) {
  if (!is_inexact(dtype)) return Grade::exact;
  return is_smooth() ? Grade::approximate
                     : one_of({Grade::exact, Grade::whole, Grade::approximate});
}

int64_t Generator::any_extent() {
  if (chance(0.02)) return 0;
  if (chance(0.15)) return 1;
  return chance(0.3) && !is_smooth() ? between(7, 70) : between(2, 6);
}

Extents Generator::any_shape() {
  if (is_large()) {
    const int64_t columns = chance(0.5) ? 32 << between(0, 4) : between(3, 700);
    const int64_t batch = chance(0.4) ? between(2, 9) : 1;
    const int64_t rows = std::max<int64_t>(options_.elements / columns / batch - between(0, 3), 1);
    return batch > 1 ? Extents{batch, rows, columns} : Extents{rows, columns};
  }
  Extents shape;
  for (int rank = chance(0.06) ? between(5, 7) : one_of({0, 1, 1, 2, 2, 2, 3, 3, 4}); rank > 0;
       --rank) {
    const int64_t room = options_.elements / volume(shape);
    const int at = between(0, std::ssize(shape));
    shape = inserted(shape, at, std::min(any_extent(), std::max<int64_t>(room, 1)));
  }
  return shape;
}

Sample Generator::any() {
  if (pool_.empty() || (depth_ == 0 && chance(0.1))) {
    const DType dtype = any_dtype();
    const Type type{dtype, any_shape()};
    return fresh(type, any_grade(dtype));
  }
  return chance(0.55) ? pool_.back() : pool_[between(0, std::ssize(pool_) - 1)];
}

Sample Generator::any_of_rank(int rank) {
  Sample x = any();
  while (x.rank() < rank) {
    const int axis = between(0, x.rank());
    const int64_t room = std::max<int64_t>(options_.elements / volume(x.shape()), 2);
    x = like(x, inserted(x.shape(), axis, std::min(any_extent(), room)));
  }
  return x;
}

Sample Generator::any_as(DType dtype, Grade grade) {
  const Sample x = any();
  if (x.facts.grade == Grade::approximate && grade != Grade::approximate) {
    return make({dtype, x.shape()}, grade);
  }
  const Sample result = cast(x, dtype, grade);
  return is_checkable(result.facts, dtype) ? result : fresh({dtype, x.shape()}, grade);
}

Sample Generator::make(const Type& type, Grade grade) {
  // Each round asks for less: first the very type, then the shape, then anything with elements.
  for (int round = chance(0.8) ? 0 : 2; round < 3; ++round) {
    Samples suitable;
    for (const Sample& x : pool_) {
      if (x.facts.grade == Grade::approximate && grade != Grade::approximate) continue;
      if (is_smooth() && x.dtype() != type.dtype) continue;
      if (round == 0   ? x.value.type() == type
          : round == 1 ? x.shape() == type.shape
                       : x.size() > 0) {
        suitable.push_back(x);
      }
    }
    if (suitable.empty() || chance(depth_ == 0 ? 0.4 : 0.1)) continue;
    const Sample x = chance(0.5) ? suitable.back() : suitable[between(0, std::ssize(suitable) - 1)];
    const Sample result = fit(cast(x, type.dtype, grade), type.shape);
    if (is_checkable(result.facts, type.dtype)) return result;
  }
  if (type.rank() == 0 || chance(0.7)) return fresh(type, grade);
  const Axes axes = some_axes(type.rank(), between(0, type.rank() - 1));
  const Sample part = fresh({type.dtype, pick(type.shape, axes)}, grade);
  return {broadcast(part.value, type.shape, axes), part.facts};
}

Sample Generator::fit(const Sample& x, const Extents& shape) {
  if (x.shape() == shape) return x;
  Axes axes;
  for (const Extent extent : x.shape()) {
    for (const int axis : permutation(static_cast<int>(shape.size()))) {
      if (contains(axes, axis) || (extent != shape[axis] && extent != 1)) continue;
      axes.push_back(axis);
      break;
    }
  }
  if (std::ssize(axes) == x.rank()) return {broadcast(x.value, shape, axes), x.facts};

  const int64_t wanted = product(shape).value();
  const int64_t copies = ceil_div(wanted, x.size());
  const Value repeated = copies == 1 ? x.value : insert_axis(x.value, 0, copies);
  const Value flat = reshape(repeated, {copies * x.size()});
  return {reshape(slice_axis(flat, 0, {0, wanted}), shape), x.facts};
}

double Generator::exact_float() {
  if (chance(0.15)) return one_of<double>({0.0, -0.0, INFINITY, -INFINITY, NAN, 1, -1, 0.5, -2.5});
  const double mantissa = 1 + static_cast<double>(engine_() >> 12) * 0x1p-52;
  const int exponent = between(1 - input_spread, input_spread - 2);
  return std::ldexp(chance(0.5) ? mantissa : -mantissa, chance(0.5) ? exponent : exponent / 4);
}

Scalar Generator::exact_integer(DType dtype) {
  if (dtype == bool_) return Scalar::boolean(chance(0.5));
  if (chance(0.6)) return Scalar::wrap(dtype, between(-9, 40));
  const std::uint64_t top_bit = std::uint64_t{1} << (bit_width(dtype) - 1);
  return Scalar::wrap(dtype, chance(0.7) ? engine_() : top_bit - between(0, 1));
}

Value Generator::input(const Type& type, const std::function<Scalar()>& element) {
  const Literal literal(type);
  for (int64_t at = 0; at < type.size().value(); ++at) store(literal, at, element());
  if (depth_ > 0 || chance(0.15) || (is_smooth() && type.dtype != float64))
    return constant(literal);
  arguments_.push_back(literal);
  return Builder::current().parameter(type);
}

Sample Generator::fresh(const Type& type, Grade grade) {
  const auto number = [&] {
    if (grade == Grade::exact) return exact_float();
    return grade == Grade::whole ? between(-2, 2) : between(-2'000'000, 2'000'000) / 1e6;
  };
  const auto element = [&] {
    if (!is_inexact(type.dtype)) return exact_integer(type.dtype);
    return Scalar::round(complex128, {number(), number()});
  };
  const Facts facts = grade == Grade::exact
                          ? Facts{.spread = is_inexact(type.dtype) ? input_spread : 0}
                          : Facts{grade, -2, 2};
  if (chance(0.15)) {  // The constants that rewrites look for.
    const double value = one_of<double>({0.0, -0.0, 1, 1, -1, 2});
    return {full(type, value), facts};
  }
  const Sample sample{input(type, element), facts};
  if (is_inexact(type.dtype) || !is_smooth()) pool_.insert(pool_.begin(), sample);
  return sample;
}

Value Generator::indices(const Type& type, int64_t extent) {
  if (!is_smooth() && chance(0.25)) {
    const Value computed = make(type, Grade::exact).value;
    const Value modulus = full_like(computed, static_cast<double>(extent + 1));
    return chance(0.3) ? computed : binary(BinaryKind::remainder, computed, modulus);
  }
  return input(type, [&] {
    return chance(0.15) ? exact_integer(type.dtype) : Scalar::wrap(type.dtype, between(0, extent));
  });
}

void Generator::keep(const Sample& sample) {
  if (volume(sample.shape()) > 3 * options_.elements || sample.rank() > max_rank) return;
  // Most empty arrays go, or they would spread through the whole program.
  if (sample.size() == 0 && chance(0.5)) return;
  if (is_checkable(sample.facts, sample.dtype())) pool_.push_back(sample);
}

}  // namespace gx::test
