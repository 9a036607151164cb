// What the targets promise beyond their answers, which tests/python/test_linalg.py checks.

#include <gtest/gtest.h>

#include <cmath>

#include "runtime/external.h"
#include "runtime/thread_pool.h"
#include "support/errors.h"

namespace gx::runtime {
namespace {

using test::fails_with;
using Bytes = std::vector<std::vector<std::byte>>;

/// Every operand is the start of `elements`.
Bytes run(const ExternalCall& call, std::span<const double> elements, int threads = 1) {
  Bytes results;
  std::vector<void*> addresses;
  for (const Type& type : call.results) {
    addresses.push_back(results.emplace_back(type.bytes().value()).data());
  }
  ThreadPool pool(threads);
  const std::vector<const void*> operands(call.operands.size(), elements.data());
  find_target(call.target)({call, operands, addresses, pool});
  return results;
}

ExternalCall svd(int64_t batch, int64_t n) {
  const Type matrices{float64, {batch, n, n}};
  return {"gesdd",
          {{"mode", int64_t{'A'}}},
          {matrices},
          {matrices, {float64, {batch, n}}, matrices, matrices, {int32, {batch}}}};
}

TEST(Linalg, GivesAMatrixTheSameBitsAloneAndOnAnyNumberOfThreads) {
  constexpr int batch = 21, n = 75;
  std::vector<double> elements(batch * n * n);
  for (double at = 0; double& x : elements) x = std::sin(std::pow(++at, 2));
  const Bytes all = run(svd(batch, n), elements);
  for (const int threads : {2, 3, 7}) EXPECT_TRUE(run(svd(batch, n), elements, threads) == all);
  const Bytes last = run(svd(1, n), std::span(elements).last(n * n));
  for (size_t i = 0; i < all.size(); ++i) {
    EXPECT_TRUE(std::equal(last[i].rbegin(), last[i].rend(), all[i].rbegin())) << i;
  }
}

TEST(Linalg, FactorsTheUpperTriangleAlone) {
  const Type matrix{complex128, {2, 2}};
  const Bytes results = run({"potrf", {{"uplo", int64_t{'U'}}}, {matrix}, {matrix, {int32}}},
                            std::vector<double>{4, 0, 2, 6, 99, 99, 35, 0});
  const std::vector<double> expected = {2, 0, 1, 3, 99, 99, 5, 0};
  EXPECT_TRUE(std::ranges::equal(results[0], std::as_bytes(std::span(expected))));
}

TEST(Linalg, RefusesCallsThatWouldReachOutOfBounds) {
  const std::vector<double> zeros(40'000);
  const auto refused = [&](std::string_view message, const auto& spoil) {
    ExternalCall call = svd(16, 50);
    spoil(call);
    return fails_with(message, [&] { run(call, zeros, 3); });
  };
  EXPECT_TRUE(refused("not of the form", [](ExternalCall& x) { x.results.pop_back(); }));
  EXPECT_TRUE(refused("not of the form", [](ExternalCall& x) { x.results[1].shape[1] = 49; }));
  EXPECT_TRUE(refused("not of the form", [](ExternalCall& x) { x.results[2].shape[0] = 1; }));
  EXPECT_TRUE(refused("not of the form", [](ExternalCall& x) { x.results[3].dtype = float32; }));
  EXPECT_TRUE(refused("not of the form", [](ExternalCall& x) { x.operands[0].shape = {3}; }));
  EXPECT_TRUE(refused("not int32", [](ExternalCall& x) { x.operands[0].dtype = int32; }));
  EXPECT_TRUE(refused("do not fit the mode", [](ExternalCall& x) { x.results[2].shape[2] = 1; }));
  EXPECT_TRUE(refused("letters ASN", [](ExternalCall& x) { x.attributes["mode"] = int64_t{'O'}; }));
  EXPECT_TRUE(refused("attribute mode", [](ExternalCall& x) { x.attributes.clear(); }));
}

}  // namespace
}  // namespace gx::runtime
