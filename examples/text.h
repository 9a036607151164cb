#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

// The demo's text: reading it, a baseline model of it, and showing it.
namespace text {

/// The file's lines, each ending in LF, without a byte-order mark, trailing spaces or blank lines.
/// Throws if the file cannot be read or is not text.
std::string read(const std::filesystem::path& file);

/// The prose of a folder of fortune files.
std::string read_fortunes(const std::filesystem::path& folder);

/// The mean cross-entropy, in nats, of a smoothed bigram model of `training` on each byte but the
/// first of each `length` bytes of `windows`.
double bigram_loss(std::string_view training, std::span<const std::uint8_t> windows,
                   std::size_t length);

/// Replaces whatever is not a printable character of the current locale, a newline or a tab.
std::string printable(std::string_view bytes);

}  // namespace text
