// The limit: the reader's system calls into huge pages, with no checks, no DALI and no consumer.
// `tuned` adds the reader's private descriptor tables and grouped opens.
#include <fcntl.h>
#include <sched.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstring>
#include <thread>
#include <vector>

struct Job {
  const char* folder;
  const char* const* names;  // of each sample's file
  const int64_t* starts;     // of each sample in its file
  const int64_t* shifts;     // of each of a sample's spans
  const int64_t* lengths;    // of each sample's one span, if they differ; span_bytes is the most
  const char* mapping;       // of the one file, if its rows are copied rather than read
  char* output;              // a batch for each thread
  int64_t spans, span_bytes, header_bytes, batch_size, batches, threads, one_file, cold, tuned;
  double seconds;
};

namespace {

bool read_batch(const Job& job, int folder, int64_t batch, char* out) {
  const auto length = [&](int64_t i) { return job.lengths ? job.lengths[i] : job.span_bytes; };
  if (job.mapping != nullptr) {
    for (int64_t i = batch * job.batch_size; i < (batch + 1) * job.batch_size; i++) {
      std::memcpy(out, job.mapping + job.starts[i], length(i));
      out += length(i);
    }
    return true;
  }
  const int shared = job.one_file ? openat(folder, job.names[0], O_RDONLY) : -1;
  std::array<int, 8> opened{};
  const int64_t group = job.tuned && job.batch_size % 8 == 0 ? 8 : 1;
  bool complete = true;
  for (const bool advising : {true, false}) {
    if (advising && !job.cold) continue;
    for (int64_t i = batch * job.batch_size; i < (batch + 1) * job.batch_size; i++) {
      for (int64_t j = 0; !job.one_file && i % group == 0 && j < group; j++) {
        opened[j] = openat(folder, job.names[i + j], O_RDONLY);
      }
      const int fd = job.one_file ? shared : opened[i % group];
      for (int64_t span = 0; span < job.spans; span++) {
        const int64_t offset = job.starts[i] + job.shifts[span] - job.header_bytes;
        const int64_t bytes = job.header_bytes + length(i);
        if (advising) {
          posix_fadvise(fd, offset, bytes, POSIX_FADV_WILLNEED);
          continue;
        }
        std::array<char, 128> header;
        const std::array<iovec, 2> parts{{{header.data(), static_cast<size_t>(job.header_bytes)},
                                          {out, static_cast<size_t>(length(i))}}};
        complete &= bytes == (job.header_bytes ? preadv(fd, parts.data(), 2, offset)
                                               : pread(fd, out, bytes, offset));
        out += length(i);
      }
      if (!job.one_file) close(fd);
    }
  }
  if (job.one_file) close(shared);
  return complete;
}

}  // namespace

// Returns the batches read, or -1 if a read fell short. A warm run goes round until time is up.
extern "C" int64_t read_batches(const Job* job) {
  using Clock = std::chrono::steady_clock;
  const auto end = Clock::now() + std::chrono::duration<double>(job->seconds);
  const int folder = open(job->folder, O_PATH);
  std::atomic<int64_t> next = 0;
  std::atomic<bool> complete = true;
  std::vector<std::jthread> threads;
  threads.reserve(job->threads);
  for (int64_t thread = 0; thread < job->threads; thread++) {
    threads.emplace_back([&, thread] {
      if (job->tuned) unshare(CLONE_FILES);
      char* out = job->output + thread * job->batch_size * job->spans * job->span_bytes;
      do {
        const int64_t batch = next++;
        if (job->cold && batch >= job->batches) return;
        if (!read_batch(*job, folder, batch % job->batches, out)) complete = false;
      } while (Clock::now() < end);
    });
  }
  threads.clear();
  close(folder);
  if (!complete) return -1;
  return job->cold ? std::min(next.load(), job->batches) : next.load();
}
