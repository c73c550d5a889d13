// Replays or discards the dead letters of one cause, a batch per request.
import { navigateWithNotice, onDialogSubmit, postJson, query, showError, showNotice } from "./app.js";

const SKIP_REASONS = { leased: "open with another reviewer", conflicts: "in conflict", replayed_too_often: "replayed too often" };
let isRunning = false;

async function decideCause(action, details) {
  if (isRunning) return;
  isRunning = true;
  const { url, count } = query("#cause").dataset;
  const totals = { decided: 0 };
  const formatProgress = () => `${action === "replay" ? "Replayed" : "Discarded"} ${totals.decided} of ${count}.`;
  let progress;
  try {
    for (let after = ""; after !== null; ) {
      progress?.remove();
      progress = showNotice({ text: `${formatProgress()} Keep this page open.`, ok: true });
      const batch = await postJson(url, { action, ...details, confirmed_count: count, after });
      for (const [name, value] of Object.entries(batch.counts)) totals[name] = (totals[name] ?? 0) + value;
      after = batch.after;
    }
    const skipped = Object.entries(SKIP_REASONS).filter(([name]) => totals[name]).map(([name, reason]) => ` Skipped ${totals[name]} ${reason}.`);
    isRunning = false;
    navigateWithNotice("/", { text: formatProgress() + skipped.join(""), ok: !skipped.length });
  } catch (error) {
    isRunning = false;
    progress.remove();
    showError({ ...error, message: `${formatProgress()} ${error.message}` });
  }
}

onDialogSubmit(decideCause);
addEventListener("beforeunload", (event) => isRunning && event.preventDefault());
