// What each route of Service answers.
#include <unistd.h>
#include <nlohmann/json.hpp>

#include <fstream>

#include "base/dtype.hpp"
#include "base/parse_number.hpp"
#include "jit/remote/protocol.hpp"
#include "runtime/io/data_file.hpp"
#include "tools/service/jobs.hpp"
#include "tools/service/refusal.hpp"
#include "tools/service/service.hpp"

namespace kiln::service {
namespace {

http::Response bytes_response(std::string bytes, const char* type = "application/octet-stream") {
  return {.headers = {{"content-type", type}}, .body = std::move(bytes)};
}

http::Response json_response(const nlohmann::json& value) {
  return bytes_response(value.dump() + '\n', "application/json");
}

http::Response listing_of(const Residents::Tensors& tensors) {
  nlohmann::json listing = nlohmann::json::object();
  for (const auto& [name, tensor] : tensors) {
    listing[name] = {{"dtype", dtype_name(tensor.dtype())}, {"shape", tensor.shape()}};
  }
  return json_response({{"tensors", listing}});
}

double resident_memory_bytes() {
  double pages = 0;
  double resident = 0;
  std::ifstream("/proc/self/statm") >> pages >> resident;
  return resident * static_cast<double>(sysconf(_SC_PAGESIZE));
}

/// "512" or "1..8192".
SizeRange size_range(const std::string& name, std::string_view text) {
  const std::size_t dots = text.find("..");
  const auto min = parse_number<std::int64_t>(text.substr(0, dots));
  const auto max = dots == text.npos ? min : parse_number<std::int64_t>(text.substr(dots + 2));
  if (!min || !max || *min < 0 || *min > *max) {
    refuse(kBadRequest, "expected dim.{} to be a size or a range such as 1..8192, but found '{}'",
           io::excerpt(name), io::excerpt(text));
  }
  return {*min, *max};
}

/// Its extension decides how it is compiled, so only those known to hold no source pass freely.
std::string bundle_file_name(std::string_view given, bool allows_source) {
  std::string name = plain_file_name(given, "program.kiln");
  if (name.ends_with(".cu") || name.ends_with(".hip") || name.ends_with(".kuse")) {
    if (!allows_source) {
      refuse(kForbidden, "{}: this server takes no kernel source without --allow-kernel-source",
             name);
    }
    return name;
  }
  return name.ends_with(".kiln") || name.ends_with(".json") ? name : name + ".kiln";
}

}  // namespace

http::Response Service::health(Visit& /*visit*/) {
  if (!runner_.failure().empty()) {
    service::refuse(kUnavailable, "the device has failed; see the log, and restart the service");
  }
  return json_response({{"status", "ok"},
                        {"device", runner_.device().name()},
                        {"target", runner_.device().target()}});
}

http::Response Service::metrics(Visit& /*visit*/) {
  return bytes_response(request_metrics_.text() +
                            metric_text("kiln_requests_in_progress", "Places taken in the queue.",
                                        admission_.requests()) +
                            workers_.metrics() + runner_.metrics() +
                            metric_text("process_resident_memory_bytes", "Host memory in use.",
                                        resident_memory_bytes()),
                        "text/plain; version=0.0.4");
}

http::Response Service::compile(Visit& visit) {
  Fields& fields = visit.fields;
  const std::string function = fields.take_text("function");
  const std::string file = fields.take_text("file");
  std::vector<BundleInput> inputs;
  for (http::Field& program : fields.take_all("program")) {
    inputs.push_back({.text = std::move(program.value),
                      .file_name = bundle_file_name(file.empty() ? program.file : file,
                                                    settings_.allow_kernel_source),
                      .function = function});
  }
  BundleOptions options = {.fast_math = fields.take_flag("fast_math")};
  for (const http::Field& target : fields.take_all("target")) {
    options.targets.push_back(target.value);
  }
  for (const auto& [name, text] : fields.take_family("dim.")) {
    options.dimensions[name] = size_range(name, text);
  }
  fields.refuse_leftovers();
  if (inputs.empty()) {
    service::refuse(kBadRequest, "the field 'program' is missing");
  }
  if (options.targets.empty()) {
    options.targets.push_back(runner_.target());
  }
  return bytes_response(workers_.run(bundle_job(inputs, options)));
}

http::Response Service::kernels(Visit& visit) {
  const std::string request = visit.fields.take_required("request").value;
  visit.fields.refuse_leftovers();
  check_proof(visit.request, token_, request);
  http::Response response = bytes_response(
      workers_.run(kernels_job(request, settings_.allow_kernel_source)), "application/cbor");
  if (!token_.empty()) {
    response.headers[std::string(detail::kSignatureHeader)] =
        detail::reply_signature(token_, request, response.body).hex();
  }
  return response;
}

http::Response Service::run(Visit& visit) {
  return bytes_response(runner_.run(RunRequest(visit.fields)));
}

http::Response Service::list_tensors(Visit& visit) {
  visit.fields.refuse_leftovers();
  return listing_of(runner_.residents().all());
}

http::Response Service::put_tensors(Visit& visit) {
  std::string file = visit.fields.take_required("tensors").value;
  visit.fields.refuse_leftovers();
  return listing_of(runner_.store(std::move(file), visit.name));
}

http::Response Service::get_tensor(Visit& visit) {
  visit.fields.refuse_leftovers();
  return bytes_response(runner_.fetch(visit.name));
}

http::Response Service::delete_tensor(Visit& visit) {
  visit.fields.refuse_leftovers();
  runner_.residents().remove(visit.name);
  return json_response({{"deleted", visit.name}});
}

}  // namespace kiln::service
