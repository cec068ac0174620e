#include "dataset/lists/table_rows.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "formats/text_file.h"

namespace sampletrack {

bool TableRows::next(TableRow& row) {
  row.cells.clear();
  while (row.cells.empty() && !rest_.empty()) {
    row.line = ++line_;
    dialect_ == Dialect::kPairs ? split_pair(row.cells) : split_cells(row.cells);
    if (row.cells.size() > 1) last_width_ = row.cells.size();
    while (!row.cells.empty() && trim(row.cells.back()).empty()) row.cells.pop_back();
  }
  const auto has_zero = [](const std::string& cell) { return cell.find('\0') != cell.npos; };
  if (std::ranges::any_of(row.cells, has_zero)) {
    throw DataError("line ", row.line, ": it is not text");
  }
  return !row.cells.empty();
}

std::optional<PlainPair> TableRows::peek_plain_pair() const {
  const size_t split = plain_length(rest_);
  if (split == 0 || split == rest_.size()) return std::nullopt;
  const bool blanks = dialect_ == Dialect::kPairs || dialect_ == Dialect::kWords;
  const char between = rest_[split];
  if (blanks ? between != ' ' && between != '\t' : between != static_cast<char>(dialect_))
    return {};
  const std::string_view after = rest_.substr(split + 1);
  const size_t end = plain_length(after);
  if (end == 0 || end == after.size() || (after[end] != '\n' && after[end] != '\r')) return {};
  return PlainPair{line_ + 1, rest_.substr(0, split), after.substr(0, end)};
}

void TableRows::skip(const PlainPair& pair) {
  rest_.remove_prefix(pair.first.size() + 1 + pair.second.size());
  take_line(rest_);
  line_++;
}

void TableRows::split_cells(std::vector<std::string>& cells) {
  const bool words = dialect_ == Dialect::kWords;
  const auto ends_cell = [&](char c) {
    return c == static_cast<char>(dialect_) || c == '\n' || c == '\r' || (words && c == '\t');
  };
  // A comment's quotes need not match.
  const bool quotes = !rest_.starts_with("# ");
  for (bool more = true; more;) {
    std::string& cell = cells.emplace_back();
    const size_t start = std::min(rest_.find_first_not_of(words ? " \t" : " "), rest_.size());
    const bool quoted = quotes && opens_a_quotation(start, cells.size() - 1);
    if (words || quoted) rest_.remove_prefix(start);
    if (quoted) take_quoted(cell);
    const std::string_view bare(rest_.begin(), std::ranges::find_if(rest_, ends_cell));
    cell += quoted ? trim(bare) : bare;
    rest_.remove_prefix(bare.size());
    more = !rest_.empty() && rest_[0] != '\n' && rest_[0] != '\r';
    if (more) rest_.remove_prefix(1);
  }
  take_line(rest_);
}

// Tab-separated text is often written with no quoting, so that a sentence may start with a mark.
bool TableRows::opens_a_quotation(size_t start, size_t cells_before) const {
  std::string_view text = rest_.substr(start);
  if (!text.starts_with('"')) return false;
  if (dialect_ != Dialect::kTab) return true;
  const std::string_view line = take_line(text);
  if (std::ranges::count(line, '"') % 2 == 0) return true;
  const auto is_whole = [this](std::string_view part, size_t before) {
    return before + std::ranges::count(part, '\t') + 1 == last_width_;
  };
  return !is_whole(line, cells_before) || !(text.empty() || is_whole(take_line(text), 0));
}

void TableRows::take_quoted(std::string& cell) {
  const int64_t opened = line_;
  for (;; cell += '"') {
    const size_t close = rest_.find('"', 1);
    if (close == std::string_view::npos) {
      throw DataError("line ", opened, ": a quotation mark is never closed");
    }
    cell += rest_.substr(1, close - 1);
    line_ += std::ranges::count(rest_.substr(0, close), '\n');
    rest_.remove_prefix(close + 1);
    if (!rest_.starts_with('"')) return;
  }
}

// The name ends at the last blank that follows an extension, unless a longer one exists.
void TableRows::split_pair(std::vector<std::string>& cells) {
  std::string_view line = take_line(rest_);
  line = line.substr(0, line.find_last_not_of(",; \t") + 1);
  const auto name_before = [line](size_t blank) {
    return line.substr(0, line.find_last_not_of(" \t", blank) + 1);
  };
  size_t split = line.find_last_of(" \t");
  for (size_t at = split; at != std::string_view::npos && at > 0;) {
    if (tests_.has_extension(unwrap(name_before(at)))) {
      if (at != split && !tests_.exists(std::string(name_before(split)))) split = at;
      break;
    }
    at = line.find_last_of(" \t", at - 1);
  }
  if (split == std::string_view::npos || tests_.has_extension(unwrap(line))) {
    cells.emplace_back(line);
    return;
  }
  cells.emplace_back(name_before(split));
  cells.emplace_back(line.substr(split + 1));
}

}  // namespace sampletrack
