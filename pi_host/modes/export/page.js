const byId = (selector) => new Map([...document.querySelectorAll(selector)].map((each) => [each.dataset.id, each]));
const articles = byId("article"), links = byId("nav button");
const newestChild = new Map([...articles].map(([id, article]) => [article.dataset.parent, id]));
let branch = new Set();

function showBranch(leaf) {
  branch = new Set();
  for (let id = leaf; articles.has(id) && !branch.has(id); id = articles.get(id).dataset.parent) branch.add(id);
  for (const [id, article] of articles) {
    article.hidden = !branch.has(id);
    links.get(id).setAttribute("aria-current", branch.has(id));
  }
}

for (const [id, link] of links) {
  link.addEventListener("click", () => {
    let leaf = id;
    for (let steps = articles.size; steps && newestChild.has(leaf); steps--) leaf = newestChild.get(leaf);
    if (!branch.has(id)) showBranch(leaf);
    articles.get(id).scrollIntoView();
  });
}
showBranch(document.querySelector("main").dataset.leaf);
