# For `promtool test rules`: machines that have a condition. Sample n of a series is at minute n.
rule_files: [../../deploy/prometheus/rules.yml]
evaluation_interval: 1m

tests:
  - name: a fault is one alert that says why, whatever its sensor and whether abnormal or critical, until the repair
    interval: 1m
    input_series:
      - {series: 'modewatch_model_info{job="modewatch",instance="a",clock="timestamps"}', values: 1x120}
      - {series: 'modewatch_condition_level{job="modewatch",instance="a",machine="m"}', values: 0x4 2x4 3x4 4x4 3x4 0x9}
      # It is switched off to be mended.
      - {series: 'modewatch_off{job="modewatch",instance="a",machine="m"}', values: 0x21 1x12}
      - {series: 'modewatch_evidence_rank{job="modewatch",instance="a",machine="m",sensor="temp",finding="high"}', values: _x5 1x9 stale}
      - {series: 'modewatch_evidence_value{job="modewatch",instance="a",machine="m",sensor="temp",finding="high"}', values: _x5 120x9 stale}
      - {series: 'modewatch_evidence_usual_low{job="modewatch",instance="a",machine="m",sensor="temp",finding="high"}', values: _x5 58x9 stale}
      - {series: 'modewatch_evidence_usual_high{job="modewatch",instance="a",machine="m",sensor="temp",finding="high"}', values: _x5 62x9 stale}
      - {series: 'modewatch_evidence_rank{job="modewatch",instance="a",machine="m",sensor="flow",finding="low_on_average"}', values: _x15 1x8 stale}
      - {series: 'modewatch_evidence_value{job="modewatch",instance="a",machine="m",sensor="flow",finding="low_on_average"}', values: _x15 0.4x8 stale}
      - {series: 'modewatch_evidence_usual_low{job="modewatch",instance="a",machine="m",sensor="flow",finding="low_on_average"}', values: _x15 2.5x8 stale}
      - {series: 'modewatch_evidence_usual_high{job="modewatch",instance="a",machine="m",sensor="flow",finding="low_on_average"}', values: _x15 3x8 stale}
    alert_rule_test:
      - {alertname: ModewatchMachineDegrading, eval_time: 4m, exp_alerts: []}
      - alertname: ModewatchMachineDegrading
        eval_time: 5m
        exp_alerts:
          - exp_labels: &ticket {job: modewatch, machine: m, severity: warning}
            exp_annotations:
              summary: m is degrading.
              description: &temp temp 120, usually 58 to 62
              runbook: docs/runbook.md#modewatchmachinedegrading
      - {alertname: ModewatchMachineFault, eval_time: 9m, exp_alerts: []}
      - {alertname: ModewatchMachineDegrading, eval_time: 10m, exp_alerts: []}
      - alertname: ModewatchMachineFault
        eval_time: 10m
        exp_alerts:
          - exp_labels: &page {job: modewatch, machine: m, severity: critical}
            exp_annotations: {summary: m is abnormal., description: *temp, runbook: &fault "docs/runbook.md#modewatchmachinefault"}
      - alertname: ModewatchMachineFault
        eval_time: 15m
        exp_alerts:
          - exp_labels: *page
            exp_annotations: {summary: m is critical., description: &flow "flow averages 0.4, usually 2.5 to 3", runbook: *fault}
      # A scrape between two rules can take the evidence away before the condition.
      - alertname: ModewatchMachineFault
        eval_time: 24m
        exp_alerts: [{exp_labels: *page, exp_annotations: {summary: m is abnormal., description: *flow, runbook: *fault}}]
      - {alertname: ModewatchMachineFault, eval_time: 25m, exp_alerts: []}
    promql_expr_test:
      # One series of alerts, which became active once: at minute 10.
      - expr: max by (machine) (max_over_time(ALERTS_FOR_STATE{alertname="ModewatchMachineFault"}[1h]))
        eval_time: 30m
        exp_samples: [{labels: '{machine="m"}', value: 600}]

  - name: a failed sensor is a ticket that names it
    interval: 1m
    input_series:
      - {series: 'modewatch_model_info{job="modewatch",instance="a",clock="timestamps"}', values: 1x120}
      - {series: 'modewatch_condition_level{job="modewatch",instance="a",machine="m"}', values: 0x4 1x4 0x4}
      - {series: 'modewatch_evidence_rank{job="modewatch",instance="a",machine="m",sensor="temp",finding="stuck"}', values: _x5 1x4 stale}
      - {series: 'modewatch_evidence_value{job="modewatch",instance="a",machine="m",sensor="temp",finding="stuck"}', values: _x5 60.25x4 stale}
      - {series: 'modewatch_evidence_usual_low{job="modewatch",instance="a",machine="m",sensor="temp",finding="stuck"}', values: _x5 55x4 stale}
      - {series: 'modewatch_evidence_usual_high{job="modewatch",instance="a",machine="m",sensor="temp",finding="stuck"}', values: _x5 65x4 stale}
    alert_rule_test:
      - alertname: ModewatchConditionUnknown
        eval_time: 5m
        exp_alerts:
          - exp_labels: *ticket
            exp_annotations:
              summary: The condition of m is unknown.
              description: temp is stuck at 60.25, usually 55 to 65
              runbook: docs/runbook.md#modewatchconditionunknown
      - {alertname: ModewatchMachineFault, eval_time: 5m, exp_alerts: []}
      - {alertname: ModewatchConditionUnknown, eval_time: 10m, exp_alerts: []}

  - name: maintenance due carries the reason, and is critical only during a fault
    interval: 1m
    input_series:
      - {series: 'modewatch_model_info{job="modewatch",instance="a",clock="timestamps"}', values: 1x120}
      - {series: 'modewatch_condition_level{job="modewatch",instance="a",machine="m"}', values: 0x9 4x9}
      - {series: 'modewatch_warning_risk_ratio{job="modewatch",instance="a",machine="m"}', values: 0.9x20}
      - {series: 'modewatch_critical_risk_ratio{job="modewatch",instance="a",machine="m"}', values: 0.6x20}
      - {series: 'modewatch_off{job="modewatch",instance="a",machine="m"}', values: 0x20}
      - {series: 'modewatch_evidence_rank{job="modewatch",instance="a",machine="m",sensor="",finding="age"}', values: 1x20}
      - {series: 'modewatch_evidence_value{job="modewatch",instance="a",machine="m",sensor="",finding="age"}', values: 90000x20}
      - {series: 'modewatch_evidence_usual_low{job="modewatch",instance="a",machine="m",sensor="",finding="age"}', values: 72000x20}
      - {series: 'modewatch_evidence_usual_high{job="modewatch",instance="a",machine="m",sensor="",finding="age"}', values: 108000x20}
    alert_rule_test:
      - alertname: ModewatchMaintenanceDue
        eval_time: 9m
        exp_alerts:
          - &soon
            exp_labels: *ticket
            exp_annotations:
              summary: m needs maintenance within the warning horizon (90% likely).
              description: &age age 1d 1h 0m 0s, maintenance usually comes at 20h 0m 0s to 1d 6h 0m 0s
              runbook: &due docs/runbook.md#modewatchmaintenancedue
      - alertname: ModewatchMaintenanceDue
        eval_time: 12m
        exp_alerts:
          - *soon
          - exp_labels: *page
            exp_annotations: {summary: m needs maintenance within the critical horizon (60% likely)., description: *age, runbook: *due}

  - name: a mode and a surprise that outlast the repair raise no alert, but those with no fault behind them do
    interval: 1m
    input_series:
      - {series: 'modewatch_model_info{job="modewatch",instance="a",clock="timestamps"}', values: 1x120}
      - {series: 'modewatch_model_step{job="modewatch",instance="a"}', values: 600x120}
      - {series: 'modewatch_model_mode_info{job="modewatch",instance="a",mode="worn",severity="critical"}', values: 1x120}
      # Mended at minute 40. The mode is confirmed two steps later, left at 80, and entered anew at 100.
      - {series: 'modewatch_condition_level{job="modewatch",instance="a",machine="m"}', values: 3x39 0x80}
      - {series: 'modewatch_surprise_ratio{job="modewatch",instance="a",machine="m"}', values: 0.9x90 0x29}
      - {series: 'modewatch_confirmed_mode_info{job="modewatch",instance="a",machine="m",mode="worn"}', values: _x60 1x19 stale _x19 1x20}
      - {series: 'modewatch_condition_level{job="modewatch",instance="a",machine="graded"}', values: 0x120}
      - {series: 'modewatch_surprise_ratio{job="modewatch",instance="a",machine="graded"}', values: 0.9x120}
      - {series: 'modewatch_confirmed_mode_info{job="modewatch",instance="a",machine="graded",mode="worn"}', values: 1x120}
      # Both degrade until minute 40. That mutes a warning, but not a mode that pages.
      - {series: 'modewatch_model_mode_info{job="modewatch",instance="a",mode="dull",severity="warning"}', values: 1x120}
      - {series: 'modewatch_condition_level{job="modewatch",instance="a",machine="dull"}', values: 2x39 0x80}
      - {series: 'modewatch_confirmed_mode_info{job="modewatch",instance="a",machine="dull",mode="dull"}', values: 1x120}
      - {series: 'modewatch_condition_level{job="modewatch",instance="a",machine="worn"}', values: 2x39 0x80}
      - {series: 'modewatch_confirmed_mode_info{job="modewatch",instance="a",machine="worn",mode="worn"}', values: 1x120}
    promql_expr_test:
      - expr: sum by (alertname, machine) (count_over_time(ALERTS{alertstate="firing",machine!=""}[59m30s]))
        eval_time: 99m
        exp_samples:
          - {labels: '{alertname="ModewatchBadModeEntered",machine="graded"}', value: 60}
          - {labels: '{alertname="ModewatchBadModeEntered",machine="worn"}', value: 60}
          - {labels: '{alertname="ModewatchModelNoLongerFits",machine="graded"}', value: 60}
      - expr: count by (alertname) (ALERTS{machine="m"})
        eval_time: 100m
        exp_samples: [{labels: '{alertname="ModewatchBadModeEntered"}', value: 1}]
