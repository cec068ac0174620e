#include "dataset/lists/label_table.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "base/interrupt.h"
#include "base/paths.h"
#include "dataset/lists/list_text.h"
#include "formats/text_file.h"

namespace sampletrack {
namespace {

bool has_a_usual_heading(const TableRow& row) {
  constexpr auto kParts = std::to_array<std::string_view>(
      {"file", "name", "path", "image", "img", "label", "class", "target", "categor"});
  return std::ranges::any_of(row.cells, [&](const std::string& cell) {
    const std::string heading = lowered(trim(cell));
    return heading == "id" || heading.ends_with("_id") ||
           std::ranges::any_of(kParts,
                               [&](auto part) { return heading.find(part) != std::string::npos; });
  });
}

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
  bool names_a_file(std::string_view cell) const {
    const std::string cleaned = cleaned_name(cell);
    return !cleaned.empty() &&
           (is_usual(cleaned) || existing_name(cell, tests_) || tests_.complete(cleaned));
  }

  bool is_comment(const TableRow& row) const {
    const std::string_view first = row.cells[0];
    if (!first.starts_with('#')) return false;
    if (layout_.name == 0 && existing_name(first, tests_)) return false;
    if (row.is_comment() || (layout_.name == 0 && existing_name(first.substr(1), tests_)))
      return true;
    return !is_error_value(first) && !names_a_file(row.cell(layout_.name));
  }

  // For the header and the rows above it.
  void require_no_sample(const TableRow& row) const {
    if (row.is_comment() || row.cells.size() < 2 || is_comment(row)) return;
    const bool is_header = row.line == layout_.header.line;
    const std::string_view name = row.cell(layout_.name);
    if (!is_header && names_a_file(name)) {
      throw DataError("line ", row.line, ": \"", name, "\" stands above the header, which is line ",
                      layout_.header.line);
    }
    if (!layout_.header_is_guessed) return;
    if (labels_.has(bare_text(row.cell(layout_.label)))) {
      throw DataError("line ", row.line, ": \"", name, "\" is not a file");
    }
    if (is_header && !has_a_usual_heading(row)) {
      warn(concat("the row ", quoted_list(row.cells),
                  " is taken for a header, since it names no file; ",
                  "passing its headings as columns silences this"));
    }
  }

  // Between two stray marks, rows become one cell, and a file gets another's label.
  void refuse_swallowed_rows(const TableRow& row) const {
    for (size_t column = 0; column < row.cells.size(); column++) {
      const std::string_view rest = row.cells[column];
      if (rest.find_first_of("\r\n") == std::string_view::npos) continue;
      bool holds_rows = column == layout_.label;
      TableRow inner;
      std::string unquoted(rest);
      std::erase(unquoted, '"');
      for (TableRows rows(unquoted, layout_.dialect, tests_); !holds_rows && rows.next(inner);) {
        holds_rows =
            inner.cells.size() > 1 &&
            ((inner.line > 1 && names_a_file(inner.cell(layout_.name))) ||
             std::ranges::any_of(inner.cells, [this](const auto& cell) { return is_usual(cell); }));
      }
      if (holds_rows)
        throw DataError(
            "a quotation mark here is not closed until a later line; double it, or remove it");
    }
  }

  void add(const TableRow& row) {
    refuse_swallowed_rows(row);
    if (row.cells.size() > layout_.width) {
      throw DataError("it has ", row.cells.size(), " cells, and the table has ", layout_.width,
                      " columns; put quotation marks around a cell that holds the separator");
    }
    const std::string name = file_named(row.cell(layout_.name));
    if (names_.empty() && layout_.header.line == 0 && row.cell(0) == "0" && row.cell(1) == "1") {
      warn(
          "the row 0, 1 is taken for a sample; if pandas wrote it as a header, pass "
          "columns=(\"0\", \"1\")");
    }
    const std::string label = bare_text(row.cell(layout_.label));
    if (label.empty()) throw DataError(name, " has no label");
    if (layout_.dialect == Dialect::kPairs &&
        (label.starts_with("# ") || label.find(" #") != std::string_view::npos)) {
      throw DataError(name, " is followed by a comment; put that on a line of its own");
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
