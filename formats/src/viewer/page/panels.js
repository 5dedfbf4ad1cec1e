// The heading and the cards above the timeline, and the tables below it.

const TAB_NAMES = Object.fromEntries(tables.map(({ name, tab }) => [name, tab]));
const MAX_FINDING_ROWS = 500;

function card(className, kind, headline, explanation, onClick) {
  const parts = [element("strong", "", element("em", "", kind), headline), element("small", "", explanation)];
  const made = element("button", `card ${className}`, ...parts);
  Object.assign(made, { title: `${headline}\n${explanation}`, onclick: onClick });
  byId("cards").append(made);
}

function fillHeading() {
  const command = about.command ?? "An empty recording";
  document.title = `${command} · forkline`;
  byId("command").textContent = byId("command").title = command;
  const date =
    about.startedMs && new Date(about.startedMs).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const length = about.to - about.from;
  const capturedLength = about.captured.reduce((sum, [start, end]) => sum + end - start, 0);
  const facts = [
    capturedLength < length ? `${duration(capturedLength)} captured of ${duration(length)}` : duration(length),
    counted(about.processes, "process", "processes"),
    about.roots > 1 && counted(about.roots, "tree"),
    about.hosts > 1 && counted(about.hosts, "host"),
    date,
  ];
  byId("facts").textContent = [...facts, about.isFiltered && "filtered"].filter(Boolean).join(" · ");

  const advice = "For everything, export to Perfetto, or choose a part with --pid, --from and --to.";
  const summary = about.omissions.length ? [`This page is a summary. ${about.omissions.join(" ")} ${advice}`] : [];
  const notices = about.warnings.map((warning) => `Warning: ${warning}.`).concat(summary);
  byId("notices").append(...notices.map((notice) => element("p", "", notice)));
}

function gpuCard() {
  const [least, most] = [byBusyShare[0], byBusyShare.at(-1)];
  const shares = [...new Set([least, most].map((process) => percent(process.busyShare)))].join(" to ");
  const headline = `${shares} in ${counted(gpuUsers.length, "process", "processes")}`;
  const explanation = least === most ? busyTimeOf(least) : `Least in PID ${least.pid}: ${least.label}`;
  card("quiet", "GPU busy", headline, explanation, () => goTo(least));
}

function fillCards() {
  if (fault) {
    const kind = fault.kind[0].toUpperCase() + fault.kind.slice(1);
    card("", kind, fault.headline, fault.details.join("; "), () => goTo(fault.process));
  }
  if (straggler) {
    const { process, range } = straggler;
    card("", "Straggler", process.label, slowdownOf(straggler), () => findRange(range, process));
  }
  if (slowest && (isPathToBlame || !areGpuPeers)) {
    const time = slowness ? duration(slowness.time) : longestStep.cell["Own Time"];
    const share = slowness ? percent(slowness.share) : `${longestStep.share}%`;
    const explanation = [`${time}, ${share} of the wall time`, ...(slowness?.details ?? [])].join("; ");
    card(isPathToBlame ? "" : "quiet", "Critical path", slowness?.headline ?? slowest.label, explanation, () => {
      openTab(TAB_NAMES.critical_path);
      goTo(slowest);
    });
  }
  if (gpuUsers.length) gpuCard();
  const troubled = processes.filter((process) => process.isTroubled);
  if (troubled.length) {
    const [first] = troubled;
    const explanation = `PID ${first.pid}: ${first.findings.find((finding) => finding.matters).headline}`;
    card("warning", "Findings", `in ${counted(troubled.length, "process", "processes")}`, explanation, () => {
      openTab("Findings");
      goTo(first);
    });
  }
}

function findingsTable() {
  const rows = processes.flatMap(({ id, pid, label, findings }) =>
    findings
      .filter((finding) => finding.matters)
      .map(({ headline, advice }) => ({ process: id, depth: 0, cells: [`${pid}`, label, `${headline}. ${advice}`] })),
  );
  const columns = { headings: ["PID", "Process", "Finding"], isText: [false, true, true] };
  return { ...columns, name: "Findings", title: "", rows: rows.slice(0, MAX_FINDING_ROWS), allRows: rows.length };
}

function tableOf({ headings, isText, rows, allRows }) {
  const cellOf = (tag) => (words, column) => element(tag, isText[column] ? "text" : "", words);
  const rowOf = ({ cells, depth, isMinor, range, process: id }) => {
    const line = element("tr", isMinor ? "minor" : "", ...cells.map(cellOf("td")));
    line.lastChild.style.paddingLeft = `${16 + Math.min(depth, MAX_INDENTS) * INDENT}px`;
    line.lastChild.title = cells.at(-1);
    const process = processById.get(id);
    if (range || process) {
      line.tabIndex = 0;
      line.onclick = () => (range ? findRange(range, process) : goTo(process));
      line.onkeydown = (event) => event.key === "Enter" && line.click();
    }
    return line;
  };
  const head = element("thead", "", element("tr", "", ...headings.map(cellOf("th"))));
  const table = element("table", "", head, element("tbody", "", ...rows.map(rowOf)));
  const more = allRows - rows.length;
  return more ? [table, element("p", "", `This page leaves out ${counted(more, "more row")}.`)] : [table];
}

/** By name, each with its button and what makes its contents. */
const tabs = new Map();

function addTab(name, title, contents) {
  const button = Object.assign(element("button", "", name), { title });
  button.onclick = () => openTab(button.ariaPressed === "true" ? null : name);
  byId("tabs").append(button);
  tabs.set(name, { button, contents });
}

/** With no name, closes the panel. */
function openTab(name) {
  for (const [own, { button }] of tabs) button.ariaPressed = own === name;
  document.querySelector("footer").classList.toggle("closed", !name);
  byId("panel").replaceChildren(...(tabs.get(name)?.contents() ?? []));
  byId("panel").scrollTop = 0;
  // Red marks one cause at a time.
  view.showsPath = isPathToBlame || name === TAB_NAMES.critical_path;
  render();
}

function fillTabs() {
  const nameOfTab = (table) => TAB_NAMES[table.name] ?? table.name;
  for (const table of [...tables, findingsTable()]) {
    if (table.allRows) addTab(nameOfTab(table), table.title, () => tableOf(table));
  }
  addTab("Selection", "", () => [
    view.selected ? detailsOf(view.selected) : element("p", "", "Click a process or an event."),
  ]);
  // Nearly every program blocks, so that table is seldom the most telling. In a tree, programs come before functions.
  const passedOver = [TAB_NAMES.osrt_sum, processes.length > 1 && TAB_NAMES.cpu_sum];
  const first = [...tabs.keys()].find((name) => !passedOver.includes(name));
  openTab(first === TAB_NAMES.cuda_api_sum && tabs.has("Kernels") ? "Kernels" : first);
}
