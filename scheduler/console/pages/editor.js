// Creating and editing a schedule. An edit sends only the fields that the user touched.

import { Problem, resource, unchangedSince } from "../core/api.js";
import { h, show } from "../core/dom.js";
import { displayZone } from "../core/time.js";
import { DEFAULT_HORIZONS, DEFAULTS } from "../defaults.js"; // made by scheduler/api/console.py
import { button, whileBusy } from "../ui/buttons.js";
import { ask } from "../ui/dialog.js";
import { Form } from "../ui/form.js";
import { toast, warningNotices } from "../ui/notices.js";
import { card, pageHeader } from "../ui/parts.js";
import { ignoreEnter } from "../ui/presses.js";
import { editorFields, OPTION_SECTIONS, TERM_FIELDS } from "./definition-fields.js";
import { conflictNotice, onTop } from "./editor-merge.js";
import { previewPanel } from "./editor-preview.js";
import { RuleEditor } from "./rule-editor.js";
import { openSaved } from "./schedule.js";

const NAME_FIELD = {
  name: "name",
  label: "Name",
  wide: true,
  required: true,
  hint: "Letters, digits, dots, dashes, colons and underscores. It cannot be changed later.",
};
const TERMS = TERM_FIELDS.map(({ name }) => name);
const PREVIEWED = ["zone", "starts_at", "ends_at", "max_runs", "jitter_s", "calendars", "on_excluded", "offset_days"];
const PICKED_UP_TO = 200;

export async function editorPage(view) {
  const { name } = view.params;
  const page = h("div.stack");
  show(page, editor(view, page, await load(view, name ?? view.query.get("copy"))));
  return page;
}

async function load(view, source) {
  const [original, zones, targets, calendars] = await Promise.all([
    source && view.api.at("schedules", source).get(),
    resource("zones").get(),
    view.api.at("targets").get({ limit: PICKED_UP_TO }),
    view.api.at("calendars").get({ limit: PICKED_UP_TO }),
  ]);
  return { original, fields: editorFields({ zones, targets, calendars }) };
}

/** `carried` has the changes that were made before a `conflict`, with which the editor starts again in `page`. */
function editor(view, page, { original, fields, carried = {}, conflict }) {
  const { name } = view.params;
  const start = original ? { ...original, ...carried } : { ...DEFAULTS, zone: displayZone(), recurrence: { cron: "0 9 * * *" } };
  const form = new Form(name ? fields : [NAME_FIELD, ...fields], startingValues(start));
  const rules = new RuleEditor(start.recurrence);
  const draft = new Draft(view, form, rules, name ? original : null, carried);
  const preview = previewPanel(view, draft);
  const submit = name
    ? h("button.button.primary", conflict ? "Save my changes on top" : "Save changes")
    : h("button.button.primary.starts-work", "Create schedule");

  async function save({ warned = false } = {}) {
    form.clearFaults();
    rules.clearFaults();
    try {
      await draft.followRuleZone();
      const warnings = warned ? [] : await draft.zoneWarnings();
      if (warnings.length) return askToChangeZone(warnings, () => save({ warned: true }));
      const saved = await draft.send();
      view.hasUnsavedWork = () => false;
      toast(name ? `Saved. Version ${saved.version} is in force.` : `Created ${saved.name}.`);
      openSaved(view, saved);
    } catch (problem) {
      if (problem.status === 412) await startAgain();
      else showProblem(problem);
    }
  }

  async function startAgain() {
    const latest = await load(view, name);
    const changes = onTop(original, latest.original, draft.changes());
    const told = conflictNotice(original, latest.original, changes);
    show(page, editor(view, page, { ...latest, carried: changes, conflict: told }));
    page.querySelector("h1").focus();
    scrollTo(0, 0);
  }

  function showProblem(problem) {
    const rest = rules.showProblem(problem);
    if (rest) form.showProblem(rest);
  }

  function onsubmit(event) {
    event.preventDefault();
    whileBusy(submit, save);
  }

  view.hasUnsavedWork = () => Boolean(conflict) || rules.touched || form.touched().length > 0;
  const trail = [["Schedules", view.href("schedules")]];
  if (name) trail.push([name, view.href("schedules", name)]);
  const group = (names) => h("div.fields", form.elements(names));
  const message = h(
    "details.card",
    { open: Boolean(original?.delivery) || (original?.payload_encoding ?? "json") !== "json" },
    h("summary", "Encoding, path, key and headers"),
    group(["payload_encoding", "delivery"]),
  );
  const folded = Object.entries(OPTION_SECTIONS).map(([title, options]) =>
    h("details.card", h("summary", title), group(options.map((option) => option.name))),
  );
  return [
    pageHeader({ title: name ? `Edit ${name}` : "New schedule", trail }),
    conflict && h("div", { role: "alert" }, conflict),
    h(
      "form.editor",
      { novalidate: true, onsubmit, onkeydown: ignoreEnter, oninput: preview.update },
      card("When", h("div.fields", form.elements(["name"]), rules.element, form.elements(["zone"]))),
      preview.element,
      h("div.stack", card("What", group(["target", "payload", "description", "labels"])), message, folded),
      h("footer.save-bar", form.faults, h("div.actions", submit, button("Cancel", trail.at(-1)[1]))),
    ),
  ];
}

