#pragma once

#include <map>
#include <optional>
#include <string>

#include "ir/literal.h"

// Queues of arrays, which the programs of a process share with each other and with their host.
// Any thread may use them.
namespace gx::stablehlo {

inline constexpr const char* infeed_channel = "infeed";
inline constexpr const char* outfeed_channel = "outfeed";

/// `send` and `recv` use the channel whose name is their `channel_id`, such as "1".
void push(const std::string& channel, ir::Literal array);
/// The oldest array, if there is any.
std::optional<ir::Literal> pop(const std::string& channel);
/// Empties every channel.
std::map<std::string, ir::Literals> pop_all();

}  // namespace gx::stablehlo
