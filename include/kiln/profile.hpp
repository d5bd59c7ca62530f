// Seeing what is launched, and how near each kernel comes to what the device can do.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "kiln/export.h"
#include "kiln/precompile.hpp"

namespace kiln {

namespace profiling {
struct Session;
}  // namespace profiling

/// The most that a device can do. A rate that is not known is 0.
struct Ceiling {
  double bytes_per_second = 0;
  double operations_per_second = 0;  ///< For the kind of arithmetic that the kernel does.
  bool measured = false;             ///< By Kiln's own kernels, rather than from clocks and widths.
};

/// One launch of one kernel. Times are in seconds, and `start` counts from the profiler's.
struct KILN_API ProfiledLaunch {
  std::string function;
  std::string kernel;
  std::string computes;  ///< The source operations that were fused into it.
  std::string schedule;
  std::vector<std::string> reads;  ///< Arguments by name, "result 0" or "temporary 3".
  std::vector<std::string> writes;

  std::string device;
  int stream = 0;         ///< Numbered as they were met.
  std::int64_t call = 0;  ///< The launches of one call share it.
  double start = 0;
  double seconds = 0;

  std::int64_t bytes = 0;       ///< Read and written, with each element counted once each way.
  std::int64_t operations = 0;  ///< A multiply-add is two. 0 for a custom kernel.
  Ceiling ceiling;

  std::int64_t blocks = 0;
  std::int64_t threads = 0;  ///< In a block.
  int registers = 0;         ///< For each thread. 0 where there is no such figure, as on a CPU.
  int shared_bytes = 0;

  /// The least time that the ceiling allows, over the time taken. 0 if there is no ceiling.
  double share_of_ceiling() const;
};

/// What a Profiler saw.
struct KILN_API Profile {
  struct Compilation {
    CompileEvent event;
    double start = 0;
  };

  std::vector<ProfiledLaunch> launches;  ///< In the order in which they were made.
  std::vector<Compilation> compilations;
  /// Launches that were left out: those captured in a graph, and any after the first 100,000.
  std::int64_t omitted = 0;

  /// A table with a row for each kernel, from the one that took longest in all.
  std::string to_text() const;

  /// In the Trace Event format, which Perfetto and chrome://tracing open.
  std::string to_trace() const;

  /// One page that needs nothing else: the table, fusion graphs, a timeline and a roofline plot.
  std::string to_html() const;
};

/// Records every launch and compilation in the process, from any thread, until it is stopped or
/// destroyed. Profilers may overlap.
class KILN_API Profiler {
 public:
  Profiler();
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;
  ~Profiler();

  /// Waits for the launches. For a device whose ceiling Kiln can't work out, the first profile also
  /// times a few kernels of Kiln's own there. It may be called once.
  Profile stop();

 private:
  std::unique_ptr<profiling::Session> session_;
};

}  // namespace kiln
