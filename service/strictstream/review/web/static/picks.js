// Fills the form from the document. Focus moves at the time of the click; a late response never takes it back
// from a reviewer who has gone on, and never overwrites what they have typed since.
import { query, showError, showNotice } from "./app.js";
import { callApi, commitChange, getSpan } from "./findings.js";
import { clearTarget, findNextControl, findRow, focusControl, form, getAddButton, getInput, getList, getPointer, getTarget, insertRow, isEmpty, listChildren, setValue } from "./form.js";
import { isMultiline, onSelection, scrollToSpan } from "./source.js";

let queue = Promise.resolve();
let actionCount = 0; // Key presses and clicks so far.
let previousTarget;
export let isMovingFocus = false; // While a pick moves the focus, the document does not scroll.

function moveFocus(control) {
  isMovingFocus = true;
  focusControl(control);
  isMovingFocus = false;
}

// Picks run sequentially. Undo and decisions wait for them.
export const enqueueTask = (task) => (queue = queue.then(task).catch(showError));

// Go to the next control that needs a value. Without one, no control is the target, so a stray click changes nothing.
function advanceFrom(element) {
  const isPending = (it) => isEmpty(it) || it.parentNode.matches(".leaf.invalid") || (it.matches(".add") && it.parentNode.contains(element));
  const next = findNextControl(element, isPending);
  moveFocus(next ?? (element.matches(".entry, .add") ? element : query(".entry", element)));
  if (!next) clearTarget();
}

// Overwrite from the control's row downwards, or append if the control is the add button. Return the last row.
function fillRows(control, rows, fillInput) {
  let row = control.matches(".add") ? null : findRow(control);
  const list = row ? getList(row) : control.parentNode;
  let last;
  for (const cells of rows) {
    last = row ?? insertRow(list);
    row = last.nextElementSibling;
    for (const node of listChildren(last).filter(getInput)) {
      const cell = cells[node.dataset.name];
      if (cell || !getInput(node).matches("select")) fillInput(getInput(node), cell ?? { entry: "" });
    }
  }
  return last;
}

function requestPick(control, buildRequest, onFilled) {
  const requestedAt = actionCount;
  const fillInput = (input, selection) => input.typedAt > requestedAt || setValue(input, selection);
  enqueueTask(async () => {
    if (!control.isConnected) return;
    let found = null;
    try {
      found = await callApi("pick", { pointer: getPointer(control), ...buildRequest() });
      if (!found) showNotice({ text: "Nothing there fits this field.", ok: true });
    } finally {
      if (!found && actionCount === requestedAt) moveFocus(control);
    }
    if (!found || !control.isConnected) return;
    const lastRow = found.rows && fillRows(control, found.rows, fillInput);
    if (!lastRow) fillInput(control.matches(".add") ? getInput(insertRow(control.parentNode)) : control, found);
    commitChange({ pointer: getPointer(control) });
    if (actionCount === requestedAt) onFilled(found, lastRow);
  });
}

export function stepSelection(input, step) {
  const isEdited = input.value !== input.dataset.exact;
  const text = input.value;
  function buildRequest() {
    // In a text field, edited input is the search prefix; an unedited value is not.
    if (!input.selection) input.search = isEdited ? text : "";
    const from = input.search && !input.selection ? undefined : getSpan(input);
    return { step, start: from?.start ?? -1, prefix: input.search ?? "" };
  }
  requestPick(input, buildRequest, scrollToSpan);
}

function pickSpan(span, clickCount) {
  // The second click of a double click narrows the first one's value to a word.
  const control = clickCount > 1 ? previousTarget : getTarget();
  previousTarget = control?.matches(".entry") ? control : undefined;
  if (!control) return;
  if (control.matches(".add") && !isMultiline(span)) moveFocus(control);
  else advanceFrom(control);
  requestPick(control, () => ({ ...span, is_click: clickCount === 1 }), (found, lastRow) => {
    if (!lastRow || control.matches(".add")) return;
    const addButton = getAddButton(getList(lastRow));
    if (lastRow.nextElementSibling) moveFocus(query(".entry", lastRow.nextElementSibling));
    else if (found.rows.length > 1) advanceFrom(addButton);
    else moveFocus(addButton);
  });
}

for (const type of ["keydown", "mousedown"]) document.addEventListener(type, () => (actionCount += 1), { capture: true });
form.addEventListener("input", ({ target }) => {
  target.typedAt = actionCount += 1;
  delete target.selection;
});
onSelection(pickSpan);
