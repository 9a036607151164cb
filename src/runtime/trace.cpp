#include "runtime/trace.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <optional>
#include <set>

#include "base/error.h"

namespace gx::runtime {
namespace {

/// Linux numbers its threads below this.
constexpr std::int64_t first_worker_track = 1 << 22;

std::string json_string(std::string_view text) {
  std::string quoted = "\"";
  for (const unsigned char c : text) {
    if (c < ' ' || c == '"' || c == '\\') {
      quoted += fmt::format("\\u{:04x}", c);
    } else {
      quoted += static_cast<char>(c);
    }
  }
  return quoted + '"';
}

/// The format allows the closing bracket to be missing, so a process that is killed leaves a trace.
class TraceFile {
 public:
  explicit TraceFile(const char* path) : file_(path) {
    require(file_.is_open(), "GRADIX_PROFILE", "cannot write {}: {}", path, std::strerror(errno));
    file_ << fmt::format(
                 R"([{{"ph":"M","name":"process_name","pid":{},"args":{{"name":"Gradix"}}}})",
                 process_)
          << std::flush;
    listener_.emplace([this](const KernelRun& run) { add(run); });
  }

  ~TraceFile() {
    if (getpid() != process_) return;
    listener_.reset();
    file_ << pending_ << "]\n";
  }

 private:
  void add(const KernelRun& run) {
    constexpr size_t most_pending_bytes = 1 << 20;
    const Kernel& kernel = *run.kernel;
    for (const auto& [track, time] : bars_of(run)) {
      if (tracks_.insert(track).second) {
        add_event(track, "thread_name", R"("ph":"M","args":{{"name":"{}"}})", track_name(track));
      }
      add_event(
          track, kernel.name,
          R"("ph":"X","ts":{:.3f},"dur":{:.3f},"args":{{"source":{},"flop_count":{},"byte_count":{}}})",
          static_cast<double>(time.start - start_) / 1e3, static_cast<double>(time.length()) / 1e3,
          json_string(kernel.source), kernel.flops, kernel.bytes);
    }
    if (!run.is_program() && pending_.size() < most_pending_bytes) return;
    // The child of a fork() shares the file, and leaves it to its parent.
    if (getpid() == process_) file_ << pending_ << std::flush;
    pending_.clear();
  }

  template <class... Args>
  void add_event(std::int64_t track, std::string_view name, fmt::format_string<Args...> rest,
                 Args&&... args) {
    pending_ += fmt::format(",\n{{\"name\":{},\"pid\":{},\"tid\":{},{}}}", json_string(name),
                            process_, track, fmt::format(rest, std::forward<Args>(args)...));
  }

  std::ofstream file_;
  int process_ = getpid();
  std::int64_t start_ = Period::now();
  std::set<std::int64_t> tracks_;
  std::string pending_;
  std::optional<Listener> listener_;
};

}  // namespace

std::vector<Bar> bars_of(const KernelRun& run) {
  std::vector<Bar> bars = {{gettid(), run.time}};
  for (const GridRun& grid : run.grids) {
    std::map<int, Period> parts;
    for (const auto& [time, worker] : grid.tasks) {
      if (worker == 0) continue;
      Period& part = parts.try_emplace(worker, time).first->second;
      part = {std::min(part.start, time.start), std::max(part.end, time.end)};
    }
    for (const auto& [worker, time] : parts) bars.push_back({first_worker_track + worker, time});
  }
  return bars;
}

std::string track_name(std::int64_t track) {
  return track < first_worker_track ? fmt::format("caller {}", track)
                                    : fmt::format("worker {}", track - first_worker_track);
}

bool traces_to_file() {
  const char* path = secure_getenv("GRADIX_PROFILE");
  if (path == nullptr || path[0] == '\0') return false;
  static const TraceFile file(path);
  return true;
}

}  // namespace gx::runtime
