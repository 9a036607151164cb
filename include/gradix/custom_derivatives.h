#pragma once

#include <gradix/detail/callable.h>

#include <utility>

// Functions that say how they are to be differentiated. A rule covers the function's arguments;
// derivatives with respect to arrays that it captures are taken from the function itself.
namespace gx {
namespace detail {

Arrays flat_checkpoint(const FlatFunction& f, const Arrays& arguments);
/// `rule` maps the arguments and their tangents to the results and theirs.
Arrays flat_custom_jvp(const FlatFunction& f, const FlatFunction& rule, const Arrays& arguments);
/// `forward` maps the arguments to the results and the residuals. `backward` maps the residuals and
/// the results' cotangents to those of the arguments. The three are traced in order.
Arrays flat_custom_vjp(const FlatFunction& f, const FlatFunction& forward,
                       const FlatFunction& backward, const Arrays& arguments);

template <class F>
class Checkpointed : public Callable<Checkpointed<F>> {
 public:
  Checkpointed(F f, const Location& at) : Callable<Checkpointed>(at), f_(std::move(f)) {}

  auto call(const auto&... args) const {
    Flattened flat(on_tuple(f_), pack(args...));
    return flat.with_outputs(flat_checkpoint(std::ref(flat), tree_leaves(flat.input())));
  }

 private:
  F f_;
};

template <class F, class Rule>
class CustomJvp : public Callable<CustomJvp<F, Rule>> {
 public:
  CustomJvp(F f, Rule rule, const Location& at)
      : Callable<CustomJvp>(at), f_(std::move(f)), rule_(std::move(rule)) {}

  auto call(const auto&... args) const {
    Flattened flat(on_tuple(f_), pack(args...));
    using Output = typename decltype(flat)::Output;
    const auto checked_rule = [&](const auto& both) {
      const auto [value, tangent] = on_tuple(rule_)(both);
      std::pair<Output, Output> pair(lift(value), lift(tangent));
      require_alike<Layout>(std::pair(flat.output(), flat.output()), pair, "custom_jvp",
                            "the results of the function and of its rule");
      return pair;
    };
    Flattened rule(checked_rule, pack(args..., args...));
    return flat.with_outputs(
        flat_custom_jvp(std::ref(flat), std::ref(rule), tree_leaves(flat.input())));
  }

 private:
  F f_;
  Rule rule_;
};

template <class F, class Forward, class Backward>
class CustomVjp : public Callable<CustomVjp<F, Forward, Backward>> {
 public:
  CustomVjp(F f, Forward forward, Backward backward, const Location& at)
      : Callable<CustomVjp>(at),
        f_(std::move(f)),
        forward_(std::move(forward)),
        backward_(std::move(backward)) {}

  auto call(const auto&... args) const {
    Flattened flat(on_tuple(f_), pack(args...));
    using Output = typename decltype(flat)::Output;
    const auto checked_forward = [&](const auto& arguments) {
      const auto [value, residuals] = on_tuple(forward_)(arguments);
      const Output output = lift(value);
      require_alike<Layout>(flat.output(), output, "custom_vjp",
                            "the results of the function and of its forward rule");
      return pack(output, residuals);
    };
    Flattened forward(checked_forward, flat.input());
    const auto backward = [&](const Arrays& leaves) {
      const auto& [output, residuals] = forward.output();
      return Flattened(on_tuple(backward_), pack(residuals, output))(leaves);
    };
    return flat.with_outputs(flat_custom_vjp(std::ref(flat), std::ref(forward), std::ref(backward),
                                             tree_leaves(flat.input())));
  }

 private:
  F f_;
  Forward forward_;
  Backward backward_;
};

}  // namespace detail

/// `f`, whose intermediate values reverse mode computes again instead of saving them.
template <class F>
auto checkpoint(F f, Location at = Location::current()) {
  return detail::Checkpointed<F>(std::move(f), at);
}

/// `f` with the derivative `rule(x, y, ..., dx, dy, ...)`, which returns the pair of the result and
/// its tangent. The tangent must be linear in `dx, dy, ...`, so that reverse mode can follow from
/// it.
template <class F, class Rule>
auto custom_jvp(F f, Rule rule, Location at = Location::current()) {
  return detail::CustomJvp<F, Rule>(std::move(f), std::move(rule), at);
}

/// `f` with a reverse-mode derivative. `forward(x, y, ...)` returns the pair of the result and a
/// tree of residuals. `backward(residuals, cotangent)` returns a tree with a cotangent for each
/// array among the arguments, in order; `gx::Array()` stands for zero.
template <class F, class Forward, class Backward>
auto custom_vjp(F f, Forward forward, Backward backward, Location at = Location::current()) {
  return detail::CustomVjp<F, Forward, Backward>(std::move(f), std::move(forward),
                                                 std::move(backward), at);
}

}  // namespace gx
