// One field of a concatenation: the same field of each part, with indices running on.
#pragma once

#include <string>
#include <vector>

#include "formats/field_source.h"

namespace sampletrack {

class JoinedField : public FieldSource {
 public:
  struct Piece {
    const FieldSource* source;
    int64_t size;
    bool shares_names;  // with another, so that its samples are named with its root
  };

  // The sources outlive it.
  JoinedField(const FieldContext& context, std::vector<Piece> pieces);

  int64_t size() const override { return starts_.back(); }
  int64_t file_count() const override { return first_files_.back(); }
  int64_t file_of(int64_t index) const override;
  std::string file_name(int64_t file) const override;
  int64_t samples_in(int64_t file) const override;
  void write_source_info(int64_t index, std::string& out) const override;
  std::optional<int64_t> index_of(std::string_view source_info) const override;
  bool plan(std::span<const int64_t> indices, bool with_data, HeldFiles& held) const override;
  std::unique_ptr<FileSurvey> survey(int64_t file) const override;
  bool is_uniform() const override;
  bool read_uniform(std::span<const int64_t> indices, std::span<std::byte* const> out,
                    bool warm) const override;
  bool is_measurable() const override;
  bool measure(std::span<const int64_t> indices, std::span<Measured> samples) const override;
  bool read_measured(std::span<const int64_t> indices, std::span<const Measured> samples,
                     bool warm) const override;
  // The first part's that has one. Throws ArgumentError if another's is of another kind.
  void choose_exemplar() override;
  DataError blame(int64_t index, std::string_view cause) const override;

 private:
  struct Place {
    size_t piece;
    int64_t number;  // within it
  };

  static Place place(const std::vector<int64_t>& starts, int64_t number);

  Sample find(int64_t index, bool refresh) const override;
  void close_file_of(int64_t /*index*/) const override {}  // Its piece does.
  std::optional<Exemplar> probe(int64_t /*file*/) const override { return {}; }

  std::string full_name(int64_t index) const;
  // Calls visit(source, indices, slots) for each piece that has some. Stops at a false.
  template <typename Visit>
  bool for_each_piece(std::span<const int64_t> indices, const Visit& visit) const;

  std::vector<Piece> pieces_;
  std::vector<std::string> roots_;
  std::vector<int64_t> starts_{0};
  std::vector<int64_t> first_files_{0};
};

}  // namespace sampletrack
