#include "base/hardware.h"

#include <fmt/core.h>

#include <array>

namespace gx {

std::string Hardware::text() const {
  constexpr std::array instruction_names = {"avx2", "avx512", "neon"};
  constexpr std::array unit_names = {"none", "dot_product", "amx"};
  return fmt::format("{} bfloat16={} vectors={}x{}B l1={}B l2={}B cores={} threads={}",
                     instruction_names[static_cast<size_t>(instructions)],
                     unit_names[static_cast<size_t>(bfloat16_unit)], vector_registers, vector_bytes,
                     l1_bytes, l2_bytes, cores, threads);
}

}  // namespace gx
