#include "dataset/lists/label_table.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/interrupt.h"
#include "base/paths.h"
#include "dataset/lists/list_text.h"
#include "formats/text_file.h"

namespace sampletrack {
namespace {

class TableParser {
 public:
  TableParser(const TableLayout& layout, const NameTests& tests) : layout_(layout), tests_(tests) {}

  LabelTable parse(std::string_view text) {
    TableRows rows(text, layout_.dialect, tests_);
    std::vector<TableRow> above;
    const auto lines = static_cast<size_t>(std::ranges::count(text, '\n')) + 1;
    names_.reserve(lines, layout_.width == 2 ? text.size() : 0);
    labels_.reserve(lines);
    for (TableRow row; rows.next(row); allow_interrupt()) {
      try {
        if (row.line <= layout_.header.line) {
          above.push_back(row);
        } else if (!is_comment(row) && row.cells != layout_.header.cells) {  // Tables get joined.
          add(row);
          add_plain_lines_like(names_[names_.size() - 1], rows);
        }
      } catch (const DataError& error) {
        throw DataError("line ", row.line, ": ", error.what());
      }
    }
    if (names_.empty()) throw DataError("it lists no files");
    for (const TableRow& row : above) require_no_sample(row);
    return {std::move(names_), labels_.finish([](int64_t line) { return concat("line ", line); })};
  }

 private:
  bool is_comment(const TableRow& row) const {
    if (!row.commented) return false;
    const std::string_view first = row.cells[0];
    if (layout_.name != 0) return true;
    if (existing_name(first, tests_)) return false;
    return first.starts_with("# ") || !tests_.has_extension(cleaned_name(first)) ||
           existing_name(first.substr(1), tests_);
  }

  void require_no_sample(const TableRow& row) const {
    if (row.commented || !layout_.header_is_guessed) return;
    if (!labels_.has(as_utf8(unwrap(trim(row.cell(layout_.label)))))) return;
    throw DataError("line ", row.line, ": \"", row.cell(layout_.name), "\" is not a file");
  }

  void add(const TableRow& row) {
    if (row.cells.size() > layout_.width) {
      throw DataError("it has ", row.cells.size(), " cells, and the table has ", layout_.width,
                      " columns; put quotation marks around a cell that holds the separator");
    }
    const std::string name = file_named(row.cell(layout_.name));
    const std::string recoded = as_utf8(row.cell(layout_.label));
    const std::string_view label = unwrap(trim(recoded));
    if (label.empty()) throw DataError(name, " has no label");
    if (const size_t blank = label.find_first_of(" \t"); blank != std::string_view::npos) {
      const bool listed = is_number(label.substr(0, blank)) &&
                          (layout_.dialect == Dialect::kPairs || is_number(label.substr(blank)));
      if (listed) throw DataError(name, " has more than one label: \"", label, "\"");
    }
    names_.add(name);
    labels_.add(label, row.line);
  }

  // The same as add() for a run of lines whose names end alike, and several times as fast.
  void add_plain_lines_like(std::string_view last, TableRows& rows) {
    if (layout_.name != 0 || layout_.label != 1 || !is_usual(last)) return;
    const std::string extension(extension_of(last));
    while (const auto pair = rows.peek_plain_pair()) {
      if (!pair->first.ends_with(extension) || pair->second.ends_with(extension)) return;
      names_.add(pair->first);
      labels_.add(pair->second, pair->line);
      rows.skip(*pair);
    }
  }

  bool is_usual(std::string_view name) const {
    return extensions_seen_.contains(extension_of(name)) || tests_.has_extension(name);
  }

  std::string file_named(std::string_view cell) {
    if (is_plain_name(cell) && is_usual(cell)) return std::string(cell);
    if (auto name = existing_name(cell, tests_)) {
      // Beyond the usual ones, "12.5" or "a.b" may well be an id, but ".mp3" is an extension.
      const std::string_view extension = extension_of(*name);
      if (extension.size() > 2 && !is_number(extension)) extensions_seen_.emplace(extension);
      return std::move(*name);
    }
    std::string cleaned = cleaned_name(cell);
    if (cleaned.empty()) throw DataError("it has no file name");
    if (is_usual(cleaned)) return cleaned;
    if (auto name = tests_.complete(cleaned)) return std::move(*name);
    throw DataError("\"", cleaned.substr(0, 200), "\" is not a file");
  }

  const TableLayout& layout_;
  const NameTests& tests_;
  std::set<std::string, std::less<>> extensions_seen_;
  Names names_;
  LabelTexts labels_;
};

}  // namespace

LabelTable parse_label_table(const Source& table, const ColumnChoice& choice,
                             const NameTests& tests) {
  LabelTable parsed;
  parse_list_text(table, [&](std::string_view text) {
    const TableLayout layout = find_layout(text, choice, tests);
    parsed = TableParser(layout, tests).parse(text);
  });
  return parsed;
}

}  // namespace sampletrack
