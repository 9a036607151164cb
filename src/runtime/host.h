#pragma once

#include "base/hardware.h"

namespace gx::runtime {

/// This machine, as capped by GRADIX_CPU_FEATURES and GRADIX_NUM_THREADS.
const Hardware& host_hardware();

}  // namespace gx::runtime
