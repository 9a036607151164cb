#include "stablehlo/import/shared.h"

#include "ir/axes.h"
#include "ir/build.h"
#include "ir/checks.h"
#include "transform/batch.h"

namespace gx::stablehlo {
namespace {

using namespace ir;
using enum BinaryKind;

bool is_monoid(std::optional<BinaryKind> kind) {
  return contains(std::array{add, multiply, maximum, minimum, and_, or_, xor_}, kind);
}

}  // namespace

Value spread(Value x, const Extents& shape) { return x.rank() == 0 ? broadcast(x, shape, {}) : x; }

Value total_order_key(Value x) {
  if (!is_float(x.dtype())) return x;
  if (bit_width(x.dtype()) < 16) x = convert(x, float32);
  const Value bits = emit(Bitcast{signed_type(itemsize(x.dtype()))}, x);
  const Value sign =
      binary(shift_right_arithmetic, bits, full_like(bits, bit_width(x.dtype()) - 1));
  return binary(xor_, bits, binary(shift_right_logical, sign, full_like(bits, 1)));
}

std::vector<Padding> paddings_of(const SourceOp& op, std::span<const int64_t> edges, int count) {
  std::vector<Padding> paddings(count);
  if (edges.empty()) return paddings;
  require(std::ssize(edges) == 2 * count, op.name, "the padding needs {} pairs, not {} numbers",
          count, edges.size());
  for (int axis = 0; axis < count; ++axis) paddings[axis] = {edges[2 * axis], edges[2 * axis + 1]};
  return paddings;
}

ir::Region combiner_of(const SourceOp& op, int index) {
  ir::Region region = op.scalar_region(index);
  const Values& x = region->parameters();
  if (x.size() != 2 || region->results().size() != 1 || x[0].type() != x[1].type()) return region;
  if (is_overwrite(*region)) return overwrite(x[0].dtype());
  const Node& root = *region->results()[0].node;
  const auto* applied = root.op.as<Binary>();
  if (applied == nullptr || !is_monoid(applied->kind)) return region;
  return std::ranges::is_permutation(root.operands, x) ? combiner(applied->kind, x[0].dtype())
                                                       : region;
}

Values promoted(const SourceOp& op, std::span<const Value> values, const Graph& combiner) {
  const Values& taken = combiner.parameters();
  require(taken.size() == 2 * values.size(), op.name, "its region must take {} scalars, not {}",
          2 * values.size(), taken.size());
  Values converted;
  for (const Value value : values) {
    const DType from = value.dtype();
    const DType to = taken[converted.size()].dtype();
    const bool same_kind = kind_of(from) == kind_of(to) || (is_integer(from) && is_integer(to));
    require(same_kind && bit_width(from) <= bit_width(to), op.name,
            "its region takes {}, which cannot hold the elements of {}", to, value.type());
    converted.push_back(convert(value, to));
  }
  return converted;
}

Values apply_elementwise(const ir::Region& region, const Values& arrays) {
  require_same_shapes("map", types_of(arrays));
  require_takes("map", "region", region, map_each(arrays, [](Value x) { return Type{x.dtype()}; }));
  const Extents& shape = arrays[0].shape();
  const Extent count = product(shape);
  const transform::Batch& batch =
      transform::batch(region, transform::BatchAxes(arrays.size(), 0), count,
                       transform::Mask(region->results().size(), true));
  const Values flat = map_each(arrays, [&](Value x) { return reshape(x, {count}); });
  return map_each(emit_inline(*batch.graph, flat), [&](Value x) { return reshape(x, shape); });
}

Values reduce_from(const Values& arrays, const Values& initial, Axes axes,
                   const ir::Region& combiner) {
  std::ranges::sort(axes);
  const Reduce op{axes, combiner};
  const Extents shape = op.infer(types_of(joined(arrays, initial)))[0].shape;
  const auto start_from_initial = [&](const Values& totals) {
    const Values starts = map_each(initial, [&](Value x) { return spread(x, shape); });
    return apply_elementwise(combiner, joined(starts, totals));
  };
  if (const std::optional<BinaryKind> kind = combiner_kind(*combiner); is_monoid(kind)) {
    const Value total = reduce(*kind, arrays[0], axes);
    const auto* known = initial[0].node->op.as<Constant>();
    if (known != nullptr && known->literal == identity_of(*kind, total.dtype())) return {total};
    return {binary(*kind, spread(initial[0], shape), total)};
  }
  // The specification lets the initial values enter any number of times, but at least once.
  if (product(pick(arrays[0].shape(), axes)) == 1) {
    return start_from_initial(map_each(arrays, [&](Value x) { return reshape(x, shape); }));
  }
  return emit_all(op, joined(arrays, initial));
}

}  // namespace gx::stablehlo
