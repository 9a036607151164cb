#include <gradix/gradix.h>

#include <iostream>

int main() {
  auto cube = [](const gx::Array& x) { return x * x * x; };
  gx::Array slopes = gx::jit(gx::vmap(gx::grad(cube)))(gx::array({1.0f, 2.0f}));
  for (float slope : slopes.to_vector<float>()) std::cout << slope << "\n";

  try {
    std::cout << slopes + gx::array({1.0f, 2.0f, 3.0f});
  } catch (const gx::Error& error) {
    std::cout << error.what() << "\n";
  }
}
