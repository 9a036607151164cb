#include <array>
#include <bit>
#include "ir/tangents.h"

#include "ir/build.h"
#include "ir/checks.h"
#include "ir/ops/elementwise.h"
#include "ir/reference.h"

namespace gx::ir {
namespace {

using Words = std::array<std::uint32_t, 2>;

Words threefry(Words key, Words x) {
  static constexpr int rotations[2][4] = {{13, 15, 26, 6}, {17, 29, 16, 24}};
  const std::uint32_t schedule[] = {key[0], key[1], key[0] ^ key[1] ^ 0x1BD11BDA};
  x = {x[0] + key[0], x[1] + key[1]};
  for (std::uint32_t group = 1; group <= 5; ++group) {
    for (const int rotation : rotations[(group - 1) % 2]) {
      x[0] += x[1];
      x[1] = std::rotl(x[1], rotation) ^ x[0];
    }
    x = {x[0] + schedule[group % 3], x[1] + schedule[(group + 1) % 3] + group};
  }
  return x;
}

}  // namespace

Type Compare::infer(const Type& a, const Type& b) const {
  require_same_dtype(name, a, b);
  require_same_shape(name, a, b);
  return a.with(bool_);
}

Literal Compare::evaluate(const Type& result, const Literal& a, const Literal& b) const {
  return generate(result, [&](int64_t at) {
    return Scalar::boolean(holds(direction, load(a, at), load(b, at)));
  });
}

Type Select::infer(const Type& condition, const Type& a, const Type& b) const {
  require(condition.dtype == bool_, name, "the condition must be bool, not {}", condition);
  require_same_dtype(name, a, b);
  require_same_shape(name, a, b);
  require_same_shape(name, condition, a);
  return a;
}

Literal Select::evaluate(const Type& result, const Literal& condition, const Literal& a,
                         const Literal& b) const {
  const Literal chosen(result);
  for_each_index(result.shape, [&](const Index& index) {
    copy_element(load(condition, index).bits() != 0 ? a : b, index, chosen, index);
  });
  return chosen;
}

Tangents Select::transpose(Value cotangent, const Slot& condition, const Slot& a,
                           const Slot& b) const {
  const Value chosen = known(name, condition);
  const Value zero = full_like(cotangent, 0);
  return {std::nullopt, if_linear(a, [&] { return select(chosen, cotangent, zero); }),
          if_linear(b, [&] { return select(chosen, zero, cotangent); })};
}

Type Convert::infer(const Type& x) const { return x.with(dtype); }

Literal Convert::evaluate(const Type& result, const Literal& x) const {
  return generate(result, [&](int64_t at) { return load(x, at).to(dtype); });
}

Value Convert::transpose(Value cotangent, const Slot& x) const {
  return convert(cotangent, x.type.dtype);
}

Type Bitcast::infer(const Type& x) const {
  const int from = bit_width(x.dtype);
  const int to = bit_width(dtype);
  require((x.dtype == bool_) == (dtype == bool_) && is_complex(x.dtype) == is_complex(dtype) &&
              std::max(from, to) % std::min(from, to) == 0,
          name, "cannot reread {} as {}", x, dtype);
  Type result = x.with(dtype);
  if (to < from) result.shape.emplace_back(from / to);
  if (to > from) {
    require(x.rank() > 0 && may_equal(x.shape.back(), to / from), name,
            "{} needs a last axis of {} to be read as {}", x, to / from, dtype);
    result.shape.pop_back();
  }
  return result;
}

Literal Bitcast::evaluate(const Type& result, const Literal& x) const {
  // Elements under a byte are not packed in memory, so their bits move one at a time.
  const int from = std::min(bit_width(x.type().dtype), 8);
  const int to = std::min(bit_width(dtype), 8);
  if (from == to) return {result, x.memory()};
  const Literal regrouped(result);
  const int64_t bytes = result.bytes().value();
  std::fill_n(regrouped.data(), bytes, std::byte{0});
  for (int64_t bit = 0; bit < bytes * to; ++bit) {
    regrouped.data()[bit / to] |= (x.data()[bit / from] >> bit % from & std::byte{1}) << bit % to;
  }
  return regrouped;
}

Batched Bitcast::batch(Extent batch_size, const Batched& x) const {
  const bool consumes_last_axis = bit_width(dtype) > bit_width(x.value.dtype());
  const int axis = consumes_last_axis ? std::min(*x.axis, x.value.rank() - 2) : *x.axis;
  return {emit(*this, batch_at(x, axis, batch_size)), axis};
}

Types Threefry::infer(std::span<const Type> operands) const {
  const auto is_word = [](const Type& type) { return type.dtype == uint32; };
  require(operands.size() == 4 && std::ranges::all_of(operands, is_word), name,
          "takes four uint32 arrays, not {}", listed(operands));
  require_same_shapes(name, operands);
  return {operands[0], operands[0]};
}

Literals Threefry::evaluate(const Types& results, std::span<const Literal> operands) const {
  const Literals hashes = allocate(results);
  const auto in = map_each(operands, &Literal::elements<std::uint32_t>);
  const auto out = map_each(hashes, &Literal::elements<std::uint32_t>);
  for (size_t at = 0; at < out[0].size(); ++at) {
    const Words hash = threefry({in[0][at], in[1][at]}, {in[2][at], in[3][at]});
    out[0][at] = hash[0];
    out[1][at] = hash[1];
  }
  return hashes;
}

}  // namespace gx::ir
