// Times and durations as people read them.

import { preferences } from "./preferences.js";
import { isKnownZone, wallIn } from "./zones.js";

const UNITS = [
  ["d", 86400],
  ["h", 3600],
  ["min", 60],
  ["s", 1],
];
const WEEKDAYS = ["Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat"];
const MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
// The Date header has whole seconds, and takes a while to arrive.
const TOLERATED_SKEW_MS = 3000;

let skew = 0;

/** "In 5 min" must be true even when this computer's clock is wrong. */
export function noteServerTime(header) {
  const difference = Date.parse(header) - Date.now();
  skew = Math.abs(difference) > TOLERATED_SKEW_MS ? difference : 0;
}

export function now() {
  return Date.now() + skew;
}

export function deviceZone() {
  return Intl.DateTimeFormat().resolvedOptions().timeZone;
}

export function displayZone() {
  return preferences.clock === "utc" ? "UTC" : deviceZone();
}

/** An instant as `YYYY-MM-DDTHH:MM:SS` in the display zone. */
export function toWall(instant) {
  return wallIn(displayZone(), instant);
}

/** The wall time and the name of its zone: `zone` if this browser knows it, and otherwise the display zone. */
export function wallAndZone(instant, zone) {
  const used = typeof zone === "string" && isKnownZone(zone) ? zone : displayZone();
  return [wallIn(used, instant).replace("T", " "), used];
}

export function stamp(instant, zone) {
  return wallAndZone(instant, zone).join(" ");
}

/** The wall time that the server wrote, whatever this browser's own zone rules say. */
export function spelled(text) {
  const date = new Date(`${text.slice(0, 10)}T00:00:00Z`);
  const clock = text.slice(11, 19).replace(/:00$/, "");
  const day = `${date.getUTCDate()} ${MONTHS[date.getUTCMonth()]} ${date.getUTCFullYear()}`;
  return `${WEEKDAYS[date.getUTCDay()]} ${day}, ${clock}`;
}

export function spelledIn(instant, zone) {
  const [wall, name] = wallAndZone(instant, zone);
  return `${spelled(wall)} ${name}`;
}

/** At most `precision` units, such as "2 h 5 min". */
export function duration(seconds, precision = 2) {
  if (seconds > 0 && seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 10) return `${Number(seconds.toFixed(1))} s`;
  let left = Math.round(seconds);
  const first = UNITS.findIndex(([, size]) => size <= left);
  const parts = [];
  for (const [unit, size] of UNITS.slice(first, first + precision)) {
    if (left >= size) parts.push(`${Math.floor(left / size)} ${unit}`);
    left %= size;
  }
  return parts.join(" ");
}

export function between(first, last) {
  return duration(Math.max(0, Date.parse(last) - Date.parse(first)) / 1000);
}

export function relative(instant) {
  const seconds = Math.round((Date.parse(instant) - now()) / 1000);
  if (seconds === 0) return "now";
  const length = duration(Math.abs(seconds), Math.abs(seconds) < 3600 ? 1 : 2);
  return seconds > 0 ? `in ${length}` : `${length} ago`;
}
