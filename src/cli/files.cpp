#include "cli/files.h"

#include <zip.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

#include "base/error.h"

namespace gx::cli {
namespace {

using File = std::unique_ptr<FILE, decltype([](FILE* file) { std::fclose(file); })>;
using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

/// Calls `read(buffer, size)` until it gives no more bytes.
template <class Read>
std::string read_all(const Read& read) {
  std::string bytes;
  std::array<char, 1 << 16> buffer{};
  while (const size_t count = read(buffer.data(), buffer.size()))
    bytes.append(buffer.data(), count);
  return bytes;
}

Archive open_archive(const std::string& path, int flags) {
  int code = 0;
  Archive archive(zip_open(path.c_str(), flags, &code), zip_discard);
  if (archive) return archive;
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const std::string cause = zip_error_strerror(&error);
  zip_error_fini(&error);
  fail(path, "{}", cause);
}

void check(bool succeeded, const Archive& archive, const std::string& path) {
  if (!succeeded) fail(path, "{}", zip_strerror(archive.get()));
}

}  // namespace

std::string read_file(const std::string& path) {
  const File file(std::fopen(path.c_str(), "rb"));
  require(file != nullptr, path, "{}", std::strerror(errno));
  std::string bytes =
      read_all([&](char* buffer, size_t size) { return std::fread(buffer, 1, size, file.get()); });
  require(std::ferror(file.get()) == 0, path, "{}", std::strerror(errno));
  return bytes;
}

void write_file(const std::string& path, std::string_view bytes) {
  const File file(std::fopen(path.c_str(), "wb"));
  const bool written = file != nullptr &&
                       std::fwrite(bytes.data(), 1, bytes.size(), file.get()) == bytes.size() &&
                       std::fflush(file.get()) == 0;
  require(written, path, "{}", std::strerror(errno));
}

std::vector<ZipMember> read_zip(const std::string& path) {
  const Archive archive = open_archive(path, ZIP_RDONLY);
  std::vector<ZipMember> members;
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive.get(), 0); ++i) {
    const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> member(
        zip_fopen_index(archive.get(), i, 0), zip_fclose);
    const char* name = zip_get_name(archive.get(), i, 0);
    check(member != nullptr && name != nullptr, archive, path);
    members.push_back({name, read_all([&](char* buffer, size_t size) {
                         const zip_int64_t count = zip_fread(member.get(), buffer, size);
                         if (count < 0) fail(path, "{}", zip_file_strerror(member.get()));
                         return count;
                       })});
  }
  return members;
}

void write_zip(const std::string& path, const std::vector<ZipMember>& members) {
  // libzip writes no file for an empty archive, which is only an end record.
  if (members.empty()) return write_file(path, std::string("PK\5\6").append(18, '\0'));
  Archive archive = open_archive(path, ZIP_CREATE | ZIP_TRUNCATE);
  for (const auto& [name, bytes] : members) {
    zip_source_t* source = zip_source_buffer(archive.get(), bytes.data(), bytes.size(), 0);
    const zip_int64_t index = zip_file_add(archive.get(), name.c_str(), source, 0);
    check(index >= 0, archive, path);
    zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0);
  }
  check(zip_close(archive.get()) == 0, archive, path);
  std::ignore = archive.release();  // Closing has freed it.
}

}  // namespace gx::cli
