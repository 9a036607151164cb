#include "harness.h"
#include "stablehlo/read.h"

gx::stablehlo::Module gx::test::read_input(std::string_view input) {
  return stablehlo::read_text(input);
}
