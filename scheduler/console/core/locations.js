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
  history.replaceState(null, "", withQuery(href(...here().segments), query));
}
