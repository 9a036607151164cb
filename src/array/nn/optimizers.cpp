#include <gradix/creation.h>
#include <gradix/elementwise.h>
#include <gradix/optimizers.h>
#include <gradix/reductions.h>

#include <cmath>

#include "array/numpy/primitives.h"

namespace gx {

using namespace api;

namespace {

/// The state holds the parameters, then `averages` trees like them, then `others` more arrays.
void check_step(const Arrays& state, size_t averages, size_t others, const Arrays& gradients,
                bool same_layout, const Array& learning_rate) {
  check(same_layout && state.size() == (1 + averages) * gradients.size() + others,
        "the gradients, the parameters and their averages differ in structure");
  check(learning_rate.ndim() == 0, "the learning rate must be a scalar, not {}", learning_rate);
  for (size_t i = 0; i < gradients.size(); ++i) {
    check(is_inexact(state[i].dtype()) && state[i].shape() == gradients[i].shape(),
          "parameter {} is {}, and cannot follow the gradient {}", i, state[i], gradients[i]);
  }
}

Array descend(const Array& parameter, const Array& direction, const Operand& learning_rate) {
  return narrow(widen(parameter) - learning_rate * direction, parameter);
}

Array abs_square(const Array& x) { return is_complex(x.dtype()) ? real(x * conj(x)) : square(x); }

/// 1 - decay^steps, without the cancellation of its first steps.
Array total_weight(double decay, const Array& steps, DType dtype) {
  return -expm1(convert(steps, real_type(dtype)) * std::log(decay));
}

}  // namespace

Array detail::zero_average(const Operand& parameter) {
  return zeros(parameter.shape(), promote_types(parameter.dtype(), float32));
}

Array detail::zero_steps() { return array(0); }

Arrays detail::step(const nn::SGD& sgd, Arrays state, const Arrays& gradients, bool same_layout,
                    const Operand& learning_rate) {
  const api::Entry entry("SGD::step", learning_rate);
  check_step(state, 1, 0, gradients, same_layout, learning_rate);
  const size_t count = gradients.size();
  for (size_t i = 0; i < count; ++i) {
    Array& velocity = state[count + i];
    const Array gradient = api::convert(gradients[i], velocity.dtype());
    Array direction = gradient;
    if (sgd.momentum != 0) {
      velocity = gradient + sgd.momentum * velocity;
      direction = sgd.nesterov ? gradient + sgd.momentum * velocity : velocity;
    }
    state[i] = descend(state[i], direction, learning_rate);
  }
  return state;
}

Arrays detail::step(const nn::AdamW& adam, Arrays state, const Arrays& gradients, bool same_layout,
                    const Operand& learning_rate) {
  const api::Entry entry("AdamW::step", learning_rate);
  check_step(state, 2, 1, gradients, same_layout, learning_rate);
  const size_t count = gradients.size();
  const Array steps = state.back() += 1;
  for (size_t i = 0; i < count; ++i) {
    Array& mean = state[count + i];
    Array& mean_square = state[2 * count + i];
    const DType dtype = mean.dtype();
    const Array gradient = api::convert(gradients[i], dtype);
    mean = adam.beta1 * mean + (1 - adam.beta1) * gradient;
    mean_square = adam.beta2 * mean_square + (1 - adam.beta2) * abs_square(gradient);
    // Dividing the scalars first leaves one division per element.
    const Array size = sqrt(mean_square * (1 / total_weight(adam.beta2, steps, dtype)));
    Array direction = mean * (1 / total_weight(adam.beta1, steps, dtype)) / (size + adam.epsilon);
    if (adam.weight_decay != 0) direction += adam.weight_decay * widen(state[i]);
    state[i] = descend(state[i], direction, learning_rate);
  }
  return state;
}

Array detail::global_norm(const Arrays& leaves, const Location& at) {
  const api::Entry entry("global_norm", at);
  Array total = array(0.0F);
  for (const Array& leaf : leaves) total += sum(abs_square(widen(leaf)));
  return sqrt(total);
}

Arrays detail::clip_by_global_norm(const Arrays& leaves, const Operand& limit) {
  const api::Entry entry("clip_by_global_norm", limit);
  api::check(limit.ndim() == 0, "the limit must be a scalar, not {}", limit);
  const Array norm = global_norm(leaves, limit.location());
  const Array scale = where(norm <= limit, 1, limit / norm);
  return map_each(leaves, [&](const Array& leaf) { return narrow(widen(leaf) * scale, leaf); });
}

}  // namespace gx
