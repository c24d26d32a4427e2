"""The metrics that show when the API limits a tenant. The log names the tenant."""

from prometheus_client import Counter, Gauge

CPU_SECONDS = Counter("duecourse_api_cpu_seconds_total", "Processor time that requests took.", ["kind"])
LIMITED = Counter("duecourse_api_limited_total", "Requests slowed or refused to protect other tenants.", ["cause"])
BUFFERED_BYTES = Gauge("duecourse_api_buffered_bytes", "Bytes set aside for the bodies of requests and answers.")

for _kind in ("ordinary", "costly"):
    CPU_SECONDS.labels(_kind)
for _cause in ("cpu", "slow_requests", "too_many_bytes", "overloaded"):
    LIMITED.labels(_cause)
