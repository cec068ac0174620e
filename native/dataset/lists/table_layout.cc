#include "dataset/lists/table_layout.h"

#include <algorithm>
#include <array>
#include <functional>

#include "base/error.h"
#include "base/text.h"
#include "base/unicode.h"
#include "dataset/labels.h"
#include "formats/text_file.h"

namespace sampletrack {
namespace {

using Rows = std::vector<TableRow>;
using Columns = std::vector<size_t>;
using CellTest = std::function<bool(std::string_view cell)>;

constexpr std::array kDialects{Dialect::kComma, Dialect::kSemicolon, Dialect::kTab,
                               Dialect::kBar,   Dialect::kPairs,     Dialect::kWords};

Rows first_rows(std::string_view text, Dialect dialect, const NameTests& tests) {
  constexpr size_t kMostRows = 50;
  Rows rows;
  TableRows reader(text, dialect, tests);
  try {
    for (TableRow row; rows.size() < kMostRows && reader.next(row);) rows.push_back(row);
  } catch (const DataError&) {  // NOLINT(bugprone-empty-catch): it may be in another dialect.
  }
  return rows;
}

Columns columns_where(const TableRow& row, const CellTest& test) {
  Columns found;
  for (size_t i = 0; i < row.cells.size(); i++) {
    if (test(row.cells[i])) found.push_back(i);
  }
  return found;
}

// np.savetxt puts "# " before a header.
std::string heading_of(std::string_view cell) {
  const std::string text = as_utf8(cell);
  const std::string_view bare = unwrap(trim(text));
  return decomposed(bare.starts_with('#') ? trim(bare.substr(1)) : bare);
}

std::optional<size_t> column_headed(const TableRow& row, const std::string& wanted) {
  const std::string exact = heading_of(wanted);
  Columns found = columns_where(row, [&](auto cell) { return heading_of(cell) == exact; });
  if (found.empty()) {
    found =
        columns_where(row, [&](auto cell) { return lowered(heading_of(cell)) == lowered(exact); });
  }
  if (found.size() <= 1) return found.empty() ? std::nullopt : std::optional(found[0]);
  throw DataError("line ", row.line, ": ", found.size(), " columns are headed \"", wanted,
                  "\"; give their positions instead, such as columns=(0, 1)");
}

TableLayout layout_by_headings(std::string_view text, const std::vector<std::string>& wanted,
                               const NameTests& tests) {
  TableRow widest;
  for (const Dialect dialect : kDialects) {
    const Rows rows = first_rows(text, dialect, tests);
    for (auto row = rows.begin(); row != rows.end(); ++row) {
      const bool delimited = dialect != Dialect::kPairs && dialect != Dialect::kWords;
      if (row->cells.size() > widest.cells.size() && (delimited || widest.cells.size() < 2)) {
        widest = *row;
      }
      const auto name = column_headed(*row, wanted[0]);
      const auto label = name ? column_headed(*row, wanted[1]) : std::nullopt;
      if (!name || !label) continue;
      // A comment may speak of the columns just above their header.
      const auto next = row + 1;
      if (row->commented && next != rows.end() && column_headed(*next, wanted[0])) continue;
      return {dialect, *name, *label, row->cells.size(), *row};
    }
  }
  if (widest.cells.empty()) throw DataError("it lists no files");
  throw DataError("no line is a header with the columns ", quoted_list(wanted), "; line ",
                  widest.line, " has ", quoted_list(widest.cells),
                  ". If there is no header, give positions, such as columns=(0, 1)");
}

size_t label_column(const TableLayout& layout, const TableRow& first) {
  constexpr auto kUsual = std::to_array<std::string_view>({"label", "labels", "class", "target"});
  const bool headed = layout.header.line != 0;
  Columns others;
  Columns usual;
  for (size_t i = 0; i < layout.width; i++) {
    const std::string heading = lowered(heading_of(layout.header.cell(i)));
    // pandas and R leave the column of row numbers without a heading.
    if (i == layout.name || (headed && (heading.empty() || heading == "unnamed: 0"))) continue;
    others.push_back(i);
    if (std::ranges::count(kUsual, heading) > 0) usual.push_back(i);
  }
  if (others.size() == 1) return others[0];
  if (usual.size() == 1) return usual[0];
  const TableRow& shown = headed ? layout.header : first;
  throw DataError("line ", shown.line, ": it is not clear which of ", quoted_list(shown.cells),
                  " is the label; pass columns=(names, label), as two ",
                  headed ? "headings" : "positions from 0");
}

// From the first row that has a file in it.
TableLayout layout_around(const Rows& rows, Rows::const_iterator first, Dialect dialect,
                          const Columns& names, const ColumnChoice& choice,
                          const NameTests& tests) {
  TableLayout layout{dialect, names[0], 0, first->cells.size(), {}, true};
  for (auto row = rows.begin(); row != first; ++row) {
    const bool has_file = tests.has_extension(cleaned_name(row->cell(layout.name)));
    if (has_file && !row->commented) break;
    const bool has_number = std::ranges::any_of(row->cells, is_number);
    if (!has_file && !has_number && row->cells.size() >= first->cells.size() &&
        (!row->commented || layout.header.line == 0)) {
      layout.header = *row;
    }
  }
  layout.width = std::max(layout.width, layout.header.cells.size());
  if (!choice.positions && names.size() > 1) {
    throw DataError("line ", first->line, ": several columns name files; pass columns=(names, ",
                    "label), as two headings or positions from 0");
  }
  layout.label = choice.positions ? (*choice.positions)[1] : label_column(layout, *first);
  layout.width = std::max(layout.width, layout.label + 1);
  return layout;
}

// "a.jpg, 3" is not two words, though a name is cleaned of a comma and ",3" is a number.
bool is_split_wrongly(const TableRow& row, Dialect dialect) {
  if (dialect != Dialect::kPairs && dialect != Dialect::kWords) return false;
  return std::ranges::any_of(row.cells, [](std::string_view cell) {
    cell = trim(cell);
    return !cell.empty() &&
           std::string{cell.front(), cell.back()}.find_first_of(",;|") != std::string::npos;
  });
}

std::optional<TableLayout> layout_by_files(std::string_view text, const ColumnChoice& choice,
                                           const NameTests& tests, const CellTest& is_file) {
  const auto names_in = [&](const TableRow& row) -> Columns {
    if (row.commented || row.cells.size() < 2) return {};
    if (!choice.positions) return columns_where(row, is_file);
    const auto name = static_cast<size_t>((*choice.positions)[0]);
    return is_file(row.cell(name)) ? Columns{name} : Columns{};
  };
  const auto in_dialect = [&](Dialect dialect, bool numbered) -> std::optional<TableLayout> {
    const Rows rows = first_rows(text, dialect, tests);
    for (auto row = rows.begin(); row != rows.end(); ++row) {
      const Columns names = names_in(*row);
      if (names.empty() || is_split_wrongly(*row, dialect)) continue;
      if (numbered && !is_number(row->cell(1))) break;
      return layout_around(rows, row, dialect, names, choice, tests);
    }
    return std::nullopt;
  };
  const bool may_pair = !choice.positions || *choice.positions == std::vector{0, 1};
  // DALI's own form goes first, since its names may hold any separator.
  if (auto layout = may_pair ? in_dialect(Dialect::kPairs, true) : std::nullopt) return layout;
  for (const Dialect dialect : kDialects) {
    if (dialect == Dialect::kPairs && !may_pair) continue;
    if (auto layout = in_dialect(dialect, false)) return layout;
  }
  return std::nullopt;
}

}  // namespace

TableLayout find_layout(std::string_view text, const ColumnChoice& choice, const NameTests& tests) {
  if (choice.headings) return layout_by_headings(text, *choice.headings, tests);
  const CellTest ends_right = [&](auto cell) { return tests.has_extension(cleaned_name(cell)); };
  const CellTest exists = [&](auto cell) { return existing_name(cell, tests).has_value(); };
  const CellTest is_id = [&](auto cell) { return tests.complete(cleaned_name(cell)).has_value(); };
  // From the surest sign to the weakest. A column of URLs ends right too, and is not on disk.
  const CellTest surely = [&](auto cell) { return ends_right(cell) && exists(cell); };
  for (const CellTest& sign : {surely, exists, is_id, ends_right}) {
    if (auto layout = layout_by_files(text, choice, tests, sign)) return std::move(*layout);
  }
  const Rows lines = first_rows(text, Dialect::kPairs, tests);
  const auto first = std::ranges::find(lines, false, &TableRow::commented);
  if (first == lines.end()) throw DataError("it lists no files");
  const auto& cells = first->cells;
  const std::string line = cells.size() == 1 ? cells[0] : cells[0] + " " + cells[1];
  throw DataError("none of its first lines has a file's name and a label; line ", first->line,
                  " is \"", line.substr(0, 200), "\". Names start from file_root, or else from ",
                  "the list's folder. For a list of names alone, pass labels=\"folder\"");
}

}  // namespace sampletrack
