#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/hardware.h"
#include "kernel/statement.h"
#include "lower/machine.h"
#include "target/effort.h"

// The CPU back end.
namespace gx::cpu {

lower::Machine machine(const Hardware& hardware);

using Inspector = std::function<void(std::string_view stage, const std::string& text)>;

/// Compiles a program to relocatable objects that follow runtime/abi.h. `inspect`, if given, sees
/// the stages "vector", "llvm" and "asm".
std::vector<std::string> generate(kernel::Program program, const Hardware& hardware, Effort effort,
                                  const Inspector& inspect);

}  // namespace gx::cpu
