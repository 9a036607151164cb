#include "optimize/channels_last.h"

#include <algorithm>
#include <optional>

#include "ir/axes.h"
#include "ir/build.h"
#include "optimize/convolution.h"
#include "optimize/rewrite.h"

namespace gx::optimize {
namespace {

using namespace ir;

/// For each value that comes from a convolution, its axis of features.
using Channels = ValueMap<std::optional<int>>;

/// The axis of `to` that has the same elements before it and in it.
std::optional<int> after_reshape(const Extents& from, int axis, const Extents& to) {
  for (int i = 0; i < std::ssize(to); ++i) {
    if (to[i] == from[axis] &&
        product(std::span(to).first(i)) == product(std::span(from).first(axis))) {
      return i;
    }
  }
  return std::nullopt;
}

/// The features of the results, given those of the operands, if the op can work with them last.
std::optional<int> follow(const Node& node, int axis) {
  const Op& op = node.op;
  if (is_elementwise(op) || op.is<Pad, Slice, Reverse, Concatenate>()) return axis;
  if (const auto* transpose = op.as<Transpose>()) return position(transpose->permutation, axis);
  if (const auto* broadcast = op.as<Broadcast>()) return broadcast->axes[axis];
  if (const auto* reshape = op.as<Reshape>())
    return after_reshape(node.operands[0].shape(), axis, reshape->shape);
  if (const auto* windows = op.as<Windows>(); windows != nullptr && windows->axis != axis)
    return shifted(axis, windows->axis + 1);
  if (const auto* reduce = op.as<Reduce>(); reduce != nullptr && !contains(reduce->axes, axis))
    return position(other_axes(node.operands[0].rank(), reduce->axes), axis);
  return std::nullopt;
}

std::optional<int> operand_channels(const Node& node, const Channels& channels) {
  for (const Value operand : node.operands) {
    if (channels[operand]) return channels[operand];
  }
  return std::nullopt;
}

/// Whether it joins the groups and the features of a convolution that makes an image.
bool makes_image(const Node& node) {
  if (!node.op.is<Reshape>()) return false;
  const Node& source = *node.operands[0].node;
  const auto* op = source.op.as<Convolution>();
  return op != nullptr && node.types[0].rank() == source.types[0].rank() - 1 &&
         !is_kernel_gradient(*op, source.operands[0].type(), source.operands[1].type());
}

Channels find_channels(const Graph& graph) {
  Channels channels(graph);
  for (const Node& node : graph.nodes()) {
    const std::optional<int> axis = operand_channels(node, channels);
    for (const Value result : node.results()) {
      // A value for each feature says nothing of how the images that it meets are laid out.
      if (result.rank() < 3) continue;
      if (axis) channels[result] = follow(node, *axis);
      if (makes_image(node)) channels[result] = result.rank() - 1;
    }
  }
  return channels;
}

Axes moving_last(int axis, int rank) { return joined(other_axes(rank, {axis}), Axes{axis}); }

/// The op that does for operands in the order `from` what `op` does, and leaves its results in the
/// order `to`.
Op reordered(const Op& op, const Axes& from, const Axes& to) {
  const auto moved = [&](const Axes& axes) {
    Axes places = pick(inverse_permutation(from), axes);
    std::ranges::sort(places);
    return places;
  };
  return op.visit(Overloaded{
      [&](const Pad& pad) -> Op { return Pad{pick(pad.axes, from)}; },
      [&](const Slice& slice) -> Op { return Slice{pick(slice.ranges, from)}; },
      [&](const Reverse& reverse) -> Op { return Reverse{moved(reverse.axes)}; },
      [&](const Concatenate& join) -> Op { return Concatenate{position(from, join.axis)}; },
      [&](const Reduce& reduce) -> Op { return Reduce{moved(reduce.axes), reduce.combiner}; },
      [&](const Reshape& reshape) -> Op { return Reshape{pick(reshape.shape, to)}; },
      [&](const Broadcast& spread) -> Op {
        return Broadcast{pick(spread.shape, to),
                         pick(inverse_permutation(to), pick(spread.axes, from))};
      },
      [&](const Windows& windows) -> Op {
        return Windows{position(from, windows.axis), windows.size, windows.stride,
                       windows.dilation};
      },
      [&](const auto&) { return op; },
  });
}

/// Whether the op is to be done with its features last, and they are not there already. A Transpose
/// need not be, since the simplifier merges it with those around it.
bool moves(const Node& node, const Channels& channels) {
  const std::optional<int> axis = operand_channels(node, channels);
  if (!axis || node.op.is<Transpose>()) return false;
  const std::optional<int> kept = follow(node, *axis);
  if (!kept && !node.op.is<Reduce>()) return false;
  return *axis != node.operands[0].rank() - 1;
}

Region rearrange(const Region& graph, const RegionPass& recurse) {
  const Channels channels = find_channels(*graph);
  const auto changes = [&](const Node& node) {
    const std::vector<Region> inner = node.op.regions();
    return map_each(inner, recurse) != inner || moves(node, channels);
  };
  if (std::ranges::none_of(graph->nodes(), changes)) return graph;

  return build(types_of(graph->parameters()), [&](const Values& parameters) {
    return interpret(*graph, parameters, [&](const Node& node, Values operands) {
      if (!moves(node, channels)) return emit_all(node.op.map_regions(recurse), operands);
      const int axis = *operand_channels(node, channels);
      const int rank = node.types[0].rank();
      const std::optional<int> kept = follow(node, axis);
      const Axes from = moving_last(axis, operands[0].rank());
      const Axes to = kept ? moving_last(*kept, rank) : axis_range(0, rank);
      for (Value& operand : operands) {
        if (operand.rank() > 0) operand = transpose(operand, from);
      }
      const Values results = emit_all(reordered(node.op, from, to), operands);
      return retype(
          map_each(results, [&](Value x) { return transpose(x, inverse_permutation(to)); }),
          node.types);
    });
  });
}

}  // namespace

Region channels_last(const Region& graph) {
  const bool convolves =
      any_node(*graph, [](const Node& node) { return node.op.is<Convolution>(); });
  return convolves ? apply_recursively(graph, rearrange) : graph;
}

}  // namespace gx::optimize
