// Training steps of neural networks: the loss, its gradient and an AdamW update, in place.

#include <fmt/core.h>

#include <memory>

#include "benchmark.h"
#include "llama.h"

namespace bench {
namespace {

using gx::Array;
using gx::Arrays;
using std::int64_t;

constexpr double learning_rate = 1e-4;
/// A step has the products of the forward pass and two more for each in the backward pass.
constexpr double flops_per_multiply_add = 6;

/// Feeds the state that `step` returns back to it, with the same batch each time.
template <class Parameters>
Workload train(const auto& step, const Parameters& parameters, const auto&... batch) {
  const auto state = std::make_shared<gx::nn::AdamW::State<Parameters>>(
      gx::nn::AdamW::State<Parameters>{parameters, gx::tree_map(host_zeros, parameters),
                                       gx::tree_map(host_zeros, parameters), gx::array(0)});
  return {[=] { return step.lower(*state, batch...); },
          [=](int64_t calls) {
            Array loss;
            for (; calls > 0; --calls) std::tie(*state, loss) = step(*state, batch...);
            return gx::tree_leaves(
                std::tuple(loss, state->parameters, state->mean, state->mean_square));
          }};
}

llama::Parameters draw_llama(Inputs& in, const llama::Config& config) {
  const int64_t width = config.width;
  const auto matrix = [&](int64_t from, int64_t to) { return in.normal({from, to}, 0.02); };
  const auto scale = [&] { return in.normal({width}, 0.02, 1); };
  llama::Parameters parameters = {.embedding = matrix(config.vocabulary, width)};
  for (int64_t layer = 0; layer < config.layers; ++layer) {
    parameters.blocks.push_back({scale(), matrix(width, width), matrix(width, width),
                                 matrix(width, width), matrix(width, width), scale(),
                                 matrix(width, config.hidden), matrix(width, config.hidden),
                                 matrix(config.hidden, width)});
  }
  parameters.final_norm = scale();
  parameters.output = matrix(width, config.vocabulary);
  return parameters;
}

Benchmark transformer(const char* size, const llama::Config& config, int64_t batch, int64_t time) {
  const auto step = gx::jit(
      [=](const llama::TrainState& state, const Array& tokens) {
        return llama::train_step(state, config, tokens, gx::Operand(learning_rate));
      },
      gx::donate(0));
  const int64_t per_layer = 4 * config.width + 3 * config.hidden + 2 * time;
  const int64_t per_token = config.width * (config.layers * per_layer + config.vocabulary);
  return {.name = fmt::format("transformer/{}/{}", short_name(config.compute), size),
          .settings = {{"heads", config.heads}},
          .dtype = config.compute,
          .flops = flops_per_multiply_add * batch * time * per_token,
          .load = [=](Inputs& in) {
            const llama::Parameters parameters = draw_llama(in, config);
            return train(step, parameters, in.integers({batch, time + 1}, config.vocabulary));
          }};
}

/// Trains `logits` to tell ten classes apart, on a batch of this shape.
Benchmark classifier(std::string name, Array (*logits)(const Arrays& parameters, const Array& x),
                     Arrays (*draw)(Inputs&), const gx::Shape& shape) {
  const auto loss = [=](const Arrays& parameters, const Array& x, const Array& labels) {
    return gx::mean(gx::nn::softmax_cross_entropy(logits(parameters, x), labels));
  };
  const auto step = gx::jit(
      [=](const gx::nn::AdamW::State<Arrays>& state, const Array& x, const Array& labels) {
        const auto [value, gradients] = gx::value_and_grad(loss)(state.parameters, x, labels);
        return std::pair(llama::optimizer.step(state, gradients, learning_rate), value);
      },
      gx::donate(0));
  return {.name = std::move(name), .load = [=](Inputs& in) {
            const Arrays parameters = draw(in);
            const Array x = in.normal(shape);
            return train(step, parameters, x, in.integers({shape[0]}, 10));
          }};
}

/// Appends the weights and the bias of each layer.
Arrays draw_layers(Inputs& in, const std::vector<gx::Shape>& shapes, Arrays parameters = {}) {
  for (const gx::Shape& shape : shapes) {
    parameters.push_back(in.weights(shape));
    parameters.push_back(in.normal({shape.back()}, 0.1));
  }
  return parameters;
}

Array last_layer(const Arrays& p, const Array& x) {
  return gx::matmul(x, p[p.size() - 2]) + p.back();
}

Array mlp(const Arrays& p, const Array& features) {
  Array x = features;
  for (size_t i = 0; i + 2 < p.size(); i += 2)
    x = gx::nn::gelu_tanh(gx::matmul(x, p[i]) + p[i + 1]);
  return last_layer(p, x);
}

Arrays draw_mlp(Inputs& in) { return draw_layers(in, {{784, 1024}, {1024, 1024}, {1024, 10}}); }

Array convnet(const Arrays& p, const Array& images) {
  Array x = images;
  for (size_t i = 0; i + 2 < p.size(); i += 2) {
    x = gx::nn::conv(x, p[i], {.padding = gx::nn::same}) + p[i + 1];
    x = gx::nn::max_pool(gx::nn::relu(x), {2, 2});
  }
  return last_layer(p, x.reshape({x.shape(0), -1}));
}

Arrays draw_convnet(Inputs& in) {
  return draw_layers(in, {{3, 3, 3, 32}, {3, 3, 32, 64}, {3, 3, 64, 128}, {4 * 4 * 128, 10}});
}

/// Classifies sequences[batch, time, feature] by the last state. The weights are [out, in].
Array lstm(const Arrays& p, const Array& sequences) {
  using gx::nn::sigmoid;
  struct State {
    Array hidden, cell;
  };
  const auto step = [&](const State& state, const Array& input) {
    const Arrays gates = gx::split(input + gx::matmul(state.hidden, p[1].T()) + p[3], 4, -1);
    const Array cell = sigmoid(gates[1]) * state.cell + sigmoid(gates[0]) * gx::tanh(gates[2]);
    return State{sigmoid(gates[3]) * gx::tanh(cell), cell};
  };
  const Array inputs = gx::matmul(gx::swapaxes(sequences, 0, 1), p[0].T()) + p[2];
  const Array zeros = gx::zeros({sequences.shape(0), p[1].shape(1)});
  return last_layer(p, gx::scan(step, State{zeros, zeros}, inputs).hidden);
}

Arrays draw_lstm(Inputs& in) {
  constexpr int64_t hidden = 256;
  Arrays gates = {in.normal({4 * hidden, 64}, 0.1), in.normal({4 * hidden, hidden}, 0.05),
                  in.normal({4 * hidden}, 0.1), in.normal({4 * hidden}, 0.1)};
  return draw_layers(in, {{hidden, 10}}, std::move(gates));
}

}  // namespace

Benchmarks network_benchmarks() {
  Benchmarks all;
  for (const gx::DType dtype : {gx::float32, gx::bfloat16}) {
    const llama::Config small = {
        .vocabulary = 256, .width = 128, .layers = 4, .heads = 4, .hidden = 384, .compute = dtype};
    const llama::Config medium = {.vocabulary = 4096,
                                  .width = 512,
                                  .layers = 4,
                                  .heads = 8,
                                  .hidden = 1408,
                                  .compute = dtype};
    all.push_back(transformer("small", small, 16, 128));
    all.push_back(transformer("medium", medium, 4, 256));
  }
  all.push_back(classifier("mlp", mlp, draw_mlp, {256, 784}));
  all.push_back(classifier("convnet", convnet, draw_convnet, {64, 32, 32, 3}));
  all.push_back(classifier("lstm", lstm, draw_lstm, {32, 64, 64}));
  return all;
}

}  // namespace bench
