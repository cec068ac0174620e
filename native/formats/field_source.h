// The samples of one field, which is one output of the reader: what they are called, and where each
// lies. Everything above this layer knows a format through this alone.
#pragma once

#include <algorithm>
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
#include "formats/bands.h"
#include "formats/fast_reads.h"
#include "formats/field_files.h"
#include "formats/file_survey.h"
#include "formats/sample.h"
#include "formats/starts.h"
#include "storage/access.h"
#include "storage/held_files.h"

namespace sampletrack {

// How many samples are tried, spread over the dataset, before none is said to be readable.
constexpr int64_t kMaxProbes = 1000;

// What all the fields of a dataset share. It outlives them.
struct FieldContext {
  const Store& store;
  AccessOptions access;
  std::optional<std::string> file_list;  // that named the files
  bool rooted;                           // relative names start from a folder that the user gave
  int64_t first_document = 0;            // of sequences: how many the parts before this one have
};

// Any thread may call any method. A DataError holds the cause alone, and blame() adds the sample.
class FieldSource {
 public:
  // The first two outlive it.
  FieldSource(const FieldContext& context, const FieldFiles& files, Starts starts)
      : context(context), files(files), starts(std::move(starts)) {}
  virtual ~FieldSource() = default;

  // These three do not ask the store. Users store a fingerprint, so what a format adds to it must
  // never change. By default that is the files' names.
  virtual void write_name(int64_t index, std::string& out) const = 0;
  virtual std::optional<int64_t> index_of(std::string_view name) const = 0;
  virtual void add_to_fingerprint(Hash& hash) const;

  // Reads what it takes to say where the sample lies. `refresh` says that the last answer proved
  // wrong, so whatever is remembered about its file must be checked.
  virtual Sample find(int64_t index, bool refresh) const = 0;

  // The file's first sample, if it has one.
  virtual std::optional<Exemplar> probe(int64_t file) const = 0;

  // Tells `held` to expect what finding will read and, `with_data`, the samples themselves.
  // Returns whether it did the latter; if not, each is prefetched once it has been found.
  virtual bool plan(std::span<const int64_t> indices, bool with_data, HeldFiles& held) const = 0;

  // About what holding the samples from `first` to `last`, all of one file, takes. It does not ask
  // the store, and grows with `last`. Blocks are cut by it, so it must never change.
  virtual int64_t stored_bytes(int64_t /*first*/, int64_t /*last*/) const { return 0; }

  // Null for a file that was reported as a problem and left out.
  virtual std::unique_ptr<FileSurvey> survey(int64_t file) const = 0;

  virtual const FastReads& fast_reads() const;
  virtual const Bands* bands() const { return nullptr; }

  const FieldContext& context;
  const FieldFiles& files;  // with no names if the samples are held in memory
  const Starts starts;      // of each file's samples
};

std::string name_of(const FieldSource& source, int64_t index);

// Finds the sample, checks its kind, and sets its box and its store.
Sample locate(const FieldSource& source, int64_t index, bool refresh);

// Says which sample `cause` is about.
DataError blame(const FieldSource& source, int64_t index, std::string_view cause);

// For ranges of the field's files, which take `stored_bytes` in all.
Locality locality(const FieldSource& source, bool warm, int64_t stored_bytes);

// A field's files by either spelling of their names. It is built at its first use.
class FilesByName {
 public:
  std::optional<int64_t> find(const FieldFiles& files, std::string_view name) const;

 private:
  mutable std::once_flag built_;
  mutable std::unordered_map<std::string_view, int64_t> numbers_;
};

}  // namespace sampletrack
