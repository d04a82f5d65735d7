groups:
  - name: hopward
    rules:
      - alert: HopwardPolicyStale
        expr: hopward_reload_failing{what="policy"} == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} enforces an old policy, because the new one does not load."
          description: Run hopward check on the policy.

      - alert: HopwardReloadFailing
        expr: hopward_reload_failing{what!="policy"} == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot reload its {{ $labels.what }}."
          description: Look for "reload failed" in its log.

      # Measured against the lifetime, since an SVID that lasts an hour is always close to its end.
      - alert: HopwardCertificateExpiring
        expr: |
          hopward_certificate_expiry_timestamp_seconds - time()
            < clamp_max(
              (hopward_certificate_expiry_timestamp_seconds - hopward_certificate_start_timestamp_seconds) / 5,
              30 * 86400
            )
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "The {{ $labels.what }} certificate of {{ $labels.instance }} is near or past its end."
          description: Renew it. The gateway needs no restart.

      - alert: HopwardIssuerDown
        expr: hopward_issuer_up == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot reach the issuer {{ $labels.issuer }}."
          description: Tokens that need introspection or a new key are refused.

      - alert: HopwardStoreDown
        expr: hopward_store_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot use its store."
          description: Sends and calls about tasks are refused. Its log gives the cause.

      - alert: HopwardStoreFull
        expr: hopward_store_full == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "The store of {{ $labels.instance }} is full."
          description: New tasks and sessions are refused. Raise its maxmemory, or set or shorten store.retention.

      - alert: HopwardStoreLostData
        # A loss that is found at start-up is counted before the first scrape, so it shows no increase.
        expr: >-
          increase(hopward_store_losses_total[15m]) > 0
          or (hopward_store_losses_total > 0 and time() - process_start_time_seconds < 900)
        labels: { severity: critical }
        annotations:
          summary: "The store of {{ $labels.instance }} has lost data."
          description: Earlier chains are ended. Import the latest export, and revoke again what was revoked since.

      - alert: HopwardAuditFailing
        expr: hopward_audit_failing == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot write its audit log."
          description: Every call is refused. Check the disk or the log collector.

      - alert: HopwardSheddingConnections
        expr: sum by (job, instance, listener) (rate(hopward_connections_shed_total[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} keeps closing connections to its {{ $labels.listener }} listener."
          description: It is flooded, or its limit is too low. Its log gives the cause and an address.

      - alert: HopwardBusy
        expr: rate(hopward_busy_refusals_total[2m]) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} keeps refusing calls at its limit {{ $labels.limit }}."
          description: Raise that limit, or add replicas. See "Callers are told that the gateway is busy" in the runbook.

      - alert: HopwardUpstreamSilent
        expr: hopward_unanswered_calls >= 3
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Callers of {{ $labels.target }} at {{ $labels.instance }} give up before it answers."
          description: It has hung, or it is slower than its callers will wait.

      - alert: HopwardCardDrift
        expr: max by (job, target) (hopward_card_drift) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.target }} offers skills that the policy lacks."
          description: Add them to the policy, or take them off the agent's card.
