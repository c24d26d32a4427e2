// The frame around every page: navigation, the tenant, preferences and signing out.

import { h, show } from "../core/dom.js";
import { href, restorePlace } from "../core/locations.js";
import { patch } from "../core/patch.js";
import { preferences } from "../core/preferences.js";
import { signOut } from "../core/provider.js";
import { session } from "../core/session.js";
import { deviceZone } from "../core/time.js";
import { button } from "./buttons.js";
import { icon } from "./icons.js";

const TENANT_SECTIONS = {
  schedules: "Schedules",
  runs: "Runs",
  "dead-letters": "Dead letters",
  targets: "Targets",
  calendars: "Calendars",
  keys: "Keys",
  "rejected-commands": "Rejected commands",
  usage: "Usage",
  audit: "Audit trail",
};
const OPERATOR_SECTIONS = {
  overview: "Overview",
  tenants: "Tenants",
  "all-usage": "Usage of all",
  "rejected-events": "Rejected events",
};

export function brand() {
  return [h("img", { src: "console/icon.svg", alt: "", width: 26, height: 26 }), "Duecourse"];
}

export function createShell({ mayLeave, reload }) {
  const main = h("main", { tabindex: -1 });
  const navigation = h("nav", { "aria-label": "Main", onclick: () => openMenu(false) });
  const toggle = h("button.button.quiet.menu-toggle", { "aria-label": "Menu", "aria-expanded": "false" }, icon("menu"));
  const who = h("span.who");
  const sidebar = h(
    "aside.sidebar",
    h("div.top", h("a.brand", { href: "#/" }, brand()), toggle),
    h("div.menu", navigation, footer(who, mayLeave, reload)),
  );
  const skip = h("button.button.skip", { onclick: () => main.focus() }, "Skip to content");
  const element = h("div.shell", skip, sidebar, main);

  function openMenu(open) {
    sidebar.classList.toggle("open", open);
    toggle.setAttribute("aria-expanded", open);
  }
  toggle.onclick = () => openMenu(!sidebar.classList.contains("open"));

  return {
    element,
    showIdentity() {
      show(who, identity());
    },
    showLoading() {
      main.setAttribute("aria-busy", "true");
    },
    showPage(section, content) {
      patch(navigation, links(section));
      this.showIdentity();
      show(main, content);
      main.removeAttribute("aria-busy");
      const heading = main.querySelector("h1");
      document.title = `${heading.textContent} · Duecourse`;
      restorePlace();
      heading.focus({ preventScroll: true });
    },
  };
}

function links(current) {
  const { operator } = session.identity;
  const { tenant } = session;
  const group = (sections, ...prefix) =>
    Object.entries(sections).map(([section, label]) => {
      const attributes = { href: href(...prefix, section), "aria-current": section === current && "page" };
      return h("a.entry", attributes, icon(section), label);
    });
  const name = h("span", h("small", "Tenant"), h("strong", tenant ?? "Pick one"));
  const choices = operator ? "tenants" : !session.identity.tenant && "your-tenants";
  return [
    choices ? h("a.tenant", { href: href(choices) }, name, icon("swap")) : h("div.tenant", name),
    tenant && group(operator ? { ...TENANT_SECTIONS, settings: "Quotas and status" } : TENANT_SECTIONS, "t", tenant),
    operator && [h("div.group", "Operator"), group(OPERATOR_SECTIONS)],
  ];
}

function identity() {
  const { operator, actor, name } = session.identity;
  const access = session.canWrite ? "Write" : "Read-only";
  if (!session.isPerson) return h("span", { title: name ?? actor }, operator ? "Operator" : `${access} key`);
  return [h("span", { title: name }, name), h("small", operator ? "Operator" : session.tenant && `${access} access`)];
}

function footer(who, mayLeave, reload) {
  const chooseTheme = ({ target }) => {
    preferences.theme = target.value;
  };
  const chooseClock = ({ target }) => {
    if (mayLeave()) {
      preferences.clock = target.value;
      reload();
    }
    target.value = preferences.clock;
  };
  const leave = async () => {
    if (!mayLeave()) return;
    history.replaceState(null, "", "#/");
    await signOut();
  };
  return h(
    "footer",
    choice(
      "Times",
      { local: deviceZone() === "UTC" ? "Local (UTC)" : deviceZone(), utc: "UTC" },
      preferences.clock,
      chooseClock,
    ),
    choice("Theme", { system: "Automatic", light: "Light", dark: "Dark" }, preferences.theme, chooseTheme),
    h("div.identity", who, button("Sign out", leave, { look: "small" })),
  );
}

function choice(label, options, current, onchange) {
  const entries = Object.entries(options).map(([value, text]) =>
    h("option", { value, selected: value === current }, text),
  );
  return h("label.choice", label, h("select", { onchange, "aria-label": label }, entries));
}

// "/" jumps to the page's search box, as on most sites that have one.
addEventListener("keydown", (event) => {
  const search = document.querySelector("main input[type=search]");
  if (event.key !== "/" || !search || event.target.closest("input, textarea, select, dialog")) return;
  event.preventDefault();
  search.focus();
});
