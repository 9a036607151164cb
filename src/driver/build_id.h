#pragma once

#include <string>

namespace gx::driver {

/// The linker's digests of the binaries that hold this compiler and LLVM; empty if one has none.
const std::string& build_id();

}  // namespace gx::driver
