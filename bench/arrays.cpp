#include "arrays.h"

#include <fmt/core.h>

#include <fstream>
#include <numeric>

namespace bench {
namespace {

std::int64_t size_of(const gx::Shape& shape) {
  return std::reduce(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

/// Calls `f` with a value of the C++ type for `dtype`.
auto with_element(gx::DType dtype, const auto& f) {
  switch (dtype) {
    case gx::bfloat16:
      return f(gx::BFloat16{});
    case gx::float32:
      return f(float{});
    case gx::float64:
      return f(double{});
    default:
      throw std::invalid_argument(fmt::format("no benchmark may use {}", gx::name(dtype)));
  }
}

void save_one(const gx::Array& array, const std::filesystem::path& folder, int position) {
  std::ofstream file;
  file.exceptions(std::ios::failbit | std::ios::badbit);
  file.open(folder / fmt::format("{:03} {}", position, array.type()), std::ios::binary);
  with_element(array.dtype(), [&]<class E>(E /*element*/) {
    const std::vector<E> elements = array.to_vector<E>();
    file.write(reinterpret_cast<const char*>(elements.data()), elements.size() * sizeof(E));
  });
  file.close();
}

}  // namespace

void save(const gx::Arrays& arrays, const std::filesystem::path& folder) {
  for (int i = 0; i < std::ssize(arrays); ++i) save_one(arrays[i], folder, i);
}

gx::Array Inputs::normal(const gx::Shape& shape, gx::DType dtype) {
  std::normal_distribution distribution;
  gx::Array input = with_element(dtype, [&]<class E>(E /*element*/) {
    std::vector<E> elements(size_of(shape));
    std::ranges::generate(elements, [&] { return static_cast<E>(distribution(engine_)); });
    return gx::array(elements, shape);
  });
  if (!folder_.empty()) save_one(input, folder_, count_++);
  return input;
}

}  // namespace bench
