// Asking the server while the user types.

const PAUSE_MS = 200;

/** Gives a function that calls `ask` after a pause, and passes only the newest answer or failure on. */
export function latestOnly(ask, onAnswer, onFailure) {
  let turn = 0;
  return async () => {
    const mine = ++turn;
    await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
    if (mine !== turn) return;
    try {
      const answer = await ask();
      if (mine === turn) onAnswer(answer);
    } catch (error) {
      if (mine === turn) onFailure(error);
    }
  };
}
