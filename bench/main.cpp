#include <fmt/format.h>

#include <chrono>
#include <iostream>

#include "benchmark.h"

namespace bench {
namespace {

constexpr const char* usage =
    R"(usage: gradix_bench TEXT [SECONDS]      time each program whose name contains TEXT
       gradix_bench --show STAGE NAME  print it as graph, fused, kernel, vector or llvm
       gradix_bench --list             describe every program, in a line of JSON
       gradix_bench --serve NAME       obey the commands of run_cpp.py
)";

Benchmarks all_benchmarks() {
  Benchmarks all = operation_benchmarks();
  all.push_back(fma_peak());
  return all;
}

/// The benchmark of this name, or else all whose names contain it.
Benchmarks matching(const std::string& text) {
  Benchmarks found;
  for (const Benchmark& benchmark : all_benchmarks()) {
    if (benchmark.name == text) return {benchmark};
    if (benchmark.name.find(text) != std::string::npos) found.push_back(benchmark);
  }
  if (found.empty()) throw std::invalid_argument(fmt::format("no name contains '{}'", text));
  return found;
}

Benchmark named(const std::string& text) {
  const Benchmarks found = matching(text);
  if (found.size() == 1) return found[0];
  throw std::invalid_argument(fmt::format("{} names contain '{}'", found.size(), text));
}

double seconds_of(const auto& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double time_calls(const Workload& workload, std::int64_t calls) {
  return seconds_of([&] { workload.run(calls); }) / calls;
}

/// Only the first call traces.
double time_tracing(const Workload& workload) {
  return workload.lower ? seconds_of(workload.lower) : 0;
}

double time_compiling(const Workload& workload) {
  if (!workload.lower) return 0;
  const gx::Program program = workload.lower();
  return seconds_of([&] { program.compile(); });
}

void list() {
  for (const Benchmark& benchmark : all_benchmarks()) {
    fmt::print(R"({{"name": "{}", "dtype": "{}", "flops": {}}})"
               "\n",
               benchmark.name, gx::name(benchmark.dtype), benchmark.flops);
  }
}

/// The commands are described in worker.py. Here `load` draws the inputs and saves them.
void serve(const Benchmark& benchmark) {
  Workload workload;
  const auto load = [&](const std::string& folder) {
    Inputs inputs(folder);
    workload = benchmark.load(inputs);
  };
  const auto obey = [&](const std::string& command, const std::string& argument) {
    if (command == "load") return seconds_of([&] { load(argument); });
    if (command == "trace") return time_tracing(workload);
    if (command == "compile") return time_compiling(workload);
    if (command == "time") return time_calls(workload, std::stoll(argument));
    if (command != "save") throw std::invalid_argument("unknown command " + command);
    return seconds_of([&] { save(workload.run(1), argument); });
  };
  // Reading from std::cin flushes each answer.
  for (std::string line; std::getline(std::cin, line);) {
    const size_t space = line.find(' ');
    std::cout << obey(line.substr(0, space), line.substr(space + 1)) << '\n';
  }
}

void time_alone(const Benchmark& benchmark, double seconds) {
  constexpr double seconds_per_burst = 0.02;
  Inputs inputs;
  const Workload workload = benchmark.load(inputs);
  const double tracing = time_tracing(workload);
  const double compiling = time_compiling(workload);

  std::int64_t calls = 1;
  while (time_calls(workload, calls) * calls < seconds_per_burst) calls *= 2;
  std::vector<double> times;
  double spent = 0;
  do {
    times.push_back(time_calls(workload, calls));
    spent += times.back() * calls;
  } while (spent < seconds);
  std::ranges::sort(times);
  const double median = times[times.size() / 2];

  fmt::print("{:<44} {:>12.3f} us (best {:.3f})", benchmark.name, median * 1e6, times[0] * 1e6);
  if (benchmark.flops > 0) fmt::print(", {:.1f} GFLOP/s", benchmark.flops / median / 1e9);
  if (workload.lower) {
    fmt::print(", trace {:.0f} ms, compile {:.0f} ms, arena {:.1f} MB", tracing * 1e3,
               compiling * 1e3, workload.lower().arena_bytes() / 1e6);
  }
  fmt::print("\n");
  std::fflush(stdout);
}

void show(const Benchmark& benchmark, const std::string& stage) {
  Inputs inputs;
  const Workload workload = benchmark.load(inputs);
  if (!workload.lower) throw std::invalid_argument(benchmark.name + " is not a Gradix program");
  std::cout << workload.lower().text(stage);
}

/// Whether the arguments made sense.
bool run(const std::vector<std::string>& arguments) {
  const size_t count = arguments.size();
  if (count == 1 && arguments[0] == "--list") {
    list();
  } else if (count == 2 && arguments[0] == "--serve") {
    serve(named(arguments[1]));
  } else if (count == 3 && arguments[0] == "--show") {
    show(named(arguments[2]), arguments[1]);
  } else if ((count == 1 || count == 2) && !arguments[0].starts_with('-')) {
    const double seconds = count == 2 ? std::stod(arguments[1]) : 0.5;
    for (const Benchmark& benchmark : matching(arguments[0])) time_alone(benchmark, seconds);
  } else {
    return false;
  }
  return true;
}

}  // namespace
}  // namespace bench

int main(int count, char** arguments) try {
  if (bench::run({arguments + 1, arguments + count})) return 0;
  std::cerr << bench::usage;
  return 2;
} catch (const std::exception& error) {
  std::cerr << "gradix_bench: " << error.what() << '\n';
  return 1;
}
