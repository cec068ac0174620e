// What reading ahead to the GPU saves, by the double's counts, and that its memory is bounded.
#include <cuda.h>
#include <gtest/gtest.h>

#include <thread>

#include "double/control.h"
#include "gpu/backend.h"
#include "gpu/shelf.h"
#include "support/files.h"
#include "support/process.h"

namespace sampletrack::test {
namespace {

using gpu_double::activity;
using gpu_double::configure;

class Ahead : public testing::Test {
 protected:
  static constexpr int kFiles = 24;

  ReaderOptions files_of(int64_t bytes, int64_t batch_size, int64_t growth = 0) const {
    for (int i = 0; i < kFiles; i++) {
      data_.write(numbered(i), noisy_npy("|u1", {bytes + i * growth}, i));
    }
    return reading(data_.path(), batch_size);
  }

  static int64_t count(const char* call) { return activity().calls[call]; }

  static bool reaches(const char* call, int64_t least) {
    for (int tries = 0; count(call) < least && tries < 20000; tries++) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    return count(call) >= least;
  }

  Scratch data_;
  ScopedVariable threshold_{"SAMPLETRACK_GDS_THRESHOLD", ""};
  ScopedVariable chunk_{"SAMPLETRACK_CHUNK_SIZE", "4K"};
};

TEST_F(Ahead, CuFileReadsLaterBatchesWhileNoOperatorRuns) {
  const ScopedVariable whole("SAMPLETRACK_CHUNK_SIZE", "1M");
  const ScopedVariable three_batches("SAMPLETRACK_READ_AHEAD", "1");  // even after a stall
  const auto gpu = open_gpu(files_of(100000, 4), "auto");
  gpu->prepare({});
  EXPECT_TRUE(reaches("cuFileRead", 3 * 4));
  configure({});
  data_.remove(numbered(0));
  gpu->run();
  EXPECT_EQ(count("cuFileRead"), 0);
  EXPECT_TRUE(gpu->collect().outputs[0].bytes.starts_with(noise(100000, 0)));
}

// A staged batch would take a copy for each 4 KiB, so one copy shows that none was made on the
// host.
TEST_F(Ahead, SamplesOfAnySizeAreReadStraightIntoPinnedMemory) {
  for (const auto& [bytes, gds] : {std::pair(3000, "auto"), std::pair(100000, "off")}) {
    const ReaderOptions options = files_of(bytes, 8, 1);
    const auto gpu = open_gpu(options, gds);
    const auto cpu = open_cpu(options);
    bool is_one_copy = false;
    // A few batches go by before there is a block for each that can be under way.
    for (int round = 0; round < 10 && !is_one_copy; round++) {
      configure({});
      for (int step = 0; step < 20; step++) expect_same(gpu->next(), cpu->next());
      is_one_copy = count("cuMemcpyHtoDAsync") <= 3 * 20 + 3;  // with the index and `valid`
    }
    EXPECT_TRUE(is_one_copy) << gds;
  }
}

TEST_F(Ahead, ItsMemoryIsBoundedAndBatchesThatOutgrowItStillArrive) {
  const ScopedVariable bound("SAMPLETRACK_GPU_READ_AHEAD", "1M");
  for (const char* gds : {"auto", "off"}) {
    configure({});
    expect_same_as_cpu(files_of(1000, 2, 30000), gds, 30);
    EXPECT_LE(activity().most_pinned_bytes, (1 << 20) + 8 * 4096);
  }
}

TEST_F(Ahead, ASmallBatchTakesALargeBlockOnlyWhenThereIsNoRoomForItsOwn) {
  const gpu::Context context(0);
  const gpu::Context::Scope scope(context);
  const auto shelf = std::make_shared<gpu::Shelf<gpu::PinnedMemory>>(0, 1300 << 10);
  shelf->add(1 << 20);
  EXPECT_EQ(shelf->take(1000), nullptr);
  EXPECT_NE(shelf->take(100000), nullptr);
}

TEST_F(Ahead, AGpuWithNoRoomForItIsNoError) {
  const ReaderOptions options = files_of(3000, 4);
  const auto gpu = open_gpu(options, "off");
  const auto cpu = open_cpu(options);
  configure({.failures = {{"cuMemAlloc", {.code = CUDA_ERROR_OUT_OF_MEMORY, .times = 1}}}});
  for (int step = 0; step < 8; step++) expect_same(gpu->next(), cpu->next());
}

TEST_F(Ahead, AFaultOfTheDriverIsRaisedAndLeaksNothing) {
  ReaderOptions options = files_of(100000, 2);
  options.batch.mask_errors = true;
  for (const char* call : {"cuMemcpyDtoDAsync", "cuEventRecord", "cuMemcpyHtoDAsync"}) {
    configure({.failures = {{call, {.code = CUDA_ERROR_ILLEGAL_ADDRESS}}}});
    EXPECT_TRUE(mentions(error_of([&] { open_gpu(options, "off")->next(); }), {call, "700"}));
    EXPECT_EQ(gpu_double::leaks(), std::vector<std::string>()) << call;
  }
}

}  // namespace
}  // namespace sampletrack::test
