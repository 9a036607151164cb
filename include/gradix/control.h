#pragma once

#include <gradix/detail/callable.h>

#include <concepts>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

// Control flow that is part of the traced program. Its functions are traced, not run step by step.
// A loop's state keeps its shapes and types, except that a weakly typed start takes on the type
// that the body gives it.
namespace gx {

struct ScanOptions {
  /// Whether to run from the last step to the first. The outputs still line up with the inputs.
  bool reverse = false;
};

namespace detail {

Arrays flat_cond(const Array& predicate, const std::vector<FlatFunction>& branches,
                 const Arrays& operands);
Arrays flat_switch(const Array& index, const std::vector<FlatFunction>& branches,
                   const Arrays& operands);
Arrays flat_while_loop(const FlatFunction& condition, const FlatFunction& body, Arrays state);
/// `body` takes the counter, then the state.
Arrays flat_fori_loop(const Operand& lower, const Operand& upper, const FlatFunction& body,
                      const Arrays& state);
/// `body` maps the carries and a step of `xs` to the next carries and a step of the outputs.
Arrays flat_scan(const FlatFunction& body, Arrays carries, const Arrays& xs,
                 std::optional<std::int64_t> length, ScanOptions options);

/// Functions of the same operands, whose results must be alike.
template <class Input, class Output>
class Branches {
 public:
  Branches(const char* op, Input input) : op_(op), input_(std::move(input)) {}

  void add(const auto& f) {
    flat_.push_back([this, &f](const Arrays& leaves) {
      const Output output = lift(on_tuple(f)(with_leaves(input_, leaves.begin())));
      if (!output_) output_.emplace(output);
      require_alike(*output_, output, op_, "the results of the branches");
      return tree_leaves(output);
    });
  }

  Output run(const auto& choose, const Array& selector) {
    const Arrays results = choose(selector, flat_, tree_leaves(input_));
    return with_leaves(*output_, results.begin());
  }

 private:
  const char* op_;
  Input input_;
  std::optional<Output> output_;
  std::vector<FlatFunction> flat_;
};

template <class F>
auto branches_like(const char* op, const auto&... operands) {
  using Output = Lifted<decltype(call_user(std::declval<const F&>(), operands...))>;
  return Branches<decltype(pack(operands...)), Output>(op, pack(operands...));
}

template <class State>
State checked_state(const char* op, const State& before, const State& after) {
  require_alike(before, after, op, "the state before and after the body");
  return after;
}

template <class F, class Carry, class... Xs>
auto scan_over(const F& f, const Carry& init, std::optional<std::int64_t> length,
               ScanOptions options, const Xs&... xs) {
  const auto step = [&](const auto& inputs) {
    const auto result = lift(on_tuple(f)(inputs));
    if constexpr (std::is_same_v<decltype(result), const Carry>) {
      return checked_state("scan", init, result);
    } else {
      const auto& [carry, y] = result;
      return std::pair(checked_state<Carry>("scan", init, lift(carry)), lift(y));
    }
  };
  Flattened flat(step, pack(init, xs...));
  return flat.with_outputs(
      flat_scan(std::ref(flat), tree_leaves(init), tree_leaves(pack(xs...)), length, options));
}

}  // namespace detail

/// `if_true(operands...)` where the scalar `predicate` is nonzero, else `if_false(operands...)`.
template <class True, class False>
auto cond(const Operand& predicate, const True& if_true, const False& if_false,
          const auto&... operands) {
  const detail::Site site(predicate.location());
  auto branches = detail::branches_like<True>("cond", operands...);
  branches.add(if_false);
  branches.add(if_true);
  return branches.run(detail::flat_cond, predicate);
}

/// `functions[index](operands...)`, for a tuple or vector of functions. The index is clamped.
template <class Functions>
auto switch_(const Operand& index, const Functions& functions, const auto&... operands) {
  const detail::Site site(index.location());
  if constexpr (detail::TupleLike<Functions>) {
    auto branches =
        detail::branches_like<std::tuple_element_t<0, Functions>>("switch", operands...);
    std::apply([&](const auto&... each) { (branches.add(each), ...); }, functions);
    return branches.run(detail::flat_switch, index);
  } else {
    auto branches = detail::branches_like<typename Functions::value_type>("switch", operands...);
    for (const auto& function : functions) branches.add(function);
    return branches.run(detail::flat_switch, index);
  }
}

/// Applies `state = body(state)` for as long as `condition(state)`, a bool scalar, holds.
/// It has forward-mode derivatives only.
template <class Condition, class Body, class Init>
auto while_loop(const Condition& condition, const Body& body, const Init& init,
                Location at = Location::current()) {
  const detail::Site site(at);
  using State = detail::Lifted<Init>;
  const State first = detail::lift(init);
  detail::Flattened test(
      [&](const State& state) -> Array {
        return detail::lift(detail::call_user(condition, state));
      },
      first);
  detail::Flattened step(
      [&](const State& state) {
        return detail::checked_state<State>("while_loop", first,
                                            detail::lift(detail::call_user(body, state)));
      },
      first);
  return step.with_outputs(
      detail::flat_while_loop(std::ref(test), std::ref(step), tree_leaves(first)));
}

/// Applies `state = body(i, state)` for each i from `lower` up to but not including `upper`. With
/// C++ integers as bounds it is a `scan`; with arrays it is a `while_loop`.
template <class Body, class Init>
auto fori_loop(const Operand& lower, const Operand& upper, const Body& body, const Init& init) {
  const detail::Site site(lower.location());
  using State = detail::Lifted<Init>;
  const State first = detail::lift(init);
  detail::Flattened step(
      [&](const auto& inputs) {
        return detail::checked_state<State>("fori_loop", first,
                                            detail::lift(detail::on_tuple(body)(inputs)));
      },
      detail::pack(Array(), first));
  return step.with_outputs(
      detail::flat_fori_loop(lower, upper, std::ref(step), tree_leaves(first)));
}

/// Applies `[carry, y] = f(carry, x)` to each slice x along the first axis of `xs`, and returns the
/// pair of the last carry and the stacked ys. If `f` returns only the carry, so does `scan`.
/// With an integer in place of `xs`, it calls `f(carry)` that many times.
template <class F, class Init, class Xs>
auto scan(const F& f, const Init& init, const Xs& xs, ScanOptions options = {},
          Location at = Location::current()) {
  const detail::Site site(at);
  if constexpr (std::integral<Xs>) {
    return detail::scan_over(f, detail::lift(init), xs, options);
  } else {
    return detail::scan_over(f, detail::lift(init), std::nullopt, options, xs);
  }
}

}  // namespace gx
