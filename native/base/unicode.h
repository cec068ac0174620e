// Unicode's canonical equivalence: "é" is one character on Linux, and often two from a Mac.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace sampletrack {

bool is_ascii(std::string_view text);

void append_utf8(uint32_t code, std::string& out);

// Normalization Form D, which equivalent texts share. What is not UTF-8 stays as it is.
std::string decomposed(std::string_view text);

// Equivalent texts share this too, and it sorts as typed text does. It is Normalization Form C but
// for a few letters that the standard leaves apart.
std::string composed(std::string_view text);

// Whether decomposed text starts in the middle of a letter, with an accent or a Hangul vowel.
bool starts_inside_letter(std::string_view text);

// `text`, with each letter that `model` also has in the form that it has there.
std::string spelled_like(std::string_view text, std::string_view model);

}  // namespace sampletrack
