# Alert rules for Prometheus: list this file under `rule_files`. They take the scrape job to be named "sealpost".
groups:
  - name: sealpost
    rules:
      - alert: SealpostDown
        expr: up{job="sealpost"} == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "sealpost at {{ $labels.instance }} does not answer"
          next: sealpost doctor, then start sealpost serve

      - alert: SealpostRelayMissing
        expr: sealpost_relay_missing == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Events are due, and no relay is sending them
          next: sealpost doctor, then start sealpost serve

      - alert: SealpostPaused
        expr: sealpost_paused == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: All sending is paused
          next: sealpost status, then sealpost resume

      - alert: SealpostEndpointAway
        expr: sealpost_endpoint_away == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.endpoint }} is away"
          next: "sealpost endpoint test {{ $labels.endpoint }}"

      - alert: SealpostEventsLate
        expr: max without (type, aggregate_type) (sealpost_events_oldest_pending_seconds{endpoint!=""}) > 15 * 60
        labels: { severity: critical }
        annotations:
          summary: "An event has waited {{ $value | humanizeDuration }} for {{ $labels.endpoint }}"
          next: sealpost status

      - alert: SealpostBacklog
        expr: >-
          sum without (type, aggregate_type) (sealpost_events_pending{endpoint!=""} - sealpost_events_delayed) >= 1000
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} events wait for {{ $labels.endpoint }}"
          next: sealpost status

      - alert: SealpostEventsQuarantined
        expr: sum without (type, aggregate_type) (sealpost_events_quarantined) > 0
        labels: { severity: critical }
        annotations:
          summary: "Events in quarantine at {{ $labels.endpoint }}: {{ $value }}"
          next: sealpost quarantine list

      - alert: SealpostMessagesLate
        expr: sealpost_inbox_oldest_pending_seconds > 15 * 60
        labels: { severity: critical }
        annotations:
          summary: "A message from {{ $labels.source }} has waited {{ $value | humanizeDuration }} for a handler"
          next: "sealpost inbox list --source {{ $labels.source }}"

      - alert: SealpostMessagesQuarantined
        expr: sealpost_inbox_quarantined > 0
        labels: { severity: critical }
        annotations:
          summary: "Messages in quarantine from {{ $labels.source }}: {{ $value }}"
          next: "sealpost inbox list --source {{ $labels.source }} --status quarantined"

      # What only sealpost can judge, by its own settings: silence, reconciliation, the WAL, captures and chores.
      - alert: SealpostAlert
        expr: sealpost_alert_open{kind!~"oldest_age|backlog|quarantine|endpoint_away"} == 1
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.kind }}: {{ $labels.subject }}"
          next: sealpost status
