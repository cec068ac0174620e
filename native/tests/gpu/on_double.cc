// Runs the tests on the double, and fails any that breaks its rules or leaves something open.
#include <gtest/gtest.h>

#include <cstdlib>

#include "double/control.h"
#include "support/process.h"

namespace {

class Auditor : public testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo& /*test*/) override {
    gpu_double::configure({});
    descriptors_ = sampletrack::test::open_descriptors();
  }

  void OnTestEnd(const testing::TestInfo& /*test*/) override {
    for (const auto& line : gpu_double::take_violations()) ADD_FAILURE() << line;
    for (const auto& line : gpu_double::leaks()) ADD_FAILURE() << line;
    EXPECT_EQ(sampletrack::test::open_descriptors(), descriptors_);
  }

  int64_t descriptors_ = 0;
};

}  // namespace

int main(int argc, char** argv) {
  // The product loads the very library that this program is linked to, and so shares its state.
  ::setenv("SAMPLETRACK_LIBCUDA", "libgpu_double.so", 1);
  ::setenv("SAMPLETRACK_LIBCUFILE", "libgpu_double.so", 1);
  ::setenv("CUFILE_LOGFILE_PATH", "/dev/null", 1);
  ::setenv("GPU_DOUBLE_ROOT", MACHINE_FILES, 1);
  testing::InitGoogleTest(&argc, argv);
  testing::UnitTest::GetInstance()->listeners().Append(std::make_unique<Auditor>().release());
  return RUN_ALL_TESTS();
}
