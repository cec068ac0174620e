// The reader as the GPU tests drive it. A test program links one of two implementations: the
// shipped DALI operators, or the Reader and the Uploader with no DALI.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "reading/reader.h"

namespace sampletrack::test {

struct Output {
  std::string type;
  std::vector<Shape> shapes;
  std::string bytes;
  std::vector<std::string> source_info;
};

struct Result {
  std::vector<Output> outputs;  // the fields, then the index, then `valid`
  std::string checkpoint;

  std::vector<int64_t> indices() const;
  const std::string& valid() const { return outputs.at(outputs.size() - 1).bytes; }
};

class Backend {
 public:
  virtual ~Backend() = default;

  // DALI's Setup: it fixes the batch's shapes and allocates the outputs.
  virtual void prepare(const std::vector<Region>& regions) = 0;
  // DALI's Run: on the GPU, copies may still be queued when it returns.
  virtual void run() = 0;
  virtual Result collect() = 0;
  virtual void restore(const std::string& checkpoint) = 0;

  Result next(const std::vector<Region>& regions = {});
};

std::unique_ptr<Backend> open_cpu(const ReaderOptions& options);
std::unique_ptr<Backend> open_gpu(const ReaderOptions& options, const std::string& gds,
                                  int device = 0);

// Reads in index order, on two threads.
ReaderOptions reading(const std::string& folder, int64_t batch_size);

// Cuts the first field.
ReaderOptions cutting(ReaderOptions options, const Region& region);
Region region_at(const std::vector<int>& start, const std::vector<int>& shape,
                 Bounds bounds = Bounds::kError);

void expect_same(const Result& gpu, const Result& cpu);
void expect_same_as_cpu(const ReaderOptions& options, const std::string& gds, int steps);

}  // namespace sampletrack::test
