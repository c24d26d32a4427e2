// Wall times in a named zone, by this browser's zone rules.

const DAY_MS = 86_400_000;
const formats = new Map();

function formatOf(timeZone) {
  if (!formats.has(timeZone)) formats.set(timeZone, new Intl.DateTimeFormat("en", { timeZone, timeZoneName: "longOffset" }));
  return formats.get(timeZone);
}

export function isKnownZone(zone) {
  try {
    return Boolean(zone && formatOf(zone));
  } catch {
    return false;
  }
}

function offsetMs(instantMs, zone) {
  const [, sign, hours = 0, minutes = 0, seconds = 0] =
    /([+-])(\d\d):(\d\d)(?::(\d\d))?$/.exec(formatOf(zone).format(instantMs)) ?? [];
  return (sign === "-" ? -1000 : 1000) * (hours * 3600 + minutes * 60 + Number(seconds));
}

/** An instant as `YYYY-MM-DDTHH:MM:SS`. */
export function wallIn(zone, instant) {
  const ms = new Date(instant).getTime();
  return new Date(ms + offsetMs(ms, zone)).toISOString().slice(0, 19);
}

/** The instants, in milliseconds and in order, at which clocks show `wall`: none if they skip it, two if it repeats. */
export function instantsAt(zone, wall) {
  const ms = Date.parse(`${wall}Z`);
  const offsets = new Set([offsetMs(ms - DAY_MS, zone), offsetMs(ms + DAY_MS, zone)]);
  return [...offsets].map((offset) => ms - offset).filter((instant) => wallIn(zone, instant) === wall);
}

/** The first instant of the date `YYYY-MM-DD`, and that of the next day. A day need not have a midnight. */
export function dayIn(zone, date) {
  const start = (ms) => instantsAt(zone, wallIn("UTC", ms))[0] ?? ms - offsetMs(ms - DAY_MS, zone);
  const midnight = Date.parse(`${date}T00:00:00Z`);
  return [start(midnight), start(midnight + DAY_MS)];
}
