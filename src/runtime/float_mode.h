#pragma once

#include <cstdint>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace gx::runtime {

/// Kernels flush subnormals to zero. The compiler keeps them, so that constants keep their bits.
enum class Subnormals : std::uint8_t { flush, keep };

/// While it lives, this thread rounds to nearest and never traps.
class FloatMode {
 public:
  // Writing the control register stalls the pipeline, so it is skipped where it can be.
  explicit FloatMode(Subnormals subnormals = Subnormals::flush)
      : wanted_(plain_mode(saved_) | (subnormals == Subnormals::flush ? flush_bits : 0)) {
    if (wanted_ != saved_) write(wanted_);
  }
  ~FloatMode() {
    if (wanted_ != saved_) write(saved_);
  }
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;

 private:
#ifdef __x86_64__
  using Register = unsigned;
  static Register read() { return _mm_getcsr(); }
  static void write(Register value) { _mm_setcsr(value); }
  static Register plain_mode(Register value) { return (value & _MM_EXCEPT_MASK) | _MM_MASK_MASK; }
  static constexpr Register flush_results = 1 << 15;
  static constexpr Register flush_operands = 1 << 6;
  static constexpr Register flush_bits = flush_results | flush_operands;
#else
  using Register = std::uint64_t;
  static Register read() {
    Register value = 0;
    asm volatile("mrs %0, fpcr" : "=r"(value));
    return value;
  }
  static void write(Register value) { asm volatile("msr fpcr, %0" : : "r"(value)); }
  static Register plain_mode(Register /*value*/) { return 0; }
  static constexpr Register flush_bits = 1 << 24;
#endif

  Register saved_ = read();
  Register wanted_;
};

}  // namespace gx::runtime
