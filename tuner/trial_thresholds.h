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
    const std::string scope = operator_name + "/";
    for (const std::string& setting : settings) {
      const size_t equals = setting.find('=');
      for (runtime::Threshold* threshold : kernels::all_thresholds) {
        if (threshold->name == scope + setting.substr(0, equals)) {
          earlier_.emplace_back(threshold, *threshold);
          threshold->values.fill(std::stoi(setting.substr(equals + 1)));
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
