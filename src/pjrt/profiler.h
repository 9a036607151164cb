#pragma once

namespace gx::pjrt {

/// The extension of PJRT through which `jax.profiler` gathers the runs of kernels.
void* profiler_extension();

}  // namespace gx::pjrt
