#include "driver/generalize.h"

#include <algorithm>

#include "ir/build.h"
#include "ir/scalar.h"

namespace gx::driver {
namespace {

using ir::Node;
using ir::Value;

constexpr size_t most_nodes = 400;

Extent new_size(std::vector<int64_t>& sizes, int64_t value) {
  sizes.push_back(value);
  return Extent::symbol(static_cast<int>(sizes.size()) - 1);
}

/// One symbol for each place where the graph states an extent, in classes that must be equal.
class Unknowns {
 public:
  Extent add(Extent value) {
    const int number = static_cast<int>(symbols_.size());
    symbols_.push_back(Extent::symbol(number));
    entries_.push_back({.parent = number, .value = value.value()});
    return symbols_.back();
  }

  /// Notes that two extents are equal, as far as that concerns symbols and constants.
  void tie(Extent a, Extent b) {
    if (!contains(symbols_, a)) std::swap(a, b);
    if (!contains(symbols_, a)) return;
    Entry& first = root(position(symbols_, a));
    if (b.is_static()) {
      first.is_fixed = true;
    } else if (contains(symbols_, b)) {
      Entry& second = root(position(symbols_, b));
      second.is_fixed |= first.is_fixed;
      first.parent = second.parent;
    }
  }

  /// The final extents of the places, in the order in which they were added.
  Extent next(std::vector<int64_t>& sizes) {
    Entry& entry = root(taken_++);
    if (entry.is_fixed) return entry.value;
    if (!entry.size) entry.size = new_size(sizes, entry.value);
    return *entry.size;
  }

 private:
  struct Entry {
    int parent;
    int64_t value;
    bool is_fixed = false;
    std::optional<Extent> size;
  };

  Entry& root(int number) {
    while (entries_[number].parent != number) number = entries_[number].parent;
    return entries_[number];
  }

  Extents symbols_;
  std::vector<Entry> entries_;
  int taken_ = 0;
};

/// The positions of the extents other than 1.
Axes long_axes(const Extents& shape) {
  Axes axes = axis_range(0, static_cast<int>(shape.size()));
  std::erase_if(axes, [&](int axis) { return shape[axis] == 1; });
  return axes;
}

/// The shapes that `op`, the node's op over other extents, needs its operands to have exactly.
/// Shape rules let other extents pass if they may be equal.
std::vector<Extents> wanted_shapes(const Node& node, const ir::Op& op, const Types& operands) {
  std::vector<Extents> shapes = map_each(operands, &Type::shape);
  if (op.traits().elementwise) {
    std::ranges::fill(shapes, operands[0].shape);
  } else if (const auto* broadcast = op.as<ir::Broadcast>()) {
    for (size_t i = 0; i < shapes[0].size(); ++i) {
      const int axis = broadcast->axes[i];
      const bool stretches = node.operands[0].shape()[i] != node.types[0].shape[axis];
      shapes[0][i] = stretches ? 1 : broadcast->shape[axis];
    }
  } else if (const auto* reshape = op.as<ir::Reshape>()) {
    const Extents& from = node.operands[0].shape();
    const Axes kept = long_axes(from);
    const Axes places = long_axes(node.types[0].shape);
    if (pick(from, kept) == pick(node.types[0].shape, places)) {
      std::ranges::fill(shapes[0], 1);
      for (size_t i = 0; i < kept.size(); ++i) shapes[0][kept[i]] = reshape->shape[places[i]];
    }
  } else if (op.is<ir::Gather, ir::Scatter>()) {
    const size_t indices = operands.size() / 2;
    shapes[indices].back() = node.operands[indices].shape().back();
  } else if (op.is<ir::Bitcast>() && node.types[0].rank() < operands[0].rank()) {
    shapes[0].back() = node.operands[0].shape().back();
  }
  return shapes;
}

Unknowns find_ties(const ir::Graph& graph) {
  Unknowns unknowns;
  const auto add = [&](Extent extent) { return unknowns.add(extent); };
  ir::ValueMap<Type> types(graph);
  for (const Value x : graph.parameters()) types[x] = {x.dtype(), map_each(x.shape(), add)};
  for (const Node& node : graph.nodes()) {
    if (node.op.is<ir::Parameter>()) continue;
    const ir::Op op = node.op.map_extents(add);
    Types operands = types[node.operands];
    const std::vector<Extents> wanted = wanted_shapes(node, op, operands);
    for (size_t i = 0; i < operands.size(); ++i) {
      for (size_t axis = 0; axis < wanted[i].size(); ++axis) {
        unknowns.tie(operands[i].shape[axis], wanted[i][axis]);
      }
      operands[i].shape = wanted[i];
    }
    if (const auto* reshape = op.as<ir::Reshape>()) {
      for (size_t axis = 0; axis < reshape->shape.size(); ++axis) {
        if (node.types[0].shape[axis] == 1) unknowns.tie(reshape->shape[axis], 1);
      }
    }
    types.set(node.results(), op.infer(operands));
  }
  return unknowns;
}

/// The same elements, under extents that are equal at run time.
Value restate(Value x, const Extents& shape) {
  return x.shape() == shape ? x : ir::emit(ir::Slice{map_each(shape, ir::Range::all)}, x);
}

/// The value of a scalar that follows the shapes, such as a mean's divisor or the last valid index.
std::optional<int64_t> as_size(const ir::Literal& literal, const ir::Graph& graph) {
  const DType dtype = literal.type().dtype;
  if (literal.type().rank() != 0 || itemsize(dtype) < 4 || is_complex(dtype)) return std::nullopt;
  const double value = ir::load(literal).to(float64).real();
  for (const Value parameter : graph.parameters()) {
    Extents extents = parameter.shape();
    extents.push_back(parameter.type().size());
    for (const Extent extent : extents) {
      for (const int64_t size : {extent.value(), extent.value() - 1}) {
        if (size > 1 && static_cast<double>(size) == value) return size;
      }
    }
  }
  return std::nullopt;
}

}  // namespace

bool can_generalize(const ir::Graph& graph) {
  return graph.nodes().size() <= most_nodes &&
         std::ranges::none_of(graph.nodes(), [](const Node& node) {
           return node.op.is<ir::While, ir::Scan, ir::Case, ir::Call, ir::External>();
         });
}

Generalized generalize(const ir::Graph& graph) {
  Unknowns unknowns = find_ties(graph);
  std::vector<int64_t> sizes;
  const auto next = [&](Extent) { return unknowns.next(sizes); };
  const auto belongs_to_no_caller = CallSite::replace();
  ir::Builder builder;
  ir::ValueMap<Value> values(graph);
  for (const Value x : graph.parameters()) {
    values[x] = builder.parameter({x.dtype(), map_each(x.shape(), next)});
  }
  for (const Node& node : graph.nodes()) {
    if (node.op.is<ir::Parameter>()) continue;
    const auto* constant = node.op.as<ir::Constant>();
    if (const auto size = constant != nullptr ? as_size(constant->literal, graph) : std::nullopt) {
      values[node.result()] =
          ir::convert(ir::extent_value(new_size(sizes, *size)), node.types[0].dtype);
      continue;
    }
    const ir::Op op = node.op.map_extents(next);
    ir::Values operands = values[node.operands];
    const std::vector<Extents> wanted = wanted_shapes(node, op, ir::types_of(operands));
    for (size_t i = 0; i < operands.size(); ++i) operands[i] = restate(operands[i], wanted[i]);
    values.set(node.results(), ir::emit_all(op, operands));
  }
  return {builder.finish(values[graph.results()]), std::move(sizes)};
}

}  // namespace gx::driver
