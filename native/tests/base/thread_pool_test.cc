// Jobs, loops inside them, and their errors.
#include "base/thread_pool.h"

#include <gtest/gtest.h>

#include <latch>

#include "base/error.h"
#include "support/process.h"

namespace sampletrack::test {
namespace {

TEST(ThreadPool, LoopsInsideJobsRunEveryTaskOnce) {
  std::vector<std::vector<int>> counts(6, std::vector<int>(200));
  std::latch done(std::ssize(counts));
  ThreadPool pool(3);
  for (auto& row : counts) {
    pool.submit([&] {
      pool.parallel_for(std::ssize(row), [&row](int64_t i) { row[i]++; });
      done.count_down();
    });
  }
  done.wait();
  for (const auto& row : counts) EXPECT_EQ(row, std::vector<int>(200, 1));
}

TEST(ThreadPool, TheLowestTasksErrorWinsWhateverFailsFirst) {
  ThreadPool pool(3);
  std::latch together(4);
  const auto task = [&together](int64_t i) {
    together.arrive_and_wait();
    if (i > 0) throw DataError("task ", i);
  };
  EXPECT_EQ(error_of([&] { pool.parallel_for(4, task); }), "task 1");
}

TEST(ThreadPool, DroppedJobsNeverRunAndAStartedOneFinishes) {
  std::latch started(1);
  std::latch released(1);
  std::string ran;
  {
    ThreadPool pool(1);
    pool.submit([&] {
      started.count_down();
      released.wait();
      ran += "first";
    });
    started.wait();
    pool.submit([&ran] { ran += "second"; });
    pool.drop_waiting_jobs();
    released.count_down();
  }
  EXPECT_EQ(ran, "first");
}

}  // namespace
}  // namespace sampletrack::test
