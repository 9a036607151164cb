// Programs of one operation: products, and the bare call.

#include <fmt/core.h>

#include <numeric>

#include "benchmark.h"

namespace bench {
namespace {

using gx::Array;
using std::int64_t;

/// As a number of rows or columns, leaves the axis out, so that the operand is a vector.
constexpr int64_t no_axis = 0;

struct Product {
  const char* kind;
  int64_t rows, depth, columns;
  /// For each operand, T if it is stored transposed, and N if not.
  std::string layout = "NN";
  int64_t batch = 1;

  gx::Shape shape(int64_t first, int64_t second, bool transposed) const {
    gx::Shape shape = transposed ? gx::Shape{second, first} : gx::Shape{first, second};
    if (batch > 1) shape.insert(shape.begin(), batch);
    std::erase(shape, no_axis);
    return shape;
  }
};

Benchmark product(const Product& p, gx::DType dtype) {
  const bool turn_a = p.layout[0] == 'T';
  const bool turn_b = p.layout[1] == 'T';
  const auto multiply = gx::jit([=](const Array& a, const Array& b) {
    return gx::matmul(turn_a ? gx::swapaxes(a, -1, -2) : a, turn_b ? gx::swapaxes(b, -1, -2) : b);
  });
  const int64_t m = std::max<int64_t>(p.rows, 1);
  const int64_t n = std::max<int64_t>(p.columns, 1);
  return {
      .name = fmt::format("product/{}/{}/{}{}x{}x{}/{}", short_name(dtype), p.kind,
                          p.batch > 1 ? fmt::format("{}@", p.batch) : "", m, p.depth, n, p.layout),
      .dtype = dtype,
      .flops = 2.0 * p.batch * m * p.depth * n,
      .load = [=](Inputs& in) {
        const Array a = in.normal(p.shape(p.rows, p.depth, turn_a), dtype);
        const Array b = in.normal(p.shape(p.depth, p.columns, turn_b), dtype);
        return repeat(multiply, a, b);
      }};
}

Benchmarks products() {
  const std::vector<Product> in_every_type = {
      {"large", 2048, 2048, 2048},     {"square", 512, 512, 512},
      {"square", 512, 512, 512, "NT"}, {"square", 512, 512, 512, "TN"},
      {"odd", 257, 511, 129},          {"skinny", 8, 2048, 2048},
      {"vector", 2048, 2048, no_axis}, {"batched", 128, 64, 128, "NT", 64},
  };
  const std::vector<Product> in_float32 = {
      {"large", 1024, 1024, 1024},
      {"large", 4096, 4096, 4096},
      {"large", 2048, 2048, 2048, "NT"},
      {"large", 2048, 2048, 2048, "TN"},
      {"large", 2048, 2048, 2048, "TT"},
      {"large", 4096, 768, 3072},
      {"square", 64, 64, 64},
      {"square", 128, 128, 128},
      {"square", 256, 256, 256},
      {"square", 512, 512, 512, "TT"},
      {"odd", 67, 71, 73},
      {"odd", 1001, 1003, 997},
      {"odd", 333, 777, 555, "TT"},
      {"skinny", 8, 2048, 2048, "NT"},
      {"skinny", 32, 1024, 4096},
      {"skinny", 2048, 2048, 8},
      {"skinny", 2048, 2048, 8, "TN"},
      {"skinny", 2048, 8, 2048},
      {"skinny", 16, 65536, 16},
      {"skinny", 16, 65536, 16, "NT"},
      {"skinny", 16, 65536, 16, "TN"},
      {"skinny", 65536, 16, 16},
      {"skinny", 16, 16, 65536},
      {"skinny", 100'000, 3, 3},
      {"vector", 256, 256, no_axis},
      {"vector", 2048, 2048, no_axis, "TN"},
      {"vector", no_axis, 1024, 4096},
      {"vector", 65536, 16, no_axis},
      {"vector", no_axis, 1 << 20, no_axis},
      {"outer", 2048, 1, 2048},
      {"batched", 3, 3, 3, "NN", 10'000},
      {"batched", 4, 4, 4, "NN", 4096},
      {"batched", 16, 16, 16, "NN", 1024},
      {"batched", 33, 17, 21, "TN", 100},
      {"batched", 128, 128, 1, "NN", 256},
      {"batched", 1, 64, 1024, "NT", 32},
      {"batched", 512, 512, 512, "NN", 8},
      {"tiny", 2, 2, 2},
      {"tiny", 5, 7, 3},
      {"tiny", 16, 16, 16},
      {"tiny", 32, 32, 32},
  };
  Benchmarks all;
  for (const gx::DType dtype : {gx::float32, gx::bfloat16, gx::float64}) {
    for (const Product& p : in_every_type) all.push_back(product(p, dtype));
  }
  for (const Product& p : in_float32) all.push_back(product(p, gx::float32));
  std::ranges::sort(all, {}, &Benchmark::name);
  return all;
}

/// So little work that the time is that of the call.
Benchmark call() {
  const auto f = gx::jit([](const Array& x) { return x + 1; });
  return {.name = "call", .load = [=](Inputs& in) { return repeat(f, in.normal({4})); }};
}

Benchmark call_on_list(int length) {
  const auto f = gx::jit(
      [](const gx::Arrays& xs) { return std::accumulate(xs.begin() + 1, xs.end(), xs[0]); });
  return {.name = fmt::format("call_on_list/{}", length), .load = [=](Inputs& in) {
            gx::Arrays xs(length);
            for (Array& x : xs) x = in.normal({4});
            return repeat(f, xs);
          }};
}

}  // namespace

Benchmarks operation_benchmarks() {
  Benchmarks all = products();
  all.insert(all.end(), {call(), call_on_list(8)});
  return all;
}

}  // namespace bench
