// The editor's rules: one, or several that are saved under `any`. Each is a small form of its own.

import { Problem } from "../core/api.js";
import { h } from "../core/dom.js";
import { button } from "../ui/buttons.js";
import { controls } from "../ui/controls.js";
import { Form } from "../ui/form.js";

const { oneOf, paragraph, select } = controls;

const PARTS = ["cron", "dialect", "rrule", "every", "anchor", "at", "in"];
const MONTHLY =
  /^DTSTART:\d{4}0101T(\d\d)(\d\d)00 RRULE:RSCALE=GREGORIAN;FREQ=MONTHLY;BYMONTHDAY=(29|30);SKIP=BACKWARD$/;
const FAULT_PATH = /^recurrence(?:\.any\[(\d+)\])?\.(\w+)$/;

const field = (kind, name, spec) => ({ name, code: true, required: true, when: (of) => of("kind") === kind, ...spec });

const FIELDS = [
  {
    name: "kind",
    label: "Kind of rule",
    control: oneOf,
    wide: true,
    options: [
      ["cron", "Cron"],
      ["monthly", "Monthly"],
      ["every", "Interval"],
      ["rrule", "RRULE"],
      ["at", "Once"],
      ["in", "Delay"],
    ],
  },
  field("cron", "cron", {
    label: "Cron expression",
    hint: "Minute, hour, day, month and weekday, with or without seconds in front. Or as its dialect has it.",
  }),
  field("cron", "dialect", {
    label: "Dialect",
    control: select,
    required: false,
    hint: "The scheduler that the expression was written for.",
    options: [
      ["", "None: plain cron"],
      ["unix", "Unix"],
      ["spring", "Spring"],
      ["ncrontab", "NCrontab (Azure)"],
      ["quartz", "Quartz"],
      ["aws", "AWS EventBridge"],
      ["robfig", "robfig (Go, Kubernetes)"],
      ["systemd", "systemd"],
    ],
  }),
  field("monthly", "day", {
    label: "Day of the month",
    control: select,
    options: Array.from({ length: 31 }, (_, index) => [`${index + 1}`, `${index + 1}`]),
    hint: "Monthly on this day, or on the month's last day if it has fewer.",
  }),
  field("monthly", "time", { label: "Time of day", type: "time", code: false }),
  field("rrule", "rrule", {
    label: "Recurrence rule",
    control: paragraph,
    rows: 4,
    wide: true,
    placeholder: "DTSTART:20270104T090000\nRRULE:FREQ=WEEKLY;INTERVAL=2",
    hint: "RFC 5545: a DTSTART, with RRULE, RDATE and EXDATE lines.",
  }),
  field("every", "every", { label: "Every", placeholder: "PT15M", hint: "Such as PT30S, PT1H30M or P2W." }),
  field("every", "anchor", {
    label: "Counting from",
    required: false,
    placeholder: "2027-01-01T00:00:00Z",
    hint: "If empty, it is set once, to now.",
    when: (of) => of("kind") === "every" || (of("kind") === "cron" && isInterval(of("cron"))),
  }),
  field("at", "at", {
    label: "Run at",
    placeholder: "2027-06-01T09:00:00",
    hint: "A wall time in the zone, or an instant with its offset.",
  }),
  field("in", "in", {
    label: "Run in",
    placeholder: "P14D",
    hint: "Such as PT30M or P14D, counted from when you save. It is stored as that time, and stands alone.",
  }),
];

