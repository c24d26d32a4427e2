# Prometheus alert rules for one installation of Duecourse, scraped as the job `duecourse`.
# runbook.md gives each alert's meaning and remedy.
groups:
  - name: duecourse
    rules:
      - alert: DuecourseProcessDown
        expr: up{job="duecourse"} == 0 or absent(duecourse_build_info)
        for: 2m
        labels: {severity: critical}
        annotations: {summary: A Duecourse process does not answer.}

      - alert: DuecoursePartitionsUnowned
        # Only workers report unowned partitions, so the sum covers the case that none is left.
        expr: max(duecourse_unowned_partitions) > 0 or sum(duecourse_owned_partitions) < 64
        for: 1m
        labels: {severity: critical}
        annotations: {summary: Some tenants have no worker.}

      - alert: DuecourseDecisionsLate
        expr: max(duecourse_oldest_due_age_seconds) > 30
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "A due instant has waited {{ $value | humanizeDuration }} for its decision."}

      - alert: DuecourseTenantThrottled
        expr: duecourse_throttled_due_age_seconds > 30 or rate(duecourse_throttled_cpu_seconds_total[5m]) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "A tenant's costly rules or calendars delay its own runs on {{ $labels.instance }}."}

      - alert: DuecourseDispatchSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(duecourse_dispatch_delay_seconds_bucket[10m]))) > 5
        for: 15m
        labels: {severity: warning}
        annotations: {summary: Over 1% of runs start more than 5 s after they are due.}

      - alert: DuecourseDispatchHeld
        expr: max(duecourse_dispatch_held) == 1
        for: 15m
        labels: {severity: critical}
        annotations: {summary: An operator is holding all dispatch.}

      - alert: DuecourseClockStepped
        expr: max(abs(duecourse_clock_step_seconds)) > 0
        labels: {severity: critical}
        annotations: {summary: "The database's clock has stepped by {{ $value | humanizeDuration }}, so nothing runs."}

      - alert: DuecourseWorkerLacksSetting
        expr: increase(duecourse_attempts_deferred_total[5m]) > 0
        labels: {severity: warning}
        annotations: {summary: "Runs wait because {{ $labels.instance }} lacks an egress range or a command."}

      - alert: DuecourseLoopStalled
        expr: time() - duecourse_loop_last_success_timestamp_seconds > 180
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "The loop {{ $labels.loop }} of {{ $labels.instance }} completes no pass."}

      - alert: DuecourseRoleMissing
        expr: |
          absent(duecourse_loop_last_success_timestamp_seconds{loop="api"})
          or absent(duecourse_loop_last_success_timestamp_seconds{loop="tick"})
          or absent(duecourse_loop_last_success_timestamp_seconds{loop="relay"})
          or absent(duecourse_loop_last_success_timestamp_seconds{loop="streams"})
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "No running process has ever completed the loop {{ $labels.loop }}."}

      - alert: DuecourseOutboxOld
        expr: max(duecourse_outbox_oldest_age_seconds) > 60
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "An event has waited {{ $value | humanizeDuration }} for Kafka."}

      - alert: DuecourseOutboxFull
        expr: sum(duecourse_outbox_full_tenants) > 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "The event runs of {{ $value }} tenants wait for room in the outbox."}

      - alert: DuecourseEventRefused
        expr: max(duecourse_relay_refused_tenants) > 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "Kafka refuses the next event of {{ $value }} tenants."}

      - alert: DuecourseBestEffortDropped
        expr: sum(increase(duecourse_best_effort_dropped_total[10m])) > 0
        labels: {severity: warning}
        annotations: {summary: Run events were dropped before they reached Kafka.}

      - alert: DuecourseRunsMissed
        expr: sum by (cause) (increase(duecourse_runs_total{cause=~"missed|backlog_full"}[15m])) > 0
        labels: {severity: warning}
        annotations: {summary: "Instants were skipped as {{ $labels.cause }}."}

      - alert: DuecourseDeadLetters
        expr: |
          sum(increase(duecourse_dead_letters_total[15m])) > 10
          and sum(increase(duecourse_dead_letters_total[15m])) > 0.05 * sum(increase(duecourse_runs_total[15m]))
        labels: {severity: warning}
        annotations: {summary: Over 5% of runs end as dead letters.}

      - alert: DuecourseSchedulesUndecidable
        expr: sum(increase(duecourse_undecidable_schedules_total[1h])) > 0
        labels: {severity: critical}
        annotations: {summary: Schedules were paused because they could not be decided.}

      - alert: DuecourseProjectionLag
        expr: max by (group) (duecourse_projection_lag) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The group {{ $labels.group }} stays behind platform-events."}

      - alert: DuecoursePlatformEventsRejected
        expr: sum(increase(duecourse_platform_events_rejected_total[1h])) > 0
        labels: {severity: warning}
        annotations: {summary: The platform published records that cannot be read.}

      - alert: DuecoursePlatformEventsExpired
        # It lasts until `duecourse platform acknowledge`.
        expr: max(duecourse_projection_expired_records) > 0
        labels: {severity: critical}
        annotations: {summary: Kafka deleted platform events before they were read.}

      - alert: DuecourseCalendarRunningOut
        expr: sum(duecourse_calendars_running_out) > 0
        for: 1h
        labels: {severity: warning}
        annotations: {summary: A calendar that live schedules use is running out of dates.}

      # These four apply where DUECOURSE_COMMANDS_TOPIC is set, and are silent elsewhere.
      - alert: DuecourseTimersHeld
        expr: max(duecourse_timer_hold_seconds) > 30
        labels: {severity: critical}
        annotations: {summary: "Timers may have waited {{ $value | humanizeDuration }} for unread commands."}

      - alert: DuecourseCommandLag
        expr: sum(duecourse_commands_lag) > 10 * sum(rate(duecourse_commands_applied_total[1m]))
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} commands wait, which is over 10 s of the readers' work."}

      - alert: DuecourseCommandsRejected
        expr: sum(increase(duecourse_commands_rejected_total[15m])) > 0
        labels: {severity: warning}
        annotations: {summary: Commands from Kafka were refused or could not be read.}

      - alert: DuecourseCommandsExpired
        expr: sum(increase(duecourse_commands_expired_total[1h])) > 0
        labels: {severity: critical}
        annotations: {summary: Kafka deleted commands before they were applied.}

      - alert: DuecourseTzdataDiffers
        expr: count(count by (tzdata_version) (duecourse_build_info)) > 1
        for: 1h
        labels: {severity: warning}
        annotations: {summary: Processes run with different time-zone rules.}
