// The samples of one field, which is one output of the reader: how many there are, what they are
// called, and where each lies. Everything above this layer knows a format through this alone.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "base/hash.h"
#include "formats/array_options.h"
#include "formats/file_survey.h"
#include "formats/sample.h"
#include "storage/cache/cache_options.h"
#include "storage/held_files.h"

namespace sampletrack {

struct AccessOptions {
  Caching caching = Caching::kCached;
  bool may_map = true;
  // For a caller who reads one sample at a time: what is too large to hold decoded is streamed.
  bool may_stream = false;
  // A file up to this size is read whole with its header, which saves opening it twice.
  int64_t slurp_bytes = 32 << 10;
  std::optional<CacheOptions> cache = std::nullopt;
};

// What all the fields of a dataset share. It outlives them.
struct FieldContext {
  const Store& store;
  AccessOptions access;
  std::optional<std::string> file_list;  // that named the files
};

// A field's files, as they were listed.
struct FieldFiles {
  std::string entry;     // of `fields`
  std::string member;    // of each archive, or a column of each structured array
  Names names;           // in the store
  Names given;           // as the user spelled them; empty where that cannot differ
  bool paired = true;    // with the other patterns' files, one to one
  bool stacked = false;  // the user asks for each file's rows
  ArrayOptions array = {};

  // What the user calls the file, and so what names its samples and enters the fingerprint.
  const char* label(int64_t file) const { return given.empty() ? names[file] : given[file]; }
  // "a.npy", or "a.npz:x" if the field names a member.
  std::string array_name(int64_t file) const;
  // The folder that all the labels share, with its slash and with no "./".
  std::string_view shared_folder() const;
};

// A field's usual sample. All the others must share its dtype and rank.
struct Exemplar {
  int64_t index = 0;
  View view;
  std::string header;  // if set, any file that starts with these bytes has the same view
};

// A sample that is taken to be one plain run of bytes, on its way into a batch.
struct Measured {
  int64_t bytes = 0;
  Version version;  // for the format's own use
  // Where it goes, and where its extents go, which the reader sets once all are measured.
  std::byte* out = nullptr;
  int64_t* shape = nullptr;
};

// Beside a larger sample, locating it costs nothing.
constexpr int64_t kLargestMeasured = 16 << 20;

// Whether two samples may be in one field.
bool same_kind(const View& a, const View& b);
std::string kind_text(const View& view);

// Once choose_exemplar() has returned, any thread may call any method. A DataError holds the cause
// alone, unless a method says otherwise, and blame() adds the sample.
class FieldSource {
 public:
  // How many samples are tried, spread over the dataset, before none is said to be readable.
  static constexpr int64_t kMaxProbes = 1000;
  // How many files decide what a field's samples are like.
  static constexpr int64_t kVoters = 9;
  // The file of a sample that is held in memory.
  static constexpr int64_t kNoFile = -1;

  // Both outlive it.
  FieldSource(const FieldContext& context, const FieldFiles& files);
  FieldSource(const FieldSource&) = delete;
  FieldSource& operator=(const FieldSource&) = delete;
  virtual ~FieldSource() = default;

  const Store& store() const { return context_.store; }
  const AccessOptions& access() const { return context_.access; }
  const FieldFiles& files() const { return files_; }

  // Counts and names. None of these asks the store.

  virtual int64_t size() const = 0;
  virtual int64_t file_count() const { return files_.names.size(); }
  virtual std::string file_name(int64_t file) const { return files_.names[file]; }
  virtual int64_t file_of(int64_t index) const = 0;
  virtual int64_t samples_in(int64_t file) const = 0;
  virtual void write_source_info(int64_t index, std::string& out) const = 0;
  // Only a hint to the processor, that these are about to be written.
  virtual void expect_source_infos(std::span<const int64_t> /*indices*/) const {}
  std::string source_info(int64_t index) const;
  virtual std::optional<int64_t> index_of(std::string_view source_info) const = 0;

  // Adds the files' names. Users store the result, so what a format adds must never change.
  // `rooted` says that relative names start from a folder that the user gave.
  virtual void add_to_fingerprint(Hash& hash, bool rooted) const;

  // Any sample.

  // Reads what it takes to say where the sample lies. `refresh` says that the last answer proved
  // wrong, so whatever is remembered about its file must be checked.
  Sample locate(int64_t index, bool refresh) const;

  // Tells `held` to expect what locating will read and, `with_data`, the samples themselves.
  // Returns whether it did the latter; if not, each is prefetched once it has been located.
  virtual bool plan(std::span<const int64_t> indices, bool with_data, HeldFiles& held) const = 0;

  // Null for a file that was reported as a problem and left out.
  virtual std::unique_ptr<FileSurvey> survey(int64_t file) const = 0;

  // The fast path, which is optional.

  // Whether it is worth assuming that every sample is laid out like the exemplar.
  virtual bool is_uniform() const { return false; }

  // Reads each sample to its place in `out`, with the assumption checked on the way. If it returns
  // false or throws DataError, they are located one by one, which finds out why. `warm` says that
  // the last batch was all at hand.
  virtual bool read_uniform(std::span<const int64_t> /*indices*/,
                            std::span<std::byte* const> /*out*/, bool /*warm*/) const {
    return false;
  }

  // The same for samples of the exemplar's kind and of any shape, in two passes. The first sets
  // each one's size, reading none of it, and the second reads it and writes its extents.
  virtual bool is_measurable() const { return false; }
  virtual bool measure(std::span<const int64_t> /*indices*/,
                       std::span<Measured> /*samples*/) const {
    return false;
  }
  virtual bool read_measured(std::span<const int64_t> /*indices*/,
                             std::span<const Measured> /*samples*/, bool /*warm*/) const {
    return false;
  }

  // The exemplar, and errors.

  virtual void choose_exemplar();
  // If the field has no readable sample, this throws the first one's error, which names it.
  const Exemplar& exemplar() const;
  bool has_exemplar() const { return exemplar_.has_value(); }
  void require_usual_kind(const View& view) const;

  // Says which sample `cause` is about.
  virtual DataError blame(int64_t index, std::string_view cause) const;
  // For a cause that does not come from the format: adds what source_info does not tell.
  virtual std::string qualify(std::string_view cause) const { return std::string(cause); }

 protected:
  // As locate(), which then checks the sample's kind, and sets its box and any store it lacks.
  virtual Sample find(int64_t index, bool refresh) const = 0;

  // So that a batch that holds the sample's file open sees its new version.
  virtual void close_file_of(int64_t index) const;

  // The file's first sample, if it has one.
  virtual std::optional<Exemplar> probe(int64_t file) const = 0;

  void set_exemplar(Exemplar exemplar) { exemplar_ = std::move(exemplar); }

  // For ranges of this field's files, which take `stored_bytes` in all.
  Locality locality(bool warm, int64_t stored_bytes) const;

  // By either spelling of its name.
  std::optional<int64_t> file_named(std::string_view name) const;

 private:
  const FieldContext& context_;
  const FieldFiles& files_;
  std::optional<Exemplar> exemplar_;
  std::string first_error_ = "none of the samples that were tried is readable";

  mutable std::once_flag indexed_;
  mutable std::unordered_map<std::string_view, int64_t> files_by_name_;
};

}  // namespace sampletrack
