#pragma once

#include <functional>
#include <map>
#include <string>

#include "base/hardware.h"
#include "target/cpu/function.h"

namespace gx::cpu {

/// The functions that all programs share, which take their sizes and strides at run time. A name
/// fixes the code, so each is compiled once in a process. Here is how to define those in use.
using Routines = std::map<std::string, std::function<Function()>>;

/// Makes a routine's parameters, in order.
class Parameters {
 public:
  explicit Parameters(Function& function) : function_(function) {}

  const kernel::Buffer* buffer() {
    return function_.buffers.emplace_back(kernel::new_buffer(uint8, 0));
  }
  kernel::Index integer(kernel::Bounds bounds = {}) {
    return function_.variables.emplace_back(kernel::Context::current().new_variable(int64, bounds));
  }

 private:
  Function& function_;
};

/// A buffer of `block` on the stack, or in registers if all its offsets are constants.
inline const kernel::Buffer* allocate_local(kernel::Block& block, DType dtype, int64_t elements) {
  kernel::Buffer* buffer = block.allocate(dtype, elements);
  buffer->home = kernel::Home::local;
  return buffer;
}

}  // namespace gx::cpu
