#include "reading/random_access.h"

#include "reading/recovery.h"
#include "reading/sample_reader.h"

namespace sampletrack {

LoadedSample load_sample(const Dataset& dataset, size_t field, int64_t index) {
  Batch one;
  one.step.indices = {index};
  Recovery recovery(dataset, one, false);
  LoadedSample loaded;
  recovery.run([&] {
    try {
      const Sample sample = dataset.field(field).locate(index, recovery.has_failed(0));
      loaded = {sample.view.dtype, sample.view.shape,
                std::make_unique_for_overwrite<std::byte[]>(sample.output_bytes())};
      SampleReader reader(dataset);
      reader.read(sample, sample.box, 0, loaded.data.get());
      reader.finish();
    } catch (const DataError& error) {
      recovery.fail(0, field, error);
    }
  });
  return loaded;
}

}  // namespace sampletrack
