// The boxes and buttons of the review page. A tick belongs to what its card showed: when that changes,
// the card gets another id, so a live update replaces it with one that is not ticked.

const element = (id) => document.getElementById(id);
const boxes = () => [...document.querySelectorAll("input[name=shown]:enabled")];
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
let ticked = [];
let lost = [];

function show() {
  ticked = boxes().filter((box) => box.checked);
  const pods = ticked.reduce((sum, box) => sum + Number(box.dataset.adds), 0); // NaN with traffic steps
  const effect = `${counted(ticked.length, "release")}${pods ? `: ${counted(pods, "more pod")}` : ""}`;
  element("approve-ticked").textContent = `Approve ${ticked.length ? effect : "the ticked releases"}`;
  element("approve-ticked").disabled = element("ask-reject").disabled = !ticked.length;
  element("none-ticked").hidden = ticked.length > 0 || !boxes().length;
  element("tick-all").hidden = !boxes().length;
  element("tick-all").textContent = ticked.length < boxes().length ? `Tick all ${boxes().length}` : "Untick all";

  const words = lost.length ? `No longer ticked, because of a change since you ticked: ${lost.join(", ")}.` : "";
  if (element("unticked").textContent !== words) element("unticked").textContent = words;
  element("unticked").hidden = !words;
}

function afterTicking() {
  const names = boxes().filter((box) => box.checked).map((box) => box.dataset.name);
  lost = lost.filter((name) => !names.includes(name));
  show();
}

document.addEventListener("change", afterTicking);
element("tick-all").addEventListener("click", () => {
  const all = ticked.length < boxes().length;
  for (const box of boxes()) box.checked = all;
  afterTicking();
});
document.addEventListener("live:shown", () => {
  lost.push(...ticked.filter((box) => !box.isConnected).map((box) => box.dataset.name));
  show();
});
show();
