// Runs the tests on the machine's own driver and cuFile. Without them, it fails.
#include <gtest/gtest.h>

#include <iostream>

#include "gpu/probe.h"

int main(int argc, char** argv) {
  namespace gpu = sampletrack::gpu;
  testing::InitGoogleTest(&argc, argv);
  try {
    const std::string name = gpu::describe_driver().devices.at(0);
    const bool direct = gpu::cufile_has_direct_path(0);
    std::cout << name << ", " << gpu::describe_cufile().path
              << (direct ? " with a direct path\n" : " in compatibility mode\n");
  } catch (const std::exception& error) {
    std::cerr << "These tests need a GPU and cuFile: " << error.what() << "\n";
    return 1;
  }
  return RUN_ALL_TESTS();
}
