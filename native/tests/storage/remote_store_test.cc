// The remote store on a client that answers from memory. tests/cloud/ has the real client.
#include "storage/remote/remote_store.h"

#include <thread>

#include "storage/holding_store.h"
#include "storage/locations.h"
#include "storage/store_contract.h"
#include "support/files.h"
#include "support/memory_store.h"

namespace sampletrack::test {
namespace {

class MemoryClient : public ObjectClient {
 public:
  Pending ask(const Query& query) const override {
    requests++;
    Answer answer;
    std::string body;
    try {
      body = respond(query, query.url.substr(query.url.find("/data/") + 6), answer);
    } catch (const StoreError& error) {
      answer.status = Answer::Status::kFault;
      body = error.what();
    } catch (const DataError&) {
      answer.status = Answer::Status::kMissing;
    }
    bytes += answer.body_bytes = std::ssize(body);
    answer.body = std::make_unique<char[]>(body.size());
    body.copy(answer.body.get(), body.size());
    std::promise<Answer> promise;
    promise.set_value(std::move(answer));
    return {promise.get_future().share(), nullptr};
  }

  const std::shared_ptr<MemoryStore> objects = MemoryStore::create();
  mutable std::atomic<int64_t> requests = 0, bytes = 0;

 private:
  std::string respond(const Query& query, const std::string& key, Answer& answer) const {
    if (query.kind != Query::Kind::kGet) return listing(key, query.kind == Query::Kind::kListAll);
    const auto file = objects->open(key.c_str(), Caching::kCached);
    answer.size = file->size();
    answer.etag = file->version().tag;
    const int64_t start = std::min(query.offset, file->size());
    return file->read_string(start, std::min(query.count, file->size() - start));
  }

  std::string listing(const std::string& folder, bool deep, const std::string& within = "") const {
    std::string text;
    for (const auto& [own, kind] : objects->entries(folder + within)) {
      const std::string name = within + own + (kind == FolderEntry::Kind::kFolder ? "/" : "");
      const Version version = objects->version((folder + name).c_str()).value_or(Version());
      text += deep && name.ends_with('/')
                  ? listing(folder, true, name)
                  : concat(name, '\0', version.size, '\0', version.tag, '\0');
    }
    return text;
  }
};

class RemoteFixture : public StoreFixture {
 public:
  RemoteFixture() {
    register_store(scheme_, [client = client_](const std::string& location) {
      return std::make_shared<RemoteStore>(location, client);
    });
  }

  std::string location() const override { return scheme_ + "://bucket/data"; }
  void write(const std::string& name, const std::string& contents) override {
    client_->objects->write(name, contents);
  }
  void remove(const std::string& name) override { client_->objects->remove(name); }
  void during_an_outage(const std::function<void()>& action) override {
    client_->objects->down = true;
    action();
    client_->objects->down = false;
  }

 private:
  static inline int count_ = 0;
  std::string scheme_ = concat("remote", count_++);
  std::shared_ptr<MemoryClient> client_ = std::make_shared<MemoryClient>();
};

INSTANTIATE_TEST_SUITE_P(Remote, StoreContract, testing::Values(&make_fixture<RemoteFixture>));

class Requests : public testing::Test {
 protected:
  std::shared_ptr<MemoryClient> client_ = std::make_shared<MemoryClient>();
  RemoteStore store_{"s3://bucket/data/", client_};
};

TEST_F(Requests, AListingAnswersForWhatIsThereAndWhatIsNot) {
  client_->objects->write("a/x", "contents");
  store_.list([](const std::string&) { return true; }, {});
  EXPECT_TRUE(store_.has("a/x") && store_.has("b/../a//x") && !store_.has("a/y") &&
              !store_.has("c/d"));
  EXPECT_EQ(store_.open("a/x", Caching::kCached)->size(), 8);
  EXPECT_EQ(client_->requests, 1);
}

TEST_F(Requests, ManyQuestionsAboutOneFolderBecomeAListing) {
  for (int i = 0; i < 500; i++) client_->objects->write("a/" + numbered(i), "x");
  for (int i = 0; i < 600; i++) EXPECT_EQ(store_.has("a/" + numbered(i)), i < 500);
  EXPECT_EQ(client_->requests, 2);
}

TEST_F(Requests, NearRangesShareOneAndFarOnesDoNot) {
  const std::string contents = noise(4 << 20, 0);
  client_->objects->write("x", contents);
  store_.entries("");
  const auto file = store_.open("x", Caching::kCached);
  const std::vector<Range> ranges{{3 << 20, 100}, {30000, 100}, {0, 100}, {100, 100}};
  client_->requests = client_->bytes = 0;
  file->prefetch(ranges);
  for (const Range& one : ranges) {
    EXPECT_EQ(file->read_string(one.offset, 100), contents.substr(one.offset, 100));
  }
  EXPECT_EQ(client_->requests, 2);
  EXPECT_EQ(client_->bytes, 30100 + 100);
}

TEST_F(Requests, AFileThatIsReadThroughTakesFewEvenIfItIsOpenedForEachRead) {
  const std::string contents = noise(4 << 20, 0);
  client_->objects->write("x", contents);
  store_.entries("");
  for (int64_t at = 0; at < 4 << 20; at += 4096) {
    ASSERT_EQ(store_.open("x", Caching::kCached)->read_string(at, 4096), contents.substr(at, 4096));
  }
  EXPECT_LT(client_->requests, 12);
}

TEST_F(Requests, HeldRangesServeAnyThreadUntilTheyAreDropped) {
  const std::string contents = noise(1 << 20, 0);
  client_->objects->write("x", contents);
  const auto source = std::make_shared<RemoteStore>("s3://bucket/data/", client_);
  const HoldingStore store(source);
  store.entries("");
  const auto read_own = [&](int64_t start) {
    for (int round = 0; round < 50; round++) {
      const auto hold = store.hold("x", {{Range{start, 300'000}}});
      for (int64_t at = start; at < start + 290'000; at += 29'000) {
        ASSERT_EQ(store.open("x", Caching::kCached)->read_string(at, 900),
                  contents.substr(at, 900));
      }
    }
  };
  {
    const std::jthread one(read_own, 0);
    const std::jthread overlapping(read_own, 200'000);
  }
  EXPECT_EQ(client_->requests, 1 + 100);
  store.open("x", Caching::kCached)->read_string(0, 10);
  EXPECT_EQ(client_->requests, 1 + 100 + 1);
}

}  // namespace
}  // namespace sampletrack::test
