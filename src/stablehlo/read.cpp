#include "stablehlo/read.h"

namespace gx::stablehlo {

Module read(std::string_view source, std::string_view /*file_name*/) {
  return read_bytecode(source);
}

}  // namespace gx::stablehlo