function startingValues(terms) {
  const values = { ...terms, name: undefined };
  // A default is shown as an empty field, because it follows the policy.
  if (terms.catchup_horizon_s === DEFAULT_HORIZONS[terms.missed_policy]) values.catchup_horizon_s = null;
  return values;
}

function askToChangeZone(warnings, submit) {
  ask({ title: "Change the time zone?", content: warningNotices(warnings), confirm: "Save anyway", submit });
}

/** The form as requests. `original` is null for a new schedule. */
class Draft {
  #firstZone;
  #filledZone;
  #followedRule;

  constructor(view, form, rules, original, carried) {
    Object.assign(this, { view, form, rules, original, carried });
    this.#firstZone = this.#filledZone = form.read(["zone"]).zone;
    this.#followedRule = JSON.stringify(rules.readForPreview(original?.recurrence));
  }

  get zone() {
    return this.form.read(["zone"]).zone ?? "UTC";
  }

  previewTerms() {
    const recurrence = this.rules.readForPreview(this.original?.recurrence);
    return { recurrence, ...this.form.read(PREVIEWED), saved_now: true, replaces: this.original?.name };
  }

  /** Fills in the zone that the rule names, or else the one that the form began with. A typed zone is left alone. */
  async followRuleZone() {
    const shown = () => this.form.read(["zone"]).zone;
    const rule = () => JSON.stringify(this.rules.readForPreview(this.original?.recurrence));
    const asked = rule();
    if (shown() !== this.#filledZone || asked === this.#followedRule) return;
    const zone = await this.#zoneOf(JSON.parse(asked));
    if (shown() !== this.#filledZone || asked !== rule()) return;
    this.#followedRule = asked;
    if (zone !== this.#filledZone) this.form.enter("zone", (this.#filledZone = zone));
  }

  async #zoneOf(recurrence) {
    const preview = (zone) => this.view.api.at("preview").post({ recurrence, zone, count: 1 });
    try {
      await preview(this.#firstZone);
      return this.#firstZone;
    } catch (problem) {
      if (problem.status !== 422) throw problem;
      return (await preview(null)).zone;
    }
  }

  send(query) {
    return this.original ? this.#edit(query) : this.#create(query);
  }

  /** The new warnings of an edit that changes the zone, which can repeat or drop a run. */
  async zoneWarnings() {
    if (!this.original || !("zone" in this.changes())) return [];
    const { warnings } = await this.send({ dry_run: true });
    return warnings.filter((warning) => !this.original.warnings.includes(warning));
  }

  /** The fields that the user changed. */
  changes() {
    const touched = this.form.touched();
    const changes = { ...this.carried, ...this.form.read(TERMS.filter((name) => touched.includes(name))) };
    return this.rules.touched ? { ...changes, recurrence: this.rules.read() } : changes;
  }

  #edit(query) {
    const changes = this.changes();
    if (changes.catchup_horizon_s === null)
      changes.catchup_horizon_s = DEFAULT_HORIZONS[changes.missed_policy ?? this.original.missed_policy];
    const headers = unchangedSince(this.original);
    return this.view.api.at("schedules", this.original.name).patch(changes, { query, headers });
  }

  async #create(query) {
    const { name } = this.form.read();
    if (/^\.+$/.test(name)) throw nameProblem("must start with a letter or a digit");
    const definition = { recurrence: this.rules.read(), ...this.form.read(TERMS) };
    definition.catchup_horizon_s ??= undefined;
    try {
      return await this.view.api.at("schedules", name).put(definition, { query, headers: unchangedSince(null) });
    } catch (problem) {
      throw problem.status === 412 ? nameProblem("is taken by another schedule") : problem;
    }
  }
}

function nameProblem(cause) {
  return new Problem(422, `The name ${cause}.`, [{ field: "name", detail: `the name ${cause}` }]);
}
