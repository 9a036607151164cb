#include <cmath>

#include "ir/axes.h"
#include "ir/build.h"
#include "support/random_generator.h"

namespace gx::test {
namespace {

using namespace ir;

constexpr int max_depth = 2;

Samples several(Generator& g, int fewest, int most) {
  Samples samples;
  for (int count = g.between(fewest, most); count > 0; --count) samples.push_back(g.any());
  return samples;
}

Values values_of(const Samples& samples) { return map_each(samples, &Sample::value); }

/// A region of random ops on parameters like these. `finish` picks its results.
Region random_region(const Generator& outer, Samples parameters, const Types& types,
                     const std::function<Values(Generator&, const Samples&)>& finish) {
  return build(types, [&](const Values& values) {
    for (size_t i = 0; i < values.size(); ++i) parameters[i].value = values[i];
    Generator inner(outer, parameters);
    inner.run(inner.between(1, inner.is_large() ? 3 : 5));
    return finish(inner, parameters);
  });
}

/// Picks any values as results, and notes their facts.
Values any_results(Generator& g, int fewest, std::vector<Facts>& facts) {
  const Samples results = several(g, fewest, 3);
  append(facts, map_each(results, &Sample::facts));
  return values_of(results);
}

/// Facts that hold at the start and leave room for what the steps will do.
Facts loop_invariant(const Sample& start) {
  if (start.facts.grade == Grade::exact)
    return {.spread = is_inexact(start.dtype()) ? max_spread : 0, .is_product = true};
  const double bound = std::max(start.facts.magnitude(), 4.0);
  if (start.facts.grade == Grade::whole) return {Grade::whole, -bound, bound};
  const double roundings = is_small_float(start.dtype()) ? 4 : 32;
  return {Grade::approximate, -bound, bound,
          std::max(start.facts.error, roundings * epsilon(start.dtype()) * bound)};
}

/// `x`, shrunk until the facts of `carry` hold for it.
Value conform(const Sample& x, const Sample& carry) {
  const Facts& allowed = carry.facts;
  if (allowed.grade == Grade::exact) return x.value;
  const double excess = x.facts.magnitude() / allowed.magnitude();
  if (allowed.grade == Grade::whole) {
    return excess <= 1 ? x.value
                       : cast(cast(x, int32, Grade::exact), x.dtype(), Grade::whole).value;
  }
  const double halvings =
      std::ceil(std::log2(std::max({excess, x.facts.error / allowed.error, 1.0})));
  return halvings == 0 ? x.value : x.value * full_like(x.value, std::exp2(-halvings));
}

/// Writes one row in place, at an index that moves with the loop.
Value write_row(Generator& g, const Sample& carry, Value counter) {
  const int axis = g.between(0, carry.rank() - 1);
  Extents row = carry.shape();
  row[axis] = 1;
  Values starts(carry.rank(), scalar(int32, 0));
  Sample update = g.like(carry, row);
  if (carry.facts.grade != Grade::exact || is_integer(carry.dtype())) {
    starts[axis] = counter - scalar(int32, 1);
    const Sample previous{emit_all(DynamicSlice{row}, joined(Values{carry.value}, starts))[0],
                          carry.facts};
    update = is_integer(carry.dtype()) ? Sample{previous.value + update.value}
                                       : apply(BinaryKind::add, previous, update);
    if (update.facts.grade > carry.facts.grade) update = previous;
  }
  starts[axis] = counter;
  return emit_all(DynamicUpdateSlice{},
                  joined(Values{carry.value, conform(update, carry)}, starts))[0];
}

/// The state of a loop: a counter, then random values, of which the last two may be twins that
/// swap.
class State {
 public:
  explicit State(Generator& g) : carries_(several(g, 1, 3)), has_twins_(g.chance(0.3)) {
    if (has_twins_) {
      carries_.push_back(g.like(carries_.back(), carries_.back().shape()));
      const auto twins = std::span(carries_).last(2);
      twins[0].facts = twins[1].facts = join(twins[0].facts, twins[1].facts);
    }
    for (Sample& carry : carries_) carry.facts = loop_invariant(carry);
    carries_.insert(carries_.begin(), {scalar(int32, 0)});
  }

  const Samples& carries() const { return carries_; }

  Values next(Generator& g, std::span<const Sample> now) const {
    Values values = {now[0].value + scalar(int32, 1)};
    for (const Sample& carry : now.subspan(1)) {
      if (g.chance(0.2)) {
        values.push_back(carry.value);
      } else if (carry.rank() > 0 && carry.size() > 0 && g.chance(0.35)) {
        values.push_back(write_row(g, carry, now[0].value));
      } else {
        values.push_back(conform(g.like(carry, carry.shape()), carry));
      }
    }
    if (has_twins_) std::swap(values.back(), values[values.size() - 2]);
    return values;
  }

