// Code for AArch64 is generated and linked on any machine. Only an Arm machine runs it, through
// the other tests.

#include <gtest/gtest.h>

#include "driver/compiled.h"
#include "runtime/elf_object.h"
#include "support/random_program.h"

namespace gx {
namespace {

/// The loader throws on a symbol, a section or a relocation that it does not know.
void expect_programs_to_load(int count, const test::RandomOptions& options, bool symbolic) {
  const test::Compiled neon{{.instructions = InstructionSet::neon,
                             .vector_bytes = 16,
                             .vector_registers = 32,
                             .cores = 2,
                             .threads = 2}};
  for (int seed = 0; seed < count; ++seed) {
    SCOPED_TRACE(seed);
    ir::Region graph = test::random_program(seed, options).graph;
    if (symbolic) graph = test::with_symbolic_extents(*graph).graph;
    const auto executable = driver::compile(graph, neon.options_for(*graph));
    for (const std::string& object : executable->image().objects) {
      EXPECT_EQ(runtime::ElfObject(object).machine(), EM_AARCH64);
    }
  }
}

TEST(Neon, SmallProgramsLoad) { expect_programs_to_load(20, {}, false); }

TEST(Neon, ProgramsWithSymbolicSizesLoad) { expect_programs_to_load(6, {}, true); }

TEST(Neon, LargeProgramsLoad) {
  expect_programs_to_load(6, {.steps = 6, .elements = 30'000}, false);
}

}  // namespace
}  // namespace gx
