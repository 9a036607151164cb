#pragma once

#include <gradix/gradix.h>

#include <filesystem>
#include <random>

// Arrays cross between the sides as files of raw elements, named like "007 float32[2,3]".
namespace bench {

void save(const gx::Arrays& arrays, const std::filesystem::path& folder);

/// Draws a program's inputs, the same ones every time. It compiles nothing, so that the compiler is
/// still cold when it is timed.
class Inputs {
 public:
  /// With a folder, each input is also saved there, in the order drawn.
  explicit Inputs(std::filesystem::path folder = {}) : folder_(std::move(folder)) {}

  gx::Array normal(const gx::Shape& shape, gx::DType dtype = gx::float32);

 private:
  std::filesystem::path folder_;
  int count_ = 0;
  std::mt19937_64 engine_{1};  // NOLINT(bugprone-random-generator-seed): it must repeat.
};

}  // namespace bench
