// The form's elements: reading and writing their values, rows, and the target of a click in the document.
import { query, queryAll } from "./app.js";

export const form = query("#values");
export const getInput = (node) => query(":scope > .entry", node);
export const getAddButton = (list) => query(":scope > .add", list);
export const listChildren = (node) => queryAll(":scope > .inner > .node", node);
export const findRow = (element) => element?.closest(".list > .inner > .node");
export const getList = (row) => row.parentNode.parentNode;
export const getPointer = (control) => control.parentNode.dataset.pointer;

export let nodes = new Map(); // By JSON Pointer, as of the last readForm().

function walkNode(node, pointer, exact) {
  nodes.set(pointer, node);
  node.dataset.pointer = pointer;
  const walkChild = (it, key) => walkNode(it, `${pointer}/${String(key).replaceAll("~", "~0").replaceAll("/", "~1")}`, exact);
  if (node.matches(".object")) return Object.fromEntries(listChildren(node).map((it) => [it.dataset.name, walkChild(it, it.dataset.name)]));
  if (node.matches(".table")) {
    const tracks = queryAll(":scope > .columns > span", node).map((it) => (it.matches(".kind-text") ? "minmax(7em, 1fr)" : "auto"));
    node.style.setProperty("--columns", `${tracks.join(" ")} 22px`);
  }
  if (node.matches(".list")) return listChildren(node).length || !node.matches(".absent") ? listChildren(node).map(walkChild) : null;
  const input = getInput(node);
  if (input.value === input.dataset.exact) exact.push(pointer);
  return input.value;
}

// `entries` has the data's shape with string leaves; `exact` lists the pointers whose text is in canonical format.
export function readForm() {
  nodes = new Map();
  const exact = [];
  const root = query(".node", form);
  return { entries: root && walkNode(root, "", exact), exact };
}

function writeNode(node, entry) {
  if (node.matches(".object")) return listChildren(node).forEach((it) => writeNode(it, entry?.[it.dataset.name]));
  if (!node.matches(".list")) return setValue(getInput(node), { entry: typeof entry === "string" ? entry : "" });
  const entries = Array.isArray(entry) ? entry : [];
  const rows = listChildren(node);
  rows.slice(entries.length).forEach((row) => row.remove());
  entries.forEach((each, index) => writeNode(rows[index] ?? insertRow(node), each));
}

// The inverse of readForm().
export function writeForm({ entries, exact }) {
  writeNode(query(".node", form), entries);
  readForm();
  for (const input of exact.filter((pointer) => nodes.has(pointer)).map((pointer) => getInput(nodes.get(pointer)))) {
    if (input) input.dataset.exact = input.value;
  }
}

// `selection` has `start` and `end` if the value is from the document.
export function setValue(input, selection) {
  input.value = selection.entry;
  input.selection = "start" in selection ? selection : undefined;
  if (selection.exact) input.dataset.exact = selection.entry;
  else delete input.dataset.exact;
  if (input === document.activeElement) input.select?.();
}

export function insertRow(list, after) {
  const row = query(":scope > template", list).content.firstElementChild.cloneNode(true);
  if (after) after.after(row);
  else query(":scope > .inner", list).append(row);
  return row;
}

// A control is an input or a list's add button.
export let lastControl; // The most recently focused one.
export const getTarget = () => query(".target", form);
export const clearTarget = () => getTarget()?.classList.remove("target");
export const isAfter = (element, reference) => reference.compareDocumentPosition(element) === Node.DOCUMENT_POSITION_FOLLOWING;
export const isEmpty = (control) => (control.matches(".add") ? !listChildren(control.parentNode).length : !control.value);
export const findNextControl = (from, accepts) => queryAll(".entry, .add", form).find((it) => isAfter(it, from) && accepts(it));

export function focusControl(control) {
  control?.focus();
  control?.select?.();
}

form.addEventListener("focusin", ({ target }) => {
  if (!target.matches(".entry, .add")) return;
  clearTarget();
  lastControl = target;
  target.classList.add("target");
});
