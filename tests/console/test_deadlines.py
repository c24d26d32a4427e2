from tests.support.processes import TOKEN
from tests.support.waiting import wait_until


def test_the_editor_sets_a_deadline_and_a_run_that_misses_it_can_be_redriven(console):
    console.api.put("", {"quota_dispatch_per_s": 0})
    console.api.schedule("export")
    console.enter("schedules/export")
    console.press("Edit")
    console.front.get_by_text("Completion and overlap").click()
    console.fill("Deadline", "1")
    console.press("Save changes")
    console.sees("Version 2 is in force")
    console.visit(f"runs/{console.api.run_until('export', 'failed')}")
    console.sees("It had not succeeded by the schedule's deadline")
    console.press("Redrive")
    console.sees("Redriven")


def test_the_operator_is_told_that_the_platform_deleted_a_tenant_and_can_bring_it_back(console):
    console.api.put("/status", {"status": "deleted"})
    console.sign_in(TOKEN, f"t/{console.tenant}/settings")
    console.sees("The platform has deleted this tenant")
    console.press("Activate")
    console.sees("Its keys work again")
    console.confirm("Activate tenant")
    wait_until(lambda: console.api.get()["status"] == "active")
