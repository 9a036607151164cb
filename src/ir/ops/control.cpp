#include "ir/ops/control.h"
#include "ir/axes.h"
#include "ir/build.h"
#include "ir/checks.h"
#include "ir/evaluate.h"
#include "ir/reference.h"
#include "ir/tangents.h"

namespace gx::ir {
namespace {

/// The bytes of one step of a stack, which lie together.
std::span<std::byte> step_of(const Literal& stack, int64_t step) {
  const int64_t bytes = stack.type().bytes().value() / stack.type().shape[0].value();
  return {stack.data() + step * bytes, static_cast<size_t>(bytes)};
}

/// The tangents that are not zero, behind one barrier of their own.
Tangents behind_barrier(Tangents tangents) {
  Values present;
  for (const Tangent& tangent : tangents) {
    if (tangent) present.push_back(*tangent);
  }
  const Values passed = emit_all(Barrier{}, present);
  auto next = passed.begin();
  for (Tangent& tangent : tangents) {
    if (tangent) tangent = *next++;
  }
  return tangents;
}

}  // namespace

Types While::infer(std::span<const Type> operands) const {
  require(invariants >= 0 && invariants <= std::ssize(operands), name,
          "cannot take {} invariants from {}", invariants, listed(operands));
  const auto state = operands.subspan(invariants);
  require_signature(name, "condition", condition, operands, Types{{bool_}});
  require_signature(name, "body", body, operands, state);
  return {state.begin(), state.end()};
}

Literals While::evaluate(const Types& /*results*/, std::span<const Literal> operands) const {
  Literals arguments(operands.begin(), operands.end());
  while (load(ir::evaluate(*condition, arguments)[0]).bits() != 0) {
    std::ranges::move(ir::evaluate(*body, arguments), arguments.begin() + invariants);
  }
  return {arguments.begin() + invariants, arguments.end()};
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

Literals Scan::evaluate(const Types& results, std::span<const Literal> operands) const {
  Literals arguments(operands.begin(), operands.end());
  Literals outputs = allocate(results);
  const int64_t steps = length.value();
  for (int64_t done = 0; done < steps; ++done) {
    const int64_t step = reverse ? steps - 1 - done : done;
    for (size_t i = invariants + carries; i < operands.size(); ++i) {
      const Type& stack = operands[i].type();
      arguments[i] = Literal(Type{stack.dtype, erased(stack.shape, 0)});
      std::ranges::copy(step_of(operands[i], step), arguments[i].data());
    }
    const Literals given = ir::evaluate(*body, arguments);
    std::copy_n(given.begin(), carries, arguments.begin() + invariants);
    for (size_t i = carries; i < given.size(); ++i) {
      const std::span<std::byte> target = step_of(outputs[i], step);
      std::copy_n(given[i].data(), target.size(), target.data());
    }
  }
  std::copy_n(arguments.begin() + invariants, carries, outputs.begin());
  return outputs;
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

Literals Case::evaluate(const Types& /*results*/, std::span<const Literal> operands) const {
  const std::uint64_t chosen =
      std::min<std::uint64_t>(load(operands[0]).bits(), branches.size() - 1);
  return ir::evaluate(*branches[chosen], {operands.begin() + 1, operands.end()});
}

Types Call::infer(std::span<const Type> operands) const {
  return require_takes(name, "body", body, operands);
}

Literals Call::evaluate(const Types& /*results*/, std::span<const Literal> operands) const {
  return ir::evaluate(*body, {operands.begin(), operands.end()});
}

Type StopGradient::infer(const Type& x) const { return x; }

Literal StopGradient::evaluate(const Type& /*result*/, const Literal& x) const { return x; }

Types Barrier::infer(std::span<const Type> operands) const {
  return {operands.begin(), operands.end()};
}

Literals Barrier::evaluate(const Types& /*results*/, std::span<const Literal> operands) const {
  return {operands.begin(), operands.end()};
}

Tangents Barrier::jvp(const Values& /*results*/, std::span<const Dual> operands) const {
  return behind_barrier(map_each(operands, &Dual::tangent));
}

Tangents Barrier::transpose(const Tangents& cotangents, std::span<const Slot> operands) const {
  Tangents linear = cotangents;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i].known) linear[i].reset();
  }
  return behind_barrier(std::move(linear));
}

std::vector<Batched> Barrier::batch(Extent /*batch_size*/,
                                    std::span<const Batched> operands) const {
  return map_each(emit_all(*this, map_each(operands, &Batched::value)),
                  [&](Value result) { return Batched{result, operands[result.index].axis}; });
}

}  // namespace gx::ir
