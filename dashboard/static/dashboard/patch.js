// Make part of the page match a newer copy, in place, so that focus, selection, open dialogs and a
// click under way all survive. Elements pair up by id, or else by order. Whatever is marked
// data-keep belongs to the person or to a script, and is left alone.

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

// An open dialog asks about what it showed when it was opened.
function asked(node) {
  return node.matches("dialog[open] [name=expect]");
}

function patchAttributes(old, fresh) {
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value && !(name === "value" && asked(old))) old.setAttribute(name, value);
  }
}

function patchChildren(parent, fresh) {
  const key = (node) => `${node.nodeName}#${node.id ?? ""}`;
  const spare = new Map();
  for (const node of parent.childNodes) {
    if (!spare.has(key(node))) spare.set(key(node), []);
    spare.get(key(node)).push(node);
  }
  const wanted = [...fresh.childNodes].map((node) => {
    const twin = spare.get(key(node))?.shift();
    if (twin) patch(twin, node);
    return twin ?? node;
  });
  for (const node of [...spare.values()].flat()) {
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
