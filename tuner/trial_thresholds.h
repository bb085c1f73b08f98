// A candidate's thresholds, which hold in this process while the object lives.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "kernel_table.h"
#include "tuner/system.h"

namespace sylvite::tuner {

class AppliedThresholds {
 public:
  /// Each of `settings` is name=value.
  AppliedThresholds(const std::string& operator_name, const Words& settings) {
    for (runtime::Threshold* threshold : kernels::all_thresholds) {
      const std::string start = std::string(threshold->name) + "=";
      for (const std::string& setting : settings) {
        if (const std::string full = operator_name + "/" + setting; full.starts_with(start)) {
          earlier_.emplace_back(threshold, *threshold);
          threshold->values.fill(std::stoi(full.substr(start.size())));
        }
      }
    }
  }
  AppliedThresholds(const AppliedThresholds&) = delete;
  AppliedThresholds& operator=(const AppliedThresholds&) = delete;
  ~AppliedThresholds() {
    for (const auto& [threshold, value] : earlier_) {
      *threshold = value;
    }
  }

 private:
  std::vector<std::pair<runtime::Threshold*, runtime::Threshold>> earlier_;
};

}  // namespace sylvite::tuner
