#pragma once

#include <string>

#include "cli/job.h"

// What each subcommand does. They print to standard output, and throw if they fail.
namespace gx::cli {

/// Prints the results, and saves them too unless `output` is empty.
void run(const Request& request, std::uint64_t seed, const std::string& output);
/// Prints the program at one of the stages of `driver::Options::inspect`.
void inspect(const Request& request, const std::string& stage);
void list_devices();

}  // namespace gx::cli
