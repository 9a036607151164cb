#pragma once

#include "target/cpu/llvm/emitter.h"

namespace gx::cpu {

/// Emits the call in place if it names a builtin, and returns whether it does.
bool emit_builtin(llvm::IRBuilder<>& builder, Emitter& emitter, const kernel::Call& call);

}  // namespace gx::cpu
