#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/hardware.h"
#include "driver/cache.h"
#include "ir/graph.h"
#include "runtime/executable.h"
#include "runtime/host.h"
#include "target/effort.h"

namespace gx::driver {

/// Whether GRADIX_PROFILE or GRADIX_PERF_MAP is set.
bool is_profiled();

struct Options {
  Hardware hardware = runtime::host_hardware();
  /// Parameters whose memory the program may take over for results of the same type.
  std::vector<int> donated;
  /// Whether to run the verifier after every pass.
  bool verify = false;
  /// Receives the program's text at each stage: "graph", "fused", "kernel", "vector", "llvm",
  /// "asm".
  std::function<void(std::string_view stage, const std::string& text)> inspect;
  /// Where machine code is kept, if anywhere. Inspection does not use it.
  CodeCache* cache = DiskCache::of_process();
  Effort effort = Effort::full;
  /// Whether the code marks its kernels for a profiler, and the program's name there.
  bool marks = is_profiled();
  std::string name = "program";
};

/// Compiles a graph, whose extents may be run-time sizes. Many threads may call it at once.
std::shared_ptr<const runtime::Executable> compile(const ir::Region& graph,
                                                   const Options& options = {});

/// Has LLVM set itself up, which takes longer than compiling most small programs.
void warm_up();

/// How many graphs this process has compiled.
int64_t compilation_count();

}  // namespace gx::driver
