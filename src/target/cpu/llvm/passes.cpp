#include "target/cpu/llvm/passes.h"

#include <llvm/ADT/StringSet.h>
#include <llvm/Pass.h>
#include <llvm/PassInfo.h>

namespace gx::cpu {
namespace {

bool is_needless(llvm::StringRef pass) {
  // clang-format off
  static const auto& names = *new llvm::StringSet<>{
      // For what generated code never has: library calls, atomics, exceptions, managed memory.
      "atomic-expand", "callbrprepare", "dwarf-eh-prepare", "expand-memcmp", "funclet-layout",
      "fixup-statepoint-caller-saved", "gc-analysis", "gc-lowering", "indirectbr-expand",
      "mergeicmps", "objc-arc-contract", "partially-inline-libcalls", "replace-with-veclib",
      "shadow-stack-gc-lowering", "stack-coloring", "stackmap-liveness", "x86-cf-opt",
      // Debugging, instrumentation and hardening, none of which is asked for.
      "cfi-instr-inserter", "fentry-insert", "kcfi", "livedebugvalues", "machine-sanmd",
      "patchable-function", "post-inline-ee-instrument", "pseudo-probe-inserter",
      "regallocscoringpass", "remove-loads-into-fake-uses", "removeredundantdebugvalues",
      "safe-stack", "stack-frame-layout", "x86-lvi-load", "x86-lvi-ret", "x86-return-thunks",
      "x86-seses", "x86-slh", "xray-instrumentation",
      // For scalar code with many branches and calls.
      "consthoist", "early-ifcvt", "early-tailduplication", "lrshrink", "machine-combiner",
      "machine-latecleanup", "postra-machine-sink", "shrink-wrap", "tailduplication",
      "x86-avoid-sfb", "x86-cmov-conversion", "x86-domain-reassignment", "x86-fixup-leas",
      "x86-optimize-leas", "x86-partial-reduction",
  };
  // clang-format on
  return names.contains(pass);
}

}  // namespace

void LeanPasses::add(llvm::Pass* pass) {
  const llvm::PassInfo* info = llvm::Pass::lookupPassInfo(pass->getPassID());
  const llvm::StringRef name = info != nullptr ? info->getPassArgument() : "";
  if (is_needless(name) || (keeps_order_ && name == "machine-scheduler")) {
    delete pass;
  } else {
    PassManager::add(pass);
  }
}

}  // namespace gx::cpu
