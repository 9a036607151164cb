// What program.cpp links against: code, constants, and constants that hold addresses.

#include <array>
#include <cstdint>

namespace {

float halve(float x) { return x * 0.5F; }
float triple(float x) { return x * 3.0F; }
float negate(float x) { return -x; }

constexpr std::array scalings = {halve, triple, negate};

}  // namespace

extern "C" {

extern const std::int64_t scratch_floats = 16;

float scale(float x, std::int64_t i) { return scalings[i % 3](x); }
}
