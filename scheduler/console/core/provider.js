// Signing in at the OpenID Connect provider. The API does the protocol; this tab keeps the sign-in's `flow` meanwhile,
// so an answer to a sign-in that somebody else started is worth nothing here.

import { Problem, resource } from "./api.js";
import { session } from "./session.js";

const PENDING = "duecourse.sign-in";
const ASK_AGAIN = "duecourse.ask-again";
const HAND_OVER_WITHIN_MS = 2000;
const ANONYMOUS = { token: "" };

const signIn = resource("sign-in");
// A provider may cut a window's tie to its opener, and this still connects them.
const windows = new BroadcastChannel(PENDING);

/** The provider's host, or null if there is none. */
export async function providerName() {
  return (await signIn.get({}, ANONYMOUS)).provider;
}

function start() {
  return signIn.at("start").post({ ask_again: localStorage.getItem(ASK_AGAIN) !== null }, ANONYMOUS);
}

async function finish(flow, callback) {
  try {
    const { token } = await signIn.at("finish").post({ flow, callback }, ANONYMOUS);
    await beginSession(token);
    localStorage.removeItem(ASK_AGAIN);
  } catch (problem) {
    // Otherwise the provider would send the same person straight back.
    if (problem.status === 403) localStorage.setItem(ASK_AGAIN, "");
    throw problem;
  }
}

export async function beginSession(token) {
  session.begin(token, await resource("whoami").get({}, { token }));
}

/** Leaves this page for the provider's. */
export async function goToProvider() {
  const { url, state, flow } = await start();
  sessionStorage.setItem(PENDING, JSON.stringify({ state, flow, hash: location.hash }));
  location.assign(url);
}

/** Signs in through another window, so that this page stays as it is. Calls `onEnd` with the problem, if any. */
export async function openProvider(onEnd) {
  const popup = open("", "_blank", "popup,width=520,height=680");
  if (!popup) throw new Problem(0, "Allow this page to open a window, and try again.");
  try {
    const { url, state, flow } = await start();
    windows.onmessage = ({ data }) => {
      if (new URLSearchParams(data.callback).get("state") !== state) return;
      windows.onmessage = null;
      windows.postMessage({ taken: state });
      finish(flow, data.callback).then(onEnd, onEnd);
    };
    popup.opener = null;
    popup.location.assign(url);
  } catch (problem) {
    popup.close();
    throw problem;
  }
}

/** If the provider has just sent the browser back, ends that sign-in. Gives true if it was another window's. */
export async function returnFromProvider() {
  const callback = location.search;
  const state = new URLSearchParams(callback).get("state");
  if (!state) return false;
  const pending = JSON.parse(sessionStorage.getItem(PENDING));
  const isOwn = pending?.state === state;
  history.replaceState(null, "", location.pathname + (isOwn ? pending.hash : ""));
  if (isOwn) {
    sessionStorage.removeItem(PENDING);
    await finish(pending.flow, callback);
    return false;
  }
  return new Promise((resolve, reject) => {
    windows.onmessage = ({ data }) => data.taken === state && resolve(true);
    windows.postMessage({ callback });
    setTimeout(reject, HAND_OVER_WITHIN_MS, new Problem(401, "That sign-in was not started in this tab. Try again."));
  });
}

/** Forgets the token whatever happens. Fails if the server could not be told to end a person's session. */
export async function signOut() {
  const { token, isPerson } = session;
  session.end();
  if (!isPerson) return;
  localStorage.setItem(ASK_AGAIN, "");
  await resource("sign-out").post({}, { token });
}
