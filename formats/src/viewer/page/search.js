// Finding processes and events by name.

const found = { things: [], at: -1 };

/** Dims everything else. The longest comes first. */
function light(isLabel, isProcess) {
  view.isSearching = Boolean(isLabel);
  for (const process of processes) Object.assign(process, { isMatch: isProcess?.(process), hasMatch: false });
  for (const label of labels) label.isMatch = isLabel?.(label);
  const events = labels.flatMap((label) => (label.isMatch ? label.events : []));
  for (const event of events) event.process.hasMatch = true;
  found.things = processes.filter((process) => process.isMatch).concat(events);
  found.things.sort((a, b) => b.end - b.start - (a.end - a.start));
  found.at = -1;
  byId("matches").textContent = view.isSearching ? counted(found.things.length, "match", "matches") : "";
  render();
}

function search() {
  const wanted = byId("search").value.trim().toLowerCase();
  if (!wanted) return light();
  const has = (words) => words.toLowerCase().includes(wanted);
  light(
    (label) => has(`${label.domain ?? ""}:${label.name}`),
    (process) => `${process.pid}` === wanted || has(process.label) || process.execs.some((exec) => has(exec.command)),
  );
}

function goToMatch(index) {
  const count = found.things.length;
  if (!count) return;
  found.at = (index + count) % count;
  byId("matches").textContent = `${grouped(found.at + 1)} of ${grouped(count)}`;
  goTo(found.things[found.at]);
}

/** Goes to the longest instance of a range that a table names as `domain:name`, in `process` if that is given. */
function findRange(range, process) {
  byId("search").value = range.replace(/^:|…$/g, "");
  light((label) => isRange(label, range));
  const index = found.things.findIndex((event) => !process || event.process === process);
  if (index >= 0) goToMatch(index);
  else if (process) goTo(process);
}
