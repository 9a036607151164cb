#include "optimize/table_products.h"

#include <unordered_set>

#include "ir/axes.h"
#include "ir/build.h"
#include "optimize/guard.h"
#include "optimize/rewrite.h"
#include "optimize/rules/match.h"
#include "optimize/simplify.h"

namespace gx::optimize {
namespace {

using namespace ir;

constexpr int64_t fewest_entries_per_row = 3;
constexpr int64_t fewest_elements = 4096;
/// Gathering or scattering an element costs about as much as so many terms of a product.
constexpr int64_t terms_per_gather = 8;
constexpr int64_t terms_per_scatter = 20;

int last_axis(Value x) { return x.rank() - 1; }
int64_t width_of(Value x) { return x.shape().back().value(); }
IndexMap by_row(int entry_rank) { return {{entry_rank}, {0}, {0}}; }

/// Whether `rows` are whole rows of `table`, and far more than it has.
bool share_rows(const IndexMap& map, Value table, Value rows) {
  return table.rank() == 2 && table.type().is_static() && rows.type().is_static() &&
         (table.dtype() == float32 || table.dtype() == float64) && map == by_row(last_axis(rows)) &&
         width_of(rows) == width_of(table) && table.type().size() != 0 &&
         rows.type().size().value() >=
             std::max(fewest_entries_per_row * table.type().size().value(), fewest_elements);
}

/// Rows of a table, or else a scalar `fill` where `mask` is false.
struct Lookup {
  Value table;
  Value indices;
  std::optional<Value> mask;
  Value fill;
};

std::optional<Lookup> as_lookup(Value x) {
  if (x.node->op.is<Select>()) {
    const Values& operands = x.node->operands;
    const Broadcast* mask = as_broadcast(operands[0]);
    const std::optional<Value> fill = scalar_behind(operands[2]);
    std::optional<Lookup> lookup = as_lookup(operands[1]);
    if (!lookup || lookup->mask || !fill || mask == nullptr ||
        mask->axes != axis_range(0, last_axis(x)))
      return std::nullopt;
    return Lookup{lookup->table, lookup->indices, source_of(operands[0]), *fill};
  }
  const auto* gather = made_by<Gather>(x);
  if (gather == nullptr || !share_rows(gather->map, source_of(x), x)) return std::nullopt;
  return Lookup{source_of(x), x.node->operands[1]};
}

Values columns_of(Value x) {
  const auto* joint = made_by<Concatenate>(x);
  return joint != nullptr && joint->axis == last_axis(x) ? x.node->operands : Values{x};
}

bool has_lookup(Value x, int64_t least_width) {
  return std::ranges::any_of(columns_of(x), [&](Value piece) {
    return as_lookup(piece) && width_of(piece) >= least_width;
  });
}

/// The weights are a matrix, whose rows go with the last axis of `x`.
Value times(Value x, Value weights) {
  return emit(Dot{{}, {}, {last_axis(x)}, {0}, x.dtype()}, x, weights);
}

/// The sum over the entries of the outer products of their rows.
Value outer_sum(Value a, Value b) {
  const Axes entries = axis_range(0, last_axis(a));
  return emit(Dot{{}, {}, entries, entries, a.dtype()}, a, b);
}

Value row_sums(int64_t rows, Value indices, Value x) {
  const Scatter scatter{by_row(last_axis(x)), combiner(BinaryKind::add, x.dtype())};
  return emit(scatter, zeros({x.dtype(), {rows, width_of(x)}}), indices, x);
}

Value looked_up_times(Value x, Value weights) {
  std::optional<Value> total;
  int64_t first = 0;
  for (const Value piece : columns_of(x)) {
    const Value part = slice_axis(weights, 0, {first, first + width_of(piece)});
    first += width_of(piece);
    const std::optional<Lookup> rows =
        width_of(piece) >= terms_per_gather ? as_lookup(piece) : std::nullopt;
    Value product = rows ? emit(Gather{by_row(last_axis(x)), {1, width_of(part)}},
                                times(rows->table, part), rows->indices)
                         : times(piece, part);
    if (rows && rows->mask) {
      const Value filled = times(broadcast(rows->fill, {width_of(piece)}, {}), part);
      product = select(insert_axis(*rows->mask, last_axis(x), width_of(part)), product,
                       broadcast(filled, product.shape(), {last_axis(x)}));
    }
    total = total ? *total + product : product;
  }
  return total.value();
}

Value looked_up_outer_sum(Value x, Value other) {
  return concatenate(
      map_each(columns_of(x),
               [&](Value piece) {
                 const std::optional<Lookup> rows = as_lookup(piece);
                 if (!rows || width_of(piece) < terms_per_scatter) return outer_sum(piece, other);
                 // A gather moves an index into range, where a scatter drops it.
                 const int64_t count = rows->table.shape()[0].value();
                 const Value index = convert(rows->indices, uint64);
                 Value is_exact = and_all(
                     scalar(bool_, 1),
                     compare(Comparison::lt, index, full_like(index, static_cast<double>(count))));
                 if (rows->mask) is_exact = and_all(is_exact, *rows->mask);
                 const auto multiply = [](const Values& y) { return outer_sum(y[0], y[1]); };
                 return guarded(and_finite(is_exact, rows->table),
                                {{rows->table, row_sums(count, rows->indices, other)}, multiply},
                                {{piece, other}, multiply},
                                [](Value y) { return as_lookup(y).has_value(); });
               }),
      0);
}

/// One operand of a Dot as rows, and the other as `times` or `outer_sum` would take it.
struct Factors {
  Value rows;
  Value other;
  /// The other operand's axes in that order.
  Axes order;
  bool sums_entries;
};

std::optional<Factors> factors_of(const Dot& dot, const Values& operands, int side) {
  const Value rows = operands[side];
  const Value other = operands[1 - side];
  const Axes& own = side == 0 ? dot.lhs_contracting : dot.rhs_contracting;
  const Axes& others = side == 0 ? dot.rhs_contracting : dot.lhs_contracting;
  const Axes free = other_axes(other.rank(), others);
  const bool sums_entries = own == axis_range(0, last_axis(rows));
  if (!dot.lhs_batch.empty() || dot.dtype != rows.dtype() || free.size() != 1 || rows.rank() < 2 ||
      !rows.type().is_static() || !other.type().is_static() ||
      (!sums_entries && own != Axes{last_axis(rows)}))
    return std::nullopt;
  return Factors{rows, other, joined(others, free), sums_entries};
}

std::optional<int> looked_up_side(const Dot& dot, const Values& operands) {
  for (const int side : {0, 1}) {
    const std::optional<Factors> x = factors_of(dot, operands, side);
    if (x && has_lookup(x->rows, x->sums_entries ? terms_per_scatter : terms_per_gather))
      return side;
  }
  return std::nullopt;
}

/// Some columns of a product of rows with weights, perhaps with a bias added.
struct Layer {
  const Node* product;
  Factors factors;
  Range columns;
  std::optional<Value> bias;

