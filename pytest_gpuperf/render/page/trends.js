// The two views. Only the first rows of each are made, since there may be thousands.
const AT_A_TIME = 100;
const byId = (id) => document.getElementById(id);
const parsed = (id) => JSON.parse(byId(id).textContent);
const shared = parsed("shared");
const rows = shared.rows.map((row, number) => ({ ...row, number }));
const link = (row) => "#" + encodeURIComponent(`${row.device}/${row.id}`);
let current = rows[0];
let commits;

function made(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

function badge(status) {
  const element = made("span", "status", status);
  element.dataset.status = status;
  return element;
}

const linesOf = (lines) =>
  lines.map(([place, code, added]) => made("div", "", made("code", "quiet", place), made("code", "", code), made("span", "", added)));

function list(holder, button, items, make) {
  holder.replaceChildren();
  button.onclick = () => {
    holder.append(...items.slice(holder.childElementCount, holder.childElementCount + AT_A_TIME).map(make));
    button.parentElement.hidden = holder.childElementCount === items.length;
  };
  button.onclick();
}

function tableRow(row) {
  const spark = made("td", "spark");
  spark.innerHTML = '<svg width="120" height="24" aria-hidden="true"><polyline/></svg>';
  spark.querySelector("polyline").setAttribute("points", row.spark);
  const cells = [made("td", "name", row.name), made("td", "quiet", row.device), spark];
  const figures = [made("td", "number", row.latest), made("td", "number", row.change), made("td", "", row.findings)];
  const element = Object.assign(made("tr", "", made("td", "", badge(row.status)), ...cells, ...figures), { tabIndex: 0, row });
  element.onclick = () => {
    history.replaceState(null, "", link(row));
    choose(row);
    byId("detail").scrollIntoView({ block: "nearest" });
  };
  element.onkeydown = (event) => event.key === "Enter" && element.onclick();
  return element;
}

function filter() {
  const [kernel, device, prefix, search] = ["kernel", "device", "prefix", "search"].map((id) => byId(id).value);
  const shown = rows.filter(
    (row) =>
      (!kernel || row.kernel === kernel) &&
      (!device || row.device === device) &&
      (!prefix || row.prefixes.includes(Number(prefix))) &&
      row.id.toLowerCase().includes(search.toLowerCase()),
  );
  list(byId("rows"), byId("more-rows"), shown, tableRow);
  byId("shown").textContent = `${shown.length} of ${rows.length} benchmarks`;
  choose(shown.includes(current) ? current : shown[0]);
}

// It opens on the figure that has made it red.
function choose(row) {
  current = row;
  for (const element of byId("rows").children) element.ariaCurrent = element.row === row ? "true" : null;
  const series = row && parsed(`series-${row.number}`);
  byId("title").textContent = row ? `${row.id} on ${row.device}` : "No benchmark matches";
  byId("why").textContent = series?.why ?? "";
  byId("lines").replaceChildren(...linesOf(series?.lines ?? []));
  byId("figure").replaceChildren(...Object.keys(UNITS).filter((name) => series?.[name]).map((name) => new Option(name)));
  byId("figure").value = series?.first;
  draw();
}

function draw() {
  if (!current) return Plotly.purge("chart");
  drawChart(byId("chart"), parsed(`series-${current.number}`), byId("figure").value, byId("prefix").value);
}

function effect([number, status, words, lines]) {
  const row = rows[number];
  const name = Object.assign(made("a", "name", row.name), { href: link(row) });
  const device = made("span", "quiet", row.device);
  return made("div", "effect", badge(status), name, device, made("span", "", words), made("div", "lines", ...linesOf(lines)));
}

function article({ id, subject, day, since, tally, effects, more }) {
  const facts = made("div", "quiet", [day, tally, since && `since ${since}`].filter(Boolean).join(" \u00b7 "));
  const rest = more ? [made("div", "effect quiet", `and ${more} smaller changes`)] : [];
  return made("article", "", made("h2", "", made("code", "", id.slice(0, 9)), " ", subject), facts, ...effects.map(effect), ...rest);
}

function filterCommits() {
  commits ??= parsed("history");
  const search = byId("commit").value.trim().toLowerCase();
  const isWanted = (each) => each.id.startsWith(search) || each.subject.toLowerCase().includes(search);
  const shown = commits.filter((each) => (search ? isWanted(each) : each.effects.length || byId("quiet").checked));
  list(byId("log"), byId("more-commits"), shown, article);
  byId("listed").textContent = `${shown.length} of ${commits.length} commits`;
}

function follow() {
  const isByCommit = location.hash === "#commits";
  for (const [view, isShown] of [["benchmarks", !isByCommit], ["commits", isByCommit]]) {
    byId(view).hidden = !isShown;
    byId(`to-${view}`).ariaCurrent = isShown ? "page" : null;
  }
  if (isByCommit) return filterCommits();
  const named = rows.find((row) => link(row) === location.hash);
  if (named) for (const control of document.querySelectorAll("#benchmarks nav :is(select, input)")) control.value = "";
  current = named ?? current;
  filter();
}

for (const control of document.querySelectorAll("#benchmarks nav :is(select, input)")) control.oninput = filter;
for (const control of document.querySelectorAll("#commits input")) control.oninput = filterCommits;
byId("figure").oninput = draw;
addEventListener("hashchange", follow);
onNewColours(draw);
follow();
