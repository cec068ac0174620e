#include "storage/remote/cloud.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

#include "base/fork.h"
#include "base/text.h"
#include "storage/locations.h"
#include "storage/remote/client_process.h"
#include "storage/remote/remote_store.h"

namespace sampletrack {
namespace {

std::vector<std::string> cloud_command;

// By the settings that they were started with. They end when their sockets close.
struct Processes {
  std::mutex mutex;
  std::map<std::string, std::shared_ptr<ClientProcess>> running;
};

bool concerns_the_client(std::string_view variable) {
  constexpr std::array kStarts{"aws_",
                               "boto",
                               "google_",
                               "gce_",
                               "dali_s3",
                               "dali_gcs",
                               "home=",
                               "path=",
                               "storage_",
                               "service_account",
                               "ssl_cert",
                               "requests_ca_bundle",
                               "sampletrack_cloud"};
  const std::string name = lowered(variable.substr(0, variable.find('=') + 1));
  return name.ends_with("_proxy=") || std::ranges::any_of(kStarts, [&name](const char* start) {
           return name.starts_with(start);
         });
}

// It keeps to the environment that it was made in.
class CloudClient : public ObjectClient {
 public:
  CloudClient() {
    for (char** variable = environ; *variable != nullptr; variable++) {
      environment_.emplace_back(*variable);
    }
    // Huge pages make the bodies a tenth cheaper to receive and to pass on.
    if (std::getenv("GLIBC_TUNABLES") == nullptr)
      environment_.emplace_back("GLIBC_TUNABLES=glibc.malloc.hugetlb=1");
    std::ranges::sort(environment_);
    for (const std::string& variable : environment_) {
      if (concerns_the_client(variable)) settings_.append(variable).push_back('\0');
    }
  }

  Pending ask(const Query& query) const override { return process()->ask(query); }

 private:
  std::shared_ptr<ClientProcess> process() const {
    constexpr size_t kMostKept = 3;
    auto& [mutex, running] = per_process<Processes>();
    const std::scoped_lock lock(mutex);
    const auto found = running.find(settings_);
    if (found != running.end() && !found->second->has_ended()) return found->second;
    if (running.size() >= kMostKept) {
      std::erase_if(running, [](const auto& entry) { return entry.second.use_count() == 1; });
    }
    auto started = std::make_shared<ClientProcess>(cloud_command, environment_);
    return running[settings_] = std::move(started);
  }

  std::vector<std::string> environment_;
  std::string settings_;
};

std::shared_ptr<const Store> open_bucket(const std::string& location) {
  if (cloud_command.empty()) {
    throw StoreError(location,
                     ": reading from the cloud needs Python; call st.load_plugin() first");
  }
  return std::make_shared<RemoteStore>(location, std::make_shared<CloudClient>());
}

const bool kCloud = register_store("s3", open_bucket) && register_store("gs", open_bucket);

}  // namespace

void set_cloud_command(std::vector<std::string> command) { cloud_command = std::move(command); }

void hurry_cloud_requests() {
  auto& [mutex, running] = per_process<Processes>();
  const std::scoped_lock lock(mutex);
  for (const auto& [settings, process] : running) process->tell(Query::Kind::kHurry);
}

}  // namespace sampletrack
