#include "stablehlo/read.h"

namespace gx::stablehlo {

Module read(std::string_view source, std::string_view file_name) {
  return source.starts_with(bytecode_magic) ? read_bytecode(source) : read_text(source, file_name);
}

}  // namespace gx::stablehlo
