// Starts the console, and shows the page that the address names.

import { forgetLostAnswers, Problem, resource } from "./core/api.js";
import { h, show } from "./core/dom.js";
import { here, href, rememberPlace } from "./core/locations.js";
import { applyTheme } from "./core/preferences.js";
import { returnFromProvider } from "./core/provider.js";
import { session } from "./core/session.js";
import { View } from "./core/view.js";
import { capitalised } from "./core/words.js";
import { askToSignInAgain, signInPage } from "./pages/sign-in.js";
import { findRoute } from "./routes.js";
import { closeDialogs, dialogHasUnsavedWork, dialogShowsSecret } from "./ui/dialog.js";
import { errorState, toast } from "./ui/notices.js";
import { pageHeader } from "./ui/parts.js";
import { createShell } from "./ui/shell.js";
import { tenantBanner } from "./ui/tenant-banner.js";

const ONLY_READ = "You may only read in this tenant.";
const NEEDS_WRITE_KEY = "This page needs a write key. Yours may only read.";

const app = document.getElementById("app");
let shell = null;
let view = null;
/** The dialog that last asked to sign in again on this page. */
let signInDialog = null;

async function start() {
  try {
    if (await returnFromProvider()) {
      show(app, h("main.sign-in", h("p", "You can close this window.")));
      return close();
    }
  } catch (problem) {
    if (!session.token) return askForToken(`${capitalised(problem.message).replace(/\.$/, "")}.`);
  }
  if (!session.token) return askForToken();
  try {
    session.begin(session.token, await resource("whoami").get());
  } catch (error) {
    if (session.token) show(app, errorState(error, start));
    return;
  }
  enter();
}

function askForToken(reason) {
  leavePage();
  shell = null;
  document.title = "Sign in · Duecourse";
  show(app, signInPage(reason, enter));
  app.querySelector("input").focus();
}

function enter() {
  shell = createShell({ mayLeave, reload: showPage });
  show(app, shell.element);
  showPage();
}

/** Typed work stays. Whoever puts the question aside, to copy that work, is asked again only when they try to save. */
function onTokenRefused({ reason, onChange }) {
  if (signInDialog?.open) return;
  if (!view?.hasUnsavedWork() && !document.querySelector("dialog .fields")) return session.end(reason);
  if (signInDialog && !onChange) return;
  signInDialog = askToSignInAgain(reason, () => {
    signInDialog = null;
    shell.showIdentity();
    toast("You are signed in again, and can go on.");
    view.refresh();
  });
}

function hasUnsavedWork() {
  return view?.hasUnsavedWork() || dialogHasUnsavedWork();
}

function mayLeave() {
  return !hasUnsavedWork() || confirm("Leave this page and lose your changes?");
}

function leavePage() {
  if (view) view.closed = true;
  view = signInDialog = null;
  rememberPlace();
  forgetLostAnswers();
  closeDialogs();
}

/** The old page stays until the new one is ready, so nothing flickers. */
async function showPage() {
  leavePage();
  const { segments, query } = here();
  const route = findRoute(segments);
  const visit = (view = new View(route?.params ?? {}, query));
  shell.showLoading();
  let content;
  try {
    if (!segments.length) return location.replace(await home());
    checkAccess(route);
    if (route.params.tenant) session.pickTenant(route.params.tenant);
    if (route.writes && !session.canWrite) throw new Problem(403, session.isPerson ? ONLY_READ : NEEDS_WRITE_KEY);
    const banner = await tenantBanner(visit, { saidByPage: route.section === "settings" });
    content = [banner, await route.page(visit)];
  } catch (error) {
    content = [
      pageHeader({ title: error.status === 404 ? "Not found" : "Cannot show this page" }),
      errorState(error, showPage),
    ];
  }
  if (!visit.closed) shell.showPage(route?.section, content);
}

function checkAccess(route) {
  const { operator, tenant } = session.identity;
  if (!route) throw new Problem(404, "The console has no page at this address.");
  if (route.operator && !operator) throw new Problem(403, "This page needs the operator's token.");
  if (!route.params.tenant || session.maySee(route.params.tenant)) return;
  const why = session.isPerson ? "You have no role in this tenant." : `Your key sees only the tenant ${tenant}.`;
  throw new Problem(403, why);
}

async function home() {
  if (session.tenant) return href("t", session.tenant, "schedules");
  if (!session.identity.operator) return href("your-tenants");
  const { items } = await resource("tenants").get({ limit: 2 });
  return items.length === 1 ? href("t", items[0].id, "schedules") : href("tenants");
}

addEventListener("hashchange", (event) => {
  if (!shell) return;
  if (mayLeave()) showPage();
  else history.pushState(null, "", event.oldURL);
});
addEventListener("beforeunload", (event) => {
  if (hasUnsavedWork() || dialogShowsSecret()) event.preventDefault();
});
addEventListener("tokenrefused", (event) => onTokenRefused(event.detail));
addEventListener("signedout", (event) => askForToken(event.detail));

history.scrollRestoration = "manual";
applyTheme();
start();
