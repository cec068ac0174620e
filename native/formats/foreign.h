// Tells what a file is when it is not what was asked for, and what to do with it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace sampletrack {

// As much of a file's start as it takes to tell its kind.
constexpr int64_t kTellingBytes = 1024;

// Each of these is a cause, such as "it is an HDF5 file, not a .npy file; read it with h5py...".

// Empty unless `start` has the magic bytes of a known format.
std::optional<std::string> foreign_format(std::string_view start);

// Empty unless a folder or an archive that holds a file of this name is of a known format.
std::optional<std::string> foreign_container(std::string_view file_name);

// For anything that lacks the magic bytes of a .npy file.
std::string why_not_npy(std::string_view start);

// Empty unless a file that should hold bare values is plainly of a known format.
std::optional<std::string> why_not_headerless(std::string_view start, std::string_view name);

// For a file that should be `wanted`, such as "a tar archive".
std::string why_not(std::string_view wanted, std::string_view start);

// Empty unless the file only stands where data should be, as a failed download's web page does.
std::optional<std::string> stands_for_data(std::string_view start, std::string_view name);

// Whether `start` is unlike UTF-8 or 8-bit text, by its control characters or its lack of lines.
bool is_binary(std::string_view start);

}  // namespace sampletrack
