#include "tools/service/jobs.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>
#include <nlohmann/json.hpp>

#include <csignal>
#include <cstdio>
#include <iostream>
#include <new>
#include <sstream>

#include "base/byte_size.hpp"
#include "base/sanitizers.hpp"
#include "base/url.hpp"
#include "cache/outage.hpp"
#include "jit/from_graph.hpp"
#include "jit/kernel_cache.hpp"
#include "jit/remote/cbor.hpp"
#include "jit/remote/protocol.hpp"
#include "jit/variants/sizes.hpp"
#include "tools/service/refusal.hpp"

namespace kiln::service {
namespace {

using nlohmann::json;

/// The service keeps the graphs that it runs in its own memory.
constexpr std::size_t kMaxServedNodes = 50'000;

std::string do_trial(const json& job) {
  const detail::Program program = detail::Program::parse(
      {detail::bytes_in(job.at("text")), job.at("file"), job.at("function")});
  if (ir::topological_order(program.graph.outputs).size() > kMaxServedNodes) {
    refuse(kTooLarge, "{} expands to more than {} primitive operations", program.graph.name,
           kMaxServedNodes);
  }
  try {
    detail::lower_dense(program.graph, {}, parse_full_target(job.at("target").get<std::string>()));
  } catch (const Error&) {
    // Only the cost matters here. A call with real sizes may do better, or will say what is wrong.
    return "";
  }
  return "";
}

std::string do_kernels(const json& job) {
  detail::KernelsRequest request = detail::decode_request(detail::bytes_in(job.at("request")));
  if (request.program) {
    const detail::Program program = detail::Program::parse({request.program->text, "<client>"});
    if (!detail::is_call_of(program.graph, request.program->call)) {
      refuse(kBadRequest, "the call does not fit its program");
    }
    request.sources =
        codegen::lower(program.graph, request.program->call, request.target, request.options)
            .kernels;
  } else if (!job.at("allows_source")) {
    refuse(kForbidden,
           "it takes no kernel source without --allow-kernel-source; that is needed for custom "
           "kernels and scalar functions, and by a client of another release of Kiln");
  }
  const bool fast_math = request.options.fast_math;
  const auto binaries = detail::build_binaries(request.target, request.sources, fast_math);
  detail::ServedBinaries served;
  for (std::size_t i = 0; i < binaries.size(); ++i) {
    served[detail::served_key(request.target, request.sources[i], fast_math)] = *binaries[i];
  }
  return detail::encode_binaries(served);
}

std::string do_bundle(const json& job) {
  std::vector<BundleInput> inputs;
  for (const json& input : job.at("inputs")) {
    inputs.push_back({detail::bytes_in(input.at("text")), input.at("file"), input.at("function")});
  }
  BundleOptions options = {.targets = job.at("targets"), .fast_math = job.at("fast_math")};
  for (const json& range : job.at("dimensions")) {
    options.dimensions[range.at("name")] = {range.at("min"), range.at("max")};
  }
  return compile_bundle(inputs, options);
}

Outcome outcome_of_job(std::uint64_t memory_limit) {
  try {
    std::ostringstream bytes;
    bytes << std::cin.rdbuf();
    return {.body = do_job(bytes.view())};
  } catch (const std::bad_alloc&) {
    return {.status = kUnprocessable,
            .body = fmt::format("compiling needs more than {} of memory (--compile-memory)",
                                format_byte_size(memory_limit))};
  } catch (const std::exception& error) {
    return {.status = refusal_for(error).status(), .body = error.what()};
  }
}

void confine_worker(std::uint64_t memory_limit) {
  // If the service dies, so does the worker's group, with any compiler that it has started.
  static_cast<void>(std::signal(SIGHUP, [](int /*signal*/) { kill(-getpid(), SIGKILL); }));
  prctl(PR_SET_PDEATHSIG, SIGHUP);
  // A compiler that it starts must not keep the pipe open.
  fcntl(kOutcomeDescriptor, F_SETFD, FD_CLOEXEC);
  // Unlike RLIMIT_AS, this does not count libraries, or addresses that are only reserved.
  // It does count AddressSanitizer's terabytes of shadow.
  if (!kAddressSanitizer) {
    const rlimit memory = {memory_limit, memory_limit};
    setrlimit(RLIMIT_DATA, &memory);
  }
  const rlimit none = {0, 0};
  setrlimit(RLIMIT_CORE, &none);
}

}  // namespace

std::string trial_job(const detail::ProgramText& program, const std::string& target) {
  return detail::to_cbor({{"kind", "trial"},
                          {"text", detail::cbor_bytes(program.text)},
                          {"file", program.file},
                          {"function", program.function},
                          {"target", target}});
}

std::string kernels_job(std::string_view request, bool allows_source) {
  return detail::to_cbor({{"kind", "kernels"},
                          {"request", detail::cbor_bytes(request)},
                          {"allows_source", allows_source}});
}

std::string bundle_job(const std::vector<BundleInput>& inputs, const BundleOptions& options) {
  json job = {{"kind", "bundle"},
              {"inputs", json::array()},
              {"targets", options.targets},
              {"dimensions", json::array()},
              {"fast_math", options.fast_math}};
  for (const BundleInput& input : inputs) {
    job["inputs"].push_back({{"text", detail::cbor_bytes(input.text)},
                             {"file", input.file_name},
                             {"function", input.function}});
  }
  for (const auto& [name, range] : options.dimensions) {
    job["dimensions"].push_back({{"name", name}, {"min", range.min}, {"max", range.max}});
  }
  return detail::to_cbor(job);
}

std::string do_job(std::string_view bytes) {
  const json job = detail::from_cbor(bytes);
  const std::string kind = job.at("kind");
  return kind == "trial" ? do_trial(job) : kind == "kernels" ? do_kernels(job) : do_bundle(job);
}

std::string encode_outcome(const Outcome& outcome) {
  return detail::to_cbor({{"status", outcome.status},
                          {"body", detail::cbor_bytes(outcome.body)},
                          {"compiled", outcome.compiled},
                          {"cache_hits", outcome.cache_hits},
                          {"remote_outage", outcome.remote_outage}});
}

Outcome decode_outcome(std::string_view bytes) {
  const json fields = detail::from_cbor(bytes);
  return {.status = fields.at("status"),
          .body = detail::bytes_in(fields.at("body")),
          .compiled = fields.at("compiled"),
          .cache_hits = fields.at("cache_hits"),
          .remote_outage = fields.at("remote_outage")};
}

void work(std::uint64_t memory_limit) {
  confine_worker(memory_limit);
  std::ios::sync_with_stdio(false);
  Outcome outcome = outcome_of_job(memory_limit);
  outcome.compiled = statistics().compiled;
  outcome.cache_hits = statistics().cache_hits;
  if (const std::string remote = *options().remote_cache; !remote.empty()) {
    outcome.remote_outage = cache::outage_of(parse_redis_url(remote).address());
  }
  const std::string bytes = encode_outcome(outcome);
  std::FILE* pipe = fdopen(kOutcomeDescriptor, "w");
  const bool is_sent = pipe != nullptr &&
                       std::fwrite(bytes.data(), 1, bytes.size(), pipe) == bytes.size() &&
                       std::fflush(pipe) == 0;
  _exit(is_sent ? 0 : 1);
}

}  // namespace kiln::service
