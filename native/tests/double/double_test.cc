// The double refuses the mistakes that it is there to catch.
#include <cufile.h>
#include <fcntl.h>
#include <gtest/gtest.h>

#include <thread>

#include "double/control.h"
#include "gpu/device.h"
#include "gpu/gds.h"
#include "storage/local/local_file.h"
#include "support/files.h"
#include "support/process.h"

namespace sampletrack::test {
namespace {

constexpr int64_t kFileBytes = 3 * kBlock + 10;

std::string violations() {
  std::string all;
  for (const auto& line : gpu_double::take_violations()) all += line + "\n";
  return all;
}

class Double : public testing::Test {
 protected:
  Double() { data_.write("file", noise(kFileBytes, 0)); }

  static CUfileHandle_t register_file(int fd) {
    CUfileDescr_t description{};
    description.type = CU_FILE_HANDLE_TYPE_OPAQUE_FD;
    description.handle.fd = fd;
    CUfileHandle_t handle = nullptr;
    cuFileHandleRegister(&handle, &description);
    return handle;
  }

  ssize_t read(int64_t size, int64_t offset, int64_t buffer_offset, int64_t base_shift = 0) const {
    const LocalFile file(Folder(data_.path()), "file", Caching::kDirect);
    CUfileHandle_t handle = register_file(file.fd());
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    auto* base = reinterpret_cast<void*>(buffer_.data() + base_shift);
    const ssize_t count = cuFileRead(handle, base, size, offset, buffer_offset);
    cuFileHandleDeregister(handle);
    return count;
  }

  Scratch data_;
  Device device_{0};
  gpu::Context context_{0};
  gpu::Context::Scope scope_{context_};
  gpu::GdsSupport support_ = gpu::open_cufile(context_);
  gpu::GdsBuffer buffer_{2 * kBlock};
};

TEST_F(Double, RefusesMisalignedAndUnregisteredReads) {
  EXPECT_EQ(read(kBlock, kBlock, kBlock), kBlock);
  EXPECT_EQ(read(kBlock + 10, 2 * kBlock, 0), kBlock + 10);
  EXPECT_EQ(violations(), "");
  const auto refusal = [](ssize_t result) { return result < 0 ? violations() : "accepted"; };
  EXPECT_TRUE(mentions(refusal(read(kBlock, 128, 0)), {"the file offset is misaligned"}));
  EXPECT_TRUE(mentions(refusal(read(kBlock, 0, 512)), {"the address is misaligned"}));
  EXPECT_TRUE(mentions(refusal(read(kBlock + 10, 0, 0)), {"the length is misaligned"}));
  EXPECT_TRUE(mentions(refusal(read(kBlock, 0, 0, kBlock)), {"not a registered base"}));
  EXPECT_TRUE(mentions(refusal(read(2 * kBlock, 0, kBlock)), {"overruns"}));
}

TEST_F(Double, RefusesFilesOpenedWithTheWrongFlags) {
  const Folder folder(data_.path());
  EXPECT_EQ(register_file(folder.try_open("file").get()), nullptr);
  EXPECT_TRUE(mentions(violations(), {"lacks O_DIRECT"}));
  EXPECT_EQ(register_file(folder.try_open("file", O_DIRECT | O_NONBLOCK).get()), nullptr);
  EXPECT_TRUE(mentions(violations(), {"unsupported flag"}));
}

TEST_F(Double, HoldsACopyBackUntilItsEventIsWaitedFor) {
  const gpu::PinnedMemory pinned(1);
  const gpu::DevicePointer output = device_.allocate(1);
  gpu::Event copied;
  *pinned.data() = std::byte{7};
  gpu::copy_to_device(output, pinned.data(), 1, device_.stream());
  copied.record(device_.stream());
  std::byte found{};
  gpu::copy_to_host(&found, output, 1, nullptr);
  EXPECT_NE(found, std::byte{7});
  copied.wait();
  gpu::copy_to_host(&found, output, 1, nullptr);
  EXPECT_EQ(found, std::byte{7});
}

TEST_F(Double, CatchesBuffersReusedOrFreedWithoutAWait) {
  const gpu::DevicePointer output = device_.allocate(1);
  {
    const gpu::PinnedMemory pinned(1);
    *pinned.data() = std::byte{'a'};
    gpu::copy_to_device(output, pinned.data(), 1, device_.stream());
    *pinned.data() = std::byte{'b'};
  }
  EXPECT_EQ(device_.download(output, 1), "b");
  EXPECT_TRUE(mentions(violations(), {"still needs the memory", "overwritten before it ran"}));

  gpu::copy_on_device(output, buffer_.data(), 1, device_.stream());
  read(kBlock, 0, 0);
  device_.download(output, 1);
  EXPECT_TRUE(mentions(violations(), {"cuFileRead: a queued copy still needs the buffer"}));
}

TEST_F(Double, CatchesCopiesThatRaceOnTwoStreams) {
  const gpu::DevicePointer output = device_.allocate(1);
  gpu::copy_on_device(output, buffer_.data(), 1, device_.stream());
  gpu::copy_on_device(output, buffer_.data(), 1, device_.stream());
  EXPECT_EQ(violations(), "");
  gpu::copy_on_device(output, buffer_.data(), 1, nullptr);
  EXPECT_TRUE(mentions(violations(), {"races with another stream"}));
  EXPECT_EQ(cuStreamSynchronize(nullptr), CUDA_SUCCESS);
  EXPECT_EQ(cuStreamSynchronize(device_.stream()), CUDA_SUCCESS);
}

TEST_F(Double, RefusesPageableSourcesAndOverruns) {
  const std::byte pageable{};
  const gpu::DevicePointer output = device_.allocate(1);
  EXPECT_THROW(gpu::copy_to_device(output, &pageable, 1, nullptr), gpu::CudaError);
  EXPECT_THROW(gpu::copy_on_device(output, buffer_.data(), 2, nullptr), gpu::CudaError);
  EXPECT_TRUE(mentions(violations(), {"is not pinned", "the target is outside"}));
}

TEST_F(Double, RefusesAThreadWithNoContextAndCountsWhatIsOpen) {
  std::thread([this] {
    EXPECT_THROW(gpu::Event(), gpu::CudaError);
    EXPECT_LT(read(kBlock, 0, 0), 0);
  }).join();
  EXPECT_TRUE(mentions(violations(), {"cuEventCreate: no context", "cuFileRead: no context"}));
  EXPECT_TRUE(mentions(testing::PrintToString(gpu_double::leaks()),
                       {"1 x registered buffer", "1 x device allocation"}));
}

}  // namespace
}  // namespace sampletrack::test
