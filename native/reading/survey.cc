#include "reading/survey.h"

#include <algorithm>

#include "core/inflate.h"
#include "core/pattern.h"

namespace sampletrack {

FileSurvey::FileSurvey(const Dataset& dataset, size_t field, int64_t file)
    : dataset_(dataset), field_(field), file_(file) {
  try {
    open();
    look_past_the_data();
  } catch (const DataError& error) {
    throw blame(error);
  }
}

void FileSurvey::open() {
  const Field& field = dataset_.catalog().fields()[field_];
  opened_ = std::make_shared<File>(dataset_.catalog().root(), field.names[file_]);
  array_ = open_array(opened_, field.member);
  start_ = array_.deflated ? 0 : array_.member.offset;
  dtype = array_.view.dtype;
  data_bytes = array_.view.bytes();
  total_bytes = array_.archived ? array_.member.size : opened_->size();
  has_checksum = array_.archived;
  if (field.stacked) {
    const StackLayout& listed = *field.stacks[file_];
    has_samples = listed.rows() > 0;
    if (!has_samples) return;
    if (listed.stamp() == opened_->stamp()) return measure_stack(listed);
    return measure_stack({dataset_.catalog().root(), field.names[file_], field.member});
  }
  dataset_.require_room_to_inflate(array_);
  dataset_.require_usual_kind(field_, array_.view);
  smallest = largest = array_.view.shape;
}

void FileSurvey::measure_stack(const StackLayout& layout) {
  if (layout.rows() == 0) throw DataError("it has lost its rows since the dataset was opened");
  const View first = layout.row(0);
  dataset_.require_usual_kind(field_, first);
  smallest = largest = first.shape;
  const size_t rank = first.numpy_shape().size();
  for (size_t i = 0; i < layout.shapes().size(); i++) {
    smallest[i % rank] = std::min(smallest[i % rank], layout.shapes()[i]);
    largest[i % rank] = std::max(largest[i % rank], layout.shapes()[i]);
  }
}

void FileSurvey::look_past_the_data() {
  const Field& field = dataset_.catalog().fields()[field_];
  const std::string name = field.names[file_];
  const int64_t surplus = look_past(name, *opened_, array_);
  reading_verifies = array_.deflated && surplus == 0;
  if (field.stacked && !field.stacks[file_]->is_uniform()) {
    const std::string table = shapes_name(name);
    try {
      const auto file = std::make_shared<File>(dataset_.catalog().root(), table.c_str());
      look_past(table, *file, open_array(file, ""));
    } catch (const DataError& error) {
      throw DataError("its table of shapes, ", table, ": ", error.what());
    }
  }
  if (!array_.archived) return;
  if (const int64_t unlisted = unlisted_bytes(*opened_); unlisted > 0) {
    note(name, concat(unlisted, " bytes are outside the archive and are not read; if it is ",
                      "several archives end to end, save each to a file of its own"));
  }
  if (const int64_t count = count_members(*opened_, array_.member.name); count > 1) {
    note(name, about_member(array_.member.name,
                            concat("the archive has ", count, " members of this name, and only ",
                                   "the last is read; if all are data, give each its own name")));
  }
}

// Returns the number of bytes that follow the array's data.
int64_t FileSurvey::look_past(const std::string& name, const File& file, const StoredArray& array) {
  const int64_t start = array.deflated ? 0 : array.member.offset;
  const int64_t end = array.view.offset + array.view.bytes();
  const int64_t surplus = start + (array.archived ? array.member.size : file.size()) - end;
  if (surplus == 0) return 0;
  // The conversion pushes the header's closing line feed into the data, which shifts all of it.
  if (array.source->read_string(array.view.offset - 1, 2) == "\r\n") {
    throw MemberError(array.member.name, "its data is damaged: its line feeds were converted to ",
                      "CRLF, as by Git's autocrlf or a transfer in text mode; copy the original ",
                      "again as binary");
  }
  // Looking at it in a deflated member would mean inflating all that comes before.
  const bool another = !array.deflated && surplus > 6 && file.read_string(end, 6) == "\x93NUMPY";
  note(name, about_member(array.member.name,
                          concat("its header declares ", array.view.bytes(),
                                 " bytes of data, and the ", surplus, " after them are not read; ",
                                 another ? "they start with another array, so save each to a file "
                                           "of its own or concatenate them"
                                         : "if they are data, correct the header's shape")));
  return surplus;
}

void FileSurvey::note(const std::string& name, const std::string& cause) {
  warnings.push_back(printable(concat(name, ": ", cause)));
}

int64_t FileSurvey::read_piece() {
  constexpr int64_t kPieceBytes = 1 << 20;
  const int64_t count = std::min(kPieceBytes, total_bytes - done_);
  if (count == 0) return 0;
  try {
    const auto buffer = std::make_unique_for_overwrite<std::byte[]>(count);
    const Bytes piece(buffer.get(), count);
    array_.source->read(start_ + done_, piece);
    // A deflated member's source verifies it.
    const bool stored = array_.archived && !array_.deflated;
    if (stored) checksum_ = extend_checksum(checksum_, piece);
    done_ += count;
    if (done_ < total_bytes) return count;
    opened_->require_unchanged(opened_->stamp());
    if (stored && checksum_ != array_.member.crc) {
      throw MemberError(array_.member.name, "its data is damaged: the checksum does not match");
    }
    return count;
  } catch (const DataError& error) {
    throw blame(error);
  }
}

DataError FileSurvey::blame(const DataError& error) const {
  const Field& field = dataset_.catalog().fields()[field_];
  if (field.stacked) return DataError(field.names[file_], ": ", error.what());
  return dataset_.catalog().blame(field_, file_, error.what());
}

}  // namespace sampletrack
