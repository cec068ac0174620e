// What every store must do. A store's own test file supplies a StoreFixture, and has the line
//   INSTANTIATE_TEST_SUITE_P(Mine, StoreContract, testing::Values(&make_fixture<MyFixture>));
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <string>

#include "storage/store.h"

namespace sampletrack::test {

// An empty place, and the means to change it behind its store's back.
class StoreFixture {
 public:
  virtual ~StoreFixture() = default;

  // What a user would give as file_root.
  virtual std::string location() const = 0;
  // Creates or replaces the file, and any folders in its name.
  virtual void write(const std::string& name, const std::string& contents) = 0;
  virtual void remove(const std::string& name) = 0;

  // Calls `action` with the store out of reach, unless this store never is.
  virtual void during_an_outage(const std::function<void()>& action) = 0;
};

template <typename Fixture>
std::unique_ptr<StoreFixture> make_fixture() {
  return std::make_unique<Fixture>();
}

class StoreContract : public testing::TestWithParam<std::unique_ptr<StoreFixture> (*)()> {
 protected:
  StoreContract();

  std::unique_ptr<StoreFixture> place_;
  std::shared_ptr<const Store> store_;
};

}  // namespace sampletrack::test
