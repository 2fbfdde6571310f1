const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const byId = (selector) => new Map(all(selector).map((each) => [each.dataset.id, each]));
const articles = byId("article"), links = byId("nav a");
const children = new Map();
for (const [id, { dataset }] of articles) (children.get(dataset.parent) ?? children.set(dataset.parent, []).get(dataset.parent)).push(id);
let branch = new Set(), leaf;

function show() {
  const wanted = new URLSearchParams(location.hash.slice(1));
  leaf = articles.has(wanted.get("leaf")) ? wanted.get("leaf") : document.querySelector("main").dataset.leaf;
  const focused = document.activeElement, before = branch;
  branch = new Set();
  for (let id = leaf; articles.has(id) && !branch.has(id); id = articles.get(id).dataset.parent) branch.add(id);
  const answered = new Set([...branch].map((id) => articles.get(id).dataset).map((each) => `${each.reply} ${each.answers}`));
  for (const [id, article] of articles) {
    article.hidden = !branch.has(id);
    links.get(id).setAttribute("aria-current", branch.has(id));
    for (const call of all(".call", article)) call.hidden = answered.has(`${id} ${call.dataset.call}`);
  }
  if (focused?.closest("article")?.hidden) refocus(focused, [...branch].findLast((id) => !before.has(id)) ?? leaf);
  articles.get(wanted.get("at"))?.scrollIntoView();
}

// A hidden element cannot keep the focus, so it goes to where the new branch begins: to the same arrow, if any.
function refocus(lost, id) {
  const article = articles.get(id);
  article.tabIndex = -1;
  (all(".branches button", article).find((each) => each.ariaLabel === lost.ariaLabel) ?? article).focus();
}

// The address holds the branch, so that a reload, a link and the back button all find it.
function go(at) {
  let last = at;
  for (let steps = articles.size; steps && children.has(last); steps--) last = children.get(last).at(-1);
  history.pushState(null, "", `#${new URLSearchParams({ leaf: branch.has(at) ? leaf : last, at })}`);
  show();
}

for (const [id, link] of links) {
  link.href = `#${new URLSearchParams({ leaf: id, at: id })}`;
  link.addEventListener("click", (event) => {
    event.preventDefault();
    go(id);
  });
}
for (const siblings of children.values()) {
  if (siblings.length < 2) continue;
  siblings.forEach((id, place) => {
    // An arrow that leads nowhere is not `disabled`, since it must be able to hold the focus.
    const step = (textContent, ariaLabel, other) =>
      Object.assign(document.createElement("button"), { textContent, ariaLabel, ariaDisabled: !other, onclick: () => other && go(other) });
    articles.get(id).querySelector(".origin").replaceWith(step("‹", "Previous branch", siblings[place - 1]), step("›", "Next branch", siblings[place + 1]));
  });
}

for (const output of all("pre.output")) {
  const lines = output.textContent.trimEnd().split("\n").length;
  if (lines <= 25) continue;
  const button = Object.assign(document.createElement("button"), { className: "unfold" });
  button.onclick = () => (button.textContent = output.classList.toggle("folded") ? `Show all ${lines} lines` : "Fold");
  button.click();
  output.after(button);
}

const format = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
for (const time of all("time")) time.textContent = format.format(new Date(time.dateTime));
if (matchMedia("(max-width: 50rem)").matches) document.querySelector("nav details").open = false;

let unfolded = [];
addEventListener("beforeprint", () => {
  unfolded = all("main details:not([open])");
  for (const each of unfolded) each.open = true;
});
addEventListener("afterprint", () => {
  for (const each of unfolded) each.open = false;
});
addEventListener("popstate", show);
show();
