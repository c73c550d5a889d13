// Undo and redo of every change to the form, and the draft that outlasts a reload or a new sign-in.
import { query, queryAll } from "./app.js";
import { focusControl, getPointer, lastControl, nodes, readForm, writeForm } from "./form.js";

const MAX_STEPS = 200;
const { url, schema } = query("#editor").dataset;
const draftKey = `draft ${JSON.stringify([document.body.dataset.reviewer, url, schema])}`;
const listOptions = () => queryAll("#learn, dialog input:not([type=hidden])");
const initial = JSON.stringify(readForm());
const undoSteps = [];
const redoSteps = [];
let current = initial;
let typingInput; // Consecutive keystrokes in one input are one step.

export const hasChanges = () => current !== initial;
export const deleteDraft = () => sessionStorage.removeItem(draftKey);

export function saveDraft() {
  const options = listOptions().map((it) => (it.type === "checkbox" ? it.checked : it.value));
  try {
    sessionStorage[draftKey] = JSON.stringify({ state: current, options });
  } catch {
    deleteDraft(); // The quota is exceeded, and an older draft would be restored as if it were the latest.
  }
}

// Return whether the draft changed the form.
export function restoreDraft() {
  if (!(draftKey in sessionStorage)) return false;
  const { state, options } = JSON.parse(sessionStorage[draftKey]);
  listOptions().forEach((it, index) => (it[it.type === "checkbox" ? "checked" : "value"] = options[index] ?? ""));
  if (state === initial || !nodes.size) return false;
  writeForm(JSON.parse(state));
  recordChange();
  return true;
}

// Call after a change. Undoing it focuses `pointer`.
export function recordChange({ pointer = lastControl && getPointer(lastControl), typedIn } = {}) {
  const state = JSON.stringify(readForm());
  if (state === current) return;
  if (!typedIn || typedIn !== typingInput) undoSteps.push({ state: current, pointer });
  if (undoSteps.length > MAX_STEPS) undoSteps.shift();
  redoSteps.length = 0;
  [current, typingInput] = [state, typedIn];
  saveDraft();
}

function moveStep(from, to) {
  const step = from.pop();
  if (!step) return;
  to.push({ ...step, state: current });
  [current, typingInput] = [step.state, undefined];
  writeForm(JSON.parse(current));
  saveDraft();
  if (nodes.has(step.pointer)) focusControl(query(".entry, .add", nodes.get(step.pointer)));
}

export const undoChange = () => moveStep(undoSteps, redoSteps);
export const redoChange = () => moveStep(redoSteps, undoSteps);
