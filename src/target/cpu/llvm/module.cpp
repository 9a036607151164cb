#include "target/cpu/llvm/module.h"

#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Pass.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/Scalar.h>

#include <mutex>

#include "target/cpu/llvm/statements.h"

namespace gx::cpu {
namespace {

void register_targets() {
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
}

std::unique_ptr<llvm::TargetMachine> make_machine(const Hardware& hardware) {
  static std::once_flag registered;
  std::call_once(registered, register_targets);

  const bool is_arm = hardware.instructions == InstructionSet::neon;
  const llvm::Triple triple(is_arm ? "aarch64-unknown-linux-gnu" : "x86_64-unknown-linux-gnu");
  const char* level = is_arm                                            ? "generic"
                      : hardware.instructions == InstructionSet::avx512 ? "x86-64-v4"
                                                                        : "x86-64-v3";
  std::string features = is_arm ? "+neon" : "-prefer-256-bit";
  if (!is_arm && hardware.bfloat16_unit >= MatrixUnit::dot_product) features += ",+avx512bf16";
  if (!is_arm && hardware.bfloat16_unit == MatrixUnit::amx) features += ",+amx-tile,+amx-bf16";

  std::string error;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(triple, error);
  require(target != nullptr, "compile", "{}", error);
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  return std::unique_ptr<llvm::TargetMachine>(
      target->createTargetMachine(triple, level, features, options, llvm::Reloc::PIC_,
                                  llvm::CodeModel::Small, llvm::CodeGenOptLevel::Less));
}

}  // namespace

struct Module::State {
  explicit State(const Hardware& target) : hardware(target), machine(make_machine(target)) {
    context.setDiscardValueNames(true);
    module.setTargetTriple(machine->getTargetTriple());
    module.setDataLayout(machine->createDataLayout());
  }

  // The emitter shares and hoists values itself, so one pass is enough: locals go to registers.
  std::string emit(llvm::CodeGenFileType format) {
    llvm::SmallString<0> object;
    llvm::raw_svector_ostream stream(object);
    llvm::legacy::PassManager passes;
    passes.add(llvm::createSROAPass());
    const bool failed = machine->addPassesToEmitFile(passes, stream, nullptr, format);
    expect(!failed, "a target that writes objects");
    passes.run(module);
    return std::string(object);
  }

  Hardware hardware;
  std::unique_ptr<llvm::TargetMachine> machine;
  llvm::LLVMContext context;
  llvm::Module module{"gradix", context};
  int64_t instructions = 0;
};

Module::Module(const Hardware& hardware) : state_(std::make_unique<State>(hardware)) {}
Module::Module(Module&&) noexcept = default;
Module& Module::operator=(Module&&) noexcept = default;
Module::~Module() = default;

void Module::add(const Function& function, const kernel::Program& program) {
  const llvm::Function& emitted =
      emit_function(state_->module, function, program, state_->hardware);
  state_->instructions += emitted.getInstructionCount();
  // LLVM would abort the process on what its verifier refuses.
  std::string complaint;
  llvm::raw_string_ostream stream(complaint);
  const bool is_broken = llvm::verifyFunction(emitted, &stream);
  require(!is_broken, "internal error", "{}", complaint);
}

int64_t Module::instructions() const { return state_->instructions; }

std::string Module::text() const {
  std::string text;
  llvm::raw_string_ostream stream(text);
  state_->module.print(stream, nullptr);
  return text;
}

std::string Module::compile() && {
  return std::exchange(state_, nullptr)->emit(llvm::CodeGenFileType::ObjectFile);
}

std::string Module::assembly() && {
  return std::exchange(state_, nullptr)->emit(llvm::CodeGenFileType::AssemblyFile);
}

}  // namespace gx::cpu
