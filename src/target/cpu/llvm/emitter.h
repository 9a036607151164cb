#pragma once

#include <functional>

#include "base/hardware.h"
#include "kernel/statement.h"
#include "target/cpu/llvm/scopes.h"

namespace gx::cpu {

/// Writes the expressions and memory accesses of one function as LLVM IR. What is the same in all
/// lanes stays scalar. A bool is a bit in registers, and a small float is an integer.
class Emitter {
 public:
  /// Gives what is known from the function's start: a buffer's address, or a run-time size.
  struct Inputs {
    std::function<llvm::Value*(const kernel::Buffer*)> address;
    std::function<llvm::Value*(int64_t number)> size;
  };

  Emitter(llvm::IRBuilder<>& builder, const Hardware& hardware, Inputs inputs)
      : builder_(builder), hardware_(hardware), inputs_(std::move(inputs)), scopes_(builder) {}

  Scopes& scopes() { return scopes_; }
  void bind(kernel::Index variable, llvm::Value* value) {
    variables_[variable.expr().node()] = value;
  }
  /// Starts a statement, whose vectors, if any, run along `lane`.
  void begin_statement(const kernel::Axis* lane = nullptr);

  // In values.cpp.
  llvm::Value* scalar(kernel::Expr x) { return value(x, element_type(x.dtype())); }
  llvm::Type* element_type(DType dtype) const;

  // In memory.cpp.
  llvm::Value* address(const kernel::Access& access);
  /// Evaluates everything, and then stores.
  void store(const std::vector<kernel::Store>& stores);

 private:
  /// Where the lanes of an access lie.
  struct Footprint;

  /// The value in the form in which it is cheapest: an int64 may be held in 32 bits.
  llvm::Value* natural(kernel::Expr x);
  llvm::Value* value(kernel::Expr x, llvm::Type* type);
  llvm::Value* vector(kernel::Expr x) { return value(x, vector_of(element_type(x.dtype()))); }
  llvm::Type* vector_of(llvm::Type* element) const {
    return llvm::FixedVectorType::get(element, width_);
  }
  llvm::Value* compute(kernel::Expr x);
  llvm::Value* linear(kernel::Expr x, llvm::Type* type);
  llvm::Value* rarely(kernel::Expr x);
  llvm::Value* lane_numbers();

  llvm::Value* load(const kernel::Access& access);
  /// In tables.cpp. Null unless the lanes pick from a few whole vectors.
  llvm::Value* load_from_table(const kernel::Access& access);
  Footprint footprint(const kernel::Access& access, bool is_load);
  std::vector<llvm::Value*> known_elements(const kernel::Access& access);
  llvm::Value* load_vector(const Footprint& at, llvm::Type* element);
  llvm::Value* stored_form(kernel::Expr x);
  void store_vector(const Footprint& at, llvm::Value* value);
  llvm::Value* reversed(llvm::Value* vector);
  llvm::Value* lanes_in_use();
  llvm::Value* zeros();

  llvm::IRBuilder<>& builder_;
  const Hardware& hardware_;
  Inputs inputs_;
  Scopes scopes_;
  llvm::DenseMap<const kernel::ExprNode*, llvm::Value*> variables_;
  /// What the statement stores.
  kernel::Exprs roots_;
  kernel::Index lane_;
  /// Vectors are `width_` long, a power of two, of which the first `lanes_` count.
  int lanes_ = 1;
  int width_ = 1;
};

}  // namespace gx::cpu
