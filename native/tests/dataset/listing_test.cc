// How much a listing asks of the file system, where each question may cross a network.
#include "dataset/listing.h"

#include <gtest/gtest.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>

#include "dataset/root.h"
#include "support/files.h"
#include "support/process.h"

namespace {
std::atomic<int64_t> stat_calls = 0;
}  // namespace

// It takes the place of the C library's, for the library under test too.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" __attribute__((visibility("default"))) int fstatat(int folder, const char* name,
                                                              struct stat* status,
                                                              int flags) noexcept {
  stat_calls++;
  return static_cast<int>(::syscall(SYS_newfstatat, folder, name, status, flags));
}

namespace sampletrack::test {
namespace {

using Texts = std::vector<std::string>;

// With no `files`, it takes the root's list.txt.
int64_t stats_to_list(const Scratch& root, const std::optional<Texts>& files,
                      const std::optional<Texts>& fields = {}, size_t expected_problems = 0) {
  DatasetSpec options;
  options.file_root = root.path();
  options.files = files;
  options.fields = fields;
  if (!files) options.file_list = root.path() + "/list.txt";
  Problems problems(true);
  const int64_t before = stat_calls;
  list_fields(options, *open_root(options), "*.npy", problems);
  EXPECT_EQ(problems.found().size(), expected_problems);
  EXPECT_GT(stat_calls, before);
  return stat_calls - before;
}

TEST(Listing, NamesBeyondAsciiCostNoStatOfTheirOwn) {
  constexpr int kFiles = 500;
  Scratch data;
  Texts exact;
  Texts other_form;
  std::string list;
  for (int i = 0; i < kFiles; i++) {
    data.write(exact.emplace_back(concat("\u00e9", i, ".npy")), "");
    other_form.push_back(concat("e\u0301", i, ".npy"));
    list += exact.back() + "\n";
  }
  data.write("list.txt", list);
  EXPECT_LT(stats_to_list(data, exact), 30);
  EXPECT_LT(stats_to_list(data, other_form), 30);
  // The parser looks once at each line that is not plain.
  EXPECT_LT(stats_to_list(data, std::nullopt), kFiles + 30);
}

TEST(Listing, AHintTakesABoundedWalkAndOnlyForAProblem) {
  constexpr int kLinks = 8000;  // A walk asks where each one leads.
  Scratch data;
  data.write("\u00e9_x.npy", "");
  data.write("e\u0301_y.npy", "");
  for (int i = 0; i < kLinks; i++) {
    std::filesystem::create_symlink("\u00e9_x.npy", concat(data.path(), "/", i));
  }
  const Texts files{"\u00e9_x.npy"};
  const Texts paired{"*_x.npy", "*_y.npy"};
  const Texts mistyped{"*_x.npy", "*_z.npy"};
  EXPECT_LT(stats_to_list(data, files, paired), 30);
  EXPECT_LT(stats_to_list(data, files, mistyped, 2), 5100);
}

}  // namespace
}  // namespace sampletrack::test
