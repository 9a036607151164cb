#include "llama.h"

#include <gtest/gtest.h>

namespace {

class Llama : public testing::TestWithParam<gx::DType> {
 protected:
  const llama::Config config = {
      .vocabulary = 8, .width = 16, .layers = 1, .heads = 2, .hidden = 24, .compute = GetParam()};
  const llama::Parameters parameters = gx::jit(llama::initialize)(config, gx::random::key(0));
  // What follows a 1 depends on what came before it, so only attention can predict it.
  const gx::Array tokens = gx::array({{2, 1, 3, 1, 4, 0}, {5, 1, 6, 1, 7, 0}});
};

TEST_P(Llama, SeesOnlyThePast) {
  const auto logits = gx::jit(llama::logits);
  const gx::Array changed =
      logits(parameters, config, tokens) != logits(parameters, config, tokens.at(0, 3).set(0));
  EXPECT_EQ(gx::any(changed, -1).to_vector<int>(),
            (std::vector{0, 0, 0, 1, 1, 1, 0, 0, 0, 0, 0, 0}));
}

TEST_P(Llama, LearnsWhatNeedsAttention) {
  const auto step = gx::jit(llama::train_step);
  llama::TrainState state = llama::optimizer.init(parameters);
  gx::Array loss;
  for (int i = 0; i < 200; ++i)
    std::tie(state, loss) = step(state, config, tokens, gx::array(0.01F));
  EXPECT_LT(loss.item<float>(), 0.05);
  EXPECT_EQ(state.parameters.output.dtype(), gx::float32);
}

INSTANTIATE_TEST_SUITE_P(Types, Llama, testing::Values(gx::float32, gx::bfloat16),
                         testing::PrintToStringParamName());

}  // namespace
