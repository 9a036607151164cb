#include "stablehlo/import/selection.h"

#include "ir/axes.h"
#include "ir/build.h"

namespace gx::stablehlo {
namespace {

using namespace ir;
using enum BinaryKind;

constexpr int64_t block_length = 16;
/// Up to this many, a pass over the row for each costs less than a sort.
constexpr int64_t most_passes = 32;

/// Keys with the positions that they came from.
struct Candidates {
  Value keys;
  Value positions;

  Value precede(const Candidates& other) const {
    const Value are_tied = compare(Comparison::eq, keys, other.keys);
    const Value are_earlier = compare(Comparison::lt, positions, other.positions);
    return select(are_tied, are_earlier, compare(Comparison::gt, keys, other.keys));
  }
};

Value identities(BinaryKind kind, const Type& type) {
  return broadcast(constant(identity_of(kind, type.dtype)), type.shape, {});
}

Value by_sorting(const Candidates& all, int64_t count) {
  const Type key{all.keys.dtype()};
  const Region order = build(Types{key, key, {int32}, {int32}}, [](const Values& x) {
    return Values{Candidates{x[0], x[2]}.precede({x[1], x[3]})};
  });
  return slice_axis(emit_all(Sort{1, order}, {all.keys, all.positions})[1], 1, {0, count});
}

/// Each pass finds the best of those that come after the one found last.
Value by_passes(const Candidates& all, int64_t count) {
  const Extents& shape = all.keys.shape();
  const Value ceiling = identities(minimum, {all.keys.dtype(), {shape[0]}});
  const Values operands = {all.keys, all.positions, ceiling, full({int32, {shape[0]}}, -1)};
  const Region pass = build(types_of(operands), [&](const Values& x) {
    const auto along_rows = [&](Value per_row) { return broadcast(per_row, shape, {0}); };
    const Value is_left = Candidates{along_rows(x[2]), along_rows(x[3])}.precede({x[0], x[1]});
    const Value key = reduce(maximum, select(is_left, x[0], identities(maximum, x[0].type())), {1});
    const Value is_best = binary(and_, is_left, compare(Comparison::eq, x[0], along_rows(key)));
    const Value at = reduce(minimum, select(is_best, x[1], identities(minimum, x[1].type())), {1});
    return Values{key, at, at};
  });
  const Scan passes{.body = pass, .length = count, .invariants = 2, .carries = 2};
  return transpose(emit_all(passes, operands)[2], {1, 0});
}

/// The best n elements lie in the n blocks with the best maxima.
Candidates in_best_blocks(Value keys, int64_t count) {
  const Extent rows = keys.shape()[0];
  const Extent blocks = ceil_div(keys.shape()[1], block_length);
  const Pad to_whole_blocks{{{}, Padding{}.up_to(blocks * block_length, keys.shape()[1])}};
  const Value padded = emit(to_whole_blocks, keys, identities(maximum, {keys.dtype()}));
  const Value blocked = reshape(padded, {rows, blocks, block_length});
  const Value best = positions_of_largest(reduce(maximum, blocked, {2}), count);

  const Value starts = insert_axis(best * full_like(best, block_length), 2, block_length);
  const Value positions = starts + emit(Iota{starts.type(), 2});
  const Extents shape = {rows, count * block_length};
  return {reshape(take_from_rows(blocked, best), shape), reshape(positions, shape)};
}

}  // namespace

Value positions_of_largest(Value keys, int64_t count) {
  const bool is_long = count > 1 && keys.shape()[1].value() / count >= 3 * block_length;
  const Candidates candidates = is_long ? in_best_blocks(keys, count)
                                        : Candidates{keys, emit(Iota{keys.type().with(int32), 1})};
  return count <= most_passes ? by_passes(candidates, count) : by_sorting(candidates, count);
}

Value take_from_rows(Value rows, Value positions) {
  Gather gather{{axis_range(2, rows.rank()), {1}, {1}, {0}, {0}}, rows.shape()};
  gather.slice_sizes[0] = gather.slice_sizes[1] = 1;
  return emit(std::move(gather), rows, insert_axis(positions, 2, 1));
}

}  // namespace gx::stablehlo
