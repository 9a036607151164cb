// Scans whose steps are a few dozen ops on a handful of numbers.

#include "benchmark.h"

namespace bench {
namespace {

using gx::Array;

constexpr std::int64_t steps = 1000;

/// Swings a ring of damped, driven pendulums by the Runge-Kutta method. The result is the mean
/// square of their angles.
Array pendulums(const Array& stiffness, const Array& start, const Array& forces) {
  constexpr double dt = 0.01;
  const auto step = [&](const Array& state, const Array& force) {
    const auto slope = [&](const Array& at) {
      const Array angle = at[0];
      const Array speed = at[1];
      const Array pull = gx::roll(angle, 1) - angle;
      return gx::stack({speed, force - stiffness * gx::sin(angle) - 0.3 * speed + 0.1 * pull});
    };
    const Array k1 = slope(state);
    const Array k2 = slope(state + dt / 2 * k1);
    const Array k3 = slope(state + dt / 2 * k2);
    const Array k4 = slope(state + dt * k3);
    const Array next = state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4);
    return std::pair(next, gx::sum(gx::square(next[0])));
  };
  return gx::mean(gx::scan(step, start, forces).second);
}

/// Tracks a hidden state by a Kalman filter, from one reading a step. The result is the mean
/// negative log-likelihood of the readings, up to a constant.
Array kalman(const Array& transition, const Array& sensor, const Array& readings) {
  struct Belief {
    Array mean, covariance;
  };
  const Array identity = gx::eye(sensor.size());
  const auto step = [&](const Belief& belief, const Array& reading) {
    const Array mean = gx::matmul(transition, belief.mean);
    const Array covariance =
        gx::matmul(gx::matmul(transition, belief.covariance), transition.T()) + 0.1 * identity;
    const Array cross = gx::matmul(covariance, sensor);
    const Array variance = gx::matmul(sensor, cross) + 0.5;
    const Array surprise = reading - gx::matmul(sensor, mean);
    const Array gain = cross / variance;
    return std::pair(Belief{mean + gain * surprise, covariance - gx::outer(gain, cross)},
                     0.5 * (gx::log(variance) + surprise * surprise / variance));
  };
  return gx::mean(gx::scan(step, Belief{gx::zeros_like(sensor), identity}, readings).second);
}

using Loop = Array (*)(const Array& parameter, const Array& fixed, const Array& sequence);

/// The loop, and its gradient with respect to the first argument.
void add(Benchmarks& all, const std::string& name, Loop loop,
         std::array<Array, 3> (*draw)(Inputs&)) {
  const auto loader = [=](const auto& jitted) {
    return [=](Inputs& in) {
      const auto [parameter, fixed, sequence] = draw(in);
      return repeat(jitted, parameter, fixed, sequence);
    };
  };
  all.push_back(
      {.name = name + "/scan", .settings = {{"gradient", false}}, .load = loader(gx::jit(loop))});
  all.push_back({.name = name + "/scan_gradient",
                 .settings = {{"gradient", true}},
                 .load = loader(gx::jit(gx::value_and_grad(loop)))});
}

}  // namespace

Benchmarks loop_benchmarks() {
  Benchmarks all;
  add(all, "pendulums", pendulums, [](Inputs& in) {
    return std::array{in.normal({8}, 0.2, 2), in.normal({2, 8}, 0.5), in.normal({steps})};
  });
  add(all, "kalman", kalman, [](Inputs& in) {
    return std::array{in.normal({4, 4}, 0.3), in.normal({4}), in.normal({steps})};
  });
  return all;
}

}  // namespace bench
