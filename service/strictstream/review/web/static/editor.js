// The editor page: keyboard commands, the lease and decisions. The server parses and validates values.
import { isTyping, navigateTo, onDialogSubmit, query, queryAll, showError, showNotice, trackDecision } from "./app.js";
import { buildFormRequest, callApi, checkForm, commitChange, focusNextProblem, scheduleCheck, scrollToControl, showFindings, updateHighlights } from "./findings.js";
import { clearTarget, findNextControl, findRow, focusControl, form, getAddButton, getList, insertRow, isEmpty, lastControl, nodes } from "./form.js";
import { deleteDraft, hasChanges, redoChange, restoreDraft, saveDraft, undoChange } from "./history.js";
import { enqueueTask, isMovingFocus, stepSelection } from "./picks.js";
import { markSpans } from "./source.js";

const editor = query("#editor");
const pageId = crypto.getRandomValues(new Uint32Array(4)).join("-");
const getLastControl = () => (lastControl?.isConnected ? lastControl : undefined);
let isSending = false;
let isSigningIn = false;

function submitDecision(action, details = {}) {
  if (isSending) return;
  isSending = true;
  enqueueTask(async () => {
    try {
      const response = await callApi("decide", { action, ...details, ...buildFormRequest(), learn: query("#learn").checked, page_id: pageId });
      if (!response.findings) {
        if (response.decision) trackDecision(response.decision);
        deleteDraft();
        return navigateTo(editor.dataset.next);
      }
      showFindings(response.findings);
      if (details.override_reason) showNotice({ text: "Nothing was published: a reason does not override the problems that remain." });
      focusNextProblem();
    } catch (error) {
      showError(error);
    }
    isSending = false;
  });
}

function addRow(list, after) {
  if (!list) return;
  const row = insertRow(list, after);
  commitChange();
  focusControl(query(".entry", row));
}

function addRowAtFocus() {
  const control = getLastControl();
  if (control?.matches(".add")) addRow(control.parentNode);
  else addRow(control?.closest(".list") ?? query(".list", form), findRow(control));
}

function removeRow(row) {
  if (!row) return;
  const sibling = row.nextElementSibling ?? row.previousElementSibling;
  const next = sibling ? query(".entry", sibling) : getAddButton(getList(row));
  row.remove();
  commitChange({ pointer: row.dataset.pointer });
  focusControl(next);
}

function stepHistory(isRedo) {
  enqueueTask(() => {
    (isRedo ? redoChange : undoChange)();
    scheduleCheck();
  });
}

function showTab(tab) {
  for (const other of queryAll("[role=tab]")) other.setAttribute("aria-selected", other === tab);
  query("#source").dataset.tab = tab.dataset.tab;
  scrollToControl(getLastControl());
}

async function renewLease() {
  const { text } = await callApi("hold").catch(() => ({}));
  if (text && !isSending && text !== query("#warning")?.textContent) showNotice({ text });
}

form.addEventListener("input", ({ target }) => commitChange({ typedIn: target }));
form.addEventListener("focusin", ({ target }) => {
  if (target !== lastControl) return;
  query("#hint").textContent = target.title;
  updateHighlights();
  if (!isMovingFocus) scrollToControl(target);
});
form.addEventListener("click", ({ target }) => {
  if (target.closest(".add")) addRow(target.closest(".list"));
  if (target.matches(".remove")) removeRow(findRow(target));
  if (target.matches(".label")) query(".entry", target.parentNode)?.focus();
});
editor.addEventListener("input", ({ target }) => form.contains(target) || saveDraft());
query("#approve")?.addEventListener("click", () => submitDecision("resolve"));
for (const tab of queryAll("[role=tab]")) tab.onclick = () => showTab(tab);
onDialogSubmit(submitDecision);
query("#schema")?.addEventListener("change", ({ target }) => {
  const url = new URL(location);
  url.searchParams.set("as", target.value);
  location.replace(url);
});
query("#notices").addEventListener("click", ({ target }) => (isSigningIn = target.href === location.href));
addEventListener("beforeunload", (event) => editor.isConnected && hasChanges() && !isSending && !isSigningIn && event.preventDefault());

document.addEventListener("keydown", (event) => {
  if (query("dialog[open]") || event.isComposing || !editor.isConnected) return;
  const { key, target, altKey, shiftKey } = event;
  const hasControlKey = event.ctrlKey || event.metaKey;
  if (key === "Escape") clearTarget();
  else if (hasControlKey && key === "Enter") event.repeat || query("#approve")?.click();
  else if (hasControlKey && !altKey && /^[yz]$/i.test(key)) stepHistory(shiftKey || key.toLowerCase() === "y");
  else if (hasControlKey) return;
  else if (key === "Enter" && altKey) editor.dataset.open && addRowAtFocus();
  else if (key === "Enter" && target.matches(".entry, .add") && !shiftKey) focusControl(findNextControl(target, (it) => it.matches(".entry") || isEmpty(it)));
  else if (altKey && target.matches(".entry:not(select)") && /^Arrow(Up|Down)$/.test(key)) stepSelection(target, key === "ArrowUp" ? -1 : 1);
  else if (altKey || isTyping(target)) return;
  else if (key === "e") focusControl(getLastControl() ?? query(".entry", form));
  else if (key === "n") focusNextProblem(getLastControl());
  else if (key === "x") removeRow(findRow(getLastControl()));
  else if (key === "j" || key === "k") query("#source").scrollBy(0, key === "j" ? 240 : -240);
  else return;
  event.preventDefault();
});

const findings = JSON.parse(editor.dataset.findings);
if (editor.dataset.open) {
  if (findings) showFindings(findings);
  if (restoreDraft()) {
    showNotice({ text: "Your unsent changes were restored. Ctrl+Z removes them.", ok: true });
    await checkForm();
  }
  // For a conflict, focus no input, so that the shortcuts work immediately.
  if (findings && !query("#rename") && !focusNextProblem()) focusControl(query(".entry", nodes.get(editor.dataset.errorPath) ?? form));
  // On a reload, the previous page's release can arrive after this page's lease was acquired.
  setTimeout(renewLease, 1000);
  setInterval(renewLease, editor.dataset.renewSeconds * 1000);
  // A decided item stays leased until the other apps' indexes have caught up.
  addEventListener("pagehide", () => isSending || callApi("release", {}, { keepalive: true }).catch(() => {}));
} else {
  deleteDraft();
  markSpans(Object.values(findings?.evidence ?? {}));
}
editor.dataset.ready = "yes";
