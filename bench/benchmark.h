#pragma once

#include <gradix/gradix.h>

#include <functional>
#include <string>
#include <vector>

#include "arrays.h"

namespace bench {

/// A jitted function and its arguments.
struct Workload {
  /// Empty for what is not a Gradix program.
  std::function<gx::Program()> lower;
  /// Makes this many calls, and returns the results of the last.
  std::function<gx::Arrays(std::int64_t calls)> run;
};

struct Benchmark {
  /// The peers tell from it what to compute; see `cpp_twin` in worker.py.
  std::string name;
  /// The type that it computes in.
  gx::DType dtype = gx::float32;
  /// Twice the multiply-adds of its products, if they are counted.
  double flops = 0;
  /// Draws the inputs.
  std::function<Workload(Inputs&)> load;
};

using Benchmarks = std::vector<Benchmark>;

Benchmarks operation_benchmarks();
/// Independent float32 multiply-adds in registers, on every processor that the process may use.
Benchmark fma_peak();

/// Calls `jitted` again and again on the same arguments.
Workload repeat(const auto& jitted, const auto&... arguments) {
  return {[=] { return jitted.lower(arguments...); },
          [=](std::int64_t calls) {
            for (; calls > 1; --calls) jitted(arguments...);
            return gx::tree_leaves(jitted(arguments...));
          }};
}

/// "f32" and so on.
inline std::string short_name(gx::DType dtype) {
  return (dtype == gx::bfloat16 ? "bf" : "f") + std::to_string(8 * gx::itemsize(dtype));
}

}  // namespace bench
