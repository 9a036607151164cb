#pragma once

#include <gradix/detail/callable.h>

#include <cstddef>
#include <utility>

namespace gx {

/// The arguments to differentiate with respect to. Several give a tuple of derivatives.
template <std::size_t... Positions>
struct Argnums {};
template <std::size_t... Positions>
inline constexpr Argnums<Positions...> argnums;

/// Says that the function returns a pair: the scalar to differentiate, and any other tree.
struct HasAux {};
inline constexpr HasAux has_aux;

namespace detail {

enum class Mode : bool { forward, reverse };

std::pair<Arrays, Arrays> flat_jvp(const FlatFunction& f, const Arrays& primals,
                                   const Arrays& tangents);
/// The results, and the function from their cotangents to those of `primals`.
std::pair<Arrays, FlatFunction> flat_vjp(const FlatFunction& f, const Arrays& primals);
/// The results, and the gradient of the first.
std::pair<Arrays, Arrays> flat_value_and_grad(const FlatFunction& f, const Arrays& primals);
/// For each result, its derivative with respect to each of `primals`.
Arrays flat_jacobian(Mode mode, const FlatFunction& f, const Arrays& primals);
Arrays flat_stop_gradient(const Arrays& leaves);

template <class T>
auto lift_arguments(const T& primals) {
  if constexpr (is_instance<T, std::tuple>) {
    return std::apply([](const auto&... items) { return pack(lift(items)...); }, primals);
  } else {
    return lift(primals);
  }
}

/// `f` over `primals`, which is its one argument or a std::tuple of them all.
template <class F, class Primals>
auto flatten_over(const F& f, const Primals& primals) {
  if constexpr (is_instance<Primals, std::tuple>) {
    return Flattened(on_tuple(f), lift_arguments(primals));
  } else {
    return Flattened([&f](const auto& x) { return call_user(f, x); }, lift(primals));
  }
}

/// `f` over the arguments at `Positions`, with the others held fixed.
template <std::size_t... Positions, class F, class... Args>
auto flatten_over(const F& f, Argnums<Positions...> /*chosen*/, const Args&... args) {
  static_assert(((Positions < sizeof...(Args)) && ...), "argnums names a missing argument");
  const auto all = std::tie(args...);
  const auto argument = [all]<std::size_t I>(const auto& chosen,
                                             std::index_sequence<I>) -> const auto& {
    constexpr std::size_t place = [] {
      std::size_t at = 0;
      static_cast<void>(((Positions != I && ++at != 0) && ...));
      return at;
    }();
    static_assert(((Positions == I ? 1 : 0) + ...) <= 1, "argnums names an argument twice");
    if constexpr (place == sizeof...(Positions)) {
      return std::get<I>(all);
    } else if constexpr (sizeof...(Positions) == 1) {
      return chosen;
    } else {
      return std::get<place>(chosen);
    }
  };
  const auto partial = [&f, argument](const auto& chosen) {
    return [&]<std::size_t... I>(std::index_sequence<I...>) {
      return call_user(f, argument(chosen, std::index_sequence<I>())...);
    }(std::index_sequence_for<Args...>());
  };
  if constexpr (sizeof...(Positions) == 1) {
    return Flattened(partial, lift(std::get<Positions>(all))...);
  } else {
    return Flattened(partial, pack(lift(std::get<Positions>(all))...));
  }
}

template <class F, class Chosen, bool WithValue, bool WithAux>
class Gradient : public Callable<Gradient<F, Chosen, WithValue, WithAux>> {
 public:
  Gradient(F f, const Location& at) : Callable<Gradient>(at), f_(std::move(f)) {}

  auto call(const auto&... args) const {
    auto flat = flatten_over(f_, Chosen(), args...);
    using Output = typename decltype(flat)::Output;
    if constexpr (WithAux) {
      static_assert(
          std::tuple_size_v<Output> == 2 && std::is_same_v<std::tuple_element_t<0, Output>, Array>,
          "with has_aux, the function returns a pair of an Array and a tree");
    } else {
      static_assert(std::is_same_v<Output, Array>,
                    "grad needs a function that returns an Array; to return more, pass has_aux");
    }
    const auto [outputs, slopes] = flat_value_and_grad(std::ref(flat), tree_leaves(flat.input()));
    auto gradient = with_leaves(flat.input(), slopes.begin());
    if constexpr (WithValue) {
      return std::pair(flat.with_outputs(outputs), std::move(gradient));
    } else if constexpr (WithAux) {
      return std::pair(std::move(gradient), std::get<1>(flat.with_outputs(outputs)));
    } else {
      return gradient;
    }
  }

 private:
  F f_;
};

/// The tree `outer` with a tree like `inner` in place of each array.
template <class Outer, class Inner, class Iterator>
auto nest(const Outer& outer, const Inner& inner, Iterator& next) {
  [[maybe_unused]] const auto child = [&](const auto& item) { return nest(item, inner, next); };
  if constexpr (std::is_same_v<Outer, Array>) {
    return with_leaves(inner, next);
  } else if constexpr (std::is_same_v<Inner, Array> || StaticLeaf<Outer>) {
    return with_leaves(outer, next);
  } else if constexpr (is_instance<Outer, std::vector>) {
    std::vector<decltype(child(outer[0]))> items;
    for (const auto& item : outer) items.push_back(child(item));
    return items;
  } else if constexpr (is_instance<Outer, std::map>) {
    std::map<typename Outer::key_type, decltype(child(outer.begin()->second))> items;
    for (const auto& [key, item] : outer) items.emplace(key, child(item));
    return items;
  } else {
    static_assert(TupleLike<Outer>,
                  "the Jacobian of a struct with respect to a tree has no C++ type; use a tuple, "
                  "vector or map for the result");
    return std::apply(
        [&](const auto&... items) {
          return std::tuple<decltype(child(items))...>{child(items)...};
        },
        outer);
  }
}

template <class F, class Chosen, Mode How>
class Jacobian : public Callable<Jacobian<F, Chosen, How>> {
 public:
  Jacobian(F f, const Location& at) : Callable<Jacobian>(at), f_(std::move(f)) {}

