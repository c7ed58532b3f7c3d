// A browser allows six connections to a site, and each stream uses one. So there are three slots
// for streams, and they belong to the visible pages that were used last. The other pages poll.

const SLOTS = 3;
const channel = new BroadcastChannel("streams");
const id = Math.random();
const later = new Set(); // the pages that have claimed a slot since this one did

export function hasSlot() {
  return later.size < SLOTS;
}

export function claimSlot() {
  later.clear();
  channel.postMessage({ id, claims: true });
}

export function giveUpSlot() {
  channel.postMessage({ id, claims: false });
}

export function onSlotChange(changed) {
  channel.onmessage = ({ data }) => {
    const had = hasSlot();
    if (data.claims) later.add(data.id);
    else later.delete(data.id);
    if (hasSlot() !== had) changed();
  };
}
