#pragma once

#include <memory>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "ir/graph.h"

namespace gx::optimize {

/// Sorts the axes of a graph's values into families. An op puts axes in one family if each place
/// along them is computed apart from the others, as `vmap` would have it.
class ParallelAxes {
 public:
  using Family = int;
  using Families = std::unordered_set<Family>;

  /// Whether an op may also sum along a family, so that each part gives only a term of its result.
  enum class Sums : std::uint8_t { barred, allowed };

  /// `carries` has the parameter that each of the first results becomes in a loop's next step.
  ParallelAxes(const ir::Graph& graph, Sums sums, const ir::Values& carries = {});

  Family family(ir::Value value, int axis) const { return root(first_axis_[value] + axis); }
  std::optional<int> axis_in(ir::Value value, const Families& families) const;
  /// Whether the node has an axis of the family, and could work on any part of it alone.
  bool can_split(const ir::Node& node, Family family) const;
  /// Whether the value is the sum of those that its node makes from the parts.
  bool is_summed(ir::Value value, Family family) const { return count_sums(value, family) > 0; }

  /// Emits the node on `operands`, in which the axes of the families have only `extent` places.
  ir::Values emit_part(const ir::Node& node, const ir::Values& operands, const Families& families,
                       int64_t extent) const;

 private:
  struct Place {
    ir::Value value;
    int axis;
    bool operator==(const Place&) const = default;
  };
  /// One value of a region, and the value of the op that it stands for or is a step of.
  struct Binding {
    ir::Value inner;
    ir::Value outer;
    int outer_axis(int axis) const { return axis + outer.rank() - inner.rank(); }
  };
  struct Inner {
    std::unique_ptr<ParallelAxes> axes;
    std::vector<Binding> bindings;
  };

  int root(int number) const;
  int64_t count_sums(ir::Value value, Family family) const;
  /// Which results are sums along the family, if nothing else is made from such sums.
  std::optional<std::vector<bool>> summed_results(Family family, const ir::Values& carries) const;
  std::vector<std::vector<Place>> summed_links(const ir::Node& node);
  void unite(Place a, Place b);
  std::vector<std::vector<Place>> links_of(const ir::Node& node);
  std::vector<std::vector<Place>> links_through_regions(const ir::Node& node);
  /// The families that some node other than `excused` cannot be split along.
  Families unsplittable(const ir::Node* excused) const;

  const ir::Graph& graph_;
  Sums sums_;
  ir::ValueMap<int> first_axis_;
  /// For each value, the axes that it is a sum along.
  ir::ValueMap<std::vector<Place>> summed_;
  mutable std::vector<int> parent_;
  /// For each node, the numbers of the axes that it links.
  std::vector<std::vector<int>> linked_;
  std::unordered_map<const ir::Node*, std::vector<Inner>> regions_;
};

}  // namespace gx::optimize
