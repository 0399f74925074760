# For `promtool test rules`: replica a stops after minute 39. Replica b starts at minute 70, restores, is
# ready from 72 and has caught up with its backlog at 85. One machine is retired at minute 90.
rule_files: [../../deploy/prometheus/rules.yml]
evaluation_interval: 1m

tests:
  - name: a handover neither fires nor resets a machine's alerts, and retirement ends them
    interval: 1m
    input_series:
      - {series: 'up{job="modewatch",instance="a"}', values: 1x39 0x9 stale}
      - {series: 'up{job="modewatch",instance="b"}', values: _x70 1x30}
      - {series: 'modewatch_ready{job="modewatch",instance="a"}', values: &a1 1x39 stale}
      - {series: 'modewatch_ready{job="modewatch",instance="b"}', values: _x70 0x1 1x28}
      - {series: 'modewatch_lag_messages{job="modewatch",instance="b"}', values: _x72 50000x12 0x15}
      - {series: 'modewatch_partitions{job="modewatch",instance="a"}', values: *a1}
      - {series: 'modewatch_partitions{job="modewatch",instance="b"}', values: &b1 _x72 1x28}
      - {series: 'modewatch_partition_info{job="modewatch",instance="a",partition="0"}', values: *a1}
      - {series: 'modewatch_partition_info{job="modewatch",instance="b",partition="0"}', values: *b1}
      - {series: 'modewatch_model_info{job="modewatch",instance="a",clock="timestamps",rows="readings"}', values: *a1}
      - {series: 'modewatch_model_info{job="modewatch",instance="b",clock="timestamps",rows="readings"}', values: *b1}
      - {series: 'modewatch_model_step{job="modewatch",instance="a"}', values: *a1}
      - {series: 'modewatch_model_step{job="modewatch",instance="b"}', values: *b1}
      - {series: 'modewatch_model_mode_info{job="modewatch",instance="a",mode="worn",severity="critical"}', values: *a1}
      - {series: 'modewatch_model_mode_info{job="modewatch",instance="b",mode="worn",severity="critical"}', values: *b1}

      # Everything is wrong with this machine.
      - {series: 'modewatch_warning_risk_ratio{job="modewatch",instance="a",machine="sick"}', values: *a1}
      - {series: 'modewatch_warning_risk_ratio{job="modewatch",instance="b",machine="sick"}', values: &retired1 _x72 1x17 stale}
      - {series: 'modewatch_critical_risk_ratio{job="modewatch",instance="a",machine="sick"}', values: *a1}
      - {series: 'modewatch_critical_risk_ratio{job="modewatch",instance="b",machine="sick"}', values: *retired1}
      - {series: 'modewatch_off{job="modewatch",instance="a",machine="sick"}', values: &a0 0x39 stale}
      - {series: 'modewatch_off{job="modewatch",instance="b",machine="sick"}', values: &retired0 _x72 0x17 stale}
      - {series: 'modewatch_last_heard_timestamp_seconds{job="modewatch",instance="a",machine="sick"}', values: *a0}
      - {series: 'modewatch_last_heard_timestamp_seconds{job="modewatch",instance="b",machine="sick"}', values: *retired0}
      - {series: 'modewatch_bad_mode_entry_timestamp_seconds{job="modewatch",instance="a",machine="sick",mode="worn"}', values: *a0}
      - {series: 'modewatch_bad_mode_entry_timestamp_seconds{job="modewatch",instance="b",machine="sick",mode="worn"}', values: *retired0}
      - {series: 'modewatch_confirmed_mode_info{job="modewatch",instance="a",machine="sick",mode="worn"}', values: *a1}
      - {series: 'modewatch_confirmed_mode_info{job="modewatch",instance="b",machine="sick",mode="worn"}', values: *retired1}
      - {series: 'modewatch_surprise_ratio{job="modewatch",instance="a",machine="sick"}', values: *a1}
      - {series: 'modewatch_surprise_ratio{job="modewatch",instance="b",machine="sick"}', values: *retired1}
      - {series: 'modewatch_condition_level{job="modewatch",instance="a",machine="sick"}', values: 4x39 stale}
      - {series: 'modewatch_condition_level{job="modewatch",instance="b",machine="sick"}', values: _x72 3x17 stale}
      - {series: 'modewatch_evidence_rank{job="modewatch",instance="a",machine="sick",sensor="temp",finding="silent"}', values: *a1}
      - {series: 'modewatch_evidence_rank{job="modewatch",instance="b",machine="sick",sensor="flow",finding="silent"}', values: *retired1}

      # This one changed mode long ago, and has been reporting all along into the backlog.
      - {series: 'modewatch_off{job="modewatch",instance="a",machine="well"}', values: *a0}
      - {series: 'modewatch_off{job="modewatch",instance="b",machine="well"}', values: &b0 _x72 0x28}
      - {series: 'modewatch_last_heard_timestamp_seconds{job="modewatch",instance="a",machine="well"}', values: 0+60x39 stale}
      - {series: 'modewatch_last_heard_timestamp_seconds{job="modewatch",instance="b",machine="well"}', values: _x72 2340x12 5100+60x15}
      - {series: 'modewatch_mode_change_timestamp_seconds{job="modewatch",instance="a",machine="well"}', values: *a0}
      - {series: 'modewatch_mode_change_timestamp_seconds{job="modewatch",instance="b",machine="well"}', values: *b0}
    promql_expr_test:
      # Firing at each of the 55 evaluations from minute 35 to 89, and nothing else was even pending.
      - expr: sum by (alertname, alertstate, machine, severity) (count_over_time(ALERTS{machine!=""}[54m30s]))
        eval_time: 89m
        exp_samples:
          - {labels: '{alertname="ModewatchBadModeEntered",alertstate="firing",machine="sick",severity="critical"}', value: 55}
          - {labels: '{alertname="ModewatchMaintenanceDue",alertstate="firing",machine="sick",severity="critical"}', value: 55}
          - {labels: '{alertname="ModewatchMaintenanceDue",alertstate="firing",machine="sick",severity="warning"}', value: 55}
          - {labels: '{alertname="ModewatchMachineSilent",alertstate="firing",machine="sick",severity="warning"}', value: 55}
          - {labels: '{alertname="ModewatchModelNoLongerFits",alertstate="firing",machine="sick",severity="warning"}', value: 55}
          - {labels: '{alertname="ModewatchMachineFault",alertstate="firing",machine="sick",severity="critical"}', value: 55}
      - {expr: ALERTS, eval_time: 90m, exp_samples: []}
      - {expr: 'machine_finding:modewatch_evidence:value', eval_time: 90m, exp_samples: []}
    # The reason is there while no replica is, and gives way to the next replica's.
    alert_rule_test:
      - alertname: ModewatchMachineFault
        eval_time: 71m
        exp_alerts:
          - exp_labels: &sick {job: modewatch, machine: sick, severity: critical}
            exp_annotations: {summary: sick is critical., description: temp sends no readings, runbook: &fault "docs/runbook.md#modewatchmachinefault"}
      - alertname: ModewatchMachineFault
        eval_time: 72m
        exp_alerts:
          - exp_labels: *sick
            exp_annotations: {summary: sick is abnormal., description: flow sends no readings, runbook: *fault}

  - name: a partition that moves between two running replicas takes its alerts along
    interval: 1m
    input_series:
      - {series: 'up{job="modewatch",instance="a"}', values: 1x30}
      - {series: 'modewatch_ready{job="modewatch",instance="a"}', values: 1x30}
      - {series: 'modewatch_ready{job="modewatch",instance="b"}', values: 1x30}
      - {series: 'modewatch_partitions{job="modewatch",instance="a"}', values: 2x30}
      - {series: 'modewatch_partition_info{job="modewatch",instance="a",partition="0"}', values: 1x30}
      - {series: 'modewatch_partition_info{job="modewatch",instance="a",partition="1"}', values: &before 1x9 stale}
      - {series: 'modewatch_partition_info{job="modewatch",instance="b",partition="1"}', values: &after _x12 1x18}
      - {series: 'modewatch_warning_risk_ratio{job="modewatch",instance="a",machine="due"}', values: *before}
      - {series: 'modewatch_warning_risk_ratio{job="modewatch",instance="b",machine="due"}', values: *after}
      # The old replica's last word on it was a blip, which the new one takes back.
      - {series: 'modewatch_warning_risk_ratio{job="modewatch",instance="a",machine="blip"}', values: 0x8 1 stale}
      - {series: 'modewatch_warning_risk_ratio{job="modewatch",instance="b",machine="blip"}', values: _x12 0x18}
    promql_expr_test:
      - expr: sum by (alertname, machine) (count_over_time(ALERTS{alertstate="firing"}[1h]))
        eval_time: 30m
        exp_samples: [{labels: '{alertname="ModewatchMaintenanceDue",machine="due"}', value: 26}]

  - name: a replica that is cut off from the broker cannot keep an alert alive for its successor's machine
    interval: 1m
    input_series:
      - {series: 'modewatch_ready{job="modewatch",instance="a"}', values: 1x9 0x10}
      - {series: 'modewatch_ready{job="modewatch",instance="b"}', values: 1x20}
      - {series: 'modewatch_warning_risk_ratio{job="modewatch",instance="a",machine="mended"}', values: 1x20}
      - {series: 'modewatch_warning_risk_ratio{job="modewatch",instance="b",machine="mended"}', values: _x12 1x2 0x5}
    promql_expr_test:
      - expr: sum by (alertname) (count_over_time(ALERTS{alertstate="firing",machine="mended"}[1h]))
        eval_time: 20m
        exp_samples: [{labels: '{alertname="ModewatchMaintenanceDue"}', value: 10}]
