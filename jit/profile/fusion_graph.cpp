// A call's kernels from top to bottom, with arguments to their left and results to their right.
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "jit/profile/figures.hpp"

namespace kiln::profiling {
namespace {

constexpr std::size_t kMostGraphs = 12;
constexpr std::size_t kMostBoxes = 80;

constexpr int kGraphWidth = 1080;
constexpr int kBoxLeft = 210;
constexpr int kBoxWidth = 560;
constexpr int kBoxRight = kBoxLeft + kBoxWidth;
constexpr int kLeastBoxHeight = 52;
constexpr int kBoxGap = 30;
constexpr int kPillWidth = 150;
constexpr int kPillPitch = 26;

using CallLaunches = std::vector<const ProfiledLaunch*>;

class GraphDrawing {
 public:
  explicit GraphDrawing(const std::vector<KernelSummary>& kernels) : kernels_(kernels) {}

  void add(const ProfiledLaunch& launch) {
    std::vector<std::string> inputs;
    std::set<std::size_t> producers;
    for (const std::string& name : launch.reads) {
      if (const auto writer = writers_.find(name); writer != writers_.end()) {
        producers.insert(writer->second);
      } else {
        inputs.push_back(name);
      }
    }
    std::vector<std::string> outputs = launch.writes;
    std::erase_if(outputs, [](const std::string& name) { return name.starts_with("temporary "); });
    const auto pills = static_cast<int>(std::max(inputs.size(), outputs.size()));
    const Box box = {bottom_, std::max(kLeastBoxHeight, pills * kPillPitch)};
    for (const std::size_t producer : producers) {
      draw_edge(boxes_[producer], box, boxes_.size() - producer);
    }
    draw_box(launch, box);
    draw_pills(inputs, box, true);
    draw_pills(outputs, box, false);
    for (const std::string& name : launch.writes) {
      writers_[name] = boxes_.size();
    }
    boxes_.push_back(box);
    bottom_ += box.height + kBoxGap;
  }

  std::string finish() const {
    return fmt::format(R"(<svg class="graph" viewBox="0 0 {} {}" role="img">{}</svg>)", kGraphWidth,
                       bottom_ - kBoxGap + 4, svg_);
  }

 private:
  struct Box {
    int top = 0;
    int height = 0;

    int middle() const { return top + height / 2; }
  };

  void draw_box(const ProfiledLaunch& launch, const Box& box) {
    svg_ += fmt::format(
        R"(<g class="kernel {0}"><title>{1}</title><rect x="{2}" y="{3}" width="{4}" height="{5}" rx="6"/>)"
        R"(<text x="{6}" y="{7}">{8}</text><text class="faint" x="{6}" y="{9}">{10}</text></g>)",
        colour_of(launch, kernels_), tooltip_of(launch), kBoxLeft, box.top, kBoxWidth, box.height,
        kBoxLeft + 12, box.middle() - 4, short_label(launch.computes, 76), box.middle() + 14,
        short_label(
            fmt::format("{}, {}; {}", launch.kernel, time_text(launch.seconds), launch.schedule),
            84));
  }

  void draw_pills(std::span<const std::string> names, const Box& box, bool are_inputs) {
    const int left = are_inputs ? 4 : kGraphWidth - kPillWidth - 4;
    int y = box.middle() - static_cast<int>(names.size()) * kPillPitch / 2 + kPillPitch / 2;
    for (const std::string& name : names) {
      svg_ += fmt::format(
          R"(<g class="tensor"><title>{}</title><rect x="{}" y="{}" width="{}" height="20" rx="10"/>)"
          R"(<text class="centred" x="{}" y="{}">{}</text></g><path class="edge" d="M{} {}H{}"/>)",
          escape_html(name), left, y - 10, kPillWidth, left + kPillWidth / 2, y + 4,
          short_label(name, 18), are_inputs ? left + kPillWidth : kBoxRight, y,
          are_inputs ? kBoxLeft : left);
      y += kPillPitch;
    }
  }

  void draw_edge(const Box& from, const Box& to, std::size_t distance) {
    if (distance == 1) {
      svg_ += fmt::format(R"(<path class="edge" d="M{} {}V{}"/>)", kBoxLeft + kBoxWidth / 2,
                          from.top + from.height, to.top);
      return;
    }
    const int bend = kBoxRight + static_cast<int>(std::min<std::size_t>(20 + 22 * distance, 170));
    svg_ += fmt::format(R"(<path class="edge" d="M{0} {1}C{2} {1} {2} {3} {0} {3}"/>)", kBoxRight,
                        from.top + from.height - 8, bend, to.top + 8);
  }

  const std::vector<KernelSummary>& kernels_;
  std::vector<Box> boxes_;
  std::map<std::string, std::size_t> writers_;
  int bottom_ = 4;
  std::string svg_;
};

/// The last call of each kind, since the first may be cold.
std::vector<CallLaunches> distinct_calls(const Profile& profile) {
  std::map<std::int64_t, CallLaunches> calls;
  for (const ProfiledLaunch& launch : profile.launches) {
    calls[launch.call].push_back(&launch);
  }
  std::map<std::string, std::size_t> places;
  std::vector<CallLaunches> distinct;
  for (const auto& [number, call] : calls) {
    std::string kind = call.front()->device + call.front()->function;
    for (const ProfiledLaunch* launch : call) {
      kind += launch->computes + launch->schedule;
    }
    const auto [entry, is_new] = places.try_emplace(kind, distinct.size());
    (is_new ? distinct.emplace_back() : distinct[entry->second]) = call;
  }
  return distinct;
}

}  // namespace

std::string fusion_graphs(const Profile& profile, const std::vector<KernelSummary>& kernels) {
  const std::vector<CallLaunches> calls = distinct_calls(profile);
  std::string html;
  for (const CallLaunches& call : std::span(calls).first(std::min(calls.size(), kMostGraphs))) {
    GraphDrawing drawing(kernels);
    for (const ProfiledLaunch* launch : std::span(call).first(std::min(call.size(), kMostBoxes))) {
      drawing.add(*launch);
    }
    html += fmt::format("<h3>{} on {}</h3>\n{}\n", escape_html(call.front()->function),
                        escape_html(call.front()->device), drawing.finish());
    if (call.size() > kMostBoxes) {
      html += fmt::format("<p>The first {} of {} kernels.</p>\n", kMostBoxes, call.size());
    }
  }
  if (calls.size() > kMostGraphs) {
    html += fmt::format("<p>The first {} of {} kinds of call.</p>\n", kMostGraphs, calls.size());
  }
  return html;
}

}  // namespace kiln::profiling
