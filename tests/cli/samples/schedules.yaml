schedules:
  - name: report
    recurrence:
      cron: "0 9 * * MON-FRI"
    zone: Europe/Paris
    description: Café figures
    starts_at: 2027-01-01
    ends_at: 2099-12-31
    labels:
      team: data
      version: 1.10
    payload:
      country: NO
      day: 2027-01-01
      price: 19.99
      dry: false
  - name: no
    recurrence:
      every: 5m
      anchor: 2027-01-01 09:00:00 +01:00
    delete_when_done: yes
    labels:
      team: data
  - name: 123
    recurrence:
      at: 2099-06-01T09:00:00
    paused: true
    labels:
      team: data
