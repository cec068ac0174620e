// Its threads under the sanitizers. tests/cloud holds it against real servers.
#include "storage/remote/shortcut/shortcut.h"

#include <gtest/gtest.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <condition_variable>
#include <set>

#include "base/text.h"

namespace sampletrack::test {
namespace {

// An object's name is the one letter of which it has a megabyte. It never answers for "_".
class Server {
 public:
  Server() {
    sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof(address);
    EXPECT_EQ(::bind(listener_.get(), generic, size), 0);
    ::listen(listener_.get(), 1024);
    ::getsockname(listener_.get(), generic, &size);
    port = ntohs(address.sin_port);
    accepting_ = std::jthread([this] {
      std::vector<std::jthread> serving;
      while (Descriptor peer{::accept(listener_.get(), nullptr, nullptr)}) {
        serving.emplace_back(serve, std::move(peer));
      }
    });
  }
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server() { ::shutdown(listener_.get(), SHUT_RDWR); }

  int port = 0;

 private:
  static void serve(const Descriptor& peer) {
    std::string request;
    for (char c = 0; ::recv(peer.get(), &c, 1, 0) == 1;) {
      request += c;
      if (!request.ends_with("\r\n\r\n")) continue;
      const char name = request.at(request.find("/b/") + 3);
      const int64_t last = std::stoll(request.substr(request.find("bytes=0-") + 8));
      const std::string answer =
          concat("HTTP/1.1 206 \r\nETag: \"t\"\r\nContent-Range: bytes 0-", last, "/1000000\r\n",
                 "Content-Length: ", last + 1, "\r\n\r\n", std::string(last + 1, name));
      if (name != '_') ::send(peer.get(), answer.data(), answer.size(), MSG_NOSIGNAL);
      request.clear();
    }
  }

  const Descriptor listener_{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  std::jthread accepting_;
};

class Shortcuts : public testing::Test, protected Shortcut::Client {
 protected:
  Shortcuts() {
    shortcut_.permit("s3://b/", concat("600000", '\0', "http://127.0.0.1:", server_.port, "/b/"));
  }

  void settle(int64_t id, Answer answer) override {
    const std::scoped_lock lock(mutex_);
    answers_.emplace(id, std::move(answer));
    changed_.notify_all();
  }

  void send(int64_t id, const Query& query) override {
    const std::scoped_lock lock(mutex_);
    if (query.kind == Query::Kind::kGet) given_back_.insert(id);
    changed_.notify_all();
  }

  bool take(int64_t id, char name, int64_t count, const std::shared_ptr<void>& wanted) {
    return shortcut_.take(id, {Query::Kind::kGet, concat("s3://b/", name), 0, count}, wanted);
  }

  const std::shared_ptr<void> wanted_ = std::make_shared<int>();
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<int64_t, Answer> answers_;
  std::set<int64_t> given_back_;
  Server server_;
  Bodies bodies_;
  Shortcut shortcut_{*this, bodies_};
};

TEST_F(Shortcuts, EachQueryGetsItsOwnBytesAmongOthersThatAreWithdrawn) {
  constexpr int64_t kCount = 100;
  const auto name_of = [](int64_t id) { return static_cast<char>('a' + id % 26); };
  const auto ask_for_all = [&](int64_t first, bool are_wanted) {
    for (int64_t id = first; id < first + kCount; id++) {
      EXPECT_TRUE(take(id, name_of(id), 1 + id % kCount * 5000,
                       are_wanted ? wanted_ : std::make_shared<int>()));
    }
  };
  std::jthread withdrawing(ask_for_all, kCount, false);
  ask_for_all(0, true);
  withdrawing.join();
  std::unique_lock lock(mutex_);
  for (int64_t id = 0; id < kCount; id++) {
    changed_.wait(lock, [&] { return answers_.contains(id) || given_back_.contains(id); });
    EXPECT_TRUE(answers_[id].text() == std::string(1 + id * 5000, name_of(id))) << id;
  }
}

TEST_F(Shortcuts, InAHurryASilentServersQueriesAreGivenBack) {
  constexpr int64_t kCount = 300;
  for (int64_t id = 0; id < kCount; id++) ASSERT_TRUE(take(id, '_', 3 << 20, wanted_));
  shortcut_.hurry();
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return std::ssize(given_back_) == kCount; });
  EXPECT_TRUE(answers_.empty());
}

TEST_F(Shortcuts, AHurryAloneTakesNoQueryAway) {
  shortcut_.hurry();
  EXPECT_TRUE(take(0, 'a', 1, wanted_));
}

}  // namespace
}  // namespace sampletrack::test