  Value weights() const { return slice_axis(transpose(factors.other, factors.order), 1, columns); }
};

std::optional<Layer> as_layer(Value x) {
  if (const auto* dot = made_by<Dot>(x)) {
    const std::optional<Factors> factors = factors_of(*dot, x.node->operands, 0);
    if (!factors || factors->sums_entries) return std::nullopt;
    return Layer{x.node, *factors, {0, width_of(x)}};
  }
  const auto* slice = made_by<Slice>(x);
  const auto* binary = made_by<Binary>(x);
  if ((slice == nullptr && binary == nullptr) || made_by<Dot>(source_of(x)) == nullptr)
    return std::nullopt;
  std::optional<Layer> layer = as_layer(source_of(x));
  if (!layer) return std::nullopt;
  if (slice != nullptr) {
    layer->columns = slice->ranges.back();
    return erased(x.shape(), last_axis(x)) == erased(source_of(x).shape(), last_axis(x))
               ? layer
               : std::nullopt;
  }
  const Broadcast* bias = as_broadcast(x.node->operands[1]);
  if (binary->kind != BinaryKind::add || bias == nullptr || bias->axes != Axes{last_axis(x)})
    return std::nullopt;
  layer->bias = source_of(x.node->operands[1]);
  return layer;
}

std::optional<Layer> scattered_layer(const Op& op, const Values& operands) {
  const auto* scatter = op.as<Scatter>();
  if (scatter == nullptr || combiner_kind(*scatter->combiner) != BinaryKind::add ||
      !is_uniform(operands[0], 0) || !share_rows(scatter->map, operands[0], operands[2]))
    return std::nullopt;
  const std::optional<Layer> layer = as_layer(operands[2]);
  if (!layer) return std::nullopt;
  const int64_t depth = width_of(layer->factors.rows);
  const int64_t width = width_of(operands[2]);
  return depth * width > terms_per_scatter * (depth - width) ? layer : std::nullopt;
}

Value sums_times(const Layer& layer, int64_t count, Value indices) {
  const Value x = layer.factors.rows;
  const Value weights = layer.weights();
  Value is_exact = and_finite(scalar(bool_, 1), weights);
  Values quick = {row_sums(count, indices, x), weights};
  Values plain = {x, weights, indices};
  if (layer.bias) {
    is_exact = and_finite(is_exact, *layer.bias);
    Extents column = x.shape();
    column.back() = 1;
    const Scatter tally{by_row(last_axis(x)), combiner(BinaryKind::add, int64)};
    const Value visits = emit(tally, zeros({int64, {count, 1}}), indices, full({int64, column}, 1));
    append(quick, Values{convert(visits, x.dtype()), insert_axis(*layer.bias, 0, 1)});
    plain.push_back(*layer.bias);
  }
  const auto after = [&](const Values& y) {
    const Value product = times(y[0], y[1]);
    return layer.bias ? product + times(y[2], y[3]) : product;
  };
  const auto before = [&](const Values& y) {
    const Value product = times(y[0], y[1]);
    return row_sums(
        count, y[2],
        layer.bias ? product + broadcast(y[3], product.shape(), {last_axis(x)}) : product);
  };
  return guarded(is_exact, {quick, after}, {plain, before}, [](Value) { return false; });
}

/// The products that are used only through slices, and of which at most half is left once scatters
/// have taken their columns.
std::unordered_set<const Node*> split_products(const Graph& graph) {
  ValueMap<int64_t> columns_left(graph);
  for (const Node& node : graph.nodes()) {
    const bool is_scattered = scattered_layer(node.op, node.operands).has_value();
    if (is_scattered && made_by<Slice>(node.operands[2]) != nullptr)
      columns_left[source_of(node.operands[2])] -= width_of(node.operands[2]);
    for (const Value operand : node.operands) {
      if (made_by<Dot>(operand) == nullptr || !as_layer(operand)) continue;
      const bool takes_columns = node.op.is<Slice>() && as_layer(node.result());
      columns_left[operand] += width_of(takes_columns ? node.result() : operand);
    }
  }
  std::unordered_set<const Node*> products;
  for (const Node& node : graph.nodes()) {
    if (node.op.is<Dot>() && as_layer(node.result()) &&
        2 * columns_left[node.result()] <= width_of(node.result()))
      products.insert(&node);
  }
  return products;
}

bool fits(const Node& node) {
  const auto* dot = node.op.as<Dot>();
  return dot != nullptr ? looked_up_side(*dot, node.operands).has_value()
                        : scattered_layer(node.op, node.operands).has_value();
}

/// A layer is found in the old graph, since its product may have been replaced in the new one.
Value replacement(const Node& node, const ValueMap<Value>& copies) {
  if (const auto* dot = node.op.as<Dot>()) {
    const Values operands = copies[node.operands];
    const std::optional<int> side = looked_up_side(*dot, operands);
    if (!side) return emit_all(*dot, operands)[0];
    const Factors x = factors_of(*dot, operands, *side).value();
    const Value product = (x.sums_entries ? looked_up_outer_sum : looked_up_times)(
        x.rows, transpose(x.other, x.order));
    return *side == 0 ? product : move_axis(product, last_axis(product), 0);
  }
  Layer layer =
      (node.op.is<Slice>() ? as_layer(node.result()) : scattered_layer(node.op, node.operands))
          .value();
  layer.factors.rows = copies[layer.factors.rows];
  layer.factors.other = copies[layer.factors.other];
  if (layer.bias) layer.bias = copies[*layer.bias];
  if (node.op.is<Slice>()) return times(layer.factors.rows, layer.weights());
  return sums_times(layer, node.types[0].shape[0].value(), copies[node.operands[1]]);
}

}  // namespace

Region multiply_tables(const Region& graph) {
  if (!any_node(*graph, fits)) return graph;
  return simplify(apply_recursively(graph, [](const Region& region, const RegionPass& recurse) {
    if (!any_node(*region, fits)) return region;
    const std::unordered_set<const Node*> split = split_products(*region);
    return build(types_of(region->parameters()), [&](const Values& parameters) {
      ValueMap<Value> copies(*region);
      return interpret(*region, parameters, [&](const Node& node, const Values& operands) {
        copies.set(node.operands, operands);
        const bool is_split =
            node.op.is<Slice>() && split.contains(node.operands[0].node) && as_layer(node.result());
        return is_split || fits(node) ? Values{replacement(node, copies)}
                                      : emit_all(node.op.map_regions(recurse), operands);
      });
    });
  }));
}

}  // namespace gx::optimize
