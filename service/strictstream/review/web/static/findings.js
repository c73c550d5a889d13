// Has the server validate the form, and shows its problems and evidence.
import { createElement, postJson, query, queryAll, showError } from "./app.js";
import { findRow, focusControl, form, getInput, getList, isAfter, lastControl, nodes, readForm, setValue } from "./form.js";
import { recordChange } from "./history.js";
import { markSpans, scrollToSpan } from "./source.js";

const { url, schema } = query("#editor").dataset;
const override = query("#override");
export const callApi = (endpoint, body, options) => postJson(`${url}/${endpoint}`, { schema, ...body }, options);

let overriddenJson = "{}";
let timer, editCount = 0;

export const buildFormRequest = () => ({ ...readForm(), override: override.checked, overridden: override.checked ? JSON.parse(overriddenJson) : {} });
// Evidence is stored on its input, so that it stays correct when rows are added or removed.
export const getSpan = (control) => control?.selection ?? control?.evidence;
export const updateHighlights = () => markSpans(queryAll(".entry", form).flatMap((it) => it.evidence ?? []), getSpan(lastControl));

// A wrong value has no evidence, so use its row's, or else that of the nearest row.
export function scrollToControl(control) {
  const row = findRow(control);
  const list = control?.matches(".add") ? control.parentNode : row && getList(row);
  const inputs = list ? queryAll(".entry", list) : [];
  const candidates = [control, ...(row ? queryAll(".entry", row) : []), ...inputs.filter((it) => isAfter(control, it)).reverse(), ...inputs];
  scrollToSpan(candidates.map(getSpan).find(Boolean));
}

function appendMessage(node, message) {
  // A cell is too narrow for a message, so it goes under the row.
  const row = node.parentNode.closest(".table > .inner > .node");
  if (row && node.matches(".leaf")) message.prepend(`${node.dataset.name.replaceAll("_", " ")}: `);
  if (node === nodes.get("")) query("#form-errors").append(message);
  else (row ?? node).append(message);
}

function showCandidates(node, candidates) {
  if (candidates.length === 1) appendMessage(node, createElement("p", "message", `read as ${candidates[0]}`));
  if (candidates.length < 2) return;
  const choice = createElement("p", "message");
  for (const entry of candidates) {
    const button = Object.assign(createElement("button", "candidate", entry), { type: "button" });
    choice.appendChild(button).onclick = () => {
      focusControl(getInput(node));
      setValue(getInput(node), { entry, exact: true });
      commitChange();
    };
  }
  appendMessage(node, choice);
}

export function showFindings(result) {
  queryAll(".message", form).forEach((it) => it.remove());
  const problemsByPath = Map.groupBy(result.problems, (problem) => problem.path);
  for (const [pointer, node] of nodes) {
    const input = getInput(node);
    const problems = problemsByPath.get(pointer) ?? [];
    if (input) input.evidence = result.evidence[pointer];
    node.classList.toggle("invalid", problems.length > 0);
    node.classList.toggle("found", pointer in result.evidence);
    node.classList.toggle("changed", pointer in result.changed);
    if (input && !findRow(node) && (result.changed[pointer] ?? null) !== null) appendMessage(node, createElement("p", "message", `was ${result.changed[pointer]}`));
    input?.setAttribute("aria-invalid", problems.length > 0);
    for (const { message } of problems) appendMessage(node, createElement("p", "message problem", message));
    showCandidates(node, result.candidates[pointer] ?? []);
  }
  for (const { path, message } of result.problems.filter((problem) => !nodes.has(problem.path))) {
    query("#form-errors").append(createElement("p", "message problem", `${path} ${message}`));
  }
  // An override applies only to the values that were flagged when it was checked.
  const flagged = JSON.stringify(result.ungrounded);
  const isStale = override.checked && flagged !== overriddenJson;
  overriddenJson = flagged;
  if (isStale) override.checked = false;
  override.closest("label").hidden = !Object.keys(result.ungrounded).length;
  query("#as-printed-button")?.toggleAttribute("hidden", !result.fails_rule);
  const count = result.problems.length;
  const status = query("#check-status");
  status.textContent = count ? `${count} to fix` : "All checks pass";
  status.className = count ? "error" : "success";
  const approve = query("#approve span");
  if (approve) approve.textContent = approve.dataset[Object.keys(result.changed).length ? "changed" : "unchanged"];
  updateHighlights();
  if (isStale) checkForm();
}

export async function checkForm() {
  clearTimeout(timer);
  const editCountBefore = editCount;
  const result = await callApi("check", buildFormRequest()).catch(showError);
  if (result && editCountBefore === editCount) showFindings(result);
}

export function scheduleCheck() {
  editCount += 1;
  clearTimeout(timer);
  timer = setTimeout(checkForm, 150);
}

export function commitChange(options) {
  recordChange(options);
  updateHighlights();
  scheduleCheck();
}

export function focusNextProblem(from) {
  // Prefer the innermost invalid node: a cell's error usually explains its table's.
  const invalid = queryAll(".invalid:not(:has(.invalid))", form).map((node) => query(".entry, .add", node));
  focusControl(invalid.find((it) => from && isAfter(it, from)) ?? invalid[0]);
  return invalid.length > 0;
}

override.onchange = scheduleCheck;
