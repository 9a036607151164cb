#include "harness.h"
#include "stablehlo/exported.h"
#include "stablehlo/read.h"

gx::stablehlo::Module gx::test::read_input(std::string_view input) {
  return stablehlo::is_exported(input) ? stablehlo::read_exported(input).module
                                       : stablehlo::read_bytecode(input);
}
