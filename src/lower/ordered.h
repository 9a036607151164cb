#pragma once

#include <unordered_map>

#include "kernel/strips.h"
#include "lower/machine.h"
#include "lower/stage.h"

// The stages that visit an axis in some order: running combinations, scatters and sorts.
namespace gx::lower {

/// The axes of a scatter's updates along which two points may meet in one element. `index` is where
/// the point of `space` goes in the operand.
Axes colliding_axes(const ir::IndexMap& map, const std::vector<kernel::Axis>& space,
                    const kernel::Indices& index);

/// Whether a scatter updates whole rows, at indices that a sort has put in rising order.
bool has_sorted_rows(const ir::Node& scatter);

/// Sets `initial` to the combiner's identity, if it is commutative and has one; else to a variable.
std::vector<kernel::Reduction> with_identity(std::vector<kernel::Reduction> reductions,
                                             const ir::Graph& combiner);

/// The comparator as an Ordering has it. Adds to `members` the values that it looks at.
kernel::Expr compare_tuples(const ir::Graph& comparator, const kernel::Exprs& values,
                            std::vector<kernel::Reduction>& members);

/// What is read of the results of each sort in a graph.
class SortUses {
 public:
  explicit SortUses(const ir::Graph& graph);

  bool is_used(ir::Value result) const { return contains(uses_.at(result.node).results, result); }
  /// Places along the sorted axis that cover every use.
  ir::Range places(const ir::Node& sort) const;

 private:
  struct Uses {
    ir::Values results;
    int64_t first = INT64_MAX;
    int64_t limit = 0;
  };

  void note(ir::Value result, const ir::Node* user);

  std::unordered_map<const ir::Node*, Uses> uses_;
};

inline bool is_ordered(const Stage& stage) {
  return stage.kind == Stage::Kind::recurrence || stage.kind == Stage::Kind::scatter ||
         stage.kind == Stage::Kind::sorted_scatter || stage.kind == Stage::Kind::sort;
}

double ordered_cycles(const Stage& stage, const Machine& machine);

/// Adds one tile of such a stage.
void emit_ordered(kernel::Block& block, const Stage& stage, const kernel::Sweep& tile);

/// Adds the whole stage, shared out along its ordered axis, if tiles of the other axes would leave
/// workers idle. Returns whether it did.
bool share_ordered_axis(kernel::Block& block, const Stage& stage, const Machine& machine,
                        const kernel::Workers& workers);

}  // namespace gx::lower
