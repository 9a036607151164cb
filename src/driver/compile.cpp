#include "driver/compile.h"

#include <algorithm>

#include "ir/print.h"
#include "ir/verify.h"
#include "kernel/print.h"
#include "lower/lower.h"
#include "optimize/optimize.h"
#include "runtime/float_mode.h"
#include "runtime/loader.h"
#include "runtime/trace.h"
#include "target/cpu/target.h"

namespace gx::driver {
namespace {

constinit std::atomic<int64_t> compilations = 0;

/// Gives each result a donated parameter of its type: itself if it is one, else the first left.
std::vector<std::optional<int>> pair_donations(const ir::Graph& graph, std::vector<int> donated) {
  const ir::Values& results = graph.results();
  std::vector<std::optional<int>> aliases(results.size());
  for (const bool only_itself : {true, false}) {
    for (size_t i = 0; i < results.size(); ++i) {
      const auto match = std::ranges::find_if(donated, [&](int number) {
        const ir::Value parameter = graph.parameters()[number];
        return only_itself ? parameter == results[i] : parameter.type() == results[i].type();
      });
      if (aliases[i] || match == donated.end()) continue;
      aliases[i] = *match;
      donated.erase(match);
    }
  }
  return aliases;
}

}  // namespace

bool is_profiled() { return runtime::traces_to_file() || runtime::wants_perf_map(); }

std::shared_ptr<const runtime::Executable> compile(const ir::Region& graph,
                                                   const Options& options) {
  const runtime::FloatMode mode(runtime::Subnormals::keep);
  runtime::Image image{
      .hardware = options.hardware,
      .parameters = ir::types_of(graph->parameters()),
      .results = ir::types_of(graph->results()),
      .result_aliases = pair_donations(*graph, options.donated),
  };
  const auto show = [&](std::string_view stage, const auto& text) {
    if (options.inspect) options.inspect(stage, text());
  };

  const ir::Region optimized = optimize::optimize(
      graph,
      [&](std::string_view pass, const ir::Graph& after) {
        if (options.verify) ir::verify(after, pass);
      },
      options.hardware);
  show("graph", [&] { return ir::to_text(*optimized); });

  const kernel::Context context;
  lower::Lowered lowered =
      lower::lower(*optimized, image.result_aliases, cpu::machine(options.hardware), options.marks);
  show("fused", [&] { return lowered.fusion_report; });
  show("kernel", [&] { return list(lowered.program.body).text; });

  image.constants = map_each(lowered.constants, &ir::Literal::memory);
  image.calls = std::move(lowered.calls);
  if (options.marks) {
    image.kernels = std::make_shared<const runtime::KernelTable>(
        runtime::KernelTable{{options.name}, std::move(lowered.kernels)});
  }
  image.arena_bytes = lowered.program.arena_bytes;
  image.scratch_bytes_per_worker = lowered.program.scratch_bytes;
  const auto generate = [&] {
    return cpu::generate(std::move(lowered.program), options.hardware, options.effort,
                         options.inspect);
  };
  const auto key = [&] {
    return code_key(lowered.program, options.hardware) +
           (options.effort == Effort::quick ? "quick" : "");
  };
  image.objects = options.cache == nullptr || options.inspect ? generate()
                                                              : options.cache->get(key(), generate);
  ++compilations;
  return std::make_shared<const runtime::Executable>(std::move(image));
}

void warm_up() {
  const kernel::Context context;
  const auto array = [](kernel::Home home) { return kernel::Buffer{4000, home}; };
  const kernel::Buffer from = array(kernel::Home::argument), to = array(kernel::Home::result);
  for (const Effort effort : {Effort::full, Effort::quick}) {
    kernel::Program program;
    program.body.add(kernel::copy(&to, &from, float32, 1000));
    cpu::generate(std::move(program), runtime::host_hardware(), effort, {});
  }
}

int64_t compilation_count() { return compilations; }

}  // namespace gx::driver
