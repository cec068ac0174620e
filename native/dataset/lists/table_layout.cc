#include "dataset/lists/table_layout.h"

#include <algorithm>
#include <array>
#include <functional>
#include <set>
#include <span>

#include "base/error.h"
#include "base/paths.h"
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
  const std::string text = bare_text(cell);
  const std::string_view bare = text;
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
      if (row->is_comment() && next != rows.end() && column_headed(*next, wanted[0])) continue;
      return {dialect, *name, *label, row->cells.size(), *row};
    }
  }
  if (widest.cells.empty()) throw DataError("it lists no files");
  throw DataError("no line is a header with the columns ", quoted_list(wanted), "; line ",
                  widest.line, " has ", quoted_list(widest.cells),
                  ". If there is no header, give positions, such as columns=(0, 1)");
}

bool heads_labels(std::string_view cell) {
  constexpr auto kUsual = std::to_array<std::string_view>({"label", "labels", "class", "target"});
  return std::ranges::count(kUsual, lowered(heading_of(cell))) > 0;
}

// pandas and R leave that column without a heading.
bool numbers_the_rows(const TableRow& header, size_t column) {
  const std::string heading = lowered(heading_of(header.cell(column)));
  return header.line != 0 && (heading.empty() || heading == "unnamed: 0");
}

size_t label_column(const TableLayout& layout, const TableRow& first) {
  const bool headed = layout.header.line != 0;
  Columns others;
  Columns usual;
  for (size_t i = 0; i < layout.width; i++) {
    const bool is_id = lowered(heading_of(layout.header.cell(i))) == "id";
    if (i == layout.name || is_id || numbers_the_rows(layout.header, i)) continue;
    others.push_back(i);
    if (heads_labels(layout.header.cell(i))) usual.push_back(i);
  }
  if (others.size() == 1) return others[0];
  if (usual.size() == 1) return usual[0];
  const TableRow& shown = headed ? layout.header : first;
  throw DataError("line ", shown.line, ": it is not clear which of ", quoted_list(shown.cells),
                  " is the label; pass columns=(names, label), as two ",
                  headed ? "headings" : "positions from 0");
}

// The last full row of words above the samples. One that ends like a sample's name is a sample.
TableRow header_above(std::span<const TableRow> rows, const TableRow& first, size_t name,
                      const NameTests& tests) {
  const std::string extension(extension_of(cleaned_name(first.cell(name))));
  TableRow header;
  for (const TableRow& row : rows) {
    const std::string own = cleaned_name(row.cell(name));
    const bool has_file =
        tests.has_extension(own) || (!extension.empty() && own.ends_with(extension));
    if (has_file && !row.cell(0).starts_with('#')) break;
    const bool has_number = std::ranges::any_of(row.cells, is_number);
    if (!has_file && !has_number && row.cells.size() >= first.cells.size() &&
        (!row.is_comment() || header.line == 0)) {
      header = row;
    }
  }
  return header;
}

// `first` is the first row that has a file in it, and `names` the columns in which any has.
TableLayout layout_around(const Rows& rows, Rows::const_iterator first, Dialect dialect,
                          Columns names, const ColumnChoice& choice, const NameTests& tests) {
  TableRow header = header_above({rows.begin(), first}, *first, names[0], tests);
  // Labels and row numbers may look like ids.
  const auto is_otherwise = [&](size_t i) {
    return heads_labels(header.cell(i)) || numbers_the_rows(header, i);
  };
  if (!choice.positions) std::erase_if(names, is_otherwise);
  const bool is_bare = names.size() == 1 && extension_of(first->cell(names[0])).empty();
  const bool is_a_guess = !choice.positions && header.line == 0 && is_bare && names[0] != 0;
  if (names.size() != 1 || is_a_guess) {
    throw DataError("line ", first->line, ": it is not clear which column names the files; check ",
                    "file_root, and pass columns=(names, label), as two headings or positions");
  }
  const size_t width = std::max(first->cells.size(), header.cells.size());
  TableLayout layout{dialect, names[0], 0, width, std::move(header), true};
  layout.label = choice.positions ? (*choice.positions)[1] : label_column(layout, *first);
  layout.width = std::max(layout.width, layout.label + 1);
  return layout;
}

// If so, the words are columns, and not the parts of a label.
bool has_three_words_throughout(const Rows& rows) {
  size_t width = 0;
  for (const TableRow& row : rows) {
    if (row.is_comment()) continue;
    if (width != 0 && row.cells.size() != width) return false;
    width = row.cells.size();
  }
  return width > 2;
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
    if (row.is_comment() || row.cells.size() < 2) return {};
    if (!choice.positions) return columns_where(row, is_file);
    const auto name = static_cast<size_t>((*choice.positions)[0]);
    return is_file(row.cell(name)) ? Columns{name} : Columns{};
  };
  const auto in_dialect = [&](Dialect dialect, bool numbered) -> std::optional<TableLayout> {
    const Rows rows = first_rows(text, dialect, tests);
    for (auto row = rows.begin(); row != rows.end(); ++row) {
      if (names_in(*row).empty() || is_split_wrongly(*row, dialect)) continue;
      if (numbered && !is_number(row->cell(1))) break;
      std::set<size_t> names;
      for (auto later = row; later != rows.end(); ++later) {
        for (const size_t column : names_in(*later)) names.insert(column);
      }
      return layout_around(rows, row, dialect, {names.begin(), names.end()}, choice, tests);
    }
    return std::nullopt;
  };
  const bool may_pair = !choice.positions || *choice.positions == std::vector{0, 1};
  // DALI's own form goes first, since its names may hold any separator.
  if (auto layout = may_pair ? in_dialect(Dialect::kPairs, true) : std::nullopt) return layout;
  for (const Dialect dialect : kDialects) {
    if (dialect == Dialect::kPairs &&
        (!may_pair || has_three_words_throughout(first_rows(text, Dialect::kWords, tests))))
      continue;
    if (auto layout = in_dialect(dialect, false)) return layout;
  }
  return may_pair ? in_dialect(Dialect::kPairs, false) : std::nullopt;
}

}  // namespace

TableLayout find_layout(std::string_view text, const ColumnChoice& choice, const NameTests& tests) {
  if (choice.headings) return layout_by_headings(text, *choice.headings, tests);
  const CellTest ends_right = [&](std::string_view cell) {
    return tests.has_extension(cleaned_name(cell)) && cell.find("://") == std::string_view::npos;
  };
  const CellTest exists = [&](auto cell) { return existing_name(cell, tests).has_value(); };
  const CellTest is_id = [&](auto cell) { return tests.complete(cleaned_name(cell)).has_value(); };
  // From the surest sign to the weakest. Under a wrong root, only the labels may seem to be ids.
  const CellTest surely = [&](auto cell) { return ends_right(cell) && exists(cell); };
  for (const CellTest& sign : {surely, exists, ends_right, is_id}) {
    if (auto layout = layout_by_files(text, choice, tests, sign)) return std::move(*layout);
  }
  const Rows lines = first_rows(text, Dialect::kPairs, tests);
  const auto first = std::ranges::find(lines, false, &TableRow::is_comment);
  if (first == lines.end()) throw DataError("it lists no files");
  const auto& cells = first->cells;
  const std::string line = cells.size() == 1 ? cells[0] : cells[0] + " " + cells[1];
  throw DataError("none of its first lines has a file's name and a label; line ", first->line,
                  " is \"", line.substr(0, 200), "\". Names start from file_root, or else from ",
                  "the list's folder; ids need file_filters for an unusual extension. For a list "
                  "of names alone, pass labels=\"folder\"");
}

}  // namespace sampletrack
