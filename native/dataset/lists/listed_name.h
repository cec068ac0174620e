// Which file a name means, as it stands in a list or a table that someone typed or saved.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace sampletrack {

struct NameTests {
  // Whether it ends as the dataset's files do. A plain name that does is taken on trust.
  std::function<bool(std::string_view name)> has_extension;
  std::function<bool(const std::string& name)> exists;
  // The file that a table means by a name without its extension.
  std::function<std::optional<std::string>(const std::string& id)> complete;
};

// How much of the start of `text` has only one reading, whatever the separator.
size_t plain_length(std::string_view text);
inline bool is_plain_name(std::string_view text) { return plain_length(text) == text.size(); }

// In UTF-8, without blanks and quotes, and with forward slashes.
std::string cleaned_name(std::string_view text);

// The most literal reading that exists, so that any real name can be listed.
std::optional<std::string> existing_name(std::string_view text, const NameTests& tests);

}  // namespace sampletrack
