// A descriptor table of its own for a reading thread. Threads that share one contend for it at
// every open and close, which shows when the files are small and cached.
#pragma once

#include <span>

#include "storage/local/descriptor.h"

namespace sampletrack {

// From here on, the calling thread can use only `keep` and what it opens itself, and no other
// thread can use those. It does nothing where that would be unsafe or is unsupported.
// Whatever the thread then prints is lost, so it must hand its warnings to another thread.
void make_descriptors_private(int keep);

// If so, what this thread holds open does not count against the rest of the process.
bool has_private_descriptors();

// On such a thread, closes those that are numbered in a row with one system call.
void close_together(std::span<Descriptor> descriptors);

}  // namespace sampletrack
