# promtool test rules alerts.test.yaml
rule_files: [alerts.yaml]
tests:
  - name: A broken policy is told apart from other broken files
    interval: 1m
    input_series:
      - { series: 'hopward_reload_failing{instance="gw-1",what="policy"}', values: 1x9 0x5 }
      - { series: 'hopward_reload_failing{instance="gw-1",what="keys"}', values: 1x9 0x5 }
    alert_rule_test:
      - { alertname: HopwardPolicyStale, eval_time: 1m }
      - alertname: HopwardPolicyStale
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, instance: gw-1, what: policy }
            exp_annotations:
              summary: gw-1 enforces an old policy, because the new one does not load.
              description: Run hopward check on the policy.
      - { alertname: HopwardPolicyStale, eval_time: 11m }
      - { alertname: HopwardReloadFailing, eval_time: 4m }
      - alertname: HopwardReloadFailing
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, instance: gw-1, what: keys }
            exp_annotations:
              summary: gw-1 cannot reload its keys.
              description: Look for "reload failed" in its log.

  - name: An hour-long certificate alerts in its last fifth, and until it is renewed
    interval: 1m
    input_series:
      - { series: 'hopward_certificate_start_timestamp_seconds{instance="gw-1",what="listener"}', values: 0x70 4200x9 }
      - {
          series: 'hopward_certificate_expiry_timestamp_seconds{instance="gw-1",what="listener"}',
          values: 3600x70 7800x9,
        }
    alert_rule_test:
      - { alertname: HopwardCertificateExpiring, eval_time: 45m }
      - alertname: HopwardCertificateExpiring
        eval_time: 55m
        exp_alerts:
          - exp_labels: { severity: warning, instance: gw-1, what: listener }
            exp_annotations:
              summary: The listener certificate of gw-1 is near or past its end.
              description: Renew it. The gateway needs no restart.
      - alertname: HopwardCertificateExpiring
        eval_time: 65m
        exp_alerts:
          - exp_labels: { severity: warning, instance: gw-1, what: listener }
            exp_annotations:
              summary: The listener certificate of gw-1 is near or past its end.
              description: Renew it. The gateway needs no restart.
      - { alertname: HopwardCertificateExpiring, eval_time: 75m }

  - name: A ten-year root alerts only in its last 30 days
    interval: 1m
    input_series:
      - {
          series: 'hopward_certificate_start_timestamp_seconds{instance="gw-1",what="bundle corp.example"}',
          values: -315360000x20,
        }
      - {
          series: 'hopward_certificate_expiry_timestamp_seconds{instance="gw-1",what="bundle corp.example"}',
          values: 2592600x20,
        }
    alert_rule_test:
      - { alertname: HopwardCertificateExpiring, eval_time: 9m }
      - alertname: HopwardCertificateExpiring
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, instance: gw-1, what: bundle corp.example }
            exp_annotations:
              summary: The bundle corp.example certificate of gw-1 is near or past its end.
              description: Renew it. The gateway needs no restart.

  - name: An issuer that stays down alerts, and one that stumbles does not
    interval: 1m
    input_series:
      - { series: 'hopward_issuer_up{instance="gw-1",issuer="corp"}', values: 0x9 }
      - { series: 'hopward_issuer_up{instance="gw-1",issuer="lab"}', values: 1 0 0 1 1 0 0 1 }
    alert_rule_test:
      - { alertname: HopwardIssuerDown, eval_time: 4m }
      - alertname: HopwardIssuerDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, instance: gw-1, issuer: corp }
            exp_annotations:
              summary: gw-1 cannot reach the issuer corp.
              description: Tokens that need introspection or a new key are refused.

  - name: A store that is down alerts until it is back
    interval: 1m
    input_series:
      - { series: 'hopward_store_up{instance="gw-1"}', values: 1 0 0 0 1 }
      - { series: 'hopward_store_up{instance="gw-2"}', values: 1x4 }
    alert_rule_test:
      - { alertname: HopwardStoreDown, eval_time: 1m }
      - alertname: HopwardStoreDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, instance: gw-1 }
            exp_annotations:
              summary: gw-1 cannot use its store.
              description: Sends and calls about tasks are refused. Its log gives the cause.
      - { alertname: HopwardStoreDown, eval_time: 4m }

  - name: A full store alerts until it has room
    interval: 1m
    input_series:
      - { series: 'hopward_store_full{instance="gw-1"}', values: 0 1 1 1 0 }
      - { series: 'hopward_store_full{instance="gw-2"}', values: 0x4 }
    alert_rule_test:
      - { alertname: HopwardStoreFull, eval_time: 1m }
      - alertname: HopwardStoreFull
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, instance: gw-1 }
            exp_annotations:
              summary: The store of gw-1 is full.
              description: New tasks and sessions are refused. Raise its maxmemory, or set or shorten store.retention.
      - { alertname: HopwardStoreFull, eval_time: 4m }

  - name: Lost data alerts for a quarter of an hour, whether it is found at start-up or later
    interval: 1m
    input_series:
      - { series: 'hopward_store_losses_total{instance="gw-1"}', values: 1x50 }
      - { series: 'hopward_store_losses_total{instance="gw-2"}', values: 0x20 1x29 }
      - { series: 'process_start_time_seconds{instance="gw-1"}', values: 0x50 }
      - { series: 'process_start_time_seconds{instance="gw-2"}', values: 0x50 }
    alert_rule_test:
      - alertname: HopwardStoreLostData
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: critical, instance: gw-1 }
            exp_annotations:
              summary: The store of gw-1 has lost data.
              description: Earlier chains are ended. Import the latest export, and revoke again what was revoked since.
      - { alertname: HopwardStoreLostData, eval_time: 16m }
      - alertname: HopwardStoreLostData
        eval_time: 22m
        exp_alerts:
          - exp_labels: { severity: critical, instance: gw-2 }
            exp_annotations:
              summary: The store of gw-2 has lost data.
              description: Earlier chains are ended. Import the latest export, and revoke again what was revoked since.
      - { alertname: HopwardStoreLostData, eval_time: 40m }

  - name: A failing audit log alerts until it is written again
    interval: 1m
    input_series:
      - { series: 'hopward_audit_failing{instance="gw-1"}', values: 0 1 1 1 0 }
      - { series: 'hopward_audit_failing{instance="gw-2"}', values: 0x4 }
    alert_rule_test:
      - { alertname: HopwardAuditFailing, eval_time: 1m }
      - alertname: HopwardAuditFailing
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, instance: gw-1 }
            exp_annotations:
              summary: gw-1 cannot write its audit log.
              description: Every call is refused. Check the disk or the log collector.
      - { alertname: HopwardAuditFailing, eval_time: 4m }

  - name: Shedding alerts when it goes on
    interval: 1m
    input_series:
      - { series: 'hopward_connections_shed_total{instance="gw-1",listener="main",cause="stranger"}', values: 0+50x20 }
      - { series: 'hopward_connections_shed_total{instance="gw-2",listener="main",cause="stranger"}', values: 0 50x20 }
    alert_rule_test:
      - { alertname: HopwardSheddingConnections, eval_time: 5m }
      - alertname: HopwardSheddingConnections
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, instance: gw-1, listener: main }
            exp_annotations:
              summary: gw-1 keeps closing connections to its main listener.
              description: It is flooded, or its limit is too low. Its log gives the cause and an address.

  - name: Refusals at a limit alert when they go on, and one burst does not
    interval: 1m
    input_series:
      - { series: 'hopward_busy_refusals_total{instance="gw-1",limit="maxBufferedBytes"}', values: 0+5x20 }
      - { series: 'hopward_busy_refusals_total{instance="gw-1",limit="maxConnections"}', values: 0 500x20 }
    alert_rule_test:
      - { alertname: HopwardBusy, eval_time: 4m }
      - alertname: HopwardBusy
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: warning, instance: gw-1, limit: maxBufferedBytes }
            exp_annotations:
              summary: gw-1 keeps refusing calls at its limit maxBufferedBytes.
              description: Raise that limit, or add replicas. See "Callers are told that the gateway is busy" in the runbook.

  - name: An upstream that answers nobody alerts, and one impatient caller does not
    interval: 1m
    input_series:
      - { series: 'hopward_unanswered_calls{instance="gw-1",target="retail/orders"}', values: 0+5x9 0x5 }
      - { series: 'hopward_unanswered_calls{instance="gw-1",target="retail/inventory"}', values: 1x15 }
    alert_rule_test:
      - { alertname: HopwardUpstreamSilent, eval_time: 4m }
      - alertname: HopwardUpstreamSilent
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: warning, instance: gw-1, target: retail/orders }
            exp_annotations:
              summary: Callers of retail/orders at gw-1 give up before it answers.
              description: It has hung, or it is slower than its callers will wait.
      - { alertname: HopwardUpstreamSilent, eval_time: 11m }

  - name: Drift alerts once for all replicas
    interval: 1m
    input_series:
      - { series: 'hopward_card_drift{instance="gw-1",target="retail/orders"}', values: 2x20 }
      - { series: 'hopward_card_drift{instance="gw-2",target="retail/orders"}', values: 2x20 }
      - { series: 'hopward_card_drift{instance="gw-1",target="retail/inventory"}', values: 0x20 }
    alert_rule_test:
      - { alertname: HopwardCardDrift, eval_time: 10m }
      - alertname: HopwardCardDrift
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, target: retail/orders }
            exp_annotations:
              summary: retail/orders offers skills that the policy lacks.
              description: Add them to the policy, or take them off the agent's card.
