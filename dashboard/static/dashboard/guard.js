// The main button can change just before someone clicks it. For example, a colleague approves and the
// button now opens the next gate, or a new warning moves it to where Pause was. The button is then
// blocked until the person confirms that they saw the change. This also applies if it was disabled
// or absent before.

const notice = document.getElementById("changed");
let seen = offered();

function offered() {
  const holder = document.getElementById("primary");
  const button = holder?.querySelector("button");
  const notes = document.querySelectorAll("#decision > .note:not([data-keep])");
  const failures = document.querySelectorAll("#decision .note[data-elsewhere] strong");
  const warnings = [
    ...[...notes].map((note) => note.dataset.code ?? note.id),
    ...[...failures].map((failure) => `${failure.closest("[id]").id} ${failure.textContent}`),
  ];
  return { meaning: holder?.dataset.meaning, expect: button?.value, label: button?.textContent, warnings, button };
}

function difference(now) {
  if (!seen.button) return "This button was not here before.";
  // A button for a gate that is still to come has no `expect` yet.
  const same = now.meaning === seen.meaning && now.expect === (seen.expect ||= now.expect);
  if (!same && now.label === seen.label) return `The ${notice.dataset.subject} has changed, though the button reads the same.`;
  if (!same) return `The button has changed. It said “${seen.label}”.`;
  seen.label = now.label; // it names its effect only once it is enabled
  if (now.warnings.some((code) => !seen.warnings.includes(code))) return "There is a new warning above.";
  return "";
}

export function guard() {
  if (!notice) return;
  const now = offered();
  const words = now.button && !now.button.disabled ? difference(now) : "";
  if (words) now.button.setAttribute("aria-disabled", "true");
  const text = notice.querySelector("p");
  if (text.textContent !== words) text.textContent = words;
  notice.hidden = !words;
}

notice?.querySelector("button").addEventListener("click", () => {
  seen = offered();
  seen.button.removeAttribute("aria-disabled");
  seen.button.focus();
  guard();
});

document.addEventListener("submit", (event) => {
  if (event.submitter?.hasAttribute("aria-disabled")) event.preventDefault();
});

guard();
