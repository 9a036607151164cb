#pragma once

#include <cstdint>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace gx::runtime {

/// While it lives, this thread rounds to nearest, flushes subnormals to zero and never traps.
class FloatMode {
 public:
  // Writing the control register stalls the pipeline, so it is skipped where it can be.
  FloatMode() {
    if (kernel_mode(saved_) != saved_) write(kernel_mode(saved_));
  }
  ~FloatMode() {
    if (kernel_mode(saved_) != saved_) write(saved_);
  }
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;

 private:
#ifdef __x86_64__
  using Register = unsigned;
  static Register read() { return _mm_getcsr(); }
  static void write(Register value) { _mm_setcsr(value); }
  static Register kernel_mode(Register value) {
    constexpr Register flush_results = 1 << 15;
    constexpr Register flush_operands = 1 << 6;
    return (value & _MM_EXCEPT_MASK) | _MM_MASK_MASK | flush_results | flush_operands;
  }
#else
  using Register = std::uint64_t;
  static Register read() {
    Register value = 0;
    asm volatile("mrs %0, fpcr" : "=r"(value));
    return value;
  }
  static void write(Register value) { asm volatile("msr fpcr, %0" : : "r"(value)); }
  static Register kernel_mode(Register /*value*/) {
    constexpr Register flush = 1 << 24;
    return flush;
  }
#endif

  Register saved_ = read();
};

}  // namespace gx::runtime
