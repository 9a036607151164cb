#include "driver/cache.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <optional>

#include "driver/build_id.h"
#include "kernel/print.h"

namespace gx::driver {
namespace {

namespace fs = std::filesystem;
using Objects = DiskCache::Objects;

/// Files without it are someone else's, and are never removed.
constexpr std::string_view extension = ".gxcode";

/// Counting small files as larger bounds their number, and so the time to list them.
int64_t charge_for(int64_t bytes) { return std::max<int64_t>(bytes, 64 << 10); }

std::string digest(std::string_view bytes) {
  return fmt::format("{:016x}", std::hash<std::string_view>()(bytes));
}

// An entry is a digest of the rest, the whole key and the objects, each preceded by its length.
// With the key in it, two keys that share a file name cannot be mistaken for each other.

std::string field(std::string_view bytes) { return fmt::format("{}\n{}", bytes.size(), bytes); }

std::optional<std::string_view> take_field(std::string_view& rest) {
  size_t length = 0;
  const size_t newline = std::from_chars(rest.begin(), rest.end(), length).ptr - rest.begin();
  if (length >= rest.size() - newline || rest[newline] != '\n') return std::nullopt;
  const std::string_view bytes = rest.substr(newline + 1, length);
  rest.remove_prefix(newline + 1 + length);
  return bytes;
}

std::string encode(std::string_view key, const Objects& objects) {
  std::string body = field(key);
  for (const std::string& object : objects) body += field(object);
  return field(digest(body)) + body;
}

std::optional<Objects> decode(std::string_view key, std::string_view rest) {
  const auto stated_digest = take_field(rest);
  if (stated_digest != digest(rest) || take_field(rest) != key) return std::nullopt;
  Objects objects;
  while (const auto object = take_field(rest)) objects.emplace_back(*object);
  return objects;
}

/// Reads a file and marks it as used. It is code that will run, so it counts as empty unless only
/// this user can have written it.
std::string read_trusted(const fs::path& path, int64_t most_bytes) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
  if (file < 0) return {};
  std::string bytes;
  struct stat status = {};
  if (fstat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == geteuid() &&
      (status.st_mode & (S_IWGRP | S_IWOTH)) == 0 && status.st_size <= most_bytes) {
    bytes.resize(status.st_size);
    if (read(file, bytes.data(), bytes.size()) != status.st_size) bytes.clear();
    futimens(file, nullptr);
  }
  close(file);
  return bytes;
}

/// Readers see the old file or the new one. What a power cut leaves fails the digest.
void write_atomically(const fs::path& path, std::string_view bytes) {
  rlimit limit = {};
  // A write past this limit would kill the process.
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || bytes.size() > limit.rlim_cur) return;
  std::string draft = fmt::format("{}/draft-XXXXXX{}", path.parent_path().native(), extension);
  const int file = mkostemps(draft.data(), extension.size(), O_CLOEXEC);
  if (file < 0) return;
  const bool written = write(file, bytes.data(), bytes.size()) == std::ssize(bytes);
  if (close(file) != 0 || !written || rename(draft.c_str(), path.c_str()) != 0) {
    unlink(draft.c_str());
  }
}

void make_private_folders(const fs::path& folder) {
  fs::path prefix;
  for (const fs::path& part : folder) mkdir((prefix /= part).c_str(), S_IRWXU);
}

}  // namespace

std::string code_key(const kernel::Program& program, const Hardware& hardware) {
  const kernel::Listing listing = list(program.body);
  std::string key =
      fmt::format("{}\n{}\nsizes at {}, arena {}, scratch {}\n", build_id(), hardware.text(),
                  program.sizes_argument, program.arena_bytes, program.scratch_bytes);
  for (const kernel::Buffer* buffer : listing.buffers) {
    key += fmt::format("{} at {}\n", static_cast<int>(buffer->home), buffer->position);
  }
  for (const std::string& name : program.kernel_names) key += field(name);
  return key + listing.text;
}

fs::path cache_folder() {
  std::error_code ignored;
  if (const char* chosen = secure_getenv("GRADIX_CACHE_DIR")) return fs::absolute(chosen, ignored);
  for (const auto& [variable, below] :
       {std::pair("XDG_CACHE_HOME", "gradix"), std::pair("HOME", ".cache/gradix")}) {
    const char* base = secure_getenv(variable);
    if (base != nullptr && base[0] == '/') return fs::path(base) / below;
  }
  return {};
}

DiskCache::DiskCache(fs::path folder, int64_t capacity)
    : folder_(std::move(folder)), capacity_(capacity) {}

DiskCache* DiskCache::of_process() {
  // Never destroyed, since other threads may still compile while the process exits.
  static DiskCache* const cache =
      cache_folder().empty() || build_id().empty() ? nullptr : new DiskCache(cache_folder());
  return cache;
}

Objects DiskCache::get(const std::string& key, const std::function<Objects()>& make) {
  const fs::path file = folder_ / (digest(key) += extension);
  if (auto stored = decode(key, read_trusted(file, allowance()))) return std::move(*stored);
  Objects objects = make();
  store(file, encode(key, objects));
  return objects;
}

void DiskCache::store(const fs::path& file, const std::string& bytes) {
  const int64_t charge = charge_for(std::ssize(bytes));
  if (charge > allowance()) return;
  if (room_.fetch_sub(charge) < charge) {
    room_ = allowance() - charge;
    trim();
  }
  make_private_folders(folder_);
  write_atomically(file, bytes);
}

void DiskCache::trim() const {
  std::vector<std::tuple<fs::file_time_type, int64_t, fs::path>> files;
  std::error_code error;
  for (fs::directory_iterator at(folder_, error), end; at != end; at.increment(error)) {
    if (at->path().extension() != extension) continue;
    const auto bytes = static_cast<int64_t>(at->file_size(error));
    if (!error) files.emplace_back(at->last_write_time(error), charge_for(bytes), at->path());
  }
  std::ranges::sort(files, std::greater());
  int64_t total = allowance();
  for (const auto& [used, charge, path] : files) {
    total += charge;
    if (total > capacity_) fs::remove(path, error);
  }
}

}  // namespace gx::driver
