// Plots in SVG. Horizontal positions are percentages, so they fit any width and their text keeps its size.

import { h, svg } from "../core/dom.js";
import { displayZone, duration, now, stamp, toWall } from "../core/time.js";
import { spaced } from "../core/words.js";
import { toneOf } from "./parts.js";

const HEIGHT = 120;
const DAY_MS = 86_400_000;
export const STRIP_LENGTH = 14;

const percent = (share) => `${(100 * share).toFixed(3)}%`;

function describeRun({ scheduled_at, state, cause }) {
  return `${stamp(scheduled_at)}: ${state}${cause ? ` (${spaced(cause)})` : ""}`;
}

/** Recent outcomes, oldest first. A failure is also taller, so that colour is not the only sign. */
export function strip(view, recent) {
  const marks = recent.toReversed().map((run) => {
    const attributes = { href: view.href("runs", run.id), title: describeRun(run), tabindex: -1, "data-key": run.id };
    return h(`a.mark.${toneOf(run.state)}`, attributes);
  });
  const blanks = Array.from({ length: STRIP_LENGTH - recent.length }, () => h("span.mark"));
  const summary = recent.length ? `Newest first: ${recent.map((run) => run.state).join(", ")}` : "No runs yet";
  return h("div.strip", { role: "img", "aria-label": summary }, blanks, marks);
}

/** A bar for each run at its instant, as tall as the run was long. */
export function timeline(view, runs) {
  const instants = runs.map((run) => Date.parse(run.scheduled_at));
  const margin = Math.max(1000, (Math.max(...instants) - Math.min(...instants)) * 0.02);
  const [first, last] = [Math.min(...instants) - margin, Math.max(...instants) + margin];
  const lengths = runs.map(secondsTaken);
  const top = roundUp(Math.max(...lengths, 0.01));
  const bars = runs.map((run, index) => {
    const height = Math.max(8, (lengths[index] / top) * HEIGHT);
    const x = percent((instants[index] - first) / (last - first) - 0.005);
    return svg(
      `a.bar.${toneOf(run.state)}`,
      { href: view.href("runs", run.id), tabindex: -1, "data-key": run.id },
      svg("title", describeRun(run), run.started_at && `, ${duration(lengths[index])}`),
      svg("rect", { x, y: HEIGHT - height, width: "1%", height, rx: 2 }),
    );
  });
  return frame("How long each run took, by its scheduled time", { top, format: duration, first, last }, bars);
}

function secondsTaken({ started_at, finished_at }) {
  if (!started_at) return 0;
  return Math.max(0, (finished_at ? Date.parse(finished_at) : now()) - Date.parse(started_at)) / 1000;
}

/** A point has an instant `at`, a `value` and a `title`. */
export function barPlot(label, points, format) {
  const top = roundUp(Math.max(2, ...points.map((point) => point.value)));
  const bars = points.map(({ value, title }, index) => {
    const height = (value / top) * HEIGHT;
    const [x, width] = [percent(index / points.length), percent(0.75 / points.length)];
    return svg("rect.bar.accent", { x, y: HEIGHT - height, width, height, rx: 1.5 }, svg("title", title));
  });
  return frame(label, { top, format, first: points[0].at, last: points.at(-1).at }, bars);
}

/** A line has a `name`, a `tone` and a value or null for each of the instants. */
export function linePlot(label, instants, lines, format) {
  const top = roundUp(Math.max(0.01, ...lines.flatMap((line) => line.values)));
  const place = (values, index) => [percent(index / (instants.length - 1)), HEIGHT - (values[index] / top) * HEIGHT];
  const marks = lines.map(({ name, tone, values }) => {
    const steps = values.map((value, index) => {
      if (value === null) return null;
      const [x, y] = place(values, index);
      const [x1, y1] = values[index - 1] == null ? [x, y] : place(values, index - 1);
      const title = svg("title", `${stamp(instants[index])}: ${name} ${format(value)}`);
      return [svg("line", { x1, y1, x2: x, y2: y }), svg("circle", { cx: x, cy: y, r: 2 }, title)];
    });
    return svg(`g.line.${tone}`, steps);
  });
  return frame(label, { top, format, first: instants[0], last: instants.at(-1) }, marks);
}

/** Pairs of a name and a tone. */
export function legend(entries) {
  return h(
    "div.legend",
    entries.map(([name, tone]) => h(`span.${tone}`, name)),
  );
}

function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * [1, 2, 4, 6, 8, 10].find((step) => step * unit >= value * 0.999);
}

function frame(label, { top, format, first, last }, marks) {
  const levels = [0, 0.5, 1].map((share) => {
    const y = HEIGHT * (1 - share);
    const text = svg("text", { x: -8, y: y + 4, "text-anchor": "end" }, format(top * share));
    return [svg("line.grid", { x1: 0, x2: "100%", y1: y, y2: y }), text];
  });
  const ticks = ["start", "middle", "end"].map((anchor, index) => {
    const wall = toWall(first + ((last - first) * index) / 2);
    const clock = wall.slice(11, last - first < 600_000 ? 19 : 16);
    const zone = anchor === "end" && ` ${displayZone()}`;
    const text = last - first > DAY_MS ? `${wall.slice(5, 10)} ${clock}` : clock;
    return svg("text", { x: percent(index / 2), y: HEIGHT + 20, "text-anchor": anchor }, text, zone);
  });
  const attributes = { role: "img", "aria-label": label, width: "100%", height: HEIGHT + 24 };
  return h("div.plot", svg("svg", attributes, svg("g", levels, ticks), svg("g", marks)));
}
