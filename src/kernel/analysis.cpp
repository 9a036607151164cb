#include "kernel/analysis.h"

#include <algorithm>
#include <unordered_set>

#include "kernel/rewrite.h"

namespace gx::kernel {

void walk(const Exprs& roots, const std::function<bool(Expr)>& visit) {
  std::unordered_set<Expr> seen;
  Exprs pending(roots.rbegin(), roots.rend());
  while (!pending.empty()) {
    const Expr x = pending.back();
    pending.pop_back();
    if (seen.insert(x).second && visit(x)) {
      pending.insert(pending.end(), x->operands.rbegin(), x->operands.rend());
    }
  }
}

bool depends_on(Expr x, Index variable) {
  const Expr wanted = variable.expr();
  if ((x->leaves & wanted->leaves) == 0) return false;
  bool found = x == wanted || contains(x->operands, wanted);
  if (found) return true;
  walk({x}, [&](Expr node) {
    found = found || node == wanted;
    return !found && (node->leaves & wanted->leaves) != 0;
  });
  return found;
}

std::vector<Access> loads_in(const Exprs& roots) {
  std::vector<Access> loads;
  walk(roots, [&](Expr x) {
    if (x->kind == ExprKind::load) loads.push_back(access_of(x));
    return (x->leaves & load_leaf) != 0;
  });
  return loads;
}

int instruction_count(const Exprs& roots) {
  constexpr int slow_instruction = 6;
  int count = 0;
  std::unordered_set<Expr> rare;
  walk(roots, [&](Expr x) {
    if (rare.contains(x)) return false;
    if (x->kind == ExprKind::rarely) rare.insert(x->operands[1]);
    if (x->operands.empty() || x->kind == ExprKind::linear) return false;
    const bool slow =
        x->kind == ExprKind::divide || x->kind == ExprKind::remainder || x->kind == ExprKind::sqrt;
    count += slow ? slow_instruction : x->kind == ExprKind::bitcast ? 0 : 1;
    return true;
  });
  return count;
}

std::optional<int64_t> constant_stride(Index offset, Index variable) {
  int64_t step = 0;
  for (const auto& [atom, coefficient] : offset.terms()) {
    if (atom == variable.expr()) {
      step = coefficient;
    } else if (depends_on(atom, variable)) {
      return std::nullopt;
    }
  }
  return step;
}

std::optional<Index> stride(Index offset, Index variable) {
  if (const auto step = constant_stride(offset, variable)) return *step;
  const Index step = Rewriter(variable, variable + 1)(offset) - offset;
  return depends_on(step, variable) ? std::nullopt : std::optional(step);
}

std::optional<int64_t> stride_in_runs(Index offset, const Axis& axis, int64_t run) {
  if (const auto step = constant_stride(offset, axis.variable)) return step;
  const Index outer = new_axis(ceil_div(axis.extent, run)).variable;
  const Index inner = new_axis(run).variable;
  return constant_stride(Rewriter(axis.variable, outer * run + inner)(offset), inner);
}

std::vector<Interval> intervals_of(Expr guard) {
  std::vector<Interval> intervals;
  walk({guard}, [&](Expr x) {
    if (x->kind != ExprKind::less || x->operands[0].dtype() != int64) {
      return x->kind == ExprKind::and_;
    }
    const Index left(x->operands[0]);
    const std::vector<Index::Term> terms = left.terms();
    const auto right = Index(x->operands[1]).constant();
    if (!right || terms.size() != 1 || terms[0].atom->kind != ExprKind::variable) return false;

    const Index variable(terms[0].atom);
    auto interval = std::ranges::find(intervals, variable, &Interval::variable);
    if (interval == intervals.end())
      interval = intervals.insert(interval, {variable, variable.bounds()});
    const int64_t scale = terms[0].coefficient;
    const int64_t most = gx::floor_div(*right - left.constant_part() - 1, std::abs(scale));
    if (scale > 0) interval->bounds.high = std::min(interval->bounds.high, most);
    if (scale < 0) interval->bounds.low = std::max(interval->bounds.low, -most);
    return false;
  });
  return intervals;
}

Exprs roots_of(const std::vector<Store>& stores) {
  Exprs roots;
  for (const auto& [target, value] : stores) {
    roots.insert(roots.end(), {value, target.offset.expr(), target.guard});
  }
  return roots;
}

Exprs point_roots(const Sweep& sweep) {
  Exprs roots = roots_of(sweep.stores);
  for (const Reduction& reduction : sweep.reductions) {
    roots.insert(roots.end(), {reduction.value, reduction.combined, reduction.initial});
  }
  return roots;
}

Exprs roots_of(const Sweep& sweep) {
  Exprs roots = point_roots(sweep);
  append(roots, roots_of(sweep.finals));
  return roots;
}

std::vector<Access> accesses_of(const Sweep& sweep) {
  std::vector<Access> accesses = loads_in(roots_of(sweep));
  append(accesses, map_each(sweep.stores, &Store::target));
  append(accesses, map_each(sweep.finals, &Store::target));
  return accesses;
}

void for_each_buffer(const Statement& statement,
                     const std::function<void(const Buffer*, bool)>& visit) {
  Exprs roots;
  const auto address = [&](const Access& access, bool written) {
    visit(access.buffer, written);
    roots.push_back(access.offset.expr());
  };
  statement.visit(Overloaded{
      [&](const Sweep& sweep) {
        roots = roots_of(sweep);
        for (const Store& store : sweep.stores) visit(store.target.buffer, true);
        for (const Store& store : sweep.finals) visit(store.target.buffer, true);
      },
      [&](const Product& product) {
        address(product.a.origin, false);
        address(product.b.origin, false);
        address(product.c.origin, true);
      },
      [&](const Call& call) {
        for (const Access& access : call.addresses) address(access, true);
      },
      [&](const While& loop) { roots = {loop.condition}; },
      [&](const Switch& choice) { roots = {choice.selector.expr()}; },
      [&](const Loop& loop) { roots = {loop.axis.extent.expr()}; },
      [](const auto&) {},
  });
  for (const Access& access : loads_in(roots)) visit(access.buffer, false);
  for (const Block* block : statement.blocks()) {
    for (const Statement& inner : block->statements) for_each_buffer(inner, visit);
  }
}

}  // namespace gx::kernel
