#include "tools/service/runner.hpp"

#include <array>

#include "base/byte_size.hpp"
#include "base/dtype.hpp"
#include "base/log.hpp"
#include "base/shape.hpp"
#include "jit/from_graph.hpp"
#include "kiln/memory.hpp"
#include "runtime/access.hpp"
#include "tools/command/outputs.hpp"
#include "tools/service/jobs.hpp"
#include "tools/service/metrics.hpp"
#include "tools/service/refusal.hpp"

namespace kiln::service {
namespace {

constexpr std::size_t kProgramsKept = 128;

}  // namespace

Runner::Runner(const Settings& settings, const Device& device, Workers& workers)
    : settings_(settings), device_(device), workers_(workers), programs_(kProgramsKept) {
  set_memory_limit(device, settings.device_memory.value_or(memory_usage(device).total / 4 * 3));
}

std::string Runner::target() const {
  return runtime::Access::of(device_).target().full_name();
}

std::shared_ptr<const Runner::Loaded> Runner::load(const RunRequest& request) {
  const detail::ProgramText& text = request.program();
  const cache::Key key = cache::Key::of(std::array<std::string_view, 4>{
      text.text, text.file, text.function, request.fast_math() ? "fast" : "exact"});
  if (!programs_.contains(key)) {
    workers_.run(trial_job(text, target()));
  }
  return programs_.get(key, [&] {
    const detail::Program program = detail::Program::parse(text);
    return std::make_shared<const Loaded>(Loaded{
        program.graph,
        detail::function_of(program, {.device = device_, .fast_math = request.fast_math()})});
  });
}

std::string Runner::run(RunRequest request) {
  const std::shared_ptr<const Loaded> loaded = load(request);
  request.match(loaded->graph);
  {
    // Whatever has to be compiled holds up neither the device nor any of its memory.
    const std::vector<Argument> outline = request.outline(device_, residents_);
    const std::vector<TensorType> types = loaded->function.result_types(outline);
    std::uint64_t bytes = 0;
    for (std::size_t i = 0; i < types.size(); ++i) {
      bytes +=
          request.kept_as(i) ? 0 : storage_bytes(types[i].dtype, element_count(types[i].shape));
      check_reply_size(bytes);
    }
    loaded->function.prepare(outline);
  }
  std::string reply;
  on_device([&] {
    const std::vector<Tensor> results = loaded->function.call(request.upload(device_, residents_));
    device_.synchronize();
    Residents::Tensors kept;
    NamedTensors sent;
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (const std::optional<std::string> name = request.kept_as(i)) {
        kept.emplace(*name, results[i]);
      } else {
        sent.set(command::result_name(i), results[i]);
      }
    }
    reply = io::encode_safetensors(sent);
    residents_.put(kept);
  });
  return reply;
}

Residents::Tensors Runner::store(std::string file, const std::string& name) {
  const io::SafetensorsFile contents("the body", std::move(file));
  if (!name.empty() && contents.entries().size() != 1) {
    refuse(kBadRequest, "expected one tensor, but the body holds {}",
           io::list_names(contents.entries()));
  }
  for (const auto& [own_name, entry] : contents.entries()) {
    Residents::check_name(name.empty() ? own_name : name);
  }
  Residents::Tensors tensors;
  on_device([&] {
    Residents::Tensors made;
    for (const auto& [own_name, entry] : contents.entries()) {
      made.emplace(name.empty() ? own_name : name, contents.read(own_name).to_tensor(device_));
    }
    residents_.put(made);
    tensors = std::move(made);
  });
  return tensors;
}

std::string Runner::fetch(const std::string& name) {
  std::string reply;
  on_device([&] {
    const Tensor tensor = residents_.at(name);
    check_reply_size(storage_bytes(tensor.dtype(), tensor.size()));
    reply = io::encode_safetensors({{name, tensor}});
  });
  return reply;
}

void Runner::check_reply_size(std::uint64_t bytes) const {
  if (bytes > settings_.max_request) {
    refuse(kTooLarge, "the reply would be {}, and the limit is {} (--max-request)",
           format_byte_size(bytes), format_byte_size(settings_.max_request));
  }
}

void Runner::on_device(const std::function<void()>& task) {
  thread_.run([&] {
    try {
      task();
    } catch (const Error& error) {
      recover(error);
      throw;
    }
  });
}

/// Leaves nothing of a failed request for the next to trip over.
void Runner::recover(const Error& error) {
  try {
    device_.synchronize();
    if (error.kind() == ErrorKind::out_of_memory) {
      release_cached_memory(device_);
    }
  } catch (const Error& again) {
    if (again.kind() == ErrorKind::device) {
      logging::warn_once("failed device", "{} has failed: {}", device_.name(), again.what());
      const std::scoped_lock lock(failure_mutex_);
      failure_ = again.what();
    }
  }
}

std::string Runner::failure() const {
  const std::scoped_lock lock(failure_mutex_);
  return failure_;
}

std::string Runner::metrics() const {
  const Residents::Tensors tensors = residents_.all();
  std::int64_t bytes = 0;
  for (const auto& [name, tensor] : tensors) {
    bytes += storage_bytes(tensor.dtype(), tensor.size());
  }
  std::size_t used = 0;
  std::size_t limit = 0;
  if (failure().empty()) {
    const MemoryUsage memory = memory_usage(device_);
    used = memory.used;
    limit = memory.limit.value_or(0);
  }
  return metric_text("kiln_launches_total", "Kernels launched.", statistics().launches) +
         metric_text("kiln_resident_tensors", "Named tensors on the device.", tensors.size()) +
         metric_text("kiln_resident_bytes", "Their size.", bytes) +
         metric_text("kiln_device_memory_bytes", "Device memory in use.", used) +
         metric_text("kiln_device_memory_limit_bytes", "Its limit.", limit);
}

}  // namespace kiln::service
