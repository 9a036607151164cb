#include "target/cpu/llvm/builtins.h"

#include "target/cpu/function.h"

namespace gx::cpu {
namespace {

using namespace kernel;
using llvm::Value;

void prefetch(llvm::IRBuilder<>& builder, Emitter& emitter, const Call& call) {
  constexpr int for_reading = 0, nearest_cache = 3, data_cache = 1;
  builder.CreateIntrinsic(llvm::Intrinsic::prefetch, {builder.getPtrTy()},
                          {emitter.address(call.addresses[0]), builder.getInt32(for_reading),
                           builder.getInt32(nearest_cache), builder.getInt32(data_cache)});
}

/// Swaps the off-diagonal quarters of ever larger squares.
void transpose_square(llvm::IRBuilder<>& builder, Emitter& emitter, const Call& call) {
  const auto side = static_cast<int>(*call.integers[2].constant());
  llvm::Type* element = emitter.element_type(call.addresses[0].dtype);
  const auto row_addresses = [&](size_t operand) {
    std::vector<Value*> addresses = {emitter.address(call.addresses[operand])};
    Value* stride = emitter.scalar(call.integers[operand].expr());
    while (std::ssize(addresses) < side)
      addresses.push_back(builder.CreateGEP(element, addresses.back(), stride));
    return addresses;
  };
  std::vector<Value*> rows = map_each(row_addresses(1), [&](Value* address) -> Value* {
    return builder.CreateAlignedLoad(llvm::FixedVectorType::get(element, side), address,
                                     llvm::Align());
  });
  for (int half = 1; half < side; half *= 2) {
    llvm::SmallVector<int, 16> upper;
    llvm::SmallVector<int, 16> lower;
    for (int lane = 0; lane < side; ++lane) {
      upper.push_back((lane & half) == 0 ? lane : side + lane - half);
      lower.push_back((lane & half) == 0 ? lane + half : side + lane);
    }
    for (int row = 0; row < side; ++row) {
      if ((row & half) != 0) continue;
      Value* first = rows[row];
      rows[row] = builder.CreateShuffleVector(first, rows[row + half], upper);
      rows[row + half] = builder.CreateShuffleVector(first, rows[row + half], lower);
    }
  }
  const std::vector<Value*> targets = row_addresses(0);
  for (int row = 0; row < side; ++row)
    builder.CreateAlignedStore(rows[row], targets[row], llvm::Align());
}

}  // namespace

bool emit_builtin(llvm::IRBuilder<>& builder, Emitter& emitter, const Call& call) {
  if (call.function == builtin::prefetch) {
    prefetch(builder, emitter, call);
  } else if (call.function == builtin::transpose_square) {
    transpose_square(builder, emitter, call);
  } else {
    return false;
  }
  return true;
}

}  // namespace gx::cpu
