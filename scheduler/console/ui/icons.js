// Line icons on a grid of 24.

import { svg } from "../core/dom.js";

const CIRCLE = "M12 3a9 9 0 1 0 0 18a9 9 0 0 0 0-18z";
const RECEIPT = "M6 3h12v18l-3-2-3 2-3-2-3 2zM9 8h6M9 12h6";

const PATHS = {
  schedules: `${CIRCLE}M12 7v5l3 2`,
  runs: "M3 12h4l3-7 4 14 3-7h4",
  "dead-letters": "M3 13l3-8h12l3 8v6H3zM3 13h5l1 3h6l1-3h5",
  targets: `${CIRCLE}M12 8a4 4 0 1 0 0 8a4 4 0 0 0 0-8zM12 12v.01`,
  calendars: "M4 6h16v14H4zM4 10h16M8 3v4M16 3v4",
  keys: "M8 12a4 4 0 1 0 0 8a4 4 0 0 0 0-8zM11 13l9-9M16 8l3 3",
  audit: "M6 3h12v18H6zM9 8h6M9 12h6M9 16h3",
  usage: RECEIPT,
  "all-usage": RECEIPT,
  settings: "M4 7h9M17 7h3M4 17h3M11 17h9M17 4v6M7 14v6",
  overview: "M4 4v16h16M9 16v-5M14 16V7M19 16v-7",
  tenants: "M4 20V5h10v15M14 10h6v10M2 20h20M8 9h2M8 13h2",
  "rejected-events": `${CIRCLE}M6 6l12 12`,
  "rejected-commands": "M4 7l5 5-5 5M14 9l6 6M20 9l-6 6",
  plus: "M12 5v14M5 12h14",
  play: "M7 5l12 7-12 7z",
  pause: "M8 5v14M16 5v14",
  edit: "M4 20l1-5L16 4l4 4L9 19zM13 7l4 4",
  redrive: "M20 12a8 8 0 1 1-3-6.2L20 9M20 4v5h-5",
  close: "M6 6l12 12M18 6L6 18",
  menu: "M4 7h16M4 12h16M4 17h16",
  swap: "M8 9l4-4 4 4M8 15l4 4 4-4",
  search: "M11 4a7 7 0 1 0 0 14a7 7 0 0 0 0-14zM16 16l5 5",
  info: `${CIRCLE}M12 11v5M12 8v.01`,
  good: `${CIRCLE}M8 12l3 3 5-6`,
  warn: "M12 4L2.5 20h19zM12 10v4M12 17v.01",
  bad: `${CIRCLE}M12 8v5M12 16v.01`,
};

export function icon(name) {
  return svg("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
}
