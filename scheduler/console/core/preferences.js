// What this browser remembers about how its user likes to read.

export const preferences = {
  get theme() {
    return localStorage.getItem("duecourse.theme") ?? "system";
  },

  set theme(theme) {
    localStorage.setItem("duecourse.theme", theme);
    applyTheme();
  },

  /** "local" or "utc". */
  get clock() {
    return localStorage.getItem("duecourse.clock") ?? "local";
  },

  set clock(clock) {
    localStorage.setItem("duecourse.clock", clock);
  },
};

export function applyTheme() {
  document.documentElement.dataset.theme = preferences.theme;
}
