#include "storage/remote/shortcut/shortcut.h"

#include <algorithm>
#include <utility>

#include "storage/held_files.h"
#include "storage/limits.h"

namespace sampletrack {
namespace {

using namespace std::chrono_literals;

// Temporary keys are renewed minutes before they expire.
constexpr auto kRenewalAge = 10s;
constexpr auto kOldestPermit = 30s;
// As long as the child's, during which it sends no permit.
constexpr auto kHurry = 6s;

// The child has the words for a name that cannot be a key. libcurl would resolve its dots.
bool is_plain(const Query& query) {
  const auto is_control = [](unsigned char c) { return c < ' ' || c == 0x7f; };
  const std::string url = query.url + '/';
  return query.kind == Query::Kind::kGet && query.count > 0 && url.find("/./") == url.npos &&
         url.find("/../") == url.npos && std::ranges::none_of(url, is_control);
}

}  // namespace

void Shortcut::start_threads(const Libcurl& curl) {
  // The child's bounds are the same. One thread decrypts a gigabyte or two a second.
  constexpr int64_t kMost = 256;
  constexpr int kMostLarge = 64;
  const auto count = static_cast<int>(std::clamp<int64_t>(read_limits().cores / 2, 1, 4));
  const auto most = static_cast<int>(std::clamp<int64_t>(descriptor_limit() / 4, count, kMost));
  while (std::ssize(threads_) < count) {
    threads_.push_back(std::make_unique<Transfers>(curl, bodies_, most / count, kMostLarge / count,
                                                   std::bind_front(&Shortcut::conclude, this)));
  }
}

void Shortcut::permit(const std::string& bucket, std::string_view text) {
  const Libcurl* curl = libcurl();
  if (curl == nullptr) return;
  const std::scoped_lock lock(mutex_);
  try {
    if (threads_.empty()) start_threads(*curl);
  } catch (const std::exception&) {
    return;  // There is no thread or descriptor to spare.
  }
  Bucket& own = buckets_[bucket];
  own.permit = std::make_shared<const Permit>(text);
  own.asked_at = own.permitted_at = Clock::now();
}

void Shortcut::hurry() {
  const std::scoped_lock lock(mutex_);
  hurried_until_ = Clock::now() + kHurry;
  for (const auto& thread : threads_) thread->hurry(hurried_until_);
}

bool Shortcut::take(int64_t id, const Query& query, std::weak_ptr<void> wanted) {
  if (!is_plain(query)) return false;
  const auto now = Clock::now();
  std::unique_lock lock(mutex_);
  const auto found = buckets_.find(bucket_of(query.url));
  if (found == buckets_.end() || !found->second.permit) return false;
  Bucket& own = found->second;
  if (now < own.paused_until || now > own.permitted_at + kOldestPermit) return false;
  const bool is_due = now > own.asked_at + kRenewalAge;
  if (is_due) own.asked_at = now;
  Transfers& thread = *threads_[taken_++ % threads_.size()];
  const bool is_taken = thread.add({id, query, own.permit, std::move(wanted)});
  lock.unlock();
  if (is_due) client_.send(0, {Query::Kind::kPermit, found->first, 0, 0});
  return is_taken;
}

void Shortcut::conclude(const Errand& errand, std::optional<Answer> answer) {
  std::unique_lock lock(mutex_);
  Bucket& own = buckets_.find(bucket_of(errand.query.url))->second;
  if (answer) {
    own.pause = {};
  } else if (const auto now = Clock::now(); now < hurried_until_) {
    own.permit = nullptr;
  } else if (now >= own.paused_until) {
    own.pause = std::clamp<Clock::duration>(2 * own.pause, 1s, 1h);
    own.paused_until = now + own.pause;
  }
  lock.unlock();
  if (answer) return client_.settle(errand.id, std::move(*answer));
  client_.send(errand.id, errand.query);
}

}  // namespace sampletrack