  auto call(const auto&... args) const {
    auto flat = flatten_over(f_, Chosen(), args...);
    const Arrays blocks = flat_jacobian(How, std::ref(flat), tree_leaves(flat.input()));
    auto next = blocks.begin();
    return nest(flat.output(), flat.input(), next);
  }

 private:
  F f_;
};

}  // namespace detail

/// The gradient of a function that returns a real scalar. It has the type of the argument.
template <class F, std::size_t... I>
auto grad(F f, Argnums<I...> /*chosen*/, Location at = Location::current()) {
  return detail::Gradient<F, Argnums<I...>, false, false>(std::move(f), at);
}
/// The result is the pair of the gradient and the auxiliary tree.
template <class F, std::size_t... I>
auto grad(F f, Argnums<I...> /*chosen*/, HasAux /*tag*/, Location at = Location::current()) {
  return detail::Gradient<F, Argnums<I...>, false, true>(std::move(f), at);
}
template <class F>
auto grad(F f, Location at = Location::current()) {
  return grad(std::move(f), argnums<0>, at);
}
template <class F>
auto grad(F f, HasAux tag, Location at = Location::current()) {
  return grad(std::move(f), argnums<0>, tag, at);
}

/// Like `grad`, but the result is the pair of what `f` returns and the gradient.
template <class F, std::size_t... I>
auto value_and_grad(F f, Argnums<I...> /*chosen*/, Location at = Location::current()) {
  return detail::Gradient<F, Argnums<I...>, true, false>(std::move(f), at);
}
template <class F, std::size_t... I>
auto value_and_grad(F f, Argnums<I...> /*chosen*/, HasAux /*tag*/,
                    Location at = Location::current()) {
  return detail::Gradient<F, Argnums<I...>, true, true>(std::move(f), at);
}
template <class F>
auto value_and_grad(F f, Location at = Location::current()) {
  return value_and_grad(std::move(f), argnums<0>, at);
}
template <class F>
auto value_and_grad(F f, HasAux tag, Location at = Location::current()) {
  return value_and_grad(std::move(f), argnums<0>, tag, at);
}

/// The pair of `f` at `primals` and its derivative along `tangents`. Each of the two is the one
/// argument of `f`, or a std::tuple of its arguments.
template <class F, class Primals, class Tangents>
auto jvp(const F& f, const Primals& primals, const Tangents& tangents,
         Location at = Location::current()) {
  const detail::Site site(at);
  auto flat = detail::flatten_over(f, primals);
  const auto directions = detail::lift_arguments(tangents);
  detail::require_alike<detail::Layout>(flat.input(), directions, "jvp", "primals and tangents");
  const auto [outputs, slopes] =
      detail::flat_jvp(std::ref(flat), tree_leaves(flat.input()), tree_leaves(directions));
  return std::pair(flat.with_outputs(outputs), flat.with_outputs(slopes));
}

/// Maps a cotangent of a function's result to the cotangent of its arguments.
template <class Output, class Input>
class Pullback : public detail::Callable<Pullback<Output, Input>> {
 public:
  Pullback(detail::FlatFunction flat, const Output& output, const Input& input, const Location& at)
      : detail::Callable<Pullback>(at),
        flat_(std::move(flat)),
        output_(detail::skeleton_of(output)),
        input_(detail::skeleton_of(input)) {}

  Input call(const auto& cotangent) const {
    const Output given = detail::lift(cotangent);
    detail::require_alike<detail::Layout>(output_, given, "vjp", "the result and its cotangent");
    return detail::with_leaves(input_, flat_(tree_leaves(given)).begin());
  }

 private:
  detail::FlatFunction flat_;
  Output output_;
  Input input_;
};

/// The pair of `f` at `primals` and its Pullback there. `primals` is as for `jvp`.
template <class F, class Primals>
auto vjp(const F& f, const Primals& primals, Location at = Location::current()) {
  const detail::Site site(at);
  auto flat = detail::flatten_over(f, primals);
  auto [outputs, pullback] = detail::flat_vjp(std::ref(flat), tree_leaves(flat.input()));
  return std::pair(flat.with_outputs(outputs),
                   Pullback(std::move(pullback), flat.output(), flat.input(), at));
}

/// The Jacobian, column by column. Its axes are those of the result, then those of the argument.
template <class F, class Chosen = Argnums<0>>
auto jacfwd(F f, Chosen /*chosen*/ = {}, Location at = Location::current()) {
  return detail::Jacobian<F, Chosen, detail::Mode::forward>(std::move(f), at);
}

/// The Jacobian, row by row.
template <class F, class Chosen = Argnums<0>>
auto jacrev(F f, Chosen /*chosen*/ = {}, Location at = Location::current()) {
  return detail::Jacobian<F, Chosen, detail::Mode::reverse>(std::move(f), at);
}

template <class F, class Chosen = Argnums<0>>
auto hessian(F f, Chosen chosen = {}, Location at = Location::current()) {
  return jacfwd(jacrev(std::move(f), chosen, at), chosen, at);
}

/// The same values, which every derivative treats as constants.
template <class Tree>
auto stop_gradient(const Tree& tree, Location at = Location::current()) {
  const detail::Site site(at);
  const auto lifted = detail::lift(tree);
  return detail::with_leaves(lifted, detail::flat_stop_gradient(tree_leaves(lifted)).begin());
}

}  // namespace gx
