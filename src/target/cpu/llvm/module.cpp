#include "target/cpu/llvm/module.h"

#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Pass.h>
#include <llvm/Support/ErrorHandling.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/Scalar.h>

#include <map>
#include <mutex>

#include "target/cpu/llvm/passes.h"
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
  // Otherwise a fault of LLVM's would end the process.
  llvm::install_fatal_error_handler(
      [](void*, const char* reason, bool) { fail("internal error", "LLVM: {}", reason); });
}

std::unique_ptr<llvm::TargetMachine> make_machine(const Hardware& hardware, Effort effort) {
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
  // At its lowest level LLVM selects AArch64 instructions by another, less complete method.
  const auto optimization = effort == Effort::quick && !is_arm ? llvm::CodeGenOptLevel::None
                                                               : llvm::CodeGenOptLevel::Less;
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  return std::unique_ptr<llvm::TargetMachine>(target->createTargetMachine(
      triple, level, features, options, llvm::Reloc::PIC_, llvm::CodeModel::Small, optimization));
}

/// A machine for one module at a time. Setting one up takes as long as compiling a small kernel, so
/// it is passed on to the next module.
std::shared_ptr<llvm::TargetMachine> borrow_machine(const Hardware& hardware, Effort effort) {
  using Machines = std::vector<std::unique_ptr<llvm::TargetMachine>>;
  static std::mutex mutex;
  static auto& all = *new std::map<std::tuple<InstructionSet, MatrixUnit, Effort>, Machines>();
  const std::scoped_lock lock(mutex);
  Machines& idle = all[{hardware.instructions, hardware.bfloat16_unit, effort}];
  if (idle.empty()) idle.push_back(make_machine(hardware, effort));
  llvm::TargetMachine* machine = idle.back().release();
  idle.pop_back();
  return {machine, [&idle](llvm::TargetMachine* returned) {
            const std::scoped_lock returning(mutex);
            idle.emplace_back(returned);
          }};
}

}  // namespace

struct Module::State {
  State(const Hardware& target, Effort effort)
      : hardware(target), machine(borrow_machine(target, effort)) {
    context.setDiscardValueNames(true);
    module.setTargetTriple(machine->getTargetTriple());
    module.setDataLayout(machine->createDataLayout());
  }

  // The emitter shares and hoists values itself, so one pass is enough: locals go to registers.
  std::string emit(llvm::CodeGenFileType format) {
    llvm::SmallString<0> object;
    llvm::raw_svector_ostream stream(object);
    LeanPasses passes(keeps_order);
    passes.add(llvm::createSROAPass());
    const bool failed = machine->addPassesToEmitFile(passes, stream, nullptr, format);
    expect(!failed, "a target that writes objects");
    passes.run(module);
    return std::string(object);
  }

  Hardware hardware;
  std::shared_ptr<llvm::TargetMachine> machine;
  llvm::LLVMContext context;
  llvm::Module module{"gradix", context};
  int64_t instructions = 0;
  bool keeps_order = false;
};

Module::Module(const Hardware& hardware, Effort effort)
    : state_(std::make_unique<State>(hardware, effort)) {}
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

void Module::keep_order() { state_->keeps_order = true; }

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
