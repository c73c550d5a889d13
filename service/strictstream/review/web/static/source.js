// The document pane: highlights spans in the text and on page images, and reports selections.
import { queryAll, createElement, query } from "./app.js";

const pane = query("#source");
const MARKS = ["evidence", "current"];
let spans = { evidence: [], current: [] };
let scrollTarget; // The span to keep in view while page images load.

const parts = queryAll(".document .part", pane).map((section) => ({
  section,
  start: Number(section.dataset.start),
  end: Number(section.dataset.end),
  node: query(".text", section).firstChild,
  words: [],
}));

// The server's offsets are in code points, and the browser's in UTF-16 units.
function toUtf16Offset(part, position) {
  part.codePoints ??= /[\ud800-\udbff]/.test(part.node.data) && [...part.node.data];
  const count = Math.min(Math.max(position, part.start), part.end) - part.start;
  return part.codePoints ? part.codePoints.slice(0, count).join("").length : count;
}

// Return the browser's selection as a span of the text. Its ends may be outside the text nodes.
function getSelectedSpan() {
  if (!getSelection().rangeCount) return;
  const range = getSelection().getRangeAt(0);
  const selected = parts.filter((part) => range.intersectsNode(part.node) && part.node.parentNode.checkVisibility());
  if (!selected.length) return;
  const toOffset = (part, node, offset, fallback) => (node === part.node ? part.start + [...node.data.slice(0, offset)].length : fallback);
  const [first, last] = [selected[0], selected.at(-1)];
  return { start: toOffset(first, range.startContainer, range.startOffset, first.start), end: toOffset(last, range.endContainer, range.endOffset, last.end) };
}

const overlaps = (a, b) => a.start < b.end && b.start < a.end;

function createRanges(span) {
  return parts.filter((part) => overlaps(part, span)).map((part) => {
    const range = new Range();
    range.setStart(part.node, toUtf16Offset(part, span.start));
    range.setEnd(part.node, toUtf16Offset(part, span.end));
    return range;
  });
}

function renderHighlights() {
  for (const mark of MARKS) {
    CSS.highlights.set(mark, new Highlight(...spans[mark].flatMap(createRanges)));
    for (const word of parts.flatMap((part) => part.words)) {
      word.box.classList.toggle(mark, spans[mark].some((span) => overlaps(span, word)));
    }
  }
}

function scrollToTarget() {
  const part = scrollTarget && parts.find((it) => overlaps(it, scrollTarget));
  if (!part) return;
  const viewport = pane.getBoundingClientRect();
  const showsImage = query(".page", part.section)?.checkVisibility();
  const target = showsImage ? part.words.find((word) => overlaps(word, scrollTarget))?.box : createRanges(scrollTarget)[0];
  const box = (target ?? part.section).getBoundingClientRect();
  if (!box.height) return;
  if (!target) {
    // A scan has no word boxes: show its image, not the OCR text below it.
    if (box.bottom < viewport.top + 40 || box.top > viewport.bottom - 40) pane.scrollBy(0, box.top - viewport.top);
  } else if (box.top < viewport.top || box.bottom > viewport.bottom) {
    pane.scrollBy(0, box.top - viewport.top - viewport.height / 3);
  }
}

export function markSpans(evidence, current) {
  spans = { evidence, current: current ? [current] : [] };
  renderHighlights();
}

export function scrollToSpan(span) {
  scrollTarget = span;
  scrollToTarget();
}

export const isMultiline = (span) => createRanges(span).join("\n").trim().includes("\n");

async function renderWordBoxes(part, page) {
  const response = await fetch(page.dataset.words);
  part.words = response.ok ? await response.json() : [];
  part.section.classList.toggle("scan", !part.words.length);
  for (const word of part.words) {
    word.box = page.appendChild(createElement("span", "word"));
    word.box.style.inset = [word.top, 1 - word.right, 1 - word.bottom, word.left].map((x) => `${x * 100}%`).join(" ");
  }
  renderHighlights();
  if (scrollTarget && overlaps(scrollTarget, part)) scrollToTarget();
}

for (const part of parts) {
  const image = query("img", part.section);
  if (!image) continue;
  const render = () => renderWordBoxes(part, image.parentNode);
  if (image.complete) render();
  else image.onload = image.onerror = render;
}

function findNearestWord({ target, clientX, clientY }) {
  const words = parts.find((part) => part.section.contains(target.closest?.(".page")))?.words ?? [];
  const distances = words.map(({ box }) => {
    const { left, right, top, bottom } = box.getBoundingClientRect();
    // Vertical distance dominates, so that a drag in the margin stays on its line.
    return Math.max(left - clientX, clientX - right, 0) + 100 * Math.max(top - clientY, clientY - bottom, 0);
  });
  return words.find(({ box }) => box === target) ?? words[distances.indexOf(Math.min(...distances))];
}

// Call `callback(span, clickCount)` for each click or drag in the document; `clickCount` is 0 for a drag.
export function onSelection(callback) {
  let pressed, first, last;
  const getDragSpan = () => ({ start: Math.min(first.start, last.start), end: Math.max(first.end, last.end) });
  pane.addEventListener("wheel", () => (scrollTarget = undefined), { passive: true });
  pane.addEventListener("mousedown", (event) => {
    scrollTarget = undefined;
    pressed = event.button === 0 && event.target.closest(".document :is(.text, .page)") && event;
    first = last = pressed ? findNearestWord(event) : undefined;
    if (first) event.preventDefault();
  });
  pane.addEventListener("mousemove", (event) => {
    if (!first || !event.buttons) return;
    last = findNearestWord(event) ?? last;
    markSpans(spans.evidence, getDragSpan());
  });
  document.addEventListener("mouseup", (event) => {
    if (!pressed) return;
    const isDrag = Math.hypot(event.clientX - pressed.clientX, event.clientY - pressed.clientY) > 4;
    const span = first ? (isDrag || pressed.target.matches(".word")) && getDragSpan() : pressed.target.matches(".text") && getSelectedSpan();
    pressed = first = last = undefined;
    if (span) callback(span, isDrag && span.start < span.end ? 0 : event.detail);
  });
}