function isInterval(cron = "") {
  return /rate\(|@every/.test(cron);
}

function startingValues(rule) {
  const values = { time: "09:00", ...rule, kind: PARTS.find((part) => rule[part]) };
  const [matched, hour, minute, day] = MONTHLY.exec(rule.rrule) ?? [];
  return matched ? { ...values, kind: "monthly", day, time: `${hour}:${minute}` } : values;
}

/** Cron can say it for every day but the 29th and 30th. */
function monthlyRule(day, time) {
  const [hour, minute] = time.split(":");
  const cron = `${Number(minute)} ${Number(hour)} ${day === "31" ? "L" : day} * *`;
  if (day !== "29" && day !== "30") return { cron };
  const start = `DTSTART:${new Date().getFullYear()}0101T${hour}${minute}00`;
  return { rrule: `${start} RRULE:RSCALE=GREGORIAN;FREQ=MONTHLY;BYMONTHDAY=${day};SKIP=BACKWARD` };
}

/** A rule that was not touched stays exactly as it was given. */
function ruleOf({ form, given }) {
  if (given && !form.touched().length) return given;
  const { kind, day, time, ...parts } = form.read();
  if (kind === "monthly") return monthlyRule(day, time);
  return Object.fromEntries(Object.entries(parts).filter(([, text]) => text !== null));
}

export class RuleEditor {
  #rows = [];
  #list = h("div.rules");
  #add = button("Add another rule", () => this.#addEmptyRow(), { look: "small", icon: "plus" });
  #initialState;
  element = h("div.wide.stack", this.#list, h("div", this.#add));

  constructor(recurrence) {
    for (const rule of recurrence.any ?? [recurrence]) this.#addRow(rule);
    this.#initialState = this.#state();
  }

  get touched() {
    return this.#state() !== this.#initialState;
  }

  /** The recurrence. Throws a Problem if a rule is incomplete. */
  read() {
    return this.#recurrence(ruleOf);
  }

  /** The same, with what the server assumes about a stored rule and a preview cannot know. */
  readForPreview(stored) {
    const unchanged = (stored?.any ?? [stored]).filter((rule) => rule && !rule.dialect).map((rule) => rule.cron);
    return this.#recurrence((row) => {
      const rule = { ...ruleOf(row) };
      if (rule.cron && unchanged.includes(rule.cron)) rule.dialect ??= "unix";
      if (stored && (rule.every || isInterval(rule.cron))) rule.anchor ??= row.given?.anchor;
      return rule;
    });
  }

  clearFaults() {
    for (const { form } of this.#rows) form.clearFaults();
  }

  /** Puts the faults of rules beside their fields. Returns the problem with the others, or null if there are none. */
  showProblem(problem) {
    const byForm = new Map();
    const others = [];
    for (const error of problem.errors ?? []) {
      const [, index = 0, part] = FAULT_PATH.exec(error.field) ?? [];
      const form = this.#rows[index]?.form;
      if (!form?.elements([part])[0] || form.elements([part])[0].hidden) others.push(error);
      else byForm.set(form, [...(byForm.get(form) ?? []), { ...error, field: part }]);
    }
    for (const [form, errors] of byForm) form.showProblem(new Problem(problem.status, problem.message, errors));
    if (!byForm.size) return problem;
    return others.length ? new Problem(problem.status, problem.message, others) : null;
  }

  #recurrence(read) {
    const rules = this.#rows.map((row, index) => {
      try {
        return read(row);
      } catch (problem) {
        for (const error of problem.errors ?? []) error.field = `recurrence.any[${index}].${error.field}`;
        throw problem;
      }
    });
    return rules.length === 1 ? rules[0] : { any: rules };
  }

  #state() {
    return this.#rows.map(({ form }) => form.state()).join();
  }

  #addRow(given) {
    const form = new Form(FIELDS, startingValues(given ?? {}));
    const remove = button("Remove this rule", () => this.#remove(row), { look: "small quiet", icon: "close" });
    const row = { form, given, element: h("div.fields.rule", form.elements(), h("div.wide.remove", remove)) };
    this.#rows.push(row);
    this.#list.append(row.element);
    return row;
  }

  #addEmptyRow() {
    this.#addRow(null).element.querySelector("input[type=text]").focus();
    this.#announce();
  }

  #remove(row) {
    this.#rows = this.#rows.filter((each) => each !== row);
    row.element.remove();
    this.#add.focus();
    this.#announce();
  }

  #announce() {
    this.#list.dispatchEvent(new Event("input", { bubbles: true }));
  }
}
