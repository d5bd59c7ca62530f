#include "jit/remote/client.hpp"

#include <array>
#include <thread>

#include "base/deadline.hpp"
#include "base/error.hpp"
#include "base/http.hpp"
#include "base/immortal.hpp"
#include "base/log.hpp"
#include "base/url.hpp"
#include "cache/outage.hpp"
#include "ir/text/printer.hpp"

namespace kiln::detail {
namespace {

constexpr std::chrono::seconds kHealthTimeout(2);
constexpr std::chrono::seconds kCompileTimeout(300);
constexpr std::uint64_t kMaxServedBytes = std::uint64_t{1} << 30;
constexpr int kTriesWhenBusy = 5;
constexpr int kMisunderstood = 400;
constexpr int kNotCompiled = 422;
constexpr int kBusy = 503;

CompileDelegate& compile_delegate() {
  static const Immortal<CompileDelegate> delegate;
  return *delegate;
}

class ServerClient {
 public:
  explicit ServerClient(const Options& all)
      : url_(parse_http_url(*all.server)), token_(*all.server_token) {}

  std::string post(const std::string& request) const {
    if (token_.empty() && !is_loopback(url_.host)) {
      refuse("its binaries are code, so one on another machine needs KILN_SERVER_TOKEN");
    }
    if (const std::string outage = cache::outage_of(url_.address()); !outage.empty()) {
      refuse(outage);
    }
    // A compile may take long, so a quick question first tells whether anyone is there.
    send({.method = "GET", .path = "/health", .timeout = kHealthTimeout});
    http::Response reply = post_patiently(request);
    if (reply.status != 200) {
      refuse(fmt::format("it answered {}: {}", reply.status, refusal_message(reply.body)),
             reply.status == kMisunderstood ? ErrorKind::argument
             : reply.status == kNotCompiled ? ErrorKind::compile
                                            : ErrorKind::unavailable);
    }
    const auto signature = cache::Key::from_hex(reply.headers[std::string(kSignatureHeader)]);
    if (!token_.empty() &&
        !(signature && reply_signature(token_, request, reply.body).matches(signature->bytes()))) {
      refuse("its reply is not signed with KILN_SERVER_TOKEN");
    }
    return std::move(reply.body);
  }

 private:
  http::Response post_patiently(const std::string& request) const {
    http::Call call = {.method = "POST",
                       .path = std::string(kKernelsRoute),
                       .headers = {{"content-type", "application/cbor"}},
                       .body = request,
                       .timeout = kCompileTimeout};
    if (!token_.empty()) {
      call.headers["authorization"] =
          request_proof(token_, cache::Key::of(std::array<std::string_view, 1>{request}));
    }
    http::Response reply = send(call);
    for (int tries = 1; reply.status == kBusy && tries < kTriesWhenBusy; ++tries) {
      std::this_thread::sleep_for(std::chrono::milliseconds(100 << tries));
      reply = send(call);
    }
    return reply;
  }

  http::Response send(http::Call call) const {
    const std::chrono::seconds limit = call.timeout;
    call.host = url_.host;
    call.port = url_.port;
    call.path = url_.path.empty() ? call.path : "/" + url_.path + call.path;
    call.max_reply_bytes = kMaxServedBytes;
    std::optional<http::Response> reply =
        within(limit, [send = http::part().send, call = std::move(call)] { return send(call); });
    if (!reply || reply->status == 0) {
      const std::string reason =
          reply ? reply->body : fmt::format("no answer in {} s", limit.count());
      cache::note_outage(url_.address(), reason);
      refuse(reason);
    }
    return *std::move(reply);
  }

  [[noreturn]] void refuse(std::string_view reason, ErrorKind kind = ErrorKind::unavailable) const {
    fail(kind, "can't get kernels from the server at {}: {}", url_.address(), reason);
  }

  Url url_;
  std::string token_;
};

}  // namespace

void delegate_compiles(CompileDelegate delegate) {
  compile_delegate() = std::move(delegate);
}

bool compiles_are_delegated() {
  return compile_delegate() != nullptr;
}

runtime::Binary RemoteKernels::get(const codegen::KernelSource& source) {
  const cache::Key key = served_key(target_, source, fast_math_);
  const std::scoped_lock lock(mutex_);
  const auto is_wanted = [&] { return !binaries_.contains(key) && !failure_; };
  try {
    if (is_wanted() && source.origin != nullptr && !source.emulated && !compiles_are_delegated()) {
      ask_for_program(*source.origin);
    }
    // It has no program, or is not what the server's release of Kiln makes of its program.
    if (is_wanted()) {
      ask_for_sources(source.emulated);
    }
  } catch (...) {
    failure_ = std::current_exception();
  }
  if (const auto found = binaries_.find(key); found != binaries_.end()) {
    return found->second;
  }
  if (failure_) {
    std::rethrow_exception(failure_);
  }
  fail(ErrorKind::unavailable, "the server's reply lacks kernel {}", source.entry);
}

void RemoteKernels::ask_for_program(const codegen::Origin& origin) {
  try {
    ask({.target = target_,
         .options = origin.options,
         .program = KernelsRequest::Program{ir::print_program(origin.graph), origin.call}});
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::argument) {
      throw;
    }
    // Text can't express a graph that holds code of the user's.
    logging::info("the server can't take {} as a program: {}", origin.graph.name, error.what());
  }
}

void RemoteKernels::ask_for_sources(bool emulated) {
  KernelsRequest request = {.target = target_, .options = {.fast_math = fast_math_}};
  for (const codegen::KernelSource& source : sources_) {
    if (source.emulated == emulated && source.binary == nullptr &&
        !binaries_.contains(served_key(target_, source, fast_math_))) {
      request.sources.push_back(source);
    }
  }
  ask(request);
}

void RemoteKernels::ask(const KernelsRequest& request) {
  const std::string bytes = encode_request(request);
  binaries_.merge(decode_binaries(compiles_are_delegated() ? compile_delegate()(bytes)
                                                           : ServerClient(all_).post(bytes)));
}

}  // namespace kiln::detail
