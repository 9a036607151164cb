#pragma once

#include <gradix/error.h>
#include <gtest/gtest.h>

#include <string_view>

namespace gx::test {

/// Whether `action` throws an Error whose message contains `part`.
template <class Action>
testing::AssertionResult fails_with(std::string_view part, Action&& action) {
  try {
    action();
  } catch (const Error& error) {
    const std::string_view message = error.what();
    if (message.find(part) != std::string_view::npos) return testing::AssertionSuccess();
    return testing::AssertionFailure() << "the message is: " << message;
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace gx::test
