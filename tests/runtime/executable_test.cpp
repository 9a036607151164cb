#include "runtime/executable.h"

#include <elf.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <bit>
#include <cfenv>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <sstream>

#include "runtime/host.h"
#include "runtime/loader.h"
#include "runtime/relocation.h"
#include "runtime/thread_pool.h"
#include "support/errors.h"

namespace gx::runtime {
namespace {

using test::fails_with;

std::string read_file(const std::string& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path).rdbuf();
  return bytes.str();
}

/// See tests/objects/program.cpp.
Image example_image(float addend) {
  const Extent count = Extent::symbol(0);
  const Memory constant(sizeof(float));
  *reinterpret_cast<float*>(constant.data()) = addend;
  return {.hardware = host_hardware(),
          .objects = {read_file(PROGRAM_OBJECT), read_file(LIBRARY_OBJECT)},
          .constants = {constant},
          .parameters = {{float32, {count}}},
          .results = {{float32, {count}}},
          .result_aliases = {std::nullopt},
          .arena_bytes = ceil_div(count, 16) * 64,
          .scratch_bytes_per_worker = 64};
}

std::vector<float> run(const Executable& program, const std::vector<float>& input,
                       ThreadPool* pool = nullptr) {
  std::vector<float> output(input.size());
  program.run(std::array<const void*, 1>{input.data()}, std::array<void*, 1>{output.data()},
              std::array{std::ssize(input)}, pool);
  return output;
}

TEST(Executable, RunsLinkedObjectsAtAnySize) {
  const Executable program(example_image(10));
  ThreadPool pool(3);
  for (const int count : {1, 7, 100'000}) {
    std::vector<float> input(count);
    std::iota(input.begin(), input.end(), 0);
    const std::vector<float> output = run(program, input, &pool);
    constexpr std::array factors = {0.5F, 3.0F, -1.0F};
    for (int i = 0; i < count; ++i) ASSERT_EQ(output[i], input[i] * factors[i % 3] + 10);
  }
}

TEST(Executable, SetsTheFloatModeAndRestoresIt) {
  const Executable program(example_image(0));
  const volatile float smallest = std::numeric_limits<float>::min();
  std::fesetround(FE_UPWARD);
  const std::vector<float> output = run(program, {smallest, 0x1.000006p0F});
  const volatile float sum = 1 + smallest;
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(output, (std::vector<float>{0, 0x1.800008p1F}));
  EXPECT_GT(sum, 1);
  EXPECT_GT(smallest / 2, 0);
}

TEST(Executable, RefusesWhatItCannotRun) {
  Image image = example_image(0);
  EXPECT_TRUE(fails_with("takes 1 arguments", [&] { Executable(image).run({}, {}); }));
  image.scratch_bytes_per_worker = int64_t{1} << 62;
  ThreadPool pool(4);
  EXPECT_TRUE(fails_with("out of memory", [&] { run(Executable(image), {1}, &pool); }));
  const bool is_arm = image.hardware.instructions == InstructionSet::neon;
  image.hardware.instructions = is_arm ? InstructionSet::avx2 : InstructionSet::neon;
  EXPECT_TRUE(fails_with("is compiled for", [&] { run(Executable(image), {1}); }));
}

TEST(Loader, NamesWhatItCannotLoad) {
  const auto load = [](std::vector<std::string> objects) {
    return [objects = std::move(objects)] { return LoadedCode(objects).find("run"); };
  };
  const std::string program = read_file(PROGRAM_OBJECT);
  const std::string library = read_file(LIBRARY_OBJECT);
  EXPECT_TRUE(fails_with("'run' is not defined", load({library})));
  EXPECT_TRUE(fails_with("is not defined", load({program})));
  EXPECT_TRUE(fails_with("defined twice", load({program, library, library})));
  EXPECT_TRUE(fails_with("is writable", load({read_file(STATEFUL_OBJECT)})));
  EXPECT_TRUE(fails_with("ELF object", load({std::string(100, 'x')})));
  for (size_t size = 0; size < program.size(); size += 37) {
    ASSERT_TRUE(fails_with("damaged", load({program.substr(0, size), library})));
  }
}

TEST(Loader, CodeIsNotWritable) {
  const LoadedCode code(std::array{read_file(LIBRARY_OBJECT)});
  EXPECT_EXIT(*static_cast<volatile char*>(code.find("scale")) = 0,
              testing::KilledBySignal(SIGSEGV), "");
}

TEST(Loader, ListsFunctionsForPerf) {
  setenv("GRADIX_PERF_MAP", "1", 1);
  const LoadedCode code(std::array{read_file(LIBRARY_OBJECT)});
  unsetenv("GRADIX_PERF_MAP");
  const std::string path = fmt::format("/tmp/perf-{}.map", getpid());
  const std::string map = read_file(path);
  std::filesystem::remove(path);
  const size_t line = map.find(fmt::format("{:x} ", std::bit_cast<uintptr_t>(code.find("scale"))));
  ASSERT_NE(line, std::string::npos);
  EXPECT_TRUE(map.substr(0, map.find('\n', line)).ends_with(" scale"));
}

TEST(Relocation, EncodesAArch64Instructions) {
  // The instruction at the start of a page, made to refer to that many bytes further on.
  const auto patched = [](uint32_t type, uint32_t instruction, int64_t distance) {
    alignas(4096) uint32_t word = instruction;
    relocate(EM_AARCH64, type, std::as_writable_bytes(std::span(&word, 1)),
             reinterpret_cast<uintptr_t>(&word) + distance);
    return word;
  };
  EXPECT_EQ(patched(R_AARCH64_CALL26, 0x94000000, -8), 0x97FFFFFE);                // bl
  EXPECT_EQ(patched(R_AARCH64_ADR_PREL_PG_HI21, 0x90000001, 0x5678), 0xB0000021);  // adrp x1
  EXPECT_EQ(patched(R_AARCH64_ADR_GOT_PAGE, 0x90000001, -1), 0xF0FFFFE1);
  EXPECT_EQ(patched(R_AARCH64_ADD_ABS_LO12_NC, 0x91000021, 0x5678), 0x9119E021);       // add x1, x1
  EXPECT_EQ(patched(R_AARCH64_LDST128_ABS_LO12_NC, 0x3DC00020, 0x5670), 0x3DC19C20U);  // ldr q0
  EXPECT_TRUE(fails_with("does not fit", [&] { patched(R_AARCH64_CALL26, 0, 1 << 27); }));
  EXPECT_TRUE(fails_with("not supported", [&] { patched(R_AARCH64_TLSDESC_CALL, 0, 0); }));
}

}  // namespace
}  // namespace gx::runtime
