#pragma once

#include "base/hardware.h"
#include "target/cpu/function.h"

namespace llvm {
class Function;
class Module;
}  // namespace llvm

namespace gx::cpu {

/// Adds a vectorized function to the module.
llvm::Function& emit_function(llvm::Module& module, const Function& function,
                              const kernel::Program& program, const Hardware& hardware);

}  // namespace gx::cpu
