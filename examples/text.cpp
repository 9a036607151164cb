#include "text.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cmath>
#include <cwchar>
#include <cwctype>
#include <fstream>
#include <iterator>
#include <set>
#include <sstream>
#include <stdexcept>
#include <system_error>
#include <vector>

namespace text {

std::string read(const std::filesystem::path& file) {
  if (std::filesystem::is_directory(file)) {
    throw std::runtime_error(file.string() + " is a folder, not a text file");
  }
  std::ifstream stream(file, std::ios::binary);
  if (!stream) {
    throw std::system_error(errno, std::generic_category(), "cannot read " + file.string());
  }
  std::string bytes(std::istreambuf_iterator<char>(stream), {});
  if (bytes.find('\0') != std::string::npos) {
    throw std::runtime_error(file.string() + " is binary or UTF-16; save it as UTF-8 text");
  }
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (bytes.starts_with(byte_order_mark)) bytes.erase(0, byte_order_mark.size());

  std::ranges::replace(bytes, '\r', '\n');
  std::istringstream lines(std::move(bytes));
  std::string text;
  for (std::string line; std::getline(lines, line);) {
    line.erase(line.find_last_not_of(" \t") + 1);
    if (!line.empty()) text += line + '\n';
  }
  return text;
}

std::string read_fortunes(const std::filesystem::path& folder) {
  if (!std::filesystem::is_directory(folder)) {
    throw std::runtime_error(folder.string() +
                             " is missing; install the package fortunes, or name a text file");
  }
  std::set<std::filesystem::path> files;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    // Files with an extension are indexes and aliases.
    const std::filesystem::path& file = entry.path();
    if (entry.is_regular_file() && !file.has_extension() && file.filename() != "ascii-art") {
      files.insert(file);
    }
  }
  std::string all;
  for (const std::filesystem::path& file : files) all += read(file);
  return all;
}

double bigram_loss(std::string_view training, std::span<const std::uint8_t> windows,
                   std::size_t length) {
  constexpr int symbols = 256;
  constexpr double smoothing = 0.01;
  std::vector<std::array<double, symbols>> pairs(symbols);
  std::array<double, symbols> totals = {};
  for (std::size_t i = 1; i < training.size(); ++i) {
    const auto previous = static_cast<std::uint8_t>(training[i - 1]);
    ++pairs[previous][static_cast<std::uint8_t>(training[i])];
    ++totals[previous];
  }

  double loss = 0;
  double count = 0;
  for (std::size_t i = 0; i < windows.size(); ++i) {
    if (i % length == 0) continue;
    const std::uint8_t previous = windows[i - 1];
    loss -= std::log((pairs[previous][windows[i]] + smoothing) /
                     (totals[previous] + symbols * smoothing));
    ++count;
  }
  return loss / count;
}

std::string printable(std::string_view bytes) {
  std::string shown;
  while (!bytes.empty()) {
    wchar_t character = 0;
    std::mbstate_t state = {};
    const std::size_t length = std::mbrtowc(&character, bytes.data(), bytes.size(), &state);
    const bool is_character = 0 < length && length <= bytes.size();
    const bool is_safe =
        is_character && (std::iswprint(character) != 0 || character == L'\n' || character == L'\t');
    shown += is_safe ? bytes.substr(0, length) : "?";
    bytes.remove_prefix(is_character ? length : 1);
  }
  return shown;
}

}  // namespace text
