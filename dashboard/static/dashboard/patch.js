// Changes part of the page in place to match a newer copy. The focus, selected text, open dialogs
// and a click in progress are not disturbed. Elements are matched by id, or else by order. An element
// with data-keep belongs to the person or to a script, and is never changed or removed.
//
// Why not htmx? Version 2, which the other pages use, cannot morph without an extension that
// django-htmx does not ship. With htmx.swap of 4.0.0-beta6, each update moves the focus in an open
// dialog to its autofocus button, and removes the message of a refused decision. Only htmx's
// internal API avoids the first of these.

export function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
  } else if (!kept(old) && !old.isEqualNode(fresh)) {
    patchAttributes(old, fresh);
    patchChildren(old, fresh);
  }
}

function kept(node) {
  return node.hasAttribute?.("data-keep");
}

// An open dialog must confirm what it showed when it was opened, so its `expect` stays.
function isDialogFingerprint(node) {
  return node.matches("dialog[open] [name=expect]");
}

function patchAttributes(old, fresh) {
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value && !(name === "value" && isDialogFingerprint(old))) old.setAttribute(name, value);
  }
}

function patchChildren(parent, fresh) {
  const key = (node) => `${node.nodeName}#${node.id ?? ""}`;
  const unmatched = new Map();
  for (const node of parent.childNodes) {
    if (!unmatched.has(key(node))) unmatched.set(key(node), []);
    unmatched.get(key(node)).push(node);
  }
  const wanted = [...fresh.childNodes].map((node) => {
    const match = unmatched.get(key(node))?.shift();
    if (match) patch(match, node);
    return match ?? node;
  });
  for (const node of [...unmatched.values()].flat()) {
    if (!kept(node)) node.remove();
  }
  // Moving an element takes its focus and closes its dialog. Only those that changed order move.
  const elements = wanted.filter((node) => node.nodeType === Node.ELEMENT_NODE);
  let previous = null;
  for (const node of elements) {
    const follows = !previous || previous.compareDocumentPosition(node) & Node.DOCUMENT_POSITION_FOLLOWING;
    if (node.parentNode !== parent || !follows) place(parent, node, previous);
    previous = node;
  }
  previous = null;
  for (const node of wanted) {
    const misplaced = node.parentNode !== parent || node.previousSibling !== previous;
    if (node.nodeType !== Node.ELEMENT_NODE && misplaced) place(parent, node, previous);
    previous = node;
  }
}

function place(parent, node, previous) {
  if (previous) previous.after(node);
  else parent.prepend(node);
}
