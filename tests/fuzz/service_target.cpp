// Requests to the service, from where cpp-httplib hands them over. No socket is opened, and no
// process is started for a job.
#include <fmt/core.h>

#include <cstdint>
#include <exception>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "jit/remote/cbor.hpp"
#include "jit/remote/protocol.hpp"
#include "runtime/io/safetensors.hpp"
#include "tests/fuzz/helpers.hpp"
#include "tests/fuzz/targets.hpp"
#include "tools/service/jobs.hpp"
#include "tools/service/refusal.hpp"
#include "tools/service/service.hpp"
#include "tools/service/worker_process.hpp"

namespace kiln::service {

// In place of worker_process.cpp. Only one kind of job has more of the request to parse.
WorkerEnd run_worker(std::string_view job, const Settings& /*settings*/,
                     bool /*uses_remote_cache*/) {
  Outcome outcome;
  try {
    if (detail::from_cbor(job).at("kind") == "kernels") {
      outcome.body = do_job(job);
    }
  } catch (const std::exception& error) {
    outcome = {.status = refusal_for(error).status(), .body = error.what()};
  }
  return {.outcome = encode_outcome(outcome)};
}

}  // namespace kiln::service

namespace kiln::fuzz {
namespace {

// An input is a run of requests. Each has a line "METHOD PATH", a line "name: value" for each
// header, and then its fields, each as a line "name;file" and the value.
constexpr std::string_view kNextRequest = "\n====\n";
constexpr std::string_view kNextField = "\n--";
/// An input that starts with this is for a service that has a token.
constexpr std::string_view kWithToken = "token\n";

http::Request request_from(std::string_view text) {
  http::Request request;
  std::string_view head = take_until(text, kNextField);
  request.method = take_until(head, " ");
  request.path = take_until(head, "\n");
  while (!head.empty()) {
    std::string_view line = take_until(head, "\n");
    const std::string name(take_until(line, ": "));
    request.headers[name] = line;
  }
  while (!text.empty()) {
    std::string_view value = take_until(text, kNextField);
    std::string_view file = take_until(value, "\n");
    const std::string name(take_until(file, ";"));
    request.query.push_back({.name = name, .value = std::string(value), .file = std::string(file)});
  }
  request.read_body = [](std::uint64_t /*max_bytes*/, std::vector<http::Field>& /*fields*/) {
    return http::BodyStatus::whole;
  };
  return request;
}

void parse_requests(std::string_view input) {
  const bool has_token = input.starts_with(kWithToken);
  input.remove_prefix(has_token ? kWithToken.size() : 0);
  const service::Settings settings = {.workers = 1};
  service::Service server(settings, has_token ? "secret" : "", Device("emu:sm_80"));
  while (!input.empty()) {
    const http::Response response = server.handle(request_from(take_until(input, kNextRequest)));
    ensure(response.status != service::kServerError, response.body);
    // A good request gets as far as needing a compiler.
    if (response.status != 200 && response.status != service::kUnprocessable) {
      fail(ErrorKind::argument, "{}", response.body);
    }
  }
}

Inputs service_seeds() {
  const std::string program = "def f(x: f32[N, 2], s: f32): return x * s";
  const std::string tensors = io::encode_safetensors(
      {{"x", io::Array{f32, {1, 2}, "12345678"}.to_tensor(Device("emu:sm_80"))}});
  const Shape shape = {3, 2};
  const Shape strides = {1, 5};
  const codegen::Call call = {
      .arguments = {{shape, strides, Layout::of(shape, strides, nullptr)}, {.by_value = true}},
      .results = {{}}};
  const std::string kernels =
      detail::encode_request({.target = emulated_target("sm_80"), .program = {{program, call}}});
  return {
      "GET /health\nhost: [::1]:8470\nsec-fetch-site: none\n====\nHEAD /metrics\nhost: localhost",
      "token\nGET /v1/tensors\nauthorization: Bearer secret",
      fmt::format("PUT /v1/tensors/w\ncontent-length: 72\n--\n{}\n====\nGET /v1/tensors/w\n====\n"
                  "DELETE /v1/tensors/w",
                  tensors),
      fmt::format("POST /v1/run\n--program;p.kiln\n{}\n--arg.s\n1.5\n--inputs\n{}\n--keep.out0\ny",
                  program, tensors),
      fmt::format("PUT /v1/tensors\n--tensors\n{}\n====\nPOST /v1/run\n--\n{}\n--function\nf"
                  "\n--use.x\nx\n--arg.s\n-2\n--fast_math\ntrue",
                  tensors, program),
      fmt::format("POST /v1/compile\n--program;a/b.kiln\n{}\n--target\nsm_80\n--dim.N\n1..64",
                  program),
      fmt::format("POST /v1/kernels\n--\n{}", kernels),
      fmt::format(
          "token\nPOST /v1/kernels\nauthorization: {}\n--\n{}",
          detail::request_proof("secret", cache::Key::of(std::vector<std::string_view>{kernels})),
          kernels)};
}

}  // namespace

const FuzzTarget kService = {"service", parse_requests, service_seeds};

}  // namespace kiln::fuzz
