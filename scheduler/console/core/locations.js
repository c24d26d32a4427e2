// Addresses inside the console. They live in the URL's hash, so each can be bookmarked.

/** Leaves out empty values, and repeats the name for each item of a list. */
export function withQuery(path, query = {}) {
  const parameters = new URLSearchParams();
  for (const [name, values] of Object.entries(query)) {
    for (const value of [values].flat()) {
      if (value != null && value !== "") parameters.append(name, value);
    }
  }
  const text = parameters.toString();
  return text ? `${path}?${text}` : path;
}

export function href(...segments) {
  return `#/${segments.map(encodeURIComponent).join("/")}`;
}

export function here() {
  const [path, ...rest] = location.hash.replace(/^#\/?/, "").split("?");
  return {
    segments: path.split("/").filter(Boolean).map(decodeSegment),
    query: new URLSearchParams(rest.join("?")),
  };
}

function decodeSegment(segment) {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}

export function go(address) {
  location.hash = address;
}

/** Records filters in the address without leaving the page. */
export function rememberQuery(query) {
  history.replaceState(history.state, "", withQuery(href(...here().segments), query));
  shownAddress = location.hash;
}

// Where the user was on each page: the last address with its filters, and the scroll position at each address.
const lastAddresses = new Map();
const scrollPositions = new Map();
let shownAddress = null;
let returningTo = null;

/** The address of a list with the filters and the page that it last had. */
export function asLeft(address) {
  return lastAddresses.get(address) ?? address;
}

/** Goes back to a list as the user left it. */
export function returnTo(address) {
  returningTo = asLeft(address);
  go(returningTo);
}

export function rememberPlace() {
  if (shownAddress === null) return;
  lastAddresses.set(shownAddress.split("?")[0], shownAddress);
  scrollPositions.set(shownAddress, scrollY);
  shownAddress = null;
}

/** Scrolls to where the user was if they came back to this page, and otherwise to its top. */
export function restorePlace() {
  const cameBack = history.state?.seen || returningTo === location.hash;
  [shownAddress, returningTo] = [location.hash, null];
  history.replaceState({ seen: true }, "");
  scrollTo(0, (cameBack && scrollPositions.get(shownAddress)) || 0);
}
