// Shared by all pages: requests, notices, keyboard shortcuts and list navigation.

export const query = (selector, within = document) => within.querySelector(selector);
export const queryAll = (selector, within = document) => [...within.querySelectorAll(selector)];
export const isTyping = (element) => element.matches(".add, textarea, select, input:not([type=checkbox], [type=radio])");

export function createElement(tag, className, text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

function sendRequest(url, options) {
  return fetch(url, options).catch(() => {
    throw new Error("The review app is not responding. Your input is preserved.");
  });
}

export async function postJson(url, body = {}, options = {}) {
  const sendPost = () => {
    const headers = { "content-type": "application/json", "x-csrf-token": document.body.dataset.csrf };
    return sendRequest(url, { method: "POST", headers, body: JSON.stringify(body), ...options });
  };
  let response = await sendPost();
  if (response.status === 403) {
    // A restart or a new sign-in replaces the CSRF token.
    response = await sendRequest("/auth/session");
    if (response.ok) {
      document.body.dataset.csrf = (await response.json()).csrf;
      response = await sendPost();
    }
  }
  if (response.status === 401) throw Object.assign(new Error("You are signed out. Your input is preserved."), { isSignedOut: true });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

export function onDialogSubmit(callback) {
  for (const form of queryAll("dialog form")) {
    form.onsubmit = (event) => {
      event.preventDefault();
      form.closest("dialog").close();
      callback(form.dataset.action, Object.fromEntries(new FormData(form)));
    };
  }
}

// Error notices persist across pages until dismissed, because a decision's result arrives after navigation.
const getStoredNotices = () => JSON.parse(sessionStorage.notices ?? "[]");

export function showNotice({ text, ok = false, link = null, linkText = "Open", keep = false }) {
  queryAll(".notice").find((shown) => shown.firstChild.textContent === text)?.remove();
  const notice = createElement("div", `notice ${ok ? "success" : "error"}`);
  notice.append(createElement("span", "", text));
  if (link) notice.append(Object.assign(createElement("a", "", linkText), { href: link }));
  if (ok) setTimeout(() => notice.remove(), 4000);
  else {
    const close = notice.appendChild(createElement("button", "subtle", "Dismiss "));
    close.append(createElement("kbd", "", "z"));
    close.dataset.key = "z";
    close.onclick = () => {
      sessionStorage.notices = JSON.stringify(getStoredNotices().filter((other) => other.text !== text));
      notice.remove();
    };
  }
  if (keep) sessionStorage.notices = JSON.stringify([...getStoredNotices(), { text, link }]);
  return query("#notices").appendChild(notice);
}

export function showError({ message, isSignedOut }) {
  showNotice({ text: message, link: isSignedOut && location.href, linkText: "Sign in" });
}

export function navigateWithNotice(url, notice) {
  sessionStorage.nextNotice = JSON.stringify(notice);
  navigateTo(url);
}

// Decisions sent from this tab that have no result yet.
const getPendingDecisions = () => JSON.parse(sessionStorage.pendingDecisions ?? "[]");
export const trackDecision = (id) => (sessionStorage.pendingDecisions = JSON.stringify([...getPendingDecisions(), { id, at: Date.now() }].slice(-500)));

// While the browser loads another page, results stay pending so that the next page shows them.
let isNavigating = false;

export function navigateTo(url) {
  isNavigating = true;
  location.assign(url);
}

async function pollDecisions() {
  if (!query("#notices")) return;
  if (getPendingDecisions().length) {
    const response = await postJson("/notices", { decisions: getPendingDecisions().map(({ id }) => id) }).catch(() => ({}));
    const statuses = isNavigating ? {} : response;
    sessionStorage.pendingDecisions = JSON.stringify(getPendingDecisions().filter(({ id }) => !(id in statuses)));
    for (const status of Object.values(statuses)) showNotice({ ...status, keep: !status.ok });
  }
  query("#no-worker").hidden = !getPendingDecisions().some(({ at }) => Date.now() - at > 60_000);
  setTimeout(pollDecisions, 1000);
}

function moveFocus(step) {
  const links = queryAll("a[data-row]");
  const at = links.indexOf(document.activeElement);
  links[at < 0 ? 0 : Math.min(Math.max(at + step, 0), links.length - 1)]?.focus();
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || query("dialog[open]")) return;
  if (event.key === "Escape") return document.activeElement.blur();
  if (isTyping(event.target)) return;
  if (event.key === "j" || event.key === "k") moveFocus(event.key === "j" ? 1 : -1);
  // A shortcut clicks its control, so the keyboard and the mouse offer the same actions.
  const control = queryAll("[data-key]").find((it) => it.dataset.key === event.key && it.checkVisibility());
  if (!control || event.repeat) return;
  event.preventDefault();
  if (isTyping(control)) control.focus();
  else control.click();
});

function clearPage() {
  sessionStorage.clear(); // Drafts and notices quote documents.
  document.body.replaceChildren(createElement("p", "empty", "Signed out."));
}

document.addEventListener("click", ({ target }) => {
  const opener = target.closest("[data-opens]");
  if (opener) query(opener.dataset.opens).showModal();
  if (target.closest("[data-closes]")) target.closest("dialog").close();
  // Do not navigate: loading a page would sign in again through the provider.
  if (target.matches("#sign-out")) postJson("/auth/out").then(clearPage, (error) => (error.isSignedOut ? clearPage() : showError(error)));
});

// A list box fires `change` at every arrow key, so the keyboard chooses with Enter.
for (const select of queryAll("form select")) {
  let byKey = false;
  select.onpointerdown = () => (byKey = false);
  select.onkeydown = (event) => {
    byKey = true;
    if (event.key !== "Enter") return;
    event.preventDefault();
    select.form.requestSubmit();
  };
  select.onchange = () => byKey || !select.form.matches(".filters") || select.form.requestSubmit();
}
for (const time of queryAll("time")) time.title = new Date(time.dateTime).toLocaleString();
// After Back, the browser restores a page and its inputs as they were left, not as the server would render them.
addEventListener("pageshow", ({ persisted }) => (persisted ? location.reload() : query("form.filters")?.reset()));
if (sessionStorage.nextNotice) showNotice(JSON.parse(sessionStorage.nextNotice));
delete sessionStorage.nextNotice;
getStoredNotices().forEach(showNotice);
pollDecisions();
