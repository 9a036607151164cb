#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "stablehlo/import/translation.h"

// What the plugin asks of the Python module that loaded it.
namespace gx::pjrt {

/// A callback's error message, or nothing once it has succeeded.
using CallbackOutcome = std::optional<std::string>;

struct PythonHooks {
  void (*call_back)(int64_t number, const void* const* operands, void* const* results,
                    CallbackOutcome* outcome) = nullptr;
  /// Whether Ctrl-C raises KeyboardInterrupt, as opposed to calling a handler of the user's.
  bool (*interrupts)() = nullptr;
};

/// Empty hooks detach, after any question that is being asked has been answered.
void set_python_hooks(const PythonHooks& hooks);
bool python_wants_interrupts();

inline constexpr std::string_view callback_target = "gradix.python";

/// The custom call of that target, whose configuration is the callback's number.
ir::Values translate_callback(const stablehlo::SourceOp& op);

}  // namespace gx::pjrt
