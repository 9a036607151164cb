#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace gx::cli {

std::string read_file(const std::string& path);
void write_file(const std::string& path, std::string_view bytes);

struct ZipMember {
  std::string name;
  std::string bytes;
};

/// The members in the order in which they were written.
std::vector<ZipMember> read_zip(const std::string& path);
void write_zip(const std::string& path, const std::vector<ZipMember>& members);

}  // namespace gx::cli
