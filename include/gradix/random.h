#pragma once

#include <gradix/array.h>

// Random numbers as functions of a key, with the same bits as JAX's default threefry keys. A key
// is a uint32[2]. Use each key once, and `split` or `fold_in` to get more.
namespace gx::random {

/// The seed is an integer scalar, and may be traced.
Array key(const Operand& seed);
/// New keys, as the rows of a uint32[count,2].
Array split(const Operand& key, std::int64_t count = 2);
/// A new key for each value of the integer scalar `data`.
Array fold_in(const Operand& key, const Operand& data);

Array bits(const Operand& key, const Shape& shape = {}, DType dtype = uint32);
/// In [low, high).
Array uniform(const Operand& key, const Shape& shape = {}, DType dtype = float32,
              const Operand& low = 0, const Operand& high = 1);
/// In [low, high).
Array randint(const Operand& key, const Shape& shape, const Operand& low, const Operand& high,
              DType dtype = int32);
Array normal(const Operand& key, const Shape& shape = {}, DType dtype = float32);
/// A standard normal, given that it lies between the bounds.
Array truncated_normal(const Operand& key, const Operand& low, const Operand& high,
                       const Shape& shape, DType dtype = float32);
Array gumbel(const Operand& key, const Shape& shape = {}, DType dtype = float32);
/// True with probability `p`. The shape is by default that of `p`.
Array bernoulli(const Operand& key, const Operand& p = 0.5, const std::optional<Shape>& shape = {});
/// A position along `axis`, drawn with the probabilities softmax(logits).
Array categorical(const Operand& key, const Operand& logits, int axis = -1);
/// Shuffles along the first axis. A C++ integer n stands for arange(n).
Array permutation(const Operand& key, const Operand& x);

}  // namespace gx::random
