#include "ir/axes.h"
#include "ir/build.h"
#include "ir/checks.h"
#include "ir/evaluate.h"
#include "ir/ops/index_map.h"
#include "ir/reference.h"
#include "ir/tangents.h"

namespace gx::ir {
namespace {

/// The places that one scatter writes to, for reading and writing other arrays there.
class Places {
 public:
  Places(const IndexMap& map, const Type& x, Value indices, const Type& updates)
      : map_(map),
        shape_(x.shape),
        indices_(indices),
        slices_(updates.shape),
        sizes_(slice_sizes_of(map, x.rank(), updates.shape)) {}

  /// What each update lands on. It is arbitrary for the dropped ones.
  Value read(Value x) const { return emit(Gather{map_, sizes_}, x, indices_); }

  Value combine(BinaryKind kind, Value x, Value updates) const {
    return emit(Scatter{map_, combiner(kind, x.dtype())}, x, indices_, updates);
  }

  Value write(Value x, Value updates) const {
    return emit(Scatter{map_, overwrite(x.dtype())}, x, indices_, updates);
  }

  /// Which updates are not dropped.
  Value fitting() const {
    const Value unmoved =
        compare(Comparison::eq, clamp_indices(map_, shape_, sizes_, indices_), as_int64(indices_));
    return broadcast(reduce(BinaryKind::and_, unmoved, {indices_.rank() - 1}), slices_,
                     other_axes(static_cast<int>(slices_.size()), map_.window_axes));
  }

  /// Which updates are neither dropped nor overwritten by a later one.
  Value surviving() const {
    const Axes rivals = other_axes(indices_.rank() - 1, map_.index_batch_axes);
    if (product(pick(indices_.shape(), rivals)) == 1) return fitting();
    const Extent count = product(slices_);
    const Value numbers = reshape(emit(Iota{{index_type(count), {count}}}), slices_);
    const Value last_writers = write(full({numbers.dtype(), shape_}, -1), numbers);
    return compare(Comparison::eq, read(last_writers), numbers);
  }

 private:
  const IndexMap& map_;
  Extents shape_;
  Value indices_;
  Extents slices_;
  Extents sizes_;
};

/// The element and the updates that tie for the extreme share it evenly.
Value extremum_jvp(const Places& places, Value result, const Dual& x, const Dual& updates) {
  const auto attains = [](Value candidate, Value extreme) {
    const Value is_nan = compare(Comparison::ne, candidate, candidate);
    return binary(BinaryKind::or_, compare(Comparison::eq, candidate, extreme), is_nan);
  };
  const Value x_wins = attains(x.value, result);
  const Value update_wins = attains(updates.value, places.read(result));
  const DType counts = counting_type(result.dtype());
  const Value ties =
      places.combine(BinaryKind::add, convert(x_wins, counts), convert(update_wins, counts));
  const Value total = places.combine(BinaryKind::add, where(x_wins, tangent_or_zeros(x)),
                                     where(update_wins, tangent_or_zeros(updates)));
  return total * convert(full_like(ties, 1) / ties, result.dtype());
}

/// For each update, the product of the element and the other updates that land on it.
Value other_factors(const Places& places, Value result, Value x, Value updates) {
  const Value is_zero = compare(Comparison::eq, updates, full_like(updates, 0));
  const Value divisors = nonzero(updates);
  const auto total_where_zero = [&](Value terms) {
    const Value start = zeros(x.type().with(terms.dtype()));
    return places.read(places.combine(BinaryKind::add, start, where(is_zero, terms)));
  };
  // A zero cannot be divided out. Beside one other zero, that one is kept as a factor and not
  // replaced by a constant, which keeps second derivatives right.
  const Value zero_count = total_where_zero(full(updates.type().with(int32), 1));
  const auto zeros_are = [&](int n) {
    return compare(Comparison::eq, zero_count, full_like(zero_count, n));
  };
  const Value other_zeros = select(zeros_are(1), full_like(updates, 1),
                                   where(zeros_are(2), total_where_zero(updates) - updates));
  const Value nonzero_product = places.read(places.combine(BinaryKind::multiply, x, divisors));
  return select(is_zero, nonzero_product * other_zeros, places.read(result) / divisors);
}

Tangent product_jvp(const Places& places, Value result, const Dual& x, const Dual& updates) {
  const Tangent through_x = scaled(x.tangent, [&] {
    return places.combine(BinaryKind::multiply, full_like(result, 1), updates.value);
  });
  if (!updates.tangent) return through_x;
  const Value terms = *updates.tangent * other_factors(places, result, x.value, updates.value);
  return places.combine(BinaryKind::add, through_x ? *through_x : zeros(result.type()), terms);
}

bool is_additive(std::optional<BinaryKind> kind) {
  return kind == BinaryKind::add || kind == BinaryKind::subtract;
}

}  // namespace

Types Scatter::infer(std::span<const Type> operands) const {
  require(operands.size() % 2 == 1, name, "takes arrays, indices and as many updates, not {}",
          listed(operands));
  const size_t count = operands.size() / 2;
  const auto arrays = operands.first(count);
  const auto updates = operands.last(count);
  require_same_shapes(name, arrays);
  require_same_shapes(name, updates);
  for (size_t i = 0; i < count; ++i) require_same_dtype(name, arrays[i], updates[i]);
  require_combiner(name, combiner, arrays);

  const Type& x = arrays[0];
  const Type& indices = operands[count];
  require_axes(name, "window axes", map.window_axes, updates[0]);
  require(map.window_axes.size() == map.operand_window_axes(x.rank()).size(), name,
          "the window axes {} of {} do not cover the remaining axes of {}", listed(map.window_axes),
          updates[0], x);
  const Extents shape =
      slices_shape(name, map, x, indices, slice_sizes_of(map, x.rank(), updates[0].shape));
  require(may_equal(shape, updates[0].shape), name,
          "updates of {} at indices {} must have shape {}, not {}", x, indices, listed(shape),
          updates[0]);
  return {arrays.begin(), arrays.end()};
}

Literals Scatter::evaluate(const Types& results, std::span<const Literal> operands) const {
  const size_t count = results.size();
  const Literals arrays = map_each(operands.first(count), clone);
  const Type& x = results[0];
  const Type& slices = operands.back().type();
  const Axes position_axes = other_axes(slices.rank(), map.window_axes);
  const Axes windowed = map.operand_window_axes(x.rank());
  const Extents sizes = slice_sizes_of(map, x.rank(), slices.shape);

  for_each_index(pick(slices.shape, position_axes), [&](const Index& position) {
    const Index start = slice_start(map, x.rank(), operands[count], position);
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (start[axis] < 0 || start[axis] > (x.shape[axis] - sizes[axis]).value()) return;
    }
    Index source(slices.rank());
    place(source, position_axes, position);
    for_each_index(pick(slices.shape, map.window_axes), [&](const Index& offset) {
      place(source, map.window_axes, offset);
      Index target = start;
      for (size_t i = 0; i < offset.size(); ++i) target[windowed[i]] += offset[i];
      const Literals pair =
          joined(tuple_at(arrays, target), tuple_at(operands.last(count), source));
      store_tuple(arrays, target, ir::evaluate(*combiner, pair));
    });
  });
  return arrays;
}

