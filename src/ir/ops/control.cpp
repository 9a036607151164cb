#include "ir/ops/control.h"
#include "ir/axes.h"
#include "ir/build.h"
#include "ir/checks.h"

namespace gx::ir {

Types While::infer(std::span<const Type> operands) const {
  require(invariants >= 0 && invariants <= std::ssize(operands), name,
          "cannot take {} invariants from {}", invariants, listed(operands));
  const auto state = operands.subspan(invariants);
  require_signature(name, "condition", condition, operands, Types{{bool_}});
  require_signature(name, "body", body, operands, state);
  return {state.begin(), state.end()};
}

Types Scan::infer(std::span<const Type> operands) const {
  require(invariants >= 0 && carries >= 0 && carries <= std::ssize(operands) - invariants, name,
          "cannot take {} invariants and {} carries from {}", invariants, carries,
          listed(operands));
  require(may_be_at_most(0, length), name, "the length {} is negative", length);
  Types parameters(operands.begin(), operands.end());
  for (Type& array : std::span(parameters).subspan(invariants + carries)) {
    require(array.rank() > 0 && may_equal(array.shape[0], length), name,
            "{} needs a first axis of {} steps", array, length);
    array.shape.erase(array.shape.begin());
  }
  Types results = require_takes(name, "body", body, parameters);
  const auto carried = operands.subspan(invariants, carries);
  require(std::ssize(results) >= carries && may_equal(std::span(results).first(carries), carried),
          name, "the body must return the carries {} first, but returns {}", listed(carried),
          listed(results));
  std::ranges::copy(carried, results.begin());
  for (Type& stack : std::span(results).subspan(carries)) {
    stack.shape.insert(stack.shape.begin(), length);
  }
  return results;
}

Types Case::infer(std::span<const Type> operands) const {
  require(!operands.empty() && operands[0] == Type{int32}, name,
          "the first of {} must be an int32 scalar", listed(operands));
  require(!branches.empty(), name, "needs at least one branch");
  Types results = require_takes(name, "first branch", branches[0], operands.subspan(1));
  for (const Region& branch : std::span(branches).subspan(1)) {
    const Types given = require_takes(name, "branch", branch, operands.subspan(1));
    require(may_equal(given, results), name, "one branch returns {} and another {}",
            listed(results), listed(given));
  }
  return results;
}

Types Call::infer(std::span<const Type> operands) const {
  return require_takes(name, "body", body, operands);
}

Type StopGradient::infer(const Type& x) const { return x; }

Types Barrier::infer(std::span<const Type> operands) const {
  return {operands.begin(), operands.end()};
}

}  // namespace gx::ir
