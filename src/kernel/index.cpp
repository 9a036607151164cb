#include "kernel/index.h"

#include <algorithm>
#include <numeric>

namespace gx::kernel {
namespace {

using Term = Index::Term;
using Terms = std::vector<Term>;

Index atom(ExprKind kind, Index a, Index b) {
  return Index(
      Context::current().intern({.kind = kind, .dtype = int64, .operands = {a.expr(), b.expr()}}));
}

/// x / divisor or x % divisor, for a constant divisor.
struct Division {
  Index dividend;
  int64_t divisor;
};

std::optional<Division> match_division(Expr x, ExprKind kind) {
  if (x->kind != kind || !is_constant(x->operands[1])) return std::nullopt;
  return Division{Index(x->operands[0]), x->operands[1]->immediate};
}

/// x as factor * high + low, where `low` holds the terms that `factor` does not divide.
struct Split {
  Index high;
  Index low;
};

Split split(Index x, int64_t factor) {
  Terms high;
  Terms low;
  for (const auto& [atom, coefficient] : x.terms()) {
    if (coefficient % factor == 0) {
      high.push_back({atom, coefficient / factor});
    } else {
      low.push_back({atom, coefficient});
    }
  }
  const Index rest = Index::sum(std::move(low), x.constant_part());
  // Whole multiples move up, so that the low part starts within [0, factor).
  const bool bounded = rest.bounds().low > -Bounds::unbounded;
  const int64_t carry = gx::floor_div(bounded ? rest.bounds().low : x.constant_part(), factor);
  return {Index::sum(std::move(high), carry), rest - carry * factor};
}

/// A proper factor of `divisor` at which x splits with no carry from the low part.
std::optional<int64_t> clean_factor(Index x, int64_t divisor) {
  Terms terms = x.terms();
  std::ranges::sort(terms, std::greater(), [](Term term) { return std::abs(term.coefficient); });
  int64_t factor = divisor;
  for (const Term& term : terms) {
    factor = std::gcd(factor, term.coefficient);
    if (factor == 1) break;
    if (factor < divisor && split(x, factor).low.bounds().within(0, factor - 1)) return factor;
  }
  return std::nullopt;
}

Index quotient(Index x, int64_t divisor) {
  if (divisor == 1) return x;
  const auto [high, low] = split(x, divisor);
  if (low.bounds().within(0, divisor - 1)) return high;
  if (const auto factor = clean_factor(low, divisor)) {
    return high + quotient(split(low, *factor).high, divisor / *factor);
  }
  if (const auto inner = match_division(low.expr(), ExprKind::floor_div)) {
    return high + quotient(inner->dividend, inner->divisor * divisor);
  }
  if (const auto inner = match_division(low.expr(), ExprKind::floor_mod);
      inner && inner->divisor % divisor == 0) {
    return high + quotient(inner->dividend, divisor) % (inner->divisor / divisor);
  }
  return high + atom(ExprKind::floor_div, low, divisor);
}

Index modulo(Index x, int64_t divisor) {
  if (divisor == 1) return 0;
  const Index low = split(x, divisor).low;
  if (low.bounds().within(0, divisor - 1)) return low;
  if (const auto factor = clean_factor(low, divisor)) {
    const Split parts = split(low, *factor);
    return modulo(parts.high, divisor / *factor) * *factor + parts.low;
  }
  if (const auto inner = match_division(low.expr(), ExprKind::floor_mod);
      inner && inner->divisor % divisor == 0) {
    return modulo(inner->dividend, divisor);
  }
  return atom(ExprKind::floor_mod, low, divisor);
}

bool is_division(const Term& term) {
  return term.atom->kind == ExprKind::floor_div || term.atom->kind == ExprKind::floor_mod;
}

/// Joins two neighbouring digits of one number: c * (x / c) + x % c is x, and
/// c * (x / c % d) + x % c is x % (c * d).
std::optional<Index> join_digits(const Terms& terms, int64_t constant) {
  if (std::ranges::count_if(terms, is_division) < 2) return std::nullopt;
  for (const Term& lower : terms) {
    const auto digit = match_division(lower.atom, ExprKind::floor_mod);
    if (!digit) continue;
    const Index above = quotient(digit->dividend, digit->divisor);
    for (const Term& upper : terms) {
      if (upper.coefficient != lower.coefficient * digit->divisor) continue;
      std::optional<Index> joined;
      if (upper.atom == above.expr()) joined = digit->dividend;
      if (const auto next = match_division(upper.atom, ExprKind::floor_mod);
          next && modulo(above, next->divisor).expr() == upper.atom) {
        joined = modulo(digit->dividend, digit->divisor * next->divisor);
      }
      if (!joined) continue;
      Terms rest = terms;
      std::erase_if(rest,
                    [&](Term term) { return term.atom == lower.atom || term.atom == upper.atom; });
      return Index::sum(std::move(rest), constant) + *joined * lower.coefficient;
    }
  }
  return std::nullopt;
}

Index from_factor(const Extent::Factor& factor) {
  switch (factor.kind) {
    case Extent::Factor::Kind::symbol:
      return Index(Context::current().intern(
          {.kind = ExprKind::size, .dtype = int64, .immediate = factor.a.value()}));
    case Extent::Factor::Kind::quotient:
      return Index(factor.a) / Index(factor.b);
    case Extent::Factor::Kind::maximum:
      return max(Index(factor.a), Index(factor.b));
  }
  unreachable();
}

}  // namespace

Index::Index(Extent extent) : Index(extent.constant()) {
  for (const Extent::Term& term : extent.terms()) {
    Index product = term.coefficient;
    for (const Extent::Factor& factor : term.factors) product = product * from_factor(factor);
    *this = *this + product;
  }
}

Index Index::sum(Terms terms, int64_t constant) {
  // Older atoms first: they belong to outer loops, so the partial sums can be hoisted.
  std::ranges::sort(terms, {}, [](const Term& term) { return term.atom->id; });
  Terms merged;
  for (const Term& term : terms) {
    if (!merged.empty() && merged.back().atom == term.atom) {
      merged.back().coefficient += term.coefficient;
    } else {
      merged.push_back(term);
    }
    if (merged.back().coefficient == 0) merged.pop_back();
  }
  if (merged.empty()) return constant;
  if (merged.size() == 1 && merged[0].coefficient == 1 && constant == 0)
    return Index(merged[0].atom);
  if (const auto joined = join_digits(merged, constant)) return *joined;
  return Index(Context::current().intern({.kind = ExprKind::linear,
                                          .dtype = int64,
                                          .operands = map_each(merged, &Term::atom),
                                          .immediate = constant,
                                          .coefficients = map_each(merged, &Term::coefficient)}));
}

std::optional<int64_t> Index::constant() const {
  return is_constant(expr_) ? std::optional(expr_->immediate) : std::nullopt;
}

int64_t Index::estimate(int64_t guess) const {
  const bool bounded = bounds().high < Bounds::unbounded;
  return std::max<int64_t>(bounded ? bounds().high : guess, 0);
}

Terms Index::terms() const {
  if (is_constant(expr_)) return {};
  if (expr_->kind != ExprKind::linear) return {{expr_, 1}};
  Terms terms;
  terms.reserve(expr_->operands.size());
  for (size_t i = 0; i < expr_->operands.size(); ++i) {
    terms.push_back({expr_->operands[i], expr_->coefficients[i]});
  }
  return terms;
}

int64_t Index::constant_part() const {
  return is_constant(expr_) || expr_->kind == ExprKind::linear ? expr_->immediate : 0;
}

Index operator+(Index a, Index b) {
  if (is_false(a.expr())) return b;
  if (is_false(b.expr())) return a;
  Terms terms = a.terms();
  append(terms, b.terms());
  return Index::sum(std::move(terms), a.constant_part() + b.constant_part());
}

Index operator*(Index a, Index b) {
  if (b.constant() == 1) return a;
  Terms terms;
  for (const Term& y : b.terms()) terms.push_back({y.atom, a.constant_part() * y.coefficient});
  for (const Term& x : a.terms()) {
    terms.push_back({x.atom, x.coefficient * b.constant_part()});
    for (const Term& y : b.terms()) {
      const bool ordered = x.atom->id < y.atom->id;
      const Index product = atom(ExprKind::index_product, Index(ordered ? x.atom : y.atom),
                                 Index(ordered ? y.atom : x.atom));
      terms.push_back({product.expr(), x.coefficient * y.coefficient});
    }
  }
  return Index::sum(std::move(terms), a.constant_part() * b.constant_part());
}

Index operator/(Index a, Index b) {
  b = max(b, 1);
  if (const auto divisor = b.constant()) return quotient(a, *divisor);
  return a.bounds().within(0, b.bounds().low - 1) ? 0 : atom(ExprKind::floor_div, a, b);
}

Index operator%(Index a, Index b) {
  b = max(b, 1);
  if (const auto divisor = b.constant()) return modulo(a, *divisor);
  return a.bounds().within(0, b.bounds().low - 1) ? a : atom(ExprKind::floor_mod, a, b);
}

Index min(Index a, Index b) {
  const Bounds excess = (a - b).bounds();
  if (excess.high <= 0 || excess.low >= 0) return excess.high <= 0 ? a : b;
  return Index(min(a.expr(), b.expr()));
}

Index max(Index a, Index b) {
  const Bounds excess = (a - b).bounds();
  if (excess.high <= 0 || excess.low >= 0) return excess.low >= 0 ? a : b;
  return Index(max(a.expr(), b.expr()));
}

Expr operator<(Index a, Index b) {
  const Index excess = a - b;
  return (excess - excess.constant_part()).expr() < Index(-excess.constant_part()).expr();
}

Axis new_axis(Index extent) {
  const int64_t high = extent.bounds().high;
  if (high <= 1 && extent.constant()) return {0, extent};
  const Bounds bounds{0, high == Bounds::unbounded ? high : std::max<int64_t>(high - 1, 0)};
  return {Index(Context::current().new_variable(int64, bounds)), extent};
}

Index volume(std::span<const Axis> axes) {
  Index points = 1;
  for (const Axis& axis : axes) points = points * axis.extent;
  return points;
}

double estimated_volume(std::span<const Axis> axes) {
  double points = 1;
  for (const Axis& axis : axes) points *= static_cast<double>(axis.extent.estimate());
  return points;
}

Index flatten(const Indices& index, const Indices& shape) {
  Index offset = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) offset = offset * shape[axis] + index[axis];
  }
  return offset;
}

Indices unflatten(Index offset, const Indices& shape) {
  Indices index(shape.size());
  const auto outermost = std::ranges::find_if(shape, [](Index extent) { return extent != 1; });
  for (auto axis = std::ssize(shape) - 1; axis >= outermost - shape.begin(); --axis) {
    index[axis] = shape.begin() + axis == outermost ? offset : offset % shape[axis];
    offset = offset / shape[axis];
  }
  return index;
}

Index flatten(std::span<const Axis> axes) {
  return flatten(map_each(axes, &Axis::variable), map_each(axes, &Axis::extent));
}

}  // namespace gx::kernel
