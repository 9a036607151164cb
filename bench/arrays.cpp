#include "arrays.h"

#include <fmt/core.h>

#include <cmath>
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
    case gx::int32:
      return f(std::int32_t{});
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

gx::Array generate(const gx::Shape& shape, gx::DType dtype, const auto& next) {
  return with_element(dtype, [&]<class E>(E /*element*/) {
    std::vector<E> elements(size_of(shape));
    std::ranges::generate(elements, [&] { return static_cast<E>(next()); });
    return gx::array(elements, shape);
  });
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

gx::Array Inputs::normal(const gx::Shape& shape, double deviation, double mean, gx::DType dtype) {
  std::normal_distribution distribution(mean, deviation);
  return record(generate(shape, dtype, [&] { return distribution(engine_); }));
}

gx::Array Inputs::weights(const gx::Shape& shape) {
  const std::int64_t summed = size_of(shape) / shape.back();
  return normal(shape, 1 / std::sqrt(summed));
}

gx::Array Inputs::integers(const gx::Shape& shape, std::int64_t limit) {
  return record(generate(shape, gx::int32, [&] { return static_cast<double>(engine_() % limit); }));
}

gx::Array Inputs::record(gx::Array input) {
  if (!folder_.empty()) save_one(input, folder_, count_++);
  return input;
}

gx::Array host_zeros(const gx::Array& like) {
  return gx::array(std::vector<float>(like.size()), like.shape());
}

}  // namespace bench
