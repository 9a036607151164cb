#include "cli/peaks.h"

#include <fmt/format.h>

#include <cstring>

#include "cli/measure.h"
#include "ir/build.h"

namespace gx::cli {
namespace {

constexpr double seconds_per_rate = 0.04;
constexpr int64_t fewest_bytes = 512 << 10;
constexpr int64_t most_bytes = 128 << 20;

double seconds_of(const Type& type, const std::function<ir::Value(ir::Value)>& function) {
  const ir::Literal input(type);
  std::memset(input.data(), 0x3C, type.bytes().value());  // A normal number in every format.
  const ir::Region graph =
      ir::build({&type, 1}, [&](const ir::Values& x) { return ir::Values{function(x[0])}; });
  double seconds = 0;
  for (const KernelTiming& timing :
       measure(graph, {input}, {}, runtime::host_hardware(), seconds_per_rate).kernels) {
    seconds += timing.span;
  }
  return seconds;
}

}  // namespace

double Peaks::flop_rate(DType dtype) {
  if (dtype != float64 && dtype != bfloat16) dtype = float32;
  double& rate = flop_rates_[dtype];
  if (rate == 0) {
    constexpr int64_t side = 1152;
    const ir::Dot product{{}, {}, {1}, {0}, dtype == float64 ? float64 : float32};
    rate = 2.0 * side * side * side /
           seconds_of({dtype, {side, side}}, [&](ir::Value x) { return ir::emit(product, x, x); });
  }
  return rate;
}

double Peaks::byte_rate(double bytes) {
  int64_t size = fewest_bytes;
  while (size < most_bytes && static_cast<double>(4 * size) <= bytes) size *= 4;
  double& rate = byte_rates_[size];
  if (rate == 0) {
    constexpr int64_t row = 4096;
    rate = static_cast<double>(size) / seconds_of({float32, {size / row / 4, row}},
                                                  [](ir::Value x) { return ir::sum(x, {1}); });
  }
  return rate;
}

double Peaks::least_seconds(const runtime::Kernel& kernel) {
  return std::max(kernel.flops == 0 ? 0 : kernel.flops / flop_rate(kernel.dtype),
                  kernel.bytes == 0 ? 0 : kernel.bytes / byte_rate(kernel.bytes));
}

std::string Peaks::text() const {
  std::vector<std::string> rates = map_each(flop_rates_, [](const auto& rate) {
    return fmt::format("{:.0f} GFLOP/s in {}", rate.second / 1e9, rate.first);
  });
  for (const auto& [bytes, rate] : byte_rates_) {
    rates.push_back(
        fmt::format("{:.0f} GB/s on {} MiB", rate / 1e9, static_cast<double>(bytes) / (1 << 20)));
  }
  return fmt::format("Measured peaks: {}",
                     rates.empty() ? "none needed" : fmt::to_string(fmt::join(rates, ", ")));
}

}  // namespace gx::cli
