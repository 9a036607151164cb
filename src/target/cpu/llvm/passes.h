#pragma once

#include <llvm/IR/LegacyPassManager.h>

namespace gx::cpu {

/// Leaves out those of a target's passes that find nothing to do in generated code, or gain it
/// nothing. Each costs time for every function, as do the analyses that it asks for.
class LeanPasses final : public llvm::legacy::PassManager {
 public:
  explicit LeanPasses(bool keeps_order) : keeps_order_(keeps_order) {}
  void add(llvm::Pass* pass) override;

 private:
  bool keeps_order_;
};

}  // namespace gx::cpu
