// Only the transform's own code is compiled for these vectors, so what it includes comes first.
#include <cstring>
#include <numbers>
#include <optional>

#include "runtime/fft/kernels.h"
#include "runtime/memory.h"

#pragma clang fp contract(on)
#ifdef __x86_64__
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#include "runtime/fft/tile.h"
#pragma clang attribute pop
constexpr int vector_bytes = 32;
#else
#include "runtime/fft/tile.h"
constexpr int vector_bytes = 16;
#endif

namespace gx::runtime::fft {

template <class T>
Kernels<T> narrow_kernels() {
  return Tile<T, vector_bytes>::kernels();
}

template Kernels<float> narrow_kernels();
template Kernels<double> narrow_kernels();

}  // namespace gx::runtime::fft
