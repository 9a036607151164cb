// A program for the loader's tests, which read it as an object file. It computes
// results[0][i] = scale(arguments[0][i]) + arguments[1][0] for i below the first run-time size.

#include <cstring>

#include "runtime/abi.h"

using std::int64_t;

extern "C" {

float scale(float x, int64_t i);
extern const int64_t scratch_floats;

struct Closure {
  const float* input;
  float addend;
  float* arena;
  float* scratch;
};

static void element(const void* erased, int64_t i, int64_t worker) {
  const auto* closure = static_cast<const Closure*>(erased);
  volatile float* mine = closure->scratch + worker * scratch_floats;
  *mine = scale(closure->input[i], i);
  closure->arena[i] = *mine + closure->addend;
}

void run(const void* const* arguments, void* const* results, void* workspace,
         const gx::runtime::Services* services) {
  const int64_t count = *static_cast<const int64_t*>(arguments[2]);
  auto* arena = static_cast<float*>(workspace);
  const Closure closure{static_cast<const float*>(arguments[0]),
                        *static_cast<const float*>(arguments[1]), arena,
                        arena + (count + 15) / 16 * 16};
  services->parallel_for(services, element, &closure, count);
  std::memcpy(results[0], arena, count * sizeof(float));
}
}
