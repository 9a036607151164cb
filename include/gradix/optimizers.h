#pragma once

#include <gradix/array.h>
#include <gradix/tree.h>

// Optimizers over trees of parameters, with Optax's formulas. Their running averages are at least
// float32. The learning rate is an argument of each step, so a schedule is ordinary code.
namespace gx::nn {

struct SGD;
struct AdamW;

}  // namespace gx::nn

namespace gx::detail {

template <class Tree>
bool same_layout(const Tree& a, const Tree& b) {
  return structure_of<Layout>(a) == structure_of<Layout>(b);
}

Array zero_average(const Operand& parameter);
Array zero_steps();
// These take and return the leaves of a State.
Arrays step(const nn::SGD& sgd, Arrays state, const Arrays& gradients, bool same_layout,
            const Operand& learning_rate);
Arrays step(const nn::AdamW& adam, Arrays state, const Arrays& gradients, bool same_layout,
            const Operand& learning_rate);
Array global_norm(const Arrays& leaves, const Location& at);
Arrays clip_by_global_norm(const Arrays& leaves, const Operand& limit);

}  // namespace gx::detail

namespace gx::nn {

struct SGD {
  double momentum = 0;
  bool nesterov = false;

  template <class Parameters>
  struct State {
    Parameters parameters;
    Parameters velocity;
  };

  template <class Parameters>
  State<Parameters> init(const Parameters& parameters) const {
    return {parameters, tree_map(detail::zero_average, parameters)};
  }

  template <class Parameters>
  [[nodiscard]] State<Parameters> step(const State<Parameters>& state, const Parameters& gradients,
                                       const Operand& learning_rate) const {
    const Arrays next =
        detail::step(*this, tree_leaves(state), tree_leaves(gradients),
                     detail::same_layout(state.parameters, gradients), learning_rate);
    return detail::with_leaves(state, next.begin());
  }
};

struct AdamW {
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 1e-4;

  template <class Parameters>
  struct State {
    Parameters parameters;
    Parameters mean;
    Parameters mean_square;
    Array steps;
  };

  template <class Parameters>
  State<Parameters> init(const Parameters& parameters) const {
    return {parameters, tree_map(detail::zero_average, parameters),
            tree_map(detail::zero_average, parameters), detail::zero_steps()};
  }

  template <class Parameters>
  [[nodiscard]] State<Parameters> step(const State<Parameters>& state, const Parameters& gradients,
                                       const Operand& learning_rate) const {
    const Arrays next =
        detail::step(*this, tree_leaves(state), tree_leaves(gradients),
                     detail::same_layout(state.parameters, gradients), learning_rate);
    return detail::with_leaves(state, next.begin());
  }
};

/// The Euclidean norm of all the tree's elements together.
template <class Tree>
Array global_norm(const Tree& tree, Location at = Location::current()) {
  return detail::global_norm(tree_leaves(tree), at);
}

/// Scales the tree down, if need be, so that its global norm is at most `limit`.
template <class Tree>
Tree clip_by_global_norm(const Tree& tree, const Operand& limit) {
  const Arrays clipped = detail::clip_by_global_norm(tree_leaves(tree), limit);
  return detail::with_leaves(tree, clipped.begin());
}

}  // namespace gx::nn