Tangents Scatter::jvp(const Values& results, std::span<const Dual> operands) const {
  const size_t count = results.size();
  const Places places(map, results[0].type(), operands[count].value, operands.back().value.type());
  const std::optional<BinaryKind> kind = combiner_kind(*combiner);
  return map_each(results, [&](const Value& result) -> Tangent {
    const size_t i = &result - results.data();
    const Dual& x = operands[i];
    const Dual& updates = operands[count + 1 + i];
    if (is_overwrite(*combiner)) {
      if (!x.tangent && !updates.tangent) return std::nullopt;
      return places.write(tangent_or_zeros(x), tangent_or_zeros(updates));
    }
    if (is_additive(kind)) {
      return updates.tangent ? places.combine(*kind, tangent_or_zeros(x), *updates.tangent)
                             : x.tangent;
    }
    if (kind == BinaryKind::multiply) return product_jvp(places, result, x, updates);
    require(kind == BinaryKind::maximum || kind == BinaryKind::minimum, name,
            "the update of {} has a derivative only if it overwrites, adds, subtracts, multiplies "
            "or takes a maximum or minimum",
            result.type());
    return extremum_jvp(places, result, x, updates);
  });
}

Tangents Scatter::transpose(const Tangents& cotangents, std::span<const Slot> operands) const {
  const size_t count = cotangents.size();
  const Places places(map, operands[0].type, known(name, operands[count]), operands.back().type);
  const std::optional<BinaryKind> kind = combiner_kind(*combiner);
  const bool overwrites = is_overwrite(*combiner);
  if (!overwrites && !is_additive(kind)) refuse_transpose(name);

  Tangents of_operands(operands.size());
  for (size_t i = 0; i < count; ++i) {
    if (!cotangents[i]) continue;
    const Value cotangent = *cotangents[i];
    const Slot& updates = operands[count + 1 + i];
    of_operands[count + 1 + i] = if_linear(updates, [&] {
      const Value reached = overwrites ? places.surviving() : places.fitting();
      const Value gathered = places.read(cotangent);
      return where(reached, kind == BinaryKind::subtract ? -gathered : gathered);
    });
    of_operands[i] = if_linear(operands[i], [&] {
      return overwrites ? places.write(cotangent, zeros(updates.type)) : cotangent;
    });
  }
  return of_operands;
}

std::vector<Batched> Scatter::batch(Extent batch_size, std::span<const Batched> operands) const {
  const Batched& indices = operands[operands.size() / 2];
  Values values = map_each(operands, [&](const Batched& x) {
    return &x == &indices && !x.axis ? x.value : batch_at(x, 0, batch_size);
  });
  const Scatter batched{with_batch_axis(map, true, indices.axis.has_value()), combiner};
  return batched_at(emit_all(batched, std::move(values)), 0);
}

}  // namespace gx::ir
