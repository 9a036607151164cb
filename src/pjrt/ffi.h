#pragma once

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "pjrt/ffi_api.h"
#include "stablehlo/import/translation.h"

// The custom calls of jax.ffi.
namespace gx::pjrt {

/// A function for each stage. Only the last is required.
using FfiHandler = std::array<ffi::Handler, 4>;

/// Handlers that live in jaxlib are XLA's own kernels, and are left out.
void register_ffi_handler(const std::string& name, const FfiHandler& handler);

class FfiCall;
using FfiCalls = std::vector<std::shared_ptr<const FfiCall>>;

/// Empty unless a handler has this name. It adds to `calls`, which must be the context of the runs.
stablehlo::Translate ffi_translation(std::string_view name, FfiCalls& calls);

}  // namespace gx::pjrt
