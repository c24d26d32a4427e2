apiVersion: batch/v1
kind: CronJob
metadata:
  name: nightly-report
  namespace: billing
  labels:
    team: data
    version: 1.10
spec:
  schedule: "30 2 * * *"
  timeZone: Europe/Paris
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 300
  suspend: true
  jobTemplate:
    spec:
      backoffLimit: 2
      template:
        spec:
          containers:
            - name: report
              image: report:1.4
              command: ["report", "--days", "7"]
              env:
                - name: CITY
                  value: Zürich
                - name: PASSWORD
                  valueFrom:
                    secretKeyRef: {name: db, key: password}
---
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: ConfigMap
    metadata:
      name: settings
  - apiVersion: batch/v1
    kind: CronJob
    metadata:
      name: sweep
    spec:
      schedule: "@hourly"
      jobTemplate:
        spec:
          template:
            spec:
              containers:
                - name: sweep
                  image: busybox
