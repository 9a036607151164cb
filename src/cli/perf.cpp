#include "cli/perf.h"

#include <fmt/format.h>

#include <filesystem>
#include <map>

#include "cli/measure.h"
#include "cli/peaks.h"

namespace gx::cli {
namespace {

std::string time_text(double seconds) {
  if (seconds < 1e-3) return fmt::format("{:.1f} us", seconds * 1e6);
  return seconds < 1 ? fmt::format("{:.2f} ms", seconds * 1e3) : fmt::format("{:.2f} s", seconds);
}

std::string rate_text(double amount, double seconds) {
  return amount == 0 ? "-" : fmt::format("{:.1f}", amount / seconds / 1e9);
}

std::string share_text(double part, double whole) {
  return part == 0 ? "-" : fmt::format("{:.0f}%", 100 * part / whole);
}

/// The kernels that differ only in their data, such as those of a model's layers.
struct Row {
  KernelTiming timing;
  /// The least time that this machine's peak rates allow.
  double floor = 0;

  void add(const KernelTiming& more, Peaks& peaks) {
    timing.calls += more.calls;
    timing.seconds += more.seconds;
    timing.tasks = std::max(timing.tasks, more.tasks);
    timing.work += more.work;
    timing.span += more.span;
    floor += more.calls * peaks.least_seconds(more.kernel);
    flops += more.calls * more.kernel.flops;
    bytes += more.calls * more.kernel.bytes;
  }

  void print(double total_seconds, int cores) const {
    const std::string source = std::filesystem::path(timing.kernel.source).filename();
    fmt::print("{:>10} {:>5} {:>6} {:>8} {:>7} {:>5} {:>6} {:>8}  {}{}{}\n",
               time_text(timing.seconds), share_text(timing.seconds, total_seconds), timing.calls,
               rate_text(flops, timing.seconds), rate_text(bytes, timing.seconds),
               share_text(floor, timing.seconds), timing.tasks,
               share_text(timing.work, timing.span * cores), timing.kernel.name,
               source.empty() ? "" : "  ", source);
  }

  double flops = 0;
  double bytes = 0;
};

}  // namespace

void perf(const Request& request, const PerfOptions& options) {
  const Job job = load(request);
  Hardware hardware = runtime::host_hardware();
  if (options.cores != 0) hardware.cores = hardware.threads = options.cores;
  const Measurement measured = measure(job.program.graph, arguments(job, options.seed),
                                       job.program.donated, hardware, options.seconds);

  Peaks peaks;
  std::map<std::pair<std::string, std::string>, Row> alike;
  Row all{{.kernel = {"all"}}};
  for (const KernelTiming& timing : measured.kernels) {
    const auto key = std::pair(timing.kernel.name, timing.kernel.source);
    alike.try_emplace(key, Row{{.kernel = timing.kernel}}).first->second.add(timing, peaks);
    all.add(timing, peaks);
  }
  std::vector<Row> rows = map_each(alike, [](const auto& entry) { return entry.second; });
  std::ranges::sort(rows, std::greater(), [](const Row& row) { return row.timing.seconds; });

  fmt::print("{}\n{}\nThe median of {} runs. Tasks and balance are for {} cores.\n\n",
             runtime::host_hardware().text(), peaks.text(), measured.runs, hardware.threads);
  fmt::print("{:>10} {:>5} {:>6} {:>8} {:>7} {:>5} {:>6} {:>8}  kernel\n", "time", "share", "calls",
             "GFLOP/s", "GB/s", "peak", "tasks", "balance");
  const int listed = std::min(options.rows, static_cast<int>(rows.size()));
  for (const Row& row : std::span(rows).first(listed))
    row.print(all.timing.seconds, hardware.threads);
  if (listed < std::ssize(rows)) fmt::print("{:>10} more kernels\n", rows.size() - listed);
  all.print(all.timing.seconds, hardware.threads);
}

}  // namespace gx::cli
