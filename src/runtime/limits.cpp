#include "runtime/limits.h"

#include <sched.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <sstream>
#include <vector>

#include "base/support.h"

namespace gx::runtime {
namespace {

/// The folders of the groups that govern `controller`, in either version of the hierarchy, with
/// all their ancestors: limits are inherited, and a container sees its own group as the top.
std::vector<std::string> group_folders(const std::string& root, const std::string& controller) {
  std::vector<std::string> folders;
  std::ifstream groups(root + "/proc/self/cgroup");
  std::string number;
  std::string controllers;
  std::string path;
  while (std::getline(groups, number, ':') && std::getline(groups, controllers, ':') &&
         std::getline(groups, path)) {
    const bool governs =
        ("," + controllers + ",").find("," + controller + ",") != std::string::npos;
    if (!governs && !controllers.empty()) continue;
    std::string folder = root + "/sys/fs/cgroup/" + controllers;
    std::istringstream parts(path);
    for (std::string part; std::getline(parts, part, '/');) {
      folder += part + "/";
      folders.push_back(folder);
    }
  }
  return folders;
}

/// The numbers at the start of a file; zero for those that are missing or "max".
std::array<int64_t, 2> read_numbers(const std::string& path) {
  std::array<int64_t, 2> numbers{};
  std::ifstream(path) >> numbers[0] >> numbers[1];
  return numbers;
}

}  // namespace

int64_t memory_limit(const std::string& root) {
  int64_t limit = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const std::string& folder : group_folders(root, "memory")) {
    for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
      if (const int64_t bytes = read_numbers(folder + file)[0]; bytes > 0) {
        limit = std::min(limit, bytes);
      }
    }
  }
  return limit;
}

int processor_limit(const std::string& root) {
  std::array<cpu_set_t, 8> mask{};  // Linux supports 8192 processors.
  sched_getaffinity(0, sizeof(mask), mask.data());
  int64_t limit = std::max(CPU_COUNT_S(sizeof(mask), mask.data()), 1);
  const auto respect = [&](int64_t quota, int64_t period) {
    if (quota > 0 && period > 0) limit = std::min(limit, ceil_div(quota, period));
  };
  for (const std::string& folder : group_folders(root, "cpu")) {
    const auto [quota, period] = read_numbers(folder + "cpu.max");
    respect(quota, period);
    respect(read_numbers(folder + "cpu.cfs_quota_us")[0],
            read_numbers(folder + "cpu.cfs_period_us")[0]);
  }
  return static_cast<int>(limit);
}

}  // namespace gx::runtime
