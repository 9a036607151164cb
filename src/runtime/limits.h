#pragma once

#include <cstdint>
#include <string>

// What Linux lets this process use. Control groups are read from /proc and /sys under `root`.
namespace gx::runtime {

/// The least of the physical memory and the limits of the process's control groups, in bytes.
std::int64_t memory_limit(const std::string& root = "");

/// The processors in the affinity mask, or fewer if a control group's quota keeps fewer busy.
int processor_limit(const std::string& root = "");

}  // namespace gx::runtime
