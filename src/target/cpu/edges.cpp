#include "target/cpu/edges.h"

#include "kernel/analysis.h"
#include "kernel/rewrite.h"

namespace gx::cpu {
namespace {

using namespace kernel;

Expr in_the_middle(Expr x) {
  Rewriter middle;
  walk({x}, [&](Expr leaf) {
    const auto [low, high] = leaf->bounds;
    if (leaf->kind == ExprKind::variable && leaf.dtype() == int64 && high < Bounds::unbounded)
      middle.replace(Index(leaf), low + (high - low) / 2);
    return true;
  });
  return middle(x);
}

}  // namespace

std::optional<Interior> interior_of(const std::vector<Store>& stores, const Axis& along) {
  const Exprs roots = roots_of(stores);
  const std::vector<Access> loads = loads_in(roots);
  if (std::ranges::all_of(loads, is_true, &Access::guard)) return std::nullopt;

  Rewriter settle;
  Expr holds = boolean(true);
  walk(roots, [&](Expr x) {
    const bool compares_indices = x->kind == ExprKind::less && x->operands[0].dtype() == int64 &&
                                  (x->leaves & load_leaf) == 0 && is_constant(x->operands[1]);
    if (!compares_indices || !constant_stride(Index(x->operands[0]), along.variable)) return true;
    if (const Expr usual = in_the_middle(x); is_constant(usual)) {
      settle.replace(x, usual);
      holds = holds & (is_true(usual) ? x : ~x);
    }
    return false;
  });
  if (is_constant(holds)) return std::nullopt;
  return Interior{settle(stores), holds};
}

}  // namespace gx::cpu
