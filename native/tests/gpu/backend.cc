#include "gpu/backend.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>

namespace sampletrack::test {

std::vector<int64_t> Result::indices() const {
  const std::string& bytes = outputs.at(outputs.size() - 2).bytes;
  std::vector<int64_t> values(bytes.size() / sizeof(int64_t));
  std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

Result Backend::next(const std::vector<Region>& regions) {
  prepare(regions);
  run();
  return collect();
}

ReaderOptions reading(const std::string& folder, int64_t batch_size) {
  ReaderOptions options;
  options.data.file_root = folder;
  options.schedule.shuffle = false;
  options.schedule.batch_size = batch_size;
  options.threads = 2;
  return options;
}

ReaderOptions cutting(ReaderOptions options, const Region& region) {
  options.region = region;
  options.batch.cut_fields = {0};
  return options;
}

Region region_at(const std::vector<int>& start, const std::vector<int>& shape, Bounds bounds) {
  Region region;
  region.start = start;
  region.shape = shape;
  region.bounds = bounds;
  return region;
}

void expect_same(const Result& gpu, const Result& cpu) {
  EXPECT_EQ(gpu.checkpoint, cpu.checkpoint);
  ASSERT_EQ(gpu.outputs.size(), cpu.outputs.size());
  for (size_t i = 0; i < cpu.outputs.size(); i++) {
    SCOPED_TRACE(concat("output ", i));
    const Output& found = gpu.outputs[i];
    const Output& expected = cpu.outputs[i];
    EXPECT_EQ(found.type, expected.type);
    EXPECT_EQ(found.shapes, expected.shapes);
    EXPECT_EQ(found.source_info, expected.source_info);
    EXPECT_TRUE(found.bytes == expected.bytes)
        << "they differ from byte "
        << std::ranges::mismatch(found.bytes, expected.bytes).in1 - found.bytes.begin() << " of "
        << expected.bytes.size();
  }
}

void expect_same_as_cpu(const ReaderOptions& options, const std::string& gds, int steps) {
  const auto cpu = open_cpu(options);
  const auto gpu = open_gpu(options, gds);
  for (int step = 0; step < steps; step++) {
    SCOPED_TRACE(concat("gds=", gds, ", step ", step));
    expect_same(gpu->next(), cpu->next());
  }
}

}  // namespace sampletrack::test
