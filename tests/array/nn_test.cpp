#include "array/expected.h"

// The expected values are those of NumPy, JAX and Optax.
namespace gx {
namespace {

using namespace expected;

/// Three steps down w^3 / 3.
template <class Optimizer>
Array descend(const Optimizer& optimizer, const Array& w) {
  auto state = optimizer.init(w);
  for (int i = 0; i < 3; ++i) state = optimizer.step(state, square(state.parameters), array(0.1F));
  return state.parameters;
}

TEST(Nn, ActivationsAndTheirSlopes) {
  const Array x = array({-200.0F, -0.5F, 0.0F, 1.0F, 200.0F});
  EXPECT_TRUE(holds(nn::relu(x), "float32[5]", {0, 0, 0, 1, 200}));
  EXPECT_TRUE(holds(vmap(grad(nn::relu))(x), "float32[5]", {0, 0, 0, 1, 1}));
  EXPECT_TRUE(holds(nn::gelu(x), "float32[5]", {0, -0.15426877, 0, 0.84134471, 200}));
  EXPECT_TRUE(holds(vmap(grad(nn::gelu))(x), "float32[5]", {0, 0.13250488, 0.5, 1.0833155, 1}));
  EXPECT_TRUE(holds(nn::silu(x), "float32[5]", {0, -0.18877034, 0, 0.7310586, 200}));
  EXPECT_TRUE(holds(vmap(grad(nn::silu))(x), "float32[5]", {0, 0.26003882, 0.5, 0.92767054, 1}));
  EXPECT_TRUE(holds(nn::sigmoid(x), "float32[5]", {0, 0.37754068, 0.5, 0.7310586, 1}));
  EXPECT_TRUE(
      holds(vmap(grad(nn::sigmoid))(x), "float32[5]", {0, 0.23500371, 0.25, 0.19661193, 0}));
  EXPECT_TRUE(holds(nn::softplus(x), "float32[5]", {0, 0.47407699, 0.69314718, 1.3132617, 200}));
  EXPECT_TRUE(
      holds(vmap(grad(nn::softplus))(x), "float32[5]", {0, 0.37754068, 0.5, 0.73105854, 1}));
  EXPECT_TRUE(
      holds(nn::log_sigmoid(x), "float32[5]", {-200, -0.97407699, -0.69314718, -0.31326169, 0}));
  EXPECT_TRUE(
      holds(vmap(grad(nn::log_sigmoid))(x), "float32[5]", {1, 0.62245935, 0.5, 0.2689414, 0}));
  EXPECT_TRUE(holds(nn::elu(x), "float32[5]", {-1, -0.39346933, 0, 1, 200}));
  EXPECT_TRUE(holds(vmap(grad([](const Array& v) { return nn::elu(v); }))(x), "float32[5]",
                    {0, 0.60653067, 1, 1, 1}));
  EXPECT_TRUE(holds(nn::leaky_relu(x), "float32[5]", {-2, -0.0049999999, 0, 1, 200}));
  EXPECT_TRUE(holds(vmap(grad([](const Array& v) { return nn::leaky_relu(v); }))(x), "float32[5]",
                    {0.0099999998, 0.0099999998, 1, 1, 1}));
  EXPECT_TRUE(holds(nn::gelu_tanh(x), "float32[5]", {0, -0.154286, 0, 0.84119201, 200}));
  EXPECT_TRUE(
      holds(vmap(grad(nn::gelu_tanh))(x), "float32[5]", {0, 0.13263011, 0.5, 1.0829639, 1}));
}

TEST(Nn, Softmax) {
  const Array x = array({{1000.0, 1001.0, -inf}, {0.0, 1.0, 2.0}}, float32);
  EXPECT_TRUE(holds(nn::softmax(x), "float32[2,3]",
                    {0.26894143, 0.7310586, 0, 0.090030573, 0.24472848, 0.66524094}));
  EXPECT_TRUE(holds(nn::softmax(x, 0), "float32[2,3]", {1, 1, 0, 0, 0, 1}));
  EXPECT_TRUE(holds(nn::log_softmax(x), "float32[2,3]",
                    {-1.3132616, -0.31326163, -inf, -2.4076059, -1.4076059, -0.40760595}));
  EXPECT_TRUE(holds(nn::softmax(x[1].astype(bfloat16)), "bfloat16[3]",
                    {0.08984375, 0.24511719, 0.6640625}));
  EXPECT_TRUE(holds(jacrev([](const Array& v) { return nn::softmax(v); })(x[1]), "float32[3,3]",
                    {0.081925072, -0.022033045, -0.059892025, -0.022033045, 0.18483645, -0.16280341,
                     -0.059892025, -0.16280341, 0.22269541}));
  EXPECT_TRUE(holds(hessian([](const Array& v) { return nn::log_softmax(v)[0]; })(x[1]),
                    "float32[3,3]",
                    {-0.081925072, 0.022033045, 0.059892025, 0.022033045, -0.18483645, 0.16280341,
                     0.059892025, 0.16280341, -0.22269541}));
}

TEST(Nn, Norms) {
  const Array x = scrambled({2, 3});
  const Array scale = array({1.0F, 2.0F, 3.0F});
  EXPECT_TRUE(holds(nn::layer_norm(x, scale, 5), "float32[2,3]",
                    {3.8375349, 7.5574231, 4.6512604, 6.2247357, 5, 1.3257929}));
  EXPECT_TRUE(holds(nn::batch_norm(x, nn::batch_moments(x), scale, 5), "float32[2,3]",
                    {4.0000033, 6.9993601, 7.9990406, 5.9999967, 3.0006397, 2.0009596}));
  EXPECT_TRUE(holds(nn::rms_norm(x, scale), "float32[2,3]",
                    {-1.5075556, 1.2060446, -1.8090668, 1.4638491, 0.58553964, -2.6349285}));
  EXPECT_TRUE(holds(nn::rms_norm(full({3}, 1000, float16), scale), "float16[3]", {1, 2, 3}));
}

TEST(Nn, OneHotAndDropout) {
  EXPECT_TRUE(
      holds(nn::one_hot(array({2, -1, 0}), 3), "float32[3,3]", {0, 0, 1, 0, 0, 0, 1, 0, 0}));
  EXPECT_TRUE(
      holds(nn::dropout(random::key(0), ones({8}), 0.75), "float32[8]", {0, 0, 0, 0, 0, 4, 0, 0}));
}

TEST(Nn, Losses) {
  const Array z = scrambled({2, 3});
  const Array p = array({{0.5F, 0.5F, 0.0F}, {0.0F, 0.25F, 0.75F}});
  EXPECT_TRUE(
      holds(nn::softmax_cross_entropy(z, array({2, 0})), "float32[2]", {1.4328555, 0.40760589}));
  EXPECT_TRUE(holds(nn::softmax_cross_entropy(z, array({3, 0})), "float32[2]",
                    {expected::nan, 0.40760589}));
  EXPECT_TRUE(holds(nn::softmax_cross_entropy(z, p), "float32[2]", {1.3078556, 2.1576059}));
  EXPECT_TRUE(holds(nn::softmax_cross_entropy(array({0.0, 0.0, -inf}, float32), p[0]), "float32[]",
                    {0.69314718}));
  EXPECT_TRUE(holds(grad(nn::softmax_cross_entropy)(z[0], array(1)), "float32[3]",
                    {0.1127192, -0.35134578, 0.23862655}));
  EXPECT_TRUE(holds(nn::sigmoid_cross_entropy(z * 100, p), "float32[2,3]",
                    {62.5, 25, 1.9287499e-22, 125, 18.75, 56.25}));
  EXPECT_TRUE(holds(nn::huber(z, p), "float32[2,3]", {1.25, 0, 0.125, 0.75, 0, 1}));
  EXPECT_TRUE(holds(nn::mse(z, p), "float32[]", {1.1875}));
}

TEST(Nn, Convolution) {
  const Array line = scrambled({1, 6, 4});
  EXPECT_TRUE(holds(nn::conv(line, scrambled({3, 4, 1})), "float32[1,4,1]",
                    {8.4375, -3.75, 4.6875, -3.375}));
  EXPECT_TRUE(holds(nn::conv(line, scrambled({3, 2, 4}), {.strides = {2}, .padding = nn::same}, 2),
                    "float32[1,3,4]",
                    {2.375, -1.625, 2.8125, -2.25, 2, -1.4375, 0.125, -2.3125, 0.3125, -0.4375,
                     -0.0625, 1.6875}));
  const nn::WindowOptions options = {
      .strides = {1, 2}, .widths = {{1, 0}, {0, 2}}, .dilation = {2, 1}};
  EXPECT_TRUE(holds(nn::conv(scrambled({2, 3, 3, 2}), scrambled({2, 2, 2, 1}), options),
                    "float32[2,2,2,1]",
                    {-0.75, 0.875, 5.375, -1.625, -0.8125, 0.25, -2.25, 2.3125}));
}

TEST(Nn, TransposedConvolution) {
  const Array y = scrambled({1, 3, 4});
  EXPECT_TRUE(holds(
      nn::conv_transpose(y, scrambled({3, 1, 4}), {.strides = {2}, .padding = nn::same}, 2),
      "float32[1,6,2]",
      {1.8125, 1.8125, -0.6875, -0.5, 0.9375, -1.9375, 0.625, 1, 0.8125, -1.6875, -0.8125, -0.25}));
  EXPECT_TRUE(holds(nn::conv_transpose(y, scrambled({2, 2, 4}),
                                       {.strides = {3}, .widths = {{1, 2}}, .dilation = {2}}),
                    "float32[1,6,2]",
                    {0, 0, 0.1875, -1.1875, -1.1875, 1.625, 0, 0, -1.0625, 1.75, 0.1875, -1.0625}));
}

TEST(Nn, Pooling) {
  const Array x = scrambled({1, 4, 3, 1});
  EXPECT_TRUE(holds(nn::max_pool(x, {2, 2}), "float32[1,2,1,1]", {1.25, 1}));
  EXPECT_TRUE(holds(nn::max_pool(x - 2, {2, 2}, {.padding = nn::same}), "float32[1,2,2,1]",
                    {-0.75, -2.5, -1, -3}));
  EXPECT_TRUE(holds(nn::avg_pool(x, {2, 2}, {.strides = {2, 1}, .padding = nn::same}),
                    "float32[1,2,3,1]", {0.1875, -0.125, -0.3125, 0.375, -0.625, -0.5625}));
}

TEST(Nn, MaxPoolingGradientGoesToTheFirstMaximum) {
  const auto f = [](const Array& x) { return sum(nn::max_pool(x, {2, 2}, {.strides = {1}})); };
  const Array x = array({0.0F, 1.0F, 1.0F, 1.0F, 1.0F, 0.0F, 1.0F, 0.0F, 1.0F}, {1, 3, 3, 1});
  EXPECT_TRUE(holds(grad(f)(x), "float32[1,3,3,1]", {0, 2, 0, 1, 1, 0, 0, 0, 0}));
}

TEST(Nn, Optimizers) {
  const Array w = array({1.0F, -2.0F});
  EXPECT_TRUE(holds(descend(nn::SGD{}, w), "float32[2]", {0.75192392, -3.8616576}));
  EXPECT_TRUE(holds(descend(nn::SGD{.momentum = 0.5}, w), "float32[2]", {0.64436388, -4.5726976}));
  EXPECT_TRUE(holds(descend(nn::SGD{.momentum = 0.5, .nesterov = true}, w), "float32[2]",
                    {0.60902983, -6.002069}));
  EXPECT_TRUE(
      holds(descend(nn::AdamW{.weight_decay = 0.1}, w), "float32[2]", {0.67809093, -2.23807}));
}

TEST(Nn, ClippingByGlobalNorm) {
  const std::pair tree = {array({3.0F, 0.0F}), array(-4.0F)};
  EXPECT_TRUE(holds(nn::global_norm(tree), "float32[]", {5}));
  EXPECT_TRUE(holds(nn::clip_by_global_norm(tree, 2).first, "float32[2]", {1.2, 0}));
  EXPECT_TRUE(holds(nn::clip_by_global_norm(tree, 6).second, "float32[]", {-4}));
}

}  // namespace
}  // namespace gx
