#pragma once

#include "cli/job.h"

namespace gx::cli {

struct PerfOptions {
  std::uint64_t seed = 0;
  /// For how long the program is run again and again.
  double seconds = 0.5;
  /// The cores to compile for and to judge the balance by; 0 for this machine's.
  int cores = 0;
  /// The most kernels to list.
  int rows = 30;
};

/// Runs a program, and prints where its time goes.
void perf(const Request& request, const PerfOptions& options);

}  // namespace gx::cli
