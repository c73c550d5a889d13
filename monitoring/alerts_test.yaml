# promtool test rules monitoring/alerts_test.yaml
# Each alert is silent just before its time and fires just after, beside a job that comes near it and must stay silent.
rule_files: [../helm/strictstream/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: one job's workers vanish, while another only replaces a pod
    interval: 1m
    input_series:
      - {series: 'strictstream_build_info{job="a", instance="1"}', values: 1x9 stale}
      - {series: 'strictstream_build_info{job="b", instance="2"}', values: 1x9 stale}
      - {series: 'strictstream_build_info{job="b", instance="3"}', values: _x12 1x20}
    promql_expr_test:
      - {eval_time: 14m, expr: 'ALERTS{alertname="StrictstreamNoWorkers", alertstate="firing"}', exp_samples: []}
      - eval_time: 15m
        expr: ALERTS{alertname="StrictstreamNoWorkers", alertstate="firing"}
        exp_samples:
          - value: 1
            labels: ALERTS{alertname="StrictstreamNoWorkers", alertstate="firing", severity="critical", job="a"}

  - name: no worker was ever scraped
    interval: 1m
    input_series: []
    promql_expr_test:
      - {eval_time: 4m, expr: 'ALERTS{alertname="StrictstreamNoWorkers", alertstate="firing"}', exp_samples: []}
      - eval_time: 5m
        expr: ALERTS{alertname="StrictstreamNoWorkers", alertstate="firing"}
        exp_samples:
          - value: 1
            labels: ALERTS{alertname="StrictstreamNoWorkers", alertstate="firing", severity="critical"}

  - name: three restarts, against one
    interval: 1m
    input_series:
      - {series: 'strictstream_process_start_time_seconds{job="a", instance="1"}', values: 1 2 3 4x20}
      - {series: 'strictstream_process_start_time_seconds{job="a", instance="2"}', values: 1 2x22}
    promql_expr_test:
      - {eval_time: 7m, expr: 'ALERTS{alertname="StrictstreamWorkerRestarting", alertstate="firing"}', exp_samples: []}
      - eval_time: 8m
        expr: ALERTS{alertname="StrictstreamWorkerRestarting", alertstate="firing"}
        exp_samples:
          - value: 1
            labels: ALERTS{alertname="StrictstreamWorkerRestarting", alertstate="firing", severity="warning", job="a", instance="1"}

  - name: an outage whose cause changes, against a worker that is only full
    interval: 1m
    input_series:
      - {series: 'strictstream_intake_paused{job="a", cause="timeout"}', values: 1x7 0x20}
      - {series: 'strictstream_intake_paused{job="a", cause="unreachable"}', values: 0x7 1x20}
      - {series: 'strictstream_intake_paused{job="b", cause="bytes"}', values: 1x30}
    promql_expr_test:
      - {eval_time: 14m, expr: 'ALERTS{alertname="StrictstreamIntakePaused", alertstate="firing"}', exp_samples: []}
      - eval_time: 15m
        expr: ALERTS{alertname="StrictstreamIntakePaused", alertstate="firing"}
        exp_samples:
          - value: 1
            labels: ALERTS{alertname="StrictstreamIntakePaused", alertstate="firing", severity="critical", job="a"}

  - name: a pause for a full Redis that has gaps, against one that ends
    interval: 1m
    input_series:
      - {series: 'strictstream_intake_paused{job="a", cause="redis"}', values: 1x4 0 1x4 0 1x10}
      - {series: 'strictstream_intake_paused{job="b", cause="redis"}', values: 1x9 0x10}
    promql_expr_test:
      - {eval_time: 14m, expr: 'ALERTS{alertname="StrictstreamIntakePaused", alertstate="firing"}', exp_samples: []}
      - eval_time: 15m
        expr: ALERTS{alertname="StrictstreamIntakePaused", alertstate="firing"}
        exp_samples:
          - value: 1
            labels: ALERTS{alertname="StrictstreamIntakePaused", alertstate="firing", severity="critical", job="a"}

  - name: a worker outside its group, against a rebalance and a Kafka outage
    interval: 1m
    input_series:
      - {series: 'strictstream_group_member{job="a", instance="1"}', values: 0x20}
      - {series: 'strictstream_group_member{job="a", instance="2"}', values: 0 0 1x18}
      - {series: 'strictstream_group_member{job="b", instance="3"}', values: 0x20}
      - {series: 'strictstream_intake_paused{job="b", instance="3", cause="kafka"}', values: 1x20}
    promql_expr_test:
      - {eval_time: 4m, expr: 'ALERTS{alertname="StrictstreamWorkerOutsideGroup", alertstate="firing"}', exp_samples: []}
      - eval_time: 5m
        expr: ALERTS{alertname="StrictstreamWorkerOutsideGroup", alertstate="firing"}
        exp_samples:
          - value: 1
            labels: ALERTS{alertname="StrictstreamWorkerOutsideGroup", alertstate="firing", severity="critical", job="a", instance="1"}

  - name: a blocked partition, against a busy one and a model outage
    interval: 1m
    input_series:
      - {series: 'strictstream_partition_blocked_seconds{job="a", partition="0"}', values: 0+60x20}
      - {series: 'strictstream_partition_blocked_seconds{job="a", partition="1"}', values: 20x20}
      - {series: 'strictstream_partition_blocked_seconds{job="b", partition="0"}', values: 0+60x20}
      - {series: 'strictstream_intake_paused{job="b", cause="unreachable"}', values: 1x20}
    promql_expr_test:
      - {eval_time: 10m, expr: 'ALERTS{alertname="StrictstreamPartitionBlocked", alertstate="firing"}', exp_samples: []}
      - eval_time: 11m
        expr: ALERTS{alertname="StrictstreamPartitionBlocked", alertstate="firing"}
        exp_samples:
          - value: 1
            labels: ALERTS{alertname="StrictstreamPartitionBlocked", alertstate="firing", severity="critical", job="a", partition="0"}

  - name: a growing backlog, against one that shrinks and one that is a minute's work
    interval: 1m
    input_series:
      - {series: 'strictstream_lag_records{job="a"}', values: 5000+100x60}
      - {series: 'strictstream_outcomes_total{job="a", origin="input"}', values: 0+100x60}
      - {series: 'strictstream_lag_records{job="b"}', values: 50000-100x60}
      - {series: 'strictstream_outcomes_total{job="b", origin="input"}', values: 0+100x60}
      - {series: 'strictstream_lag_records{job="c"}', values: 5000x60}
      - {series: 'strictstream_outcomes_total{job="c", origin="input"}', values: 0+5000x60}
    promql_expr_test:
      - {eval_time: 44m, expr: 'ALERTS{alertname="StrictstreamFallingBehind", alertstate="firing"}', exp_samples: []}
      - eval_time: 45m
        expr: ALERTS{alertname="StrictstreamFallingBehind", alertstate="firing"}
        exp_samples:
          - value: 1
            labels: ALERTS{alertname="StrictstreamFallingBehind", alertstate="firing", severity="warning", job="a"}

  - name: a document held for half an hour, against a slow one
    interval: 1m
    input_series:
      - {series: 'strictstream_oldest_unfinished_seconds{job="a"}', values: 0+60x40}
      - {series: 'strictstream_oldest_unfinished_seconds{job="b"}', values: 900x40}
    promql_expr_test:
      - {eval_time: 35m, expr: 'ALERTS{alertname="StrictstreamDocumentStuck", alertstate="firing"}', exp_samples: []}
      - eval_time: 36m
        expr: ALERTS{alertname="StrictstreamDocumentStuck", alertstate="firing"}
        exp_samples:
          - value: 1
            labels: ALERTS{alertname="StrictstreamDocumentStuck", alertstate="firing", severity="warning", job="a"}

  - name: steady failures, against those of one rebalance
    interval: 1m
    input_series:
      - {series: 'strictstream_transactions_total{job="a", result="failed"}', values: 0+1x20}
      - {series: 'strictstream_transactions_total{job="b", result="failed"}', values: 0 3x20}
      - {series: 'strictstream_transactions_total{job="b", result="committed"}', values: 0+100x20}
    promql_expr_test:
      - {eval_time: 15m, expr: 'ALERTS{alertname="StrictstreamTransactionsFailing", alertstate="firing"}', exp_samples: []}
      - eval_time: 16m
        expr: ALERTS{alertname="StrictstreamTransactionsFailing", alertstate="firing"}
        exp_samples:
          - value: 1
            labels: ALERTS{alertname="StrictstreamTransactionsFailing", alertstate="firing", severity="warning", job="a"}

  - name: a bad key, against an outage
    interval: 1m
    input_series:
      - {series: 'strictstream_model_paused{job="a", model="m", cause="bad_key"}', values: 1x5}
      - {series: 'strictstream_model_paused{job="b", model="m", cause="unreachable"}', values: 1x5}
    promql_expr_test:
      - {eval_time: 1m, expr: 'ALERTS{alertname="StrictstreamModelBlocked", alertstate="firing"}', exp_samples: []}
      - eval_time: 2m
        expr: ALERTS{alertname="StrictstreamModelBlocked", alertstate="firing"}
        exp_samples:
          - value: 1
            labels: ALERTS{alertname="StrictstreamModelBlocked", alertstate="firing", severity="critical", job="a", model="m", cause="bad_key"}

  - name: a replica that stays down, against one that restarts
    interval: 1m
    input_series:
      - {series: 'strictstream_replica_healthy{job="a", model="m", replica="x"}', values: 0x20}
      - {series: 'strictstream_replica_healthy{job="a", model="m", replica="y"}', values: 0x9 1x10}
    promql_expr_test:
      - {eval_time: 14m, expr: 'ALERTS{alertname="StrictstreamReplicaDown", alertstate="firing"}', exp_samples: []}
      - eval_time: 15m
        expr: ALERTS{alertname="StrictstreamReplicaDown", alertstate="firing"}
        exp_samples:
          - value: 1
            labels: ALERTS{alertname="StrictstreamReplicaDown", alertstate="firing", severity="warning", job="a", model="m", replica="x"}

  - name: a fifth of the tries fail, against a twentieth
    interval: 1m
    input_series:
      - {series: 'strictstream_model_faults_total{job="a", model="m"}', values: 0+20x20}
      - {series: 'strictstream_model_replies_total{job="a", model="m"}', values: 0+80x20}
      - {series: 'strictstream_model_faults_total{job="a", model="n"}', values: 0+5x20}
      - {series: 'strictstream_model_replies_total{job="a", model="n"}', values: 0+95x20}
    promql_expr_test:
      - {eval_time: 15m, expr: 'ALERTS{alertname="StrictstreamModelCallsFailing", alertstate="firing"}', exp_samples: []}
      - eval_time: 16m
        expr: ALERTS{alertname="StrictstreamModelCallsFailing", alertstate="firing"}
        exp_samples:
          - value: 1
            labels: ALERTS{alertname="StrictstreamModelCallsFailing", alertstate="firing", severity="warning", job="a", model="m"}

  - name: 90% of the cap, against half of it seen by two workers and against an idle worker's old figure
    interval: 1m
    input_series:
      - {series: 'strictstream_model_spent_today_usd{job="a", model="m", instance="1"}', values: 90x9}
      - {series: 'strictstream_model_daily_cap_usd{job="a", model="m", instance="1"}', values: 100x9}
      - {series: 'strictstream_model_cost_usd_total{job="a", model="m", instance="1"}', values: 0+1x9}
      - {series: 'strictstream_model_spent_today_usd{job="b", model="m", instance="1"}', values: 50x9}
      - {series: 'strictstream_model_daily_cap_usd{job="b", model="m", instance="1"}', values: 100x9}
      - {series: 'strictstream_model_cost_usd_total{job="b", model="m", instance="1"}', values: 0+1x9}
      - {series: 'strictstream_model_spent_today_usd{job="b", model="m", instance="2"}', values: 50x9}
      - {series: 'strictstream_model_daily_cap_usd{job="b", model="m", instance="2"}', values: 100x9}
      - {series: 'strictstream_model_cost_usd_total{job="b", model="m", instance="2"}', values: 0+1x9}
      - {series: 'strictstream_model_spent_today_usd{job="c", model="m", instance="1"}', values: 90x9}
      - {series: 'strictstream_model_daily_cap_usd{job="c", model="m", instance="1"}', values: 100x9}
      - {series: 'strictstream_model_cost_usd_total{job="c", model="m", instance="1"}', values: 7x9}
    promql_expr_test:
      - {eval_time: 5m, expr: 'ALERTS{alertname="StrictstreamSpendingNearCap", alertstate="firing"}', exp_samples: []}
      - eval_time: 6m
        expr: ALERTS{alertname="StrictstreamSpendingNearCap", alertstate="firing"}
        exp_samples:
          - value: 1
            labels: ALERTS{alertname="StrictstreamSpendingNearCap", alertstate="firing", severity="warning", job="a", model="m"}

  - name: 30% go to review, against as many conflicts and against a trickle
    interval: 1m
    input_series:
      - {series: 'strictstream_outcomes_total{job="a", schema="s", origin="input", result="dead_letter", reason="ungrounded"}', values: 0+30x20}
      - {series: 'strictstream_outcomes_total{job="a", schema="s", origin="input", result="event"}', values: 0+70x20}
      - {series: 'strictstream_outcomes_total{job="b", schema="s", origin="input", result="dead_letter", reason="conflict"}', values: 0+30x20}
      - {series: 'strictstream_outcomes_total{job="c", schema="s", origin="input", result="dead_letter", reason="refusal"}', values: 0 2x20}
    promql_expr_test:
      - {eval_time: 15m, expr: 'ALERTS{alertname="StrictstreamManyDeadLetters", alertstate="firing"}', exp_samples: []}
      - eval_time: 16m
        expr: ALERTS{alertname="StrictstreamManyDeadLetters", alertstate="firing"}
        exp_samples:
          - value: 1
            labels: ALERTS{alertname="StrictstreamManyDeadLetters", alertstate="firing", severity="warning", job="a", schema="s"}

  - name: a proven rate, against a low one and against too few checks
    interval: 1m
    input_series:
      - {series: 'strictstream_audit_error_rate_lower{job="a", schema="s", field="any"}', values: 0.05x9}
      - {series: 'strictstream_audit_samples{job="a", schema="s", field="any"}', values: 200x9}
      - {series: 'strictstream_audit_error_rate_lower{job="b", schema="s", field="any"}', values: 0.01x9}
      - {series: 'strictstream_audit_samples{job="b", schema="s", field="any"}', values: 200x9}
      - {series: 'strictstream_audit_error_rate_lower{job="c", schema="s", field="any"}', values: 0.2x9}
      - {series: 'strictstream_audit_samples{job="c", schema="s", field="any"}', values: 1x9}
    promql_expr_test:
      - {eval_time: 4m, expr: 'ALERTS{alertname="StrictstreamAuditedErrorRateHigh", alertstate="firing"}', exp_samples: []}
      - eval_time: 5m
        expr: ALERTS{alertname="StrictstreamAuditedErrorRateHigh", alertstate="firing"}
        exp_samples:
          - value: 1
            labels: ALERTS{alertname="StrictstreamAuditedErrorRateHigh", alertstate="firing", severity="critical", job="a", schema="s"}

  - name: four days, against a weekend
    interval: 1m
    input_series:
      - {series: 'strictstream_dead_letter_oldest_age_seconds{job="a"}', values: 345600x20}
      - {series: 'strictstream_dead_letter_oldest_age_seconds{job="b"}', values: 216000x20}
    promql_expr_test:
      - {eval_time: 14m, expr: 'ALERTS{alertname="StrictstreamDeadLettersAging", alertstate="firing"}', exp_samples: []}
      - eval_time: 15m
        expr: ALERTS{alertname="StrictstreamDeadLettersAging", alertstate="firing"}
        exp_samples:
          - value: 1
            labels: ALERTS{alertname="StrictstreamDeadLettersAging", alertstate="firing", severity="warning", job="a"}

  - name: decisions that stand still, against a bulk replay under way
    interval: 1m
    input_series:
      - {series: 'strictstream_dead_letters_decided{job="a"}', values: 3x40}
      - {series: 'strictstream_dead_letters_decided{job="b"}', values: 5000-10x40}
      - {series: 'strictstream_dead_letters_decided{job="c"}', values: 0x40}
    promql_expr_test:
      - {eval_time: 29m, expr: 'ALERTS{alertname="StrictstreamDecisionsWaiting", alertstate="firing"}', exp_samples: []}
      - eval_time: 30m
        expr: ALERTS{alertname="StrictstreamDecisionsWaiting", alertstate="firing"}
        exp_samples:
          - value: 1
            labels: ALERTS{alertname="StrictstreamDecisionsWaiting", alertstate="firing", severity="warning", job="a"}

  - name: the app vanishes, against one that stays
    interval: 1m
    input_series:
      - {series: 'strictstream_audit_queue{job="a"}', values: 0x9 stale}
      - {series: 'strictstream_audit_queue{job="b"}', values: 0x40}
    promql_expr_test:
      - {eval_time: 24m, expr: 'ALERTS{alertname="StrictstreamReviewAppDown", alertstate="firing"}', exp_samples: []}
      - eval_time: 25m
        expr: ALERTS{alertname="StrictstreamReviewAppDown", alertstate="firing"}
        exp_samples:
          - value: 1
            labels: ALERTS{alertname="StrictstreamReviewAppDown", alertstate="firing", severity="warning", job="a"}

  - name: three rebuilds by two workers, against two rebuilds
    interval: 1m
    input_series:
      - {series: 'strictstream_claim_rebuilds_total{job="a", instance="1"}', values: 0x4 1x4 2x20}
      - {series: 'strictstream_claim_rebuilds_total{job="a", instance="2"}', values: 0x14 1x15}
      - {series: 'strictstream_claim_rebuilds_total{job="b", instance="1"}', values: 0x4 1x4 2x20}
    promql_expr_test:
      - {eval_time: 19m, expr: 'ALERTS{alertname="StrictstreamClaimsRebuilding", alertstate="firing"}', exp_samples: []}
      - eval_time: 20m
        expr: ALERTS{alertname="StrictstreamClaimsRebuilding", alertstate="firing"}
        exp_samples:
          - value: 1
            labels: ALERTS{alertname="StrictstreamClaimsRebuilding", alertstate="firing", severity="warning", job="a"}

  - name: calls per document double, against a steady high number and against doubled traffic
    interval: 1m
    input_series:
      - {series: 'strictstream_outcomes_total{job="a", schema="s", origin="input", result="event"}', values: 0+100x220}
      - {series: 'strictstream_attempts_sum{job="a", schema="s"}', values: 0+100x120 12200+200x99}
      - {series: 'strictstream_outcomes_total{job="b", schema="s", origin="input", result="event"}', values: 0+100x220}
      - {series: 'strictstream_attempts_sum{job="b", schema="s"}', values: 0+300x220}
      - {series: 'strictstream_outcomes_total{job="c", schema="s", origin="input", result="event"}', values: 0+100x120 12200+200x99}
      - {series: 'strictstream_attempts_sum{job="c", schema="s"}', values: 0+100x120 12200+200x99}
    promql_expr_test:
      - {eval_time: 180m, expr: 'ALERTS{alertname="StrictstreamModelCallsRising", alertstate="firing"}', exp_samples: []}
      - eval_time: 190m
        expr: ALERTS{alertname="StrictstreamModelCallsRising", alertstate="firing"}
        exp_samples:
          - value: 1
            labels: ALERTS{alertname="StrictstreamModelCallsRising", alertstate="firing", severity="warning", job="a", schema="s"}

  - name: the template share falls from 80% to 10%, against a steady 10% and against halved traffic
    interval: 1m
    input_series:
      - {series: 'strictstream_outcomes_total{job="a", schema="s", origin="input", result="event"}', values: 0+100x220}
      - {series: 'strictstream_events_total{job="a", schema="s", extracted_by="template"}', values: 0+80x120 9610+10x99}
      - {series: 'strictstream_outcomes_total{job="b", schema="s", origin="input", result="event"}', values: 0+100x220}
      - {series: 'strictstream_events_total{job="b", schema="s", extracted_by="template"}', values: 0+10x220}
      - {series: 'strictstream_outcomes_total{job="c", schema="s", origin="input", result="event"}', values: 0+100x120 12050+50x99}
      - {series: 'strictstream_events_total{job="c", schema="s", extracted_by="template"}', values: 0+80x120 9640+40x99}
    promql_expr_test:
      - {eval_time: 160m, expr: 'ALERTS{alertname="StrictstreamTemplateShareFalling", alertstate="firing"}', exp_samples: []}
      - eval_time: 180m
        expr: ALERTS{alertname="StrictstreamTemplateShareFalling", alertstate="firing"}
        exp_samples:
          - value: 1
            labels: ALERTS{alertname="StrictstreamTemplateShareFalling", alertstate="firing", severity="warning", job="a", schema="s"}

  - name: straight-through falls from 98% to 82%, against a steady 82%, conflicts and a trickle
    interval: 1m
    input_series:
      - {series: 'strictstream_outcomes_total{job="a", schema="s", origin="input", result="event"}', values: 0+98x120 11842+82x99}
      - {series: 'strictstream_outcomes_total{job="a", schema="s", origin="input", result="dead_letter", reason="ungrounded"}', values: 0+2x120 258+18x99}
      - {series: 'strictstream_outcomes_total{job="b", schema="s", origin="input", result="event"}', values: 0+82x220}
      - {series: 'strictstream_outcomes_total{job="b", schema="s", origin="input", result="dead_letter", reason="ungrounded"}', values: 0+18x220}
      - {series: 'strictstream_outcomes_total{job="c", schema="s", origin="input", result="event"}', values: 0+98x120 11842+82x99}
      - {series: 'strictstream_outcomes_total{job="c", schema="s", origin="input", result="dead_letter", reason="conflict"}', values: 0+2x120 258+18x99}
      - {series: 'strictstream_outcomes_total{job="d", schema="s", origin="input", result="event"}', values: 0+1x120 120x99}
      - {series: 'strictstream_outcomes_total{job="d", schema="s", origin="input", result="dead_letter", reason="ungrounded"}', values: 0x120 1+1x99}
    promql_expr_test:
      - {eval_time: 180m, expr: 'ALERTS{alertname="StrictstreamStraightThroughRateFalling", alertstate="firing"}', exp_samples: []}
      - eval_time: 190m
        expr: ALERTS{alertname="StrictstreamStraightThroughRateFalling", alertstate="firing"}
        exp_samples:
          - value: 1
            labels: ALERTS{alertname="StrictstreamStraightThroughRateFalling", alertstate="firing", severity="warning", job="a", schema="s"}

  - name: a small tenant fails, against a large one with more dead letters and against failed replays
    interval: 1m
    input_series:
      - {series: 'strictstream_tenant_outcomes_total{job="a", tenant="x", origin="input", result="dead_letter"}', values: 0+20x20}
      - {series: 'strictstream_tenant_outcomes_total{job="a", tenant="x", origin="input", result="event"}', values: 0+5x20}
      - {series: 'strictstream_tenant_outcomes_total{job="a", tenant="y", origin="input", result="dead_letter"}', values: 0+50x20}
      - {series: 'strictstream_tenant_outcomes_total{job="a", tenant="y", origin="input", result="event"}', values: 0+950x20}
      - {series: 'strictstream_tenant_outcomes_total{job="a", tenant="z", origin="replay", result="dead_letter"}', values: 0+50x20}
    promql_expr_test:
      - {eval_time: 15m, expr: 'ALERTS{alertname="StrictstreamTenantDeadLetters", alertstate="firing"}', exp_samples: []}
      - eval_time: 16m
        expr: ALERTS{alertname="StrictstreamTenantDeadLetters", alertstate="firing"}
        exp_samples:
          - value: 1
            labels: ALERTS{alertname="StrictstreamTenantDeadLetters", alertstate="firing", severity="warning", job="a", tenant="x"}
