#include "base/error.h"

#include <gtest/gtest.h>

#include <thread>

#include "support/errors.h"

namespace gx {
namespace {

using test::fails_with;

TEST(Error, NamesTheOpAndTheCause) {
  EXPECT_NO_THROW(require(true, "add", "unused"));
  EXPECT_TRUE(fails_with("add: 2 is not 3", [] { require(false, "add", "{} is not {}", 2, 3); }));
  EXPECT_TRUE(fails_with("internal error: expected a miracle", [] { expect(false, "a miracle"); }));
}

TEST(CallSite, TheOutermostIsReported) {
  const Location outer = Location::current();
  const CallSite site(outer);
  const CallSite inner(Location::current());
  EXPECT_TRUE(fails_with(fmt::format("error_test.cpp:{})", outer.line()), [] { fail("op", "x"); }));
}

TEST(CallSite, IsReplacedAndRestored) {
  const Location outer = Location::current();
  {
    const CallSite site(outer);
    {
      const auto cleared = CallSite::replace();
      EXPECT_EQ(CallSite::current().line(), 0);
    }
    EXPECT_EQ(CallSite::current().line(), outer.line());
    std::thread([] { EXPECT_EQ(CallSite::current().line(), 0); }).join();
  }
  EXPECT_EQ(CallSite::current().line(), 0);
}

}  // namespace
}  // namespace gx
