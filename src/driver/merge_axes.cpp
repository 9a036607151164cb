#include "driver/merge_axes.h"

#include <algorithm>

#include "ir/build.h"

namespace gx::driver {
namespace {

using ir::Node;
using ir::Value;

/// For each value that a result depends on, the axes of the results along which it varies. Axes of
/// one element do not count, here or below.
using Spans = ir::ValueMap<std::optional<Axes>>;

Extents without_ones(Extents shape) {
  std::erase(shape, Extent(1));
  return shape;
}

/// The span of the operands, given that of the result.
std::optional<Axes> operand_span(const Node& node, const Axes& span) {
  const Extents& from = node.operands[0].shape();
  const Extents& to = node.types[0].shape;
  if (node.op.traits().elementwise) return span;
  if (node.op.is<ir::Reshape>() && without_ones(from) == without_ones(to)) return span;
  if (node.op.is<ir::Bitcast>() && from == to) return span;
  const auto* broadcast = node.op.as<ir::Broadcast>();
  if (broadcast == nullptr || !std::ranges::is_sorted(broadcast->axes)) return std::nullopt;
  Axes kept;
  for (size_t i = 0; i < from.size(); ++i) {
    const Extents before(to.begin(), to.begin() + broadcast->axes[i]);
    if (from[i] != 1) kept.push_back(span[without_ones(before).size()]);
  }
  return kept;
}

std::optional<Axes> span_of(const Node& node, const Spans& spans) {
  for (const Value result : node.results()) {
    if (spans[result]) return spans[result];
  }
  return std::nullopt;
}

std::optional<Spans> find_spans(const ir::Graph& graph, const Extents& shape) {
  Spans spans(graph);
  for (const Value result : graph.results()) {
    if (without_ones(result.shape()) != shape) return std::nullopt;
    spans[result] = axis_range(0, static_cast<int>(shape.size()));
  }
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    const std::optional<Axes> span = span_of(*node, spans);
    if (node->op.is<ir::Parameter>() || (!span && !node->op.is<ir::External>())) continue;
    if (node->op.is<ir::Constant>() && node->types[0].rank() == 0) continue;
    if (!span || node->operands.empty()) return std::nullopt;
    const std::optional<Axes> below = operand_span(*node, *span);
    for (const Value operand : node->operands) {
      if (!below || span_of(*operand.node, spans).value_or(*below) != *below) return std::nullopt;
      spans[operand] = below;
    }
  }
  return spans;
}

/// Joins neighbouring axes that every value has either both or neither of.
class Merger {
 public:
  Merger(const ir::Graph& graph, const Spans& spans, const Extents& shape) {
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      const auto tells_apart = [&](const Node& node) {
        const Axes span = span_of(node, spans).value_or(Axes());
        return contains(span, axis) != contains(span, axis - 1);
      };
      if (axis == 0 || std::ranges::any_of(graph.nodes(), tells_apart)) shape_.emplace_back(1);
      shape_.back() *= shape[axis];
      groups_.push_back(static_cast<int>(shape_.size()) - 1);
    }
    if (shape.empty()) shape_ = {1};
  }

  /// Scalars become vectors of one element, so that they share the code of longer ones.
  Axes merge(const Axes& span) const {
    Axes merged = groups_.empty() ? Axes{0} : pick(groups_, span);
    merged.erase(std::unique(merged.begin(), merged.end()), merged.end());
    return merged;
  }

  Extents shape_of(const Axes& span) const { return pick(shape_, merge(span)); }

  Value spread(Value x, const Axes& from, const Axes& to) const {
    const Axes axes = merge(to);
    return ir::broadcast(x, shape_of(to),
                         map_each(merge(from), [&](int axis) { return position(axes, axis); }));
  }

 private:
  Extents shape_;
  Axes groups_;
};

/// A reshape at the end changes no byte.
Value before_reshapes(Value x) {
  while (x.node->op.is<ir::Reshape>()) x = x.node->operands[0];
  return x;
}

ir::Region without_last_reshapes(const ir::Region& graph) {
  const ir::Values results = map_each(graph->results(), before_reshapes);
  if (results == graph->results()) return graph;
  ir::Builder builder;
  ir::ValueMap<Value> copies(*graph);
  copies.set(graph->parameters(), builder.parameters(ir::types_of(graph->parameters())));
  for (const Node& node : graph->nodes()) {
    if (node.op.is<ir::Parameter>()) continue;
    copies.set(node.results(), ir::emit_all(node.op, copies[node.operands]));
  }
  return builder.finish(copies[results]);
}

}  // namespace

ir::Region merge_axes(const ir::Region& original) {
  ir::Region graph = without_last_reshapes(original);
  if (graph->results().empty()) return graph;
  const Extents shape = without_ones(graph->results()[0].shape());
  const std::optional<Spans> spans = find_spans(*graph, shape);
  if (!spans) return graph;

  const Merger merger(*graph, *spans, shape);
  ir::Builder builder;
  ir::ValueMap<Value> merged(*graph);
  for (const Value parameter : graph->parameters()) {
    const Axes span = (*spans)[parameter].value_or(Axes());
    merged[parameter] = builder.parameter({parameter.dtype(), merger.shape_of(span)});
  }
  for (const Node& node : graph->nodes()) {
    const std::optional<Axes> span = span_of(node, *spans);
    if (!span || node.op.is<ir::Parameter>()) continue;
    const auto site = CallSite::replace(node.location);
    if (node.op.is<ir::Constant>()) {
      merged[node.result()] = ir::broadcast(ir::emit(node.op), merger.shape_of(*span), {});
    } else if (node.op.is<ir::Broadcast, ir::Reshape>()) {
      const Value operand = node.operands[0];
      merged[node.result()] = merger.spread(merged[operand], *(*spans)[operand], *span);
    } else {
      merged.set(node.results(), ir::emit_all(node.op, merged[node.operands]));
    }
  }
  return builder.finish(merged[graph->results()]);
}

}  // namespace gx::driver
