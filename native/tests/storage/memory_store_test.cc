// The contract on a store that is not a file system, which shows that it asks for none.
#include "support/memory_store.h"

#include "storage/store_contract.h"

namespace sampletrack::test {
namespace {

class MemoryFixture : public StoreFixture {
 public:
  std::string location() const override { return store_->location(); }
  void write(const std::string& name, const std::string& contents) override {
    store_->write(name, contents);
  }
  void remove(const std::string& name) override { store_->remove(name); }
  void during_an_outage(const std::function<void()>& action) override {
    store_->down = true;
    action();
    store_->down = false;
  }

 private:
  std::shared_ptr<MemoryStore> store_ = MemoryStore::create();
};

INSTANTIATE_TEST_SUITE_P(Memory, StoreContract, testing::Values(&make_fixture<MemoryFixture>));

}  // namespace
}  // namespace sampletrack::test
