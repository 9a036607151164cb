#include "optimize/guard.h"

#include <unordered_map>

#include "ir/axes.h"
#include "ir/build.h"

namespace gx::optimize {

using namespace ir;

Value guarded(Value is_exact, const Way& quick, const Way& plain,
              const std::function<bool(Value)>& is_cheap) {
  Values passed = quick.operands;
  Values remade;
  const std::function<void(Value)> capture = [&](Value x) {
    if (contains(passed, x) || contains(remade, x)) return;
    if (!x.node->op.is<Iota, Constant, Broadcast>() && !is_cheap(x)) return passed.push_back(x);
    std::ranges::for_each(x.node->operands, capture);
    remade.push_back(x);
  };
  std::ranges::for_each(plain.operands, capture);

  const auto branch = [&](const Way& way) {
    return build(types_of(passed), [&](const Values& parameters) {
      std::unordered_map<Value, Value> inside;
      const auto within = [&](const Values& values) {
        return map_each(values, [&](Value x) { return inside.at(x); });
      };
      for (size_t i = 0; i < passed.size(); ++i) inside[passed[i]] = parameters[i];
      for (const Value x : remade) inside[x] = emit_all(x.node->op, within(x.node->operands))[0];
      return Values{way.compute(within(way.operands))};
    });
  };
  const Case choice{{branch(plain), branch(quick)}};
  return emit_all(choice, joined(Values{convert(is_exact, int32)}, passed))[0];
}

Value and_all(Value so_far, Value holds) {
  return binary(BinaryKind::and_, so_far,
                reduce(BinaryKind::and_, holds, axis_range(0, holds.rank())));
}

Value and_finite(Value so_far, Value x) { return and_all(so_far, unary(UnaryKind::is_finite, x)); }

}  // namespace gx::optimize
