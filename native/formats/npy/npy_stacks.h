// Samples that are the rows of stacks, or windows of those rows. A stack is a .npy file, a .npz
// member or a file with no header.
#pragma once

#include <vector>

#include "formats/npy/stack_cache.h"
#include "formats/row_source.h"

namespace sampletrack {

class NpySurvey;

class NpyStacks : public RowSource, FastReads {
 public:
  // A file that was left out has no samples, and no layout if it could not be opened.
  NpyStacks(const FieldContext& context, const FieldFiles& files, StackLayouts layouts,
            Starts starts, int64_t group_bytes);

  StackCache& cache() { return cache_; }

  const FastReads& fast_reads() const override { return *this; }
  void add_to_fingerprint(Hash& hash) const override;
  bool plan(std::span<const int64_t> indices, bool with_data, HeldFiles& held) const override;
  std::unique_ptr<FileSurvey> survey(int64_t file) const override;
  int64_t stored_bytes(int64_t first, int64_t last) const override;
  bool is_uniform() const override;
  bool read_uniform(std::span<const int64_t> indices, std::span<std::byte* const> out,
                    bool warm) const override;
  bool is_measurable() const override { return true; }
  bool measure(std::span<const int64_t> indices, std::span<Measured> samples) const override;
  bool read_slices(std::span<const Slice> slices, bool warm) const override;
  bool read_measured(std::span<const int64_t> indices, std::span<const Measured> samples,
                     bool warm) const override;

 private:
  using Row = Starts::Member;  // of a file; or a window

  Sample find(int64_t index, bool refresh) const override;
  std::optional<Exemplar> probe(int64_t file) const override;

  // Groups the rows by file, so that each file is opened and checked once. Stops at a false.
  template <typename Visit>
  bool for_each_stack(std::span<const int64_t> indices, const Visit& visit) const;
  // `ranges_of(layout, rows, ranges)` appends the rows' ranges, or returns false.
  template <typename Ranges>
  bool read_rows(std::span<const int64_t> indices, bool warm, const Ranges& ranges_of) const;
  bool has_plain_rows(const StackLayout& layout) const;
  void inspect(int64_t file, NpySurvey& survey) const;

  StackLayouts listed_;
  int64_t stored_bytes_ = 0;
  mutable StackCache cache_;
};

}  // namespace sampletrack
