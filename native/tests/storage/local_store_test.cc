// The local store against the contract, and what it alone does.
#include "storage/local/local_store.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <ctime>
#include <fstream>
#include <thread>

#include "base/hash.h"
#include "base/notices.h"
#include "storage/store_contract.h"
#include "support/files.h"
#include "support/process.h"

namespace sampletrack::test {
namespace {

class LocalFixture : public StoreFixture {
 public:
  std::string location() const override { return folder_.path(); }
  void write(const std::string& name, const std::string& contents) override {
    folder_.write(name, contents);
  }
  void remove(const std::string& name) override { folder_.remove(name); }
  void during_an_outage(const std::function<void()>& /*action*/) override {}

 private:
  Scratch folder_;
};

INSTANTIATE_TEST_SUITE_P(Local, StoreContract, testing::Values(&make_fixture<LocalFixture>));

bool is_mapped(const std::string& path) {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find(path) != std::string::npos) return true;
  }
  return false;
}

TEST(LocalStore, OnlyAnOldFileOnABlockDeviceIsAtRest) {
  const Scratch folder;
  folder.write("new", "x");
  const LocalStore store(folder.path());
  EXPECT_FALSE(store.version("new").value_or(Version{.tag = "", .is_at_rest = true}).is_at_rest);
  for (const char* path : {"/bin/sh", "/proc/version"}) {
    struct stat status{};
    ASSERT_EQ(::stat(path, &status), 0);
    const bool is_old = status.st_ctime + 70 < std::time(nullptr);
    if (!is_old && major(status.st_dev) != 0) continue;
    EXPECT_EQ(store.version(path).value_or(Version()).is_at_rest, major(status.st_dev) != 0)
        << path;
  }
}

TEST(LocalStore, OnlyResidentRangesAreMappedAndADeletedFileIsLetGo) {
  const Scratch folder;
  folder.write("x", "contents");
  const LocalStore store(folder.path());
  const Version version = store.version("x").value_or(Version());
  std::byte out{};
  const Range range{1, 1, &out};
  const Request request{"x", &version, {&range, 1}};
  store.read({&request, 1}, Locality::kUnknown);
  EXPECT_FALSE(is_mapped(folder.path()));
  store.read({&request, 1}, Locality::kResident);
  EXPECT_TRUE(is_mapped(folder.path()));
  folder.remove("x");
  EXPECT_THROW(store.read({&request, 1}, Locality::kResident), DataError);
  EXPECT_FALSE(is_mapped(folder.path()));
}

// Stored caches are keyed by it.
TEST(LocalStore, ATagIsMadeAsItAlwaysWas) {
  const Scratch folder;
  folder.write("x", "contents");
  struct stat status{};
  ::stat((folder.path() + "/x").c_str(), &status);
  Hash hash;
  hash.add(status.st_ino);
  hash.add(status.st_nlink);
  for (const timespec& time : {status.st_mtim, status.st_ctim}) {
    hash.add(time.tv_sec * 1000000000 + time.tv_nsec);
  }
  const uint64_t tag = hash.value();
  EXPECT_EQ(LocalStore(folder.path()).version("x").value_or(Version()).tag,
            std::string(reinterpret_cast<const char*>(&tag), sizeof(tag)));
}

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
TEST(LocalStore, ASanitizedThreadKeepsTheStandardErrorForItsReports) {
  const LocalStore store(".");
  const auto speak = [&store] {
    store.prepare_thread();
    warn("heard");
  };
  EXPECT_EQ(messages_of([&] { std::thread(speak).join(); }), "sampletrack: heard\n");
}
#endif

}  // namespace
}  // namespace sampletrack::test
