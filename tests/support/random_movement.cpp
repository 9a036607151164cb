#include "ir/axes.h"
#include "ir/build.h"
#include "support/random_generator.h"

namespace gx::test {
namespace {

using namespace ir;

void broadcasting(Generator& g) {
  const Sample x = g.any();
  const int rank = x.rank() + g.between(0, 2);
  Axes axes = g.some_axes(rank, x.rank());
  if (g.chance(0.25)) axes = pick(axes, g.permutation(x.rank()));
  Extents shape;
  for (int axis = 0; axis < rank; ++axis) {
    const int source = position(axes, axis);
    const bool is_free = source == x.rank() || x.extent(source) == 1;
    shape.push_back(is_free ? g.any_extent() : x.extent(source));
  }
  if (volume(shape) > 3 * g.options().elements) return;
  g.keep({emit(Broadcast{shape, axes}, x.value), x.facts});
}

void reshaping(Generator& g) {
  const Sample x = g.any();
  Extents shape = x.shape();
  for (int edits = g.between(1, 3); edits > 0; --edits) {
    const int axis = g.between(0, std::ssize(shape));
    if (axis + 1 < std::ssize(shape) && g.chance(0.5)) {
      shape[axis] *= shape[axis + 1];
      shape = erased(shape, axis + 1);
      continue;
    }
    int64_t factor = 1;
    if (axis < std::ssize(shape) && g.chance(0.8)) {
      factor = g.between(2, 9);
      while (shape[axis].value() % factor != 0) --factor;
      shape[axis] = shape[axis].value() / factor;
    }
    shape = inserted(shape, axis, factor);
  }
  g.keep({emit(Reshape{shape}, x.value), x.facts});
}

void transposing(Generator& g) {
  const Sample x = g.any();
  g.keep({emit(Transpose{g.permutation(x.rank())}, x.value), x.facts});
}

void reversing(Generator& g) {
  const Sample x = g.any();
  g.keep({emit(Reverse{g.some_axes(x.rank(), g.between(0, x.rank()))}, x.value), x.facts});
}

void slicing(Generator& g) {
  const Sample x = g.any();
  Slice slice{map_each(x.shape(), Range::all)};
  for (Range& range : slice.ranges) {
    const int64_t extent = range.limit.value();
    if (extent == 0 || g.chance(0.4)) continue;
    const int64_t start = g.between(0, extent - 1) / g.one_of({1, 3});
    range = {start, g.between(start + (g.chance(0.03) ? 0 : 1), extent), g.one_of({1, 1, 1, 2, 3})};
  }
  g.keep({emit(slice, x.value), x.facts});
}

Padding any_padding(Generator& g, int64_t extent) {
  const int64_t low = g.between(-std::min<int64_t>(extent / 2, 2), 3);
  const int64_t high = g.between(-std::min<int64_t>(extent / 2, 2), 3);
  return {low, high, g.one_of({0, 0, 0, 1, 2})};
}

Sample padded(Generator& g, const Sample& x) {
  const Sample fill = g.like(x, {});
  Pad pad{std::vector<Padding>(x.rank())};
  for (const int axis : g.some_axes(x.rank(), std::min(x.rank(), g.between(1, 2)))) {
    pad.axes[axis] = any_padding(g, x.extent(axis));
  }
  return {emit(pad, x.value, fill.value), join(x.facts, fill.facts)};
}

void padding(Generator& g) {
  const Sample once = padded(g, g.any());
  g.keep(g.chance(0.25) ? padded(g, once) : once);
}

void concatenating(Generator& g) {
  const Sample x = g.any_of_rank(1);
  const int axis = g.between(0, x.rank() - 1);
  Values pieces = {x.value};
  Facts facts = x.facts;
  for (int more = g.between(0, 3); more > 0; --more) {
    Extents shape = x.shape();
    if (g.chance(0.5)) shape[axis] = g.between(0, std::min<int64_t>(x.extent(axis) + 1, 20));
    const Sample piece = g.like(x, shape);
    pieces.insert(pieces.begin() + g.between(0, std::ssize(pieces)), piece.value);
    facts = join(facts, piece.facts);
  }
  g.keep({emit_all(Concatenate{axis}, pieces)[0], facts});
}

/// Windows, mostly over padding, and often pooled.
void windowing(Generator& g) {
  Sample x = g.any_of_rank(1);
  if (g.chance(0.5)) x = padded(g, x);
  const int axis = g.between(0, x.rank() - 1);
  const int size = g.between(1, 3);
  const Value windows = emit(Windows{axis, size, g.between(1, 3), g.between(1, 2)}, x.value);
  if (g.chance(0.4)) return g.keep({windows, x.facts});
  if (x.facts.grade != Grade::exact) {
    return g.keep({sum(windows, {axis + 1}), summed(x.facts, size, size, x.dtype())});
  }
  if (is_complex(x.dtype())) return;
  const BinaryKind kind = is_float(x.dtype()) ? BinaryKind::maximum : BinaryKind::add;
  g.keep({reduce(kind, windows, {axis + 1}), x.facts});
}

Extents any_part(Generator& g, const Extents& shape) {
  return map_each(shape, [&](Extent extent) -> Extent {
    return extent == 0 || g.chance(0.4) ? extent
                                        : g.between(g.chance(0.03) ? 0 : 1, extent.value());
  });
}

Values any_starts(Generator& g, const Extents& shape) {
  const DType dtype = g.integer_dtype();
  const bool are_constant = g.chance(0.3);
  return map_each(shape, [&](Extent extent) {
    if (are_constant) return constant(Literal::integer(dtype, g.one_of({0, 1, 2, 5, -1, 171})));
    return g.indices({dtype}, extent.value());
  });
}

void dynamic_slicing(Generator& g) {
  Sample x = g.any();
  for (int times = g.one_of({1, 1, 2}); times > 0; --times) {
    const DynamicSlice slice{any_part(g, x.shape())};
    x.value = emit_all(slice, joined(Values{x.value}, any_starts(g, x.shape())))[0];
  }
  g.keep(x);
}

void dynamic_updating(Generator& g) {
  const Sample x = g.any();
  const Sample update = g.like(x, any_part(g, x.shape()));
  const Values operands = joined(Values{x.value, update.value}, any_starts(g, x.shape()));
  g.keep({emit_all(DynamicUpdateSlice{}, operands)[0], join(x.facts, update.facts)});
}

struct Access {
  Gather gather;
  Value indices;
};

Access any_access(Generator& g, const Sample& x) {
  Gather gather{.slice_sizes = any_part(g, x.shape())};
  IndexMap& map = gather.map;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.extent(axis) == 0 || g.chance(0.45)) continue;
    (g.chance(0.25) ? map.operand_batch_axes : map.collapsed_axes).push_back(axis);
    gather.slice_sizes[axis] = 1;
  }
  int64_t longest = 1;
  for (const int axis : g.permutation(x.rank())) {
    if (contains(map.operand_batch_axes, axis)) continue;
    if (!g.chance(contains(map.collapsed_axes, axis) ? 0.95 : 0.4)) continue;
    map.indexed_axes.push_back(axis);
    longest = std::max(longest, x.extent(axis) - gather.slice_sizes[axis].value());
  }

