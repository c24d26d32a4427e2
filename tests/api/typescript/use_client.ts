// Uses the generated types as an application would. The test checks what this returns.
import createClient from "openapi-fetch";
import type { components, paths } from "./duecourse.js";

const SCHEDULE = "/v1/tenants/{tenant}/schedules/{name}";
const KEY_REUSED: components["schemas"]["ProblemType"] = "urn:duecourse:problem:idempotency_key_reused";

export async function main(baseUrl: string, token: string) {
  const client = createClient<paths>({ baseUrl, headers: { Authorization: `Bearer ${token}` } });
  const path = { tenant: "acme", name: "report" };

  const created = await client.PUT(SCHEDULE, {
    params: { path },
    body: { recurrence: { cron: "0 9 * * *" }, zone: "Europe/Paris", attempt_budget: 3, payload: { kind: "daily" } },
  });
  const header = { "If-Match": created.response.headers.get("ETag") ?? "" };
  await client.PATCH(SCHEDULE, { params: { path, header }, body: { description: "Sales" } });
  const stale = await client.PATCH(SCHEDULE, { params: { path, header }, body: { description: "Lost" } });

  const { data: schedule } = await client.GET(SCHEDULE, { params: { path } });
  if (!schedule) throw new Error("the schedule is missing");
  // These compile only if the fields are declared as always present.
  const zone: string = schedule.zone;
  const budget: number = schedule.attempt_budget;
  const calendars: string[] = schedule.calendars;

  const params = { path, header: { "Idempotency-Key": "once" } };
  await client.POST(`${SCHEDULE}/run`, { params });
  const reused = await client.POST(`${SCHEDULE}/run`, { params, body: { scheduled_at: "2027-01-01T00:00:00Z" } });

  const { description } = schedule;
  return { zone, budget, calendars, description, stale: stale.error?.type, reused: reused.error?.type === KEY_REUSED };
}