 private:
  Samples carries_;
  bool has_twins_;
};

void keep_results(Generator& g, const Values& results, const std::vector<Facts>& facts) {
  for (const Value result : results) {
    if (g.chance(0.8)) g.keep({result, facts[result.index]});
  }
}

void scan(Generator& g) {
  if (g.depth() == max_depth) return;
  const int length = g.is_large() ? g.between(2, 3) : g.one_of({0, 1, 2, 3, 3, 4, 5, 9});
  const Samples invariants = several(g, 0, 2);
  const State state(g);
  Samples operands = joined(invariants, state.carries());
  Types types = types_of(values_of(operands));
  for (const Sample& step : several(g, 0, 2)) {
    operands.push_back(g.like(step, inserted(step.shape(), 0, length)));
    types.push_back(step.value.type());
  }
  std::vector<Facts> facts = map_each(state.carries(), &Sample::facts);
  const Region body = random_region(g, operands, types, [&](Generator& inner, const Samples& now) {
    const Values next = state.next(inner, std::span(now).subspan(invariants.size(), facts.size()));
    return joined(next, any_results(inner, 0, facts));
  });
  const Scan op{body, length, static_cast<int>(invariants.size()),
                static_cast<int>(state.carries().size()), g.chance(0.3)};
  keep_results(g, emit_all(op, values_of(operands)), facts);
}

void while_loop(Generator& g) {
  if (g.depth() == max_depth) return;
  const Value steps =
      binary(BinaryKind::minimum, g.indices({int32}, 6), scalar(int32, g.is_large() ? 2 : 6));
  const Samples invariants = joined(Samples{{steps}}, several(g, 0, 2));
  const State state(g);
  const Samples operands = joined(invariants, state.carries());
  const Types types = types_of(values_of(operands));
  const Region condition = build(types, [&](const Values& p) {
    return Values{
        compare(Comparison::lt, p[invariants.size()], p[0] + scalar(int32, g.between(0, 1)))};
  });
  const Region body = random_region(g, operands, types, [&](Generator& inner, const Samples& now) {
    return state.next(inner, std::span(now).subspan(invariants.size()));
  });
  const While op{condition, body, static_cast<int>(invariants.size())};
  keep_results(g, emit_all(op, values_of(operands)), map_each(state.carries(), &Sample::facts));
}

/// A scan as StableHLO spells it: a While that counts, reads rows and writes rows. Some draws miss
/// rows, run past the arrays or write against the direction that they read in.
void counted_loop(Generator& g) {
  const Sample row = g.any_as(g.integer_dtype(), Grade::exact);
  const int rows = g.between(1, 5);
  if (volume(row.shape()) * rows > 3 * g.options().elements) return;
  const Extents stack = inserted(row.shape(), 0, rows);
  const DType counter = g.one_of({int32, int32, int64, uint8});
  const int first = g.one_of({0, 0, 0, 1});
  const int bound = rows + g.one_of({0, 0, 0, 0, -1, 1});
  const Values state = {g.like(row, stack).value, scalar(counter, first), row.value,
                        g.like(row, stack).value};
  const Region condition = build(types_of(state), [&](const Values& x) {
    return Values{compare(Comparison::lt, x[1], scalar(counter, bound))};
  });
  const Region body = build(types_of(state), [&](const Values& x) {
    const auto any_row = [&] {
      Values starts(stack.size(), scalar(counter, 0));
      starts[0] = g.chance(0.7) ? x[1] : scalar(counter, rows - 1) - x[1];
      return starts;
    };
    const Values source = {g.chance(0.85) ? x[0] : x[3]};
    const DynamicSlice one_row{inserted(row.shape(), 0, 1)};
    const Value read = reshape(emit_all(one_row, joined(source, any_row()))[0], row.shape());
    const Value next = x[2] * x[2] + read;
    const Values update = joined(Values{x[3], insert_axis(next, 0, 1)}, any_row());
    return Values{x[0], x[1] + scalar(counter, 1), next, emit_all(DynamicUpdateSlice{}, update)[0]};
  });
  keep_results(g, emit_all(While{condition, body}, state), std::vector<Facts>(state.size()));
}

void branching(Generator& g) {
  if (g.depth() == max_depth) return;
  const Samples operands = several(g, 1, 3);
  const Types types = types_of(values_of(operands));
  std::vector<Facts> facts;
  Case op{{random_region(g, operands, types, [&](Generator& inner, const Samples&) {
    return any_results(inner, 1, facts);
  })}};
  const Types results = types_of(op.branches[0]->results());
  for (int more = g.one_of({0, 1, 1, 1, 2}); more > 0; --more) {
    op.branches.push_back(random_region(g, operands, types, [&](Generator& inner, const Samples&) {
      Values values;
      for (size_t i = 0; i < results.size(); ++i) {
        const Sample result = inner.make(results[i], facts[i].grade);
        facts[i] = join(facts[i], result.facts);
        values.push_back(result.value);
      }
      return values;
    }));
  }
  const Value index = g.indices({int32}, std::ssize(op.branches) - 1);
  keep_results(g, emit_all(op, joined(Values{index}, values_of(operands))), facts);
}

void call(Generator& g) {
  if (g.depth() == max_depth) return;
  const Samples operands = several(g, 1, 3);
  std::vector<Facts> facts;
  const Region body =
      random_region(g, operands, types_of(values_of(operands)),
                    [&](Generator& inner, const Samples&) { return any_results(inner, 1, facts); });
  keep_results(g, emit_all(Call{body}, values_of(operands)), facts);
}

void barrier(Generator& g) {
  const Samples operands = several(g, 1, 3);
  keep_results(g, emit_all(Barrier{}, values_of(operands)), map_each(operands, &Sample::facts));
}

void stop_gradient(Generator& g) {
  const Sample x = g.any();
  g.keep({emit(StopGradient{}, x.value), x.facts});
}

}  // namespace

std::vector<Move> control_moves() {
  return {{scan, 4, 2, 4}, {while_loop, 2, 1, 0}, {counted_loop, 2, 1, 0}, {branching, 2, 1, 2},
          {call, 1, 1, 1}, {barrier, 1, 1, 1},    {stop_gradient, 1, 0, 0}};
}

}  // namespace gx::test
