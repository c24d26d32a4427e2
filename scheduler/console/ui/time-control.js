// The input for a time. It names the zone in which it is read, and a date alone means its whole day.
//
// Its spec may have a `zone`, which is a name or a function that gives one from the form's other fields. With
// `through`, the field is the end of a period, so a date means its last second. With `past`, today ends now.

import { h } from "../core/dom.js";
import { displayZone, now } from "../core/time.js";
import { dayIn, instantsAt, isKnownZone, wallIn } from "../core/zones.js";
import { icon } from "./icons.js";
import { Unreadable } from "./unreadable.js";

const TIME = /^(\d{4})-(\d\d?)-(\d\d?)(?:(?:T|,? +)(\d\d?):(\d\d)(?::(\d\d)(?:\.\d+)?)? *(Z|UTC|[+-]\d\d(?::?\d\d)?)?)?$/i;
// The server refuses the future, and its clock is known only roughly.
const BEFORE_NOW_MS = 5000;

export function time(spec, initial) {
  let zone = typeof spec.zone === "string" ? spec.zone : displayZone();
  let shownInitial = "";
  const input = h("input", { type: "text", placeholder: "YYYY-MM-DD HH:MM", autocomplete: "off", spellcheck: "false" });
  const zoneName = h("span.zone");
  const picker = h("input", { type: "date", max: "8999-12-31" });
  const pick = h("button.pick", { type: "button", title: "Pick a date", onclick: () => picker.showPicker() }, icon("calendars"));

  picker.oninput = () => {
    input.value = picker.value && picker.value + input.value.trim().replace(/^[^ T]*/, "");
    input.focus();
  };

  /** An initial value that was not touched is the same instant in any zone. */
  function showZone() {
    const touched = input.value !== shownInitial;
    zoneName.textContent = zone;
    shownInitial = written(initial, zone);
    if (!touched) input.value = shownInitial;
  }

  showZone();
  return {
    element: h("div.time-control", input, h("label.picker", "Date", picker), pick, zoneName),
    input,
    state: () => (input.value === shownInitial ? "" : `typed ${input.value}`),
    value: () => (input.value.trim() ? new Date(instantOf(input.value.trim(), zone, spec)).toJSON() : null),
    follow(stateOf) {
      if (typeof spec.zone !== "function") return;
      zone = spec.zone(stateOf);
      showZone();
    },
  };
}

function written(instant, zone) {
  if (!/^\d{4}-.*T.*(Z|[+-]\d\d:\d\d)$/.test(instant) || Number.isNaN(Date.parse(instant))) return instant ?? "";
  return isKnownZone(zone) ? wallIn(zone, instant).replace("T", " ") : instant;
}

function instantOf(text, zone, spec) {
  const match = TIME.exec(text);
  if (!match) throw new Unreadable("must be a date, or a date and time, such as 2027-03-28 09:00");
  const [year, month, day, hour, minute, second] = match.slice(1, 7).map((digits = "") => digits.padStart(2, "0"));
  const date = `${year}-${month}-${day}`;
  const wall = `${date}T${hour}:${minute}:${second}`;
  if (!new Date(`${wall}Z`).toJSON()?.startsWith(wall)) throw new Unreadable("is not a date and time that exists");
  if (match[7]) return withOffset(wall, match[7]);
  if (!isKnownZone(zone)) throw new Unreadable("needs a known time zone, or an offset such as +01:00");
  if (!match[4]) return edgeOfDay(dayIn(zone, date), spec);
  const instants = instantsAt(zone, wall);
  if (!instants.length) throw new Unreadable(`is a time that clocks skip in ${zone}`);
  return instants.at(spec.through ? -1 : 0);
}

function withOffset(wall, offset) {
  const [, hours = "+00", minutes = "00"] = /^([+-]\d\d):?(\d\d)?$/.exec(offset) ?? [];
  const instant = Date.parse(`${wall}${hours}:${minutes}`);
  if (Number.isNaN(instant)) throw new Unreadable("has an offset that does not exist");
  return instant;
}

function edgeOfDay([start, next], { through, past }) {
  if (!through) return start;
  const end = next - 1000;
  const present = Math.floor(now() / 1000) * 1000 - BEFORE_NOW_MS;
  return past && start <= present ? Math.min(end, present) : end;
}