  Extents shape = pick(x.shape(), map.operand_batch_axes);
  const int batch = static_cast<int>(shape.size());
  for (int more = g.between(0, 2); more > 0; --more) {
    const int64_t so_far = volume(shape) * volume(gather.slice_sizes);
    const int64_t room = std::max<int64_t>(g.options().elements / so_far, 1);
    shape.emplace_back(g.is_large() ? g.between(1, room) : std::min(g.any_extent(), room));
  }
  const int index_axes = static_cast<int>(shape.size());
  const Axes order = g.permutation(index_axes);
  map.index_batch_axes = pick(inverse_permutation(order), axis_range(0, batch));
  const int windows = x.rank() - batch - static_cast<int>(map.collapsed_axes.size());
  map.window_axes = g.chance(0.6) ? axis_range(index_axes, index_axes + windows)
                                  : g.some_axes(index_axes + windows, windows);
  const Type type{g.integer_dtype(),
                  inserted(pick(shape, order), index_axes, std::ssize(map.indexed_axes))};
  return {gather, g.indices(type, longest)};
}

void gathering(Generator& g) {
  const Sample x = g.any_of_rank(1);
  const auto [gather, indices] = any_access(g, x);
  g.keep({emit(gather, x.value, indices), x.facts});
}

void scattering(Generator& g) {
  const Sample x = g.any_of_rank(1);
  const auto [gather, indices] = any_access(g, x);
  const Extents shape = gather.infer(x.value.type(), indices.type()).shape;
  const Sample updates = g.like(x, shape);
  Facts facts = join(x.facts, updates.facts);

  if (g.chance(0.15)) {  // Two arrays at once.
    const Sample y = g.make({g.is_smooth() ? float64 : int32, x.shape()},
                            g.is_smooth() ? x.facts.grade : Grade::exact);
    const Sample more = g.like(y, shape);
    const Types types = {{x.dtype()}, {y.dtype()}, {x.dtype()}, {y.dtype()}};
    const Region take_both = build(types, [](const Values& p) { return Values{p[2], p[3]}; });
    const Values both = emit_all(Scatter{gather.map, take_both},
                                 {x.value, y.value, indices, updates.value, more.value});
    g.keep({both[1], join(y.facts, more.facts)});
    return g.keep({both[0], facts});
  }

  Region region = overwrite(x.dtype());
  if (x.facts.grade != Grade::exact && g.chance(0.7)) {
    const int64_t terms = product(erased(indices.shape(), indices.rank() - 1)).value() + 1;
    facts = rounded(summed(facts, 1, terms, x.dtype()), x.dtype(), static_cast<double>(terms));
    region = combiner(BinaryKind::add, x.dtype());
  } else if (!g.is_smooth() && !is_complex(x.dtype()) && g.chance(0.6)) {
    using enum BinaryKind;
    const bool wraps = !is_float(x.dtype());
    region = combiner(wraps ? g.one_of({add, multiply, minimum}) : maximum, x.dtype());
  }
  g.keep({emit(Scatter{gather.map, region}, x.value, indices, updates.value), facts});
}

}  // namespace

std::vector<Move> movement_moves() {
  return {
      {broadcasting, 5, 2, 3},     {reshaping, 5, 3, 3}, {transposing, 5, 4, 3},
      {reversing, 1, 1, 1},        {slicing, 5, 2, 3},   {padding, 3, 1, 2},
      {concatenating, 3, 2, 2},    {windowing, 2, 1, 2}, {dynamic_slicing, 2, 1, 2},
      {dynamic_updating, 2, 1, 2}, {gathering, 3, 2, 2}, {scattering, 3, 2, 2},
  };
}

}  // namespace gx::test
